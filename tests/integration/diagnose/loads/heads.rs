//! One holder keeps a lock, and the pool piles up behind it.

use std::time::Duration;

use super::*;

pub const LOADS: &[Load] = &[
    load!(alter_behind_an_idle_reader).tested(),
    load!(a_migration_that_runs_long),
    load!(a_row_held_before_a_large_pool),
    load!(a_duplicate_key),
    load!(a_foreign_key),
    load!(an_unnamed_head).tested(),
    load!(two_heads).tested(),
    load!(a_lock_before_a_session_pool),
    load!(a_pile_up_that_reaches_max_db_connections),
    load!(a_prepared_transaction).tested(),
    load!(a_stranded_advisory_lock).tested(),
    load!(logins_behind_a_lock).tested(),
    load!(logins_that_hang_for_20_s),
];

pub fn lock_wait() -> Expected {
    Expected::cause("lock_wait", DOES_NOT_HELP)
}

/// `migration` sits on a lock of the table that every client reads.
pub fn locked_table(setup: Setup, rng: &mut Rng) -> Rig {
    let mut rig = setup.start(rng);
    rig.leak_directly("migration", "LOCK TABLE stock");
    rig.traffic(READ);
    rig
}

fn alter_behind_an_idle_reader(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..12)).start(rng);
    rig.leak_directly("psql", READ);
    let migration = rig.connect_directly("migration");
    rig.abandon(migration, "ALTER TABLE stock ADD note text");
    rig.wait_for_locks("NOT granted", 1);
    rig.traffic(READ);
    let expected = lock_wait()
        .lock("table", "stock")
        .fact("/lock/mode", Fact::Names("AccessShare".into()))
        .head("psql")
        .is("/root_blockers/0/blocks", rig.pool_size + 1)
        .is("/chain/0/application_name", "migration")
        .says("migration");
    (rig, expected.command())
}

fn a_migration_that_runs_long(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..12)).start(rng);
    let migration = rig.connect("migration");
    rig.abandon(migration, &format!("ALTER TABLE stock ADD note text; {}", sleep(300_000)));
    rig.wait_for_locks("mode = 'AccessExclusiveLock'", 1);
    rig.traffic(READ);
    (rig, lock_wait().lock("table", "stock").head("migration").command())
}

fn a_row_held_before_a_large_pool(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(60..100)).start(rng);
    rig.leak("admin", UPDATE);
    rig.traffic(UPDATE);
    (rig, lock_wait().lock("row", "stock").head("admin").command())
}

/// `pg_locks` doesn't say which table such a wait is for.
fn a_duplicate_key(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..12)).start(rng);
    rig.leak("signup", "INSERT INTO customers VALUES (2)");
    rig.traffic("INSERT INTO customers VALUES (2) ON CONFLICT DO NOTHING");
    let expected =
        lock_wait().is("/lock/type", "row").fact("/lock/relation", Fact::NamesIfGiven("customers"));
    (rig, expected.head("signup").command())
}

/// The clients write to `orders`, and wait for a row of `customers`.
fn a_foreign_key(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..12)).start(rng);
    rig.leak_directly("crm", "SELECT FROM customers FOR UPDATE");
    rig.traffic("INSERT INTO orders VALUES (1)");
    (rig, lock_wait().lock("row", "customers").head("crm").command())
}

/// The database shows the head as `bystander`, who had its server before.
fn an_unnamed_head(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..12)).start(rng);
    let mut bystander = rig.connect("bystander");
    bystander.query(READ).unwrap();
    rig.keep(bystander);
    let port = rig.leak("", UPDATE);
    rig.traffic(UPDATE);
    let expected = lock_wait().lock("row", "stock").head("").is("/root_blockers/0/port", port);
    (rig, expected.says("127.0.0.1").command())
}

