//! Pools that are at their size.

use SessionState::{Active, Idle, IdleInTransaction};

use super::*;

fn running() -> World {
    World::new([held(1, "web", 5.0, 5), held(2, "web", 5.0, 5)])
}

fn quiet() -> World {
    World::new([held(1, "web", 0.0, 5), held(2, "billing", 0.0, 9)])
}

/// Both servers do short work for this client.
fn turn(client: &str) -> World {
    World::new([held(1, client, 0.01, 0), held(2, client, 0.01, 0)]).queue(3, 0.05)
}

#[test]
fn a_lock_chain_leads_past_its_links_to_the_head() {
    let rows = [
        session(1, Active, 5.0, &[8]),
        session(2, Active, 5.0, &[1, 8]),
        session(8, Active, 6.0, &[9]),
        session(9, IdleInTransaction, 30.0, &[]),
    ];
    let verdict = running().linked(rows).verdict();
    let [found] = verdict.findings.as_slice() else { panic!("{verdict:?}") };
    assert_eq!((found.cause, verdict.settled), (Cause::LockWait, true));
    assert_eq!(
        [&found.holders, &found.chain, &found.root_blockers].map(|it| pids(it)),
        [vec![1, 2], vec![8], vec![9]]
    );
    assert_eq!(found.holders[0].addr.as_deref(), Some("10.0.0.1"));
    assert!(found.advice.contains("pg_terminate_backend(9)"), "{}", found.advice);
}

#[test]
fn a_head_that_came_through_the_pooler_gets_its_real_client() {
    let world = World::new([held(1, "web", 5.0, 5), held(2, "billing", 0.0, 9)]);
    let verdict =
        world.linked([session(1, Active, 5.0, &[2]), session(2, IdleInTransaction, 9.0, &[])]).verdict();
    assert_eq!(causes(&verdict), [Cause::LockWait, Cause::IdleInTransaction]);
    let head = verdict.findings[0].blamed().unwrap();
    assert_eq!((head.application_name.as_deref(), head.addr.as_deref()), (Some("billing"), Some("10.0.0.2")));
}

#[test]
fn a_deadlock_has_no_head() {
    let verdict = running().linked([session(1, Active, 5.0, &[2]), session(2, Active, 5.0, &[1])]).verdict();
    assert_eq!((causes(&verdict), verdict.findings[0].blamed()), (vec![Cause::LockWait], None));
    assert!(verdict.findings[0].summary.contains("deadlock"));
}

#[test]
fn long_statements_are_slow_only_when_locks_are_ruled_out() {
    let free = [session(1, Active, 5.0, &[]), session(2, Active, 5.0, &[])];
    assert_eq!(running().linked(free.clone()).causes(), [Cause::SlowQueries]);
    assert_eq!(
        running().linked(free.map(|it| Session { blocked_by: None, ..it })).causes(),
        [Cause::Unknown]
    );
    assert_eq!(running().failing(Reason::Auth).causes(), [Cause::Unknown]);
    let alone = running().verdict();
    assert_eq!((causes(&alone), alone.settled), (vec![Cause::Unknown], true));
    assert!(alone.findings[0].advice.contains("tools: [diagnose]"));
}

#[test]
fn equal_pids_on_another_server_prove_nothing() {
    let stranger = |pid| Session { user: Some("other".to_owned()), ..session(pid, Active, 5.0, &[9]) };
    assert_eq!(running().linked([stranger(1), stranger(2)]).causes(), [Cause::Unknown]);
}

#[test]
fn the_console_alone_proves_an_idle_transaction_or_an_idle_session() {
    let verdict = quiet().verdict();
    assert_eq!(causes(&verdict), [Cause::IdleInTransaction]);
    assert_eq!(pids(&verdict.findings[0].holders), [2, 1]);
    let sessions = quiet().with(|facts| facts.pools[0].mode = Some("session".to_owned()));
    assert_eq!(sessions.clone().causes(), [Cause::SessionPooling]);
    assert_eq!(
        sessions.clone().linked([1, 2].map(|pid| session(pid, Idle, 5.0, &[]))).causes(),
        [Cause::SessionPooling]
    );
    let open = [1, 2].map(|pid| session(pid, IdleInTransaction, 5.0, &[]));
    assert_eq!(sessions.linked(open).causes(), [Cause::IdleInTransaction]);
}

