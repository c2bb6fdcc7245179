//! From a pool's waiters to the cause.

use std::collections::HashSet;

use super::holders::Holders;
use super::holds::Watch;
use super::scene::{Look, Scene};
use super::{Cause, Finding, LONG, drops, growth};
use crate::model::{Limit, Pool, PoolKey, ServerState};
use crate::model::{Waiters, largest_first};

#[derive(Debug, Default)]
pub struct Verdict {
    /// The worst pool first, and within a pool its main cause first.
    pub findings: Vec<Finding>,
    /// False when one more look, a little later, could change the answer.
    pub settled: bool,
}

fn has_servers(pool: &Pool) -> bool {
    ["active", "idle", "used", "tested"].iter().any(|state| pool.servers_in(state).is_some_and(|n| n > 0))
}

/// Whether the rules have a use for the database behind this pool.
pub fn needs_database(pool: &Pool) -> bool {
    pool.waiting() > 0 || !has_servers(pool)
}

/// Which pools to judge, and how much to say.
pub struct Scope<'a> {
    pub wanted: &'a (dyn Fn(&PoolKey) -> bool + Sync),
    /// Judging stops at the first pool past this many findings.
    pub findings: usize,
    /// The length of each list in a finding.
    pub rows: usize,
}

/// Judges the last of `looks`. Earlier looks show what lasts.
pub fn pooler_findings(connection: &str, looks: &[Look], scope: &Scope) -> Verdict {
    let scenes: Vec<_> = looks.iter().filter_map(Scene::new).collect();
    let Some((now, earlier)) = scenes.split_last() else { return Verdict::default() };
    let watch = Watch { earlier, now };
    let queued_before: Vec<HashSet<_>> = (earlier.iter())
        .map(|scene| scene.facts.pools.iter().filter(|it| it.waiting() > 0).map(|it| &it.key).collect())
        .collect();

    let mut verdict = Verdict { findings: Vec::new(), settled: true };
    for (longest_wait, pool) in worst_first(now, scope) {
        if verdict.findings.len() > scope.findings {
            break;
        }
        let always_queued = queued_before.iter().all(|queued| queued.contains(&pool.key));
        let mut user = Some(&pool.key.user);
        let findings = if pool.waiting() == 0 {
            // After a failed login the pooler drops clients, so an empty queue proves nothing.
            if growth::paused(now, pool).is_some() {
                continue;
            }
            let mut found = growth::refused(now, pool, false);
            if found.is_none() && drops::possible(now, pool) {
                found = drops::finding(&watch, pool).map(|it| growth::refused(now, pool, true).unwrap_or(it));
                verdict.settled &= found.is_some() || watch.seconds() >= LONG;
                user = user.filter(|_| now.pools(&pool.key.database).len() == 1);
            }
            Vec::from_iter(found)
        } else if longest_wait >= LONG || (always_queued && !earlier.is_empty()) {
            let (findings, patience) = explain(&watch, pool);
            verdict.settled &= watch.seconds() >= patience;
            findings
        } else {
            // A queue that is gone at the next look is a busy pool at work.
            verdict.settled &= !always_queued;
            continue;
        };
        let waiters = now.waiters(&pool.key).iter().map(|group| Waiters {
            application_name: group.application_name.clone(),
            addr: group.addr.clone(),
            count: group.count,
        });
        let waiters = largest_first(waiters.collect());
        let whole = |finding| Finding {
            connection: connection.to_owned(),
            database: Some(pool.key.database.clone()),
            user: user.cloned(),
            waiting_clients: pool.waiting(),
            longest_wait_s: Some(longest_wait),
            waiters: waiters.clone(),
            ..finding
        };
        verdict.findings.extend(findings.into_iter().map(|finding| whole(finding).cut(scope.rows)));
    }
    verdict
}

/// The pools that may have a finding, each with its longest wait.
fn worst_first<'a>(scene: &Scene<'a>, scope: &Scope) -> Vec<(f64, &'a Pool)> {
    // A client that was queued during its login has no wait in SHOW POOLS.
    let longest_wait = |pool: &'a Pool| {
        let waits = scene.waiters(&pool.key).iter().map(|group| group.longest_wait_seconds);
        waits.chain(pool.longest_wait_seconds).fold(0.0, f64::max)
    };
    let pools = scene.facts.pools.iter().filter(|pool| (scope.wanted)(&pool.key) && needs_database(pool));
    let mut pools: Vec<_> = pools.map(|pool| (longest_wait(pool), pool)).collect();
    pools.sort_by(|(a, ours), (b, theirs)| b.total_cmp(a).then(theirs.waiting().cmp(&ours.waiting())));
    pools
}

/// The findings, and the seconds of watching after which more would add nothing.
fn explain<'a>(watch: &Watch<'a>, pool: &'a Pool) -> (Vec<Finding>, f64) {
    if let Some(paused) = growth::paused(watch.now, pool) {
        return (vec![paused], 0.0);
    }
    let servers = watch.now.servers(&pool.key);
    let holders = Holders::new(watch, pool, servers);
    let stuck = holders.stuck();
    let logged_in = servers.iter().filter(|server| server.state != ServerState::Login).count() as u64;
    let full = pool.size.and_then(Limit::finite).is_some_and(|size| logged_in >= size.max(1));
    if !full {
        let stunted = growth::stunted(watch, pool);
        let patience = if stunted.cause == Cause::Unknown { LONG } else { 0.0 };
        // What the servers are doing still matters: a higher limit is no cure for a lock.
        return (std::iter::once(stunted).chain(stuck).collect(), patience);
    }
    if !stuck.is_empty() {
        return (stuck, holders.patience());
    }
    match holders.turning() {
        Some(mut turning) => {
            if let Some(limit) = growth::limit(watch.now, pool) {
                turning.advice += &format!(" {} That limit must rise with pool_size.", limit.summary);
            }
            (vec![turning], LONG)
        }
        None => (vec![holders.undecided()], holders.patience()),
    }
}
