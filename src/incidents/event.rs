//! The log lines of an incident.

use std::sync::Arc;

use super::Incident;
use crate::explain::words::printable;
use crate::model::Finding;

#[derive(Debug)]
pub enum Event {
    /// A cause or a culprit that this incident has not had before.
    Found {
        id: u64,
        finding: Arc<Finding>,
    },
    Ended(Box<Incident>),
}

impl Event {
    pub fn log(&self, target: &str) {
        match self {
            Self::Found { id, finding } => tracing::warn!(
                target,
                incident = id,
                database = finding.database.as_deref().map(printable),
                user = finding.user.as_deref().map(printable),
                cause = finding.cause.as_str(),
                waiting = finding.waiting_clients,
                summary = printable(&finding.summary),
                advice = printable(&finding.advice),
                "clients are waiting"
            ),
            Self::Ended(incident) => tracing::info!(
                target,
                incident = incident.id,
                database = printable(&incident.key.database),
                user = printable(&incident.key.user),
                cause = incident.findings.first().map(|finding| finding.cause.as_str()),
                started_at = incident.started.rfc3339(),
                peak_waiting = incident.peak_waiting,
                longest_wait_s = incident.longest_wait_seconds,
                end_unseen = incident.end_unseen.then_some(true),
                "incident ended"
            ),
        }
    }
}
