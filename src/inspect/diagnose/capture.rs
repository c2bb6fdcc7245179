//! Diagnoses each incident while it lasts.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::watch::{Watched, watch};
use crate::diagnose::{Cause, Finding, Scope};
use crate::fleet::{Fleet, Roster};
use crate::model::{Evidence, Place, PoolKey};
use crate::worker::Target;

/// With more stalled pools than this on one pooler, those with the shortest waits get no cause.
const MOST_FINDINGS: usize = 200;
const ROWS: usize = 20;

/// Never returns, and sleeps while no pool stalls.
pub async fn run(fleet: &Fleet) {
    let mut running = std::collections::HashMap::<String, tokio::task::JoinHandle<()>>::new();
    loop {
        fleet.shared.capture_wanted.notified().await;
        running.retain(|_, task| !task.is_finished());
        let roster = fleet.roster();
        for target in roster.polled().filter(|it| it.config.endpoint.kind.is_pooler()) {
            let places = target.stalled();
            if !places.is_empty() && !running.contains_key(&target.config.name) {
                running.insert(
                    target.config.name.clone(),
                    tokio::spawn(take(roster.clone(), target.clone(), places)),
                );
            }
        }
    }
}

async fn take(roster: Arc<Roster>, pooler: Arc<Target>, places: Vec<Place>) {
    let wanted = |key: &PoolKey| places.binary_search(&Place::Pool(key.clone())).is_ok();
    let scope = Scope { wanted: &wanted, findings: MOST_FINDINGS, rows: ROWS };
    let record = |observed, findings: Vec<Finding>| {
        for place in &places {
            let Place::Pool(key) = place else { continue };
            let own = |it: &&Finding| {
                it.database.as_ref() == Some(&key.database) && it.user.as_ref() == Some(&key.user)
            };
            let own = findings.iter().filter(own).map(|it| Finding {
                culprit: it.blamed().and_then(|it| Some(it.pid?.to_string())),
                ..it.clone()
            });
            pooler.record_findings(place, observed, own.collect(), &|| Evidence("null".into()));
        }
    };
    // A pool that is decided early need not wait for the others.
    let early = |observed, mut findings: Vec<Finding>| {
        let pool = |finding: &Finding| (finding.database.clone(), finding.user.clone());
        let may_change = |finding: &&Finding| matches!(finding.cause, Cause::Unknown | Cause::PoolTooSmall);
        let undecided: HashSet<_> = findings.iter().filter(may_change).map(pool).collect();
        findings.retain(|finding| !undecided.contains(&pool(finding)));
        record(observed, findings);
    };
    match watch(&roster, &pooler, &scope, early).await {
        Ok(Watched { look, findings }) => record(look.pooler.snapshot.observed, findings),
        Err(error) => tracing::warn!(target = pooler.config.name, %error, "cannot diagnose an incident"),
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
}
