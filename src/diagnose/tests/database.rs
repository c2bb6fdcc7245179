//! A database with no pooler.

use SessionState::{Active, Idle, IdleInTransaction};

use super::*;
use crate::diagnose::{Finding, database_findings};

fn findings(rows: impl Into<Vec<Session>>, total: u64) -> Vec<Finding> {
    database_findings("db", Kind::MariaDb, &evidence(rows.into(), total), None)
}

#[test]
fn each_chain_is_one_finding_and_its_idle_head_is_not_repeated() {
    let rows = [
        session(1, IdleInTransaction, 60.0, &[]),
        session(2, Active, 3.0, &[1]),
        session(3, Active, 2.0, &[2]),
        session(4, Active, 50.0, &[]),
        session(5, Active, 9.0, &[4]),
        session(6, IdleInTransaction, 6.0, &[]),
    ];
    let found = findings(rows, 10);
    let told: Vec<_> =
        found.iter().map(|it| (it.cause, it.blamed().unwrap().pid, it.waiting_clients)).collect();
    assert_eq!(
        told,
        [
            (Cause::LockWait, Some(4), 1),
            (Cause::LockWait, Some(1), 2),
            (Cause::IdleInTransaction, Some(6), 0)
        ]
    );
    assert!(found[0].advice.contains("KILL 4"));
}

#[test]
fn ordinary_work_is_no_finding() {
    let rows = [
        session(1, IdleInTransaction, 0.5, &[]),
        session(2, Active, 0.2, &[1]),
        session(3, Idle, 900.0, &[]),
    ];
    assert_eq!(findings(rows, 10), []);
}

#[test]
fn a_blocker_that_is_no_connection_is_not_to_be_killed() {
    let found = findings([session(1, Active, 3.0, &[-2])], 10);
    assert_eq!(pids(&found[0].root_blockers), [-2]);
    assert!(!found[0].advice.contains("KILL"), "{}", found[0].advice);
}

#[test]
fn a_server_is_nearly_full_within_a_tenth_of_its_ceiling() {
    assert_eq!(findings([], 86), []);
    assert!(findings([], 87)[0].summary.contains("is near its connection ceiling: 88 in use, of the 97"));
    assert!(findings([], 96)[0].summary.contains("is at its"));
}

#[test]
fn a_chain_of_fifty_thousand_needs_no_stack() {
    let rows: Vec<_> = (1..50_000).map(|pid| session(pid, Active, 2.0, &[pid + 1])).collect();
    let found = findings(rows, 10).remove(0).cut(10);
    assert_eq!(
        (pids(&found.root_blockers), found.holders.len(), found.holders_truncated),
        (vec![50_000], 10, true)
    );
}

#[test]
fn what_is_hidden_is_never_taken_for_health() {
    let causes = |rows: &[Session], section, blocked| {
        let mut evidence = evidence(rows.to_vec(), 10);
        evidence.sessions.gaps.push(Gap::new(
            section,
            "view",
            Failure::new(Reason::Query, "hidden", "grant"),
        ));
        if let Facts::Database(facts) = &mut evidence.snapshot.facts {
            facts.blocked = blocked;
        }
        Vec::from_iter(database_findings("db", Kind::MySql, &evidence, None).iter().map(|found| found.cause))
    };
    let untold = [Session { blocked_by: None, ..session(1, Active, 3.0, &[]) }];
    assert_eq!(causes(&[], Section::Activity, None), [Cause::Unknown]);
    assert_eq!(causes(&[session(1, Active, 3.0, &[])], Section::Locks, Some(0)), []);
    assert_eq!(causes(&untold, Section::Locks, None), [Cause::Unknown]);
    assert_eq!(causes(&untold, Section::Locks, Some(1)), [Cause::LockWait]);
}