/// The older head has one connection behind it.
fn two_heads(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(5..12)).start(rng);
    rig.leak_directly("older", "LOCK TABLE customers");
    let client = rig.connect("crm");
    rig.abandon(client, "SELECT FROM customers");
    rig.wait_for_locks("NOT granted", 1);
    rig.leak_directly("younger", UPDATE);
    rig.traffic(UPDATE);
    let expected = lock_wait()
        .lock("row", "stock")
        .head("younger")
        .is("/root_blockers/0/blocks", rig.pool_size - 1)
        .is("/root_blockers/1/application_name", "older");
    (rig, expected.command())
}

/// Each client logs in for one request, as PHP does.
fn a_lock_before_a_session_pool(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..8)).pgbouncer("pool_mode", "session").start(rng);
    rig.leak_directly("migration", "LOCK TABLE stock");
    rig.clients("php", rig.pool_size * 4, |client| client.query(READ).and_then(|()| client.close()));
    (rig, lock_wait().lock("table", "stock").head("migration").command())
}

/// A higher limit would only let more clients wait for the lock.
fn a_pile_up_that_reaches_max_db_connections(rng: &mut Rng) -> (Rig, Expected) {
    let rig =
        locked_table(Setup::pool(rng.usize(8..12)).pgbouncer("max_db_connections", rng.usize(3..7)), rng);
    (rig, lock_wait().lock("table", "stock").head("migration").and_maybe("database_limit").command())
}

pub fn prepared(gid: &str, rng: &mut Rng) -> Rig {
    let setup = Setup::pool(rng.usize(3..12)).postgres(|it| it.setting("max_prepared_transactions", 2));
    let mut rig = setup.start(rng);
    let prepare = format!("BEGIN; {UPDATE}; PREPARE TRANSACTION '{}'", gid.replace('\'', "''"));
    rig.connect("coordinator").query(&prepare).unwrap();
    rig.traffic(UPDATE);
    rig
}

fn a_prepared_transaction(rng: &mut Rng) -> (Rig, Expected) {
    let gid = format!("payment-{}", rng.u32(..));
    let expected = lock_wait().lock("row", "stock").is("/root_blockers/0/pid", Value::Null).says(&gid);
    (prepared(&gid, rng), expected.is("/root_blockers/0/gid", gid).lasting())
}

/// `cron` took a session lock and left. Jobs that get its server pass, and all others wait for ever.
/// The lock outlasts every transaction, so no command can be tied to one.
fn a_stranded_advisory_lock(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(3..8)).start(rng);
    let key = rng.u32(1000..).to_string();
    let lock = format!("SELECT pg_advisory_xact_lock({key})");
    let mut cron = rig.connect("cron");
    cron.query(&format!("BEGIN; SELECT pg_advisory_lock({key})")).unwrap();
    let first = rig.connect("jobs");
    rig.abandon(first, &lock);
    rig.wait_for_locks("NOT granted", 1);
    cron.query("COMMIT").and_then(|()| cron.close()).unwrap();
    std::thread::sleep(Duration::from_millis(2500));
    let hold = rng.u64(15..30);
    rig.clients("jobs", rig.pool_size * 4, move |client| client.transaction(&lock, hold));
    let expected = lock_wait().is("/lock/type", "advisory").says(&key).is("/lock/key", key);
    (rig, expected.head("").says("client owns").after(3))
}

/// The pooler's `auth_query` reads a locked table.
pub fn logins_behind_a_lock(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(2..6))
        .pgbouncer("auth_user", "app")
        .pgbouncer("auth_query", "SELECT $1::text, NULL::text FROM customers")
        .start(rng);
    rig.leak_directly("migration", "LOCK TABLE customers");
    rig.pooled.user = "plain";
    rig.clients("php", rig.pool_size * 4, |client| client.query("SELECT 1").and_then(|()| client.close()));
    let expected = lock_wait().lock("table", "customers").head("migration").command();
    (rig, expected.fact("/longest_wait_s", Fact::AtLeast(4.0)))
}

fn logins_that_hang_for_20_s(rng: &mut Rng) -> (Rig, Expected) {
    let (rig, expected) = logins_behind_a_lock(rng);
    (rig, expected.after(20).fact("/longest_wait_s", Fact::AtLeast(18.0)))
}
