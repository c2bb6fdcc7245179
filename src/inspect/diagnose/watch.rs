//! Looks at a pooler and the databases behind it, until the rules have decided.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until};

use crate::diagnose::{Backend, Finding, Look, Scope, needs_database, pooler_findings};
use crate::fleet::Roster;
use crate::model::{Failure, Moment, PoolerEvidence};
use crate::worker::Target;

/// Milliseconds from each look to the next: uneven, so that no periodic load keeps step with them.
const PAUSES: [u64; 5] = [190, 310, 230, 320, 1050];

/// The last look, and what the rules make of them all.
pub struct Watched {
    pub look: Look,
    pub findings: Vec<Finding>,
}

/// `unsettled` gets what each look before the last found, for a stall may end while it is watched.
pub async fn watch(
    roster: &Roster,
    pooler: &Target,
    scope: &Scope<'_>,
    mut unsettled: impl FnMut(Moment, Vec<Finding>),
) -> Result<Watched, Failure> {
    let name = &pooler.config.name;
    let behind: Vec<_> = (roster.entries.iter())
        .filter(|entry| entry.config.tools.diagnose)
        .filter(|entry| roster.poolers_of(&entry.config).any(|it| it.config.name == *name))
        .filter_map(|entry| entry.target.as_deref())
        .collect();
    let mut looks: Vec<Look> = Vec::new();
    let mut pauses = PAUSES.into_iter().map(Duration::from_millis);
    loop {
        let evidence = pooler.pooler_evidence().await?;
        let backends = backends(&behind, &evidence, scope, looks.last()).await;
        let look = Look { pooler: evidence, backends };
        looks.push(look.clone());
        let verdict = pooler_findings(name, &looks, scope);
        let Some(pause) = pauses.next().filter(|_| !verdict.settled) else {
            return Ok(Watched { look, findings: verdict.findings });
        };
        unsettled(look.pooler.snapshot.observed, verdict.findings);
        // With no queue to follow, only the pooler's counters are compared, and two looks do for that.
        let mut pools = look.pooler.snapshot.pooler().into_iter().flat_map(|facts| &facts.pools);
        let queued = pools.any(|pool| pool.waiting() > 0 && (scope.wanted)(&pool.key));
        sleep_until(look.pooler.usage.observed + if queued { pause } else { Duration::from_secs(1) }).await;
    }
}

/// Reads the databases that the rules need. One that failed, or has no waiters, is read only once.
async fn backends(
    behind: &[&Target],
    evidence: &PoolerEvidence,
    scope: &Scope<'_>,
    before: Option<&Look>,
) -> Vec<Backend> {
    let (mut needed, mut queued) = (HashSet::new(), HashSet::new());
    let pools = evidence.snapshot.pooler().into_iter().flat_map(|facts| &facts.pools);
    for pool in pools.filter(|pool| (scope.wanted)(&pool.key) && needs_database(pool)) {
        needed.insert(&pool.key.database);
        queued.extend((pool.waiting() > 0).then_some(&pool.key.database));
    }
    let mut backends = before.map(|look| look.backends.clone()).unwrap_or_default();
    backends.retain(|it| it.read.is_err() || !queued.contains(&it.pooler_database));
    let known: HashSet<_> = backends.iter().map(|backend| &backend.name).collect();

    let mut reads = Vec::new();
    for target in behind.iter().filter(|target| !known.contains(&target.config.name)) {
        if let Some(database) = target.config.pooler_database.as_ref().filter(|name| needed.contains(name)) {
            reads.push(read(target, database));
        }
    }
    backends.extend(join_all(reads).await);
    backends
}

pub async fn read(target: &Target, pooler_database: &str) -> Backend {
    let read = target.database_evidence().await;
    Backend {
        name: target.config.name.clone(),
        pooler_database: pooler_database.to_owned(),
        host: target.config.endpoint.host.to_string(),
        port: target.config.endpoint.port,
        read,
        finished: Instant::now(),
    }
}