#[test]
fn a_replication_client_is_not_idle_in_a_transaction() {
    let mut world = quiet();
    world.servers.iter_mut().flat_map(|it| &mut it.client).for_each(|client| client.replication = true);
    assert_eq!(world.causes(), [Cause::Unknown]);
}

#[test]
fn a_pool_is_too_small_once_its_servers_were_seen_to_turn_over() {
    let first = turn("a").verdict();
    assert_eq!((causes(&first), first.settled), (vec![], false));
    assert!(!watch([turn("a"), turn("b")]).settled);
    let verdict = watch([turn("a"), turn("b"), turn("c")]);
    assert_eq!((causes(&verdict), verdict.settled), (vec![Cause::PoolTooSmall], true));
}

#[test]
fn a_queue_that_comes_and_goes_is_no_finding() {
    for worlds in [vec![turn("a"), turn("b").queue(0, 0.0)], vec![turn("a").queue(0, 0.0), turn("b")]] {
        let verdict = watch(worlds);
        assert_eq!((causes(&verdict), verdict.settled), (vec![], true));
    }
}

#[test]
fn time_in_the_queue_does_not_make_a_statement_slow() {
    let served_late = |client| World::new([held(1, client, 4.0, 0), held(2, client, 4.0, 0)]);
    assert_eq!(causes(&watch(["a", "b", "c"].map(served_late))), [Cause::PoolTooSmall]);
}

#[test]
fn slow_statements_that_change_hands_are_no_short_work() {
    let aged = |client, seconds| turn(client).linked([1, 2].map(|pid| session(pid, Active, seconds, &[])));
    let young = [aged("a", 4.9), aged("b", 0.2), aged("b", 0.8)];
    let verdict = watch(young.clone());
    assert_eq!((causes(&verdict), verdict.settled), (vec![Cause::Unknown], false));
    assert_eq!(causes(&watch(young.into_iter().chain([aged("b", 1.4)]))), [Cause::SlowQueries]);
}

#[test]
fn short_lock_waits_count_when_they_fill_the_pool_at_each_look() {
    let convoy = |client| turn(client).linked([session(1, Active, 0.1, &[]), session(2, Active, 0.1, &[1])]);
    assert_eq!(causes(&watch(["a", "b", "c"].map(convoy))), [Cause::LockWait]);
}

#[test]
fn one_idle_client_among_many_busy_ones_is_not_the_cause() {
    let busy = |client| {
        let servers: Vec<_> =
            (1..10).map(|pid| held(pid, client, 0.01, 0)).chain([held(10, "x", 0.0, 9)]).collect();
        World::new(servers).with(|facts| facts.pools[0].size = Some(Limit::At(10)))
    };
    assert_eq!(causes(&watch(["a", "b", "c"].map(busy))), [Cause::PoolTooSmall]);
}

#[test]
fn a_young_holder_beside_an_old_one_is_worth_another_look() {
    let verdict = World::new([held(1, "web", 0.0, 5), held(2, "billing", 0.0, 1)]).verdict();
    assert_eq!((causes(&verdict), verdict.settled), (vec![Cause::IdleInTransaction], false));
    assert!(quiet().verdict().settled);
}

#[test]
fn session_pooling_says_when_it_cannot_rule_out_open_transactions() {
    let sessions = quiet().with(|facts| facts.pools[0].mode = Some("session".to_owned()));
    let blind = sessions.clone().verdict().findings.remove(0);
    assert!(
        blind.summary.contains("can't be seen") && blind.advice.contains("tools: [diagnose]"),
        "{blind:?}"
    );
    let seen = sessions.linked([1, 2].map(|pid| session(pid, Idle, 5.0, &[]))).verdict().findings.remove(0);
    assert!(!seen.summary.contains("can't be seen"), "{seen:?}");
}

#[test]
fn a_small_pool_names_a_limit_that_would_bind_next() {
    let advice = |limit| {
        let limited = |client| turn(client).with(|facts| facts.databases[0].max_connections = Some(limit));
        watch(["a", "b", "c"].map(limited)).findings.remove(0).advice
    };
    assert!(advice(Limit::At(2)).contains("max_db_connections"));
    assert!(!advice(Limit::At(3)).contains("max_db_connections"));
}
