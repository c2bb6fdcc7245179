//! Diagnoses each incident while it lasts.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::watch::{Watched, watch};
use crate::diagnose::{Cause, Finding, Scope};
use crate::fleet::{Fleet, Roster};
use crate::incidents::Capture;
use crate::worker::Target;

/// With more stalled pools than this on one pooler, those with the shortest waits get no cause.
const MOST_FINDINGS: usize = 200;
const ROWS: usize = 20;

/// Never returns, and sleeps while no pool stalls.
pub async fn run(fleet: &Fleet) {
    loop {
        fleet.shared.capture_wanted.notified().await;
        let roster = fleet.roster();
        for target in roster.polled() {
            if let Some(capture) = target.stalls().incidents.capture_due(Instant::now()) {
                tokio::spawn(take(roster.clone(), target.clone(), capture));
            }
        }
    }
}

async fn take(roster: Arc<Roster>, pooler: Arc<Target>, capture: Capture) {
    let wanted = |key: &_| capture.incidents.contains_key(key);
    let scope = Scope { wanted: &wanted, findings: MOST_FINDINGS, rows: ROWS };
    // A pool that is decided early need not wait for the others.
    let early = |observed, mut findings: Vec<Finding>| {
        let pool = |finding: &Finding| (finding.database.clone(), finding.user.clone());
        let may_change = |finding: &&Finding| matches!(finding.cause, Cause::Unknown | Cause::PoolTooSmall);
        let undecided: HashSet<_> = findings.iter().filter(may_change).map(pool).collect();
        findings.retain(|finding| !undecided.contains(&pool(finding)));
        pooler.file(&capture, observed, findings);
    };
    match watch(&roster, &pooler, &scope, early).await {
        Ok(Watched { look, findings }) => pooler.file(&capture, look.pooler.snapshot.observed, findings),
        Err(error) => tracing::warn!(target = pooler.config.name, %error, "cannot diagnose an incident"),
    }
    pooler.stalls().incidents.capture_ended(Instant::now());
}
