//! The pool's name says little about where it leads: wildcards, aliases and several servers.

use super::heads::{lock_wait, locked_table};
use super::*;

pub const LOADS: &[Load] = &[
    load!(a_lock_behind_a_wildcard).tested(),
    load!(a_lock_behind_an_alias),
    load!(a_hot_row_behind_an_alias).tested(),
    load!(two_servers).tested(),
    load!(two_servers_with_the_same_pids),
    load!(the_same_pids_on_the_only_linked_server),
];

fn a_lock_behind_a_wildcard(rng: &mut Rng) -> (Rig, Expected) {
    let rig = locked_table(Setup::pool(rng.usize(3..12)).wildcard(), rng);
    (rig, lock_wait().lock("table", "stock").head("migration").is("/database", "blog").command())
}

fn a_lock_behind_an_alias(rng: &mut Rng) -> (Rig, Expected) {
    let rig = locked_table(Setup::pool(rng.usize(3..12)).alias(), rng);
    (rig, lock_wait().lock("table", "stock").head("migration").is("/database", "tenant").command())
}

fn a_hot_row_behind_an_alias(rng: &mut Rng) -> (Rig, Expected) {
    let rig = contention::hot_row(Setup::pool(rng.usize(4..12)).alias(), rng.u64(15..30), rng);
    (rig, lock_wait().lock("row", "stock"))
}

/// A server on which clients that come past the pooler wait for a lock, and those clients.
fn locked_neighbour(builder: PostgresBuilder, waiters: usize) -> (Postgres, Vec<Session>) {
    let postgres = builder.start();
    let head = postgres.session("migration");
    head.query("CREATE TABLE ledger ()");
    head.query("BEGIN; LOCK TABLE ledger");
    let mut sessions = Vec::from_iter((0..waiters).map(|_| postgres.session("reports")));
    sessions.iter_mut().for_each(|session| session.send("SELECT FROM ledger"));
    sessions.push(head);
    (postgres, sessions)
}

fn two_servers(rng: &mut Rng) -> (Rig, Expected) {
    let (neighbour, sessions) = locked_neighbour(Postgres::builder(), 3);
    let mut rig = holders::slow_statements(Setup::pool(rng.usize(3..9)).neighbour(neighbour), "reports", rng);
    rig.keep(sessions);
    (rig, Expected::cause("slow_queries", HELPS).application("reports", 0.7))
}

/// Each of the pool's servers has the pid, user, database and application of a neighbour's lock waiter.
fn same_pids(setup: Setup, rng: &mut Rng) -> Rig {
    let (neighbour, sessions) = locked_neighbour(Postgres::builder().own_pids(), 30);
    let setup = setup.postgres(PostgresBuilder::own_pids).neighbour(neighbour);
    let mut rig = holders::slow_statements(setup, "reports", rng);
    rig.keep(sessions);
    let blocked = rig.neighbour.as_ref().unwrap().sql("SELECT pid FROM pg_locks WHERE NOT granted").concat();
    eventually("the pids to clash", || {
        let servers = rig.console.records("SHOW SERVERS");
        servers.iter().filter(|server| blocked.contains(&server["remote_pid"])).count() + 1 >= rig.pool_size
    });
    rig
}

fn two_servers_with_the_same_pids(rng: &mut Rng) -> (Rig, Expected) {
    let rig = same_pids(Setup::pool(rng.usize(4..9)), rng);
    (rig, Expected::cause("slow_queries", HELPS).application("reports", 0.7))
}

fn the_same_pids_on_the_only_linked_server(rng: &mut Rng) -> (Rig, Expected) {
    let rig = same_pids(Setup::pool(rng.usize(4..9)).unlinked(), rng);
    (rig, Expected::cause("slow_queries", HELPS).or_unknown("diagnose"))
}
