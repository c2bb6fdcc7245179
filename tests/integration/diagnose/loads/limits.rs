//! Another limit binds before the pool's size does.

use super::*;

pub const LOADS: &[Load] = &[
    load!(max_client_conn).tested(),
    load!(a_disabled_database),
    load!(max_db_connections).tested(),
    load!(max_user_connections),
    load!(a_roles_connection_limit).tested(),
    load!(a_databases_connection_limit),
    load!(max_connections),
];

fn limit(cause: &'static str, setting: &str) -> Expected {
    Expected::cause(cause, DOES_NOT_HELP).says(setting)
}

/// Short statements that would keep the whole pool busy.
fn crowded(mut rig: Rig, rng: &mut Rng) -> Rig {
    rig.repeat("web", rig.pool_size * 2, &sleep(rng.u64(10..25)), 5);
    rig
}

/// `workers` has the slots and hardly uses them, and `web` is refused.
fn max_client_conn(rng: &mut Rng) -> (Rig, Expected) {
    let slots = rng.usize(30..80);
    let mut rig = Setup::pool(rng.usize(5..10)).pgbouncer("max_client_conn", slots).start(rng);
    rig.repeat("workers", slots, READ, 400);
    eventually("a refusal", || rig.pgbouncer.log().contains("max_client_conn)"));
    rig.repeat("web", 5, READ, 400);
    (rig, limit("client_limit", "max_client_conn").says("workers"))
}

/// Only a poll sees DISABLE, so its incident opens after the next one.
fn a_disabled_database(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..9)).start(rng);
    rig.console.query("DISABLE shop");
    rig.traffic(READ);
    (rig, limit("client_limit", "DISABLE").after(8))
}

fn max_db_connections(rng: &mut Rng) -> (Rig, Expected) {
    let setup = Setup::pool(rng.usize(8..16)).pgbouncer("max_db_connections", rng.usize(2..5));
    (crowded(setup.start(rng), rng), limit("database_limit", "max_db_connections"))
}

fn max_user_connections(rng: &mut Rng) -> (Rig, Expected) {
    let setup = Setup::pool(rng.usize(8..16)).pgbouncer("max_user_connections", rng.usize(2..5));
    (crowded(setup.start(rng), rng), limit("user_limit", "max_user_connections"))
}

fn a_roles_connection_limit(rng: &mut Rng) -> (Rig, Expected) {
    let rig = Setup::pool(rng.usize(8..16)).start(rng);
    rig.postgres.sql(&format!("ALTER ROLE app CONNECTION LIMIT {}", rng.usize(2..5)));
    (crowded(rig, rng), limit("server_full", "CONNECTION LIMIT").says("app"))
}

fn a_databases_connection_limit(rng: &mut Rng) -> (Rig, Expected) {
    let rig = Setup::pool(rng.usize(8..16)).alias().start(rng);
    rig.postgres.sql(&format!("ALTER DATABASE blog CONNECTION LIMIT {}", rng.usize(2..5)));
    (crowded(rig, rng), limit("server_full", "CONNECTION LIMIT").says("blog"))
}

/// `etl` connects past the pooler, until the server refuses it.
fn max_connections(rng: &mut Rng) -> (Rig, Expected) {
    let ceiling = rng.usize(20..40);
    let setup = Setup::pool(rng.usize(6..12)).postgres(|it| it.setting("max_connections", ceiling));
    let mut rig = setup.default("interval", "1h").start(rng);
    let login = Login { application: "etl".into(), ..rig.direct.clone() };
    rig.keep(Vec::from_iter(std::iter::from_fn(|| Client::connect(&login, rng.fork()).ok())));
    (crowded(rig, rng), limit("server_full", "max_connections").mentions("etl"))
}
