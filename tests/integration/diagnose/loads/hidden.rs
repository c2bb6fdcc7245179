//! The daemon sees only the pooler, or lacks privileges. It may say less, and nothing false.

use super::*;

pub const LOADS: &[Load] = &[
    load!(client_work_on_a_pooler_alone).tested(),
    load!(short_statements_on_a_pooler_alone),
    load!(idle_sessions_on_a_pooler_alone),
    load!(a_hot_row_on_a_pooler_alone).tested(),
    load!(a_locked_table_on_a_pooler_alone),
    load!(client_work_without_privileges),
    load!(slow_statements_without_privileges),
    load!(a_hot_row_without_privileges).tested(),
];

fn client_work_on_a_pooler_alone(rng: &mut Rng) -> (Rig, Expected) {
    let rig = holders::client_work(Setup::pool(rng.usize(3..9)).unlinked(), "checkout", rng);
    (rig, Expected::cause("idle_in_transaction", HELPS).application("checkout", 0.7))
}

/// The console can't tell whether the database has room for more.
fn short_statements_on_a_pooler_alone(rng: &mut Rng) -> (Rig, Expected) {
    let mut rig = Setup::pool(rng.usize(2..4)).unlinked().start(rng);
    rig.repeat("web", rng.usize(12..20), &sleep(rng.u64(8..15)), 5);
    (rig, Expected::cause("pool_too_small", HELPS).or_unknown_size())
}

fn idle_sessions_on_a_pooler_alone(rng: &mut Rng) -> (Rig, Expected) {
    let rig = holders::sessions(Setup::pool(rng.usize(3..9)).unlinked(), rng);
    (rig, Expected::cause("session_pooling", HELPS).holder("orm"))
}

fn a_hot_row_on_a_pooler_alone(rng: &mut Rng) -> (Rig, Expected) {
    let rig = contention::hot_row(Setup::pool(rng.usize(5..12)).unlinked(), rng.u64(15..30), rng);
    (rig, heads::lock_wait().or_unknown("diagnose"))
}

fn a_locked_table_on_a_pooler_alone(rng: &mut Rng) -> (Rig, Expected) {
    let rig = heads::locked_table(Setup::pool(rng.usize(3..12)).unlinked(), rng);
    (rig, heads::lock_wait().or_unknown("diagnose").lasting())
}

fn client_work_without_privileges(rng: &mut Rng) -> (Rig, Expected) {
    let rig = holders::client_work(Setup::pool(rng.usize(3..9)).unprivileged(), "checkout", rng);
    (rig, Expected::cause("idle_in_transaction", HELPS).application("checkout", 0.7))
}

fn slow_statements_without_privileges(rng: &mut Rng) -> (Rig, Expected) {
    let rig = holders::slow_statements(Setup::pool(rng.usize(3..9)).unprivileged(), "reports", rng);
    (rig, Expected::cause("slow_queries", HELPS).or_unknown("pg_monitor"))
}

fn a_hot_row_without_privileges(rng: &mut Rng) -> (Rig, Expected) {
    let rig = contention::hot_row(Setup::pool(rng.usize(4..12)).unprivileged(), rng.u64(15..30), rng);
    (rig, heads::lock_wait().or_unknown("pg_monitor"))
}
