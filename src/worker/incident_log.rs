//! The log lines of an incident.

use crate::explain::words::printable;
use crate::model::{Finding, Incident, Place};

/// A finding's summary and advice hold no statement, so none reaches the log.
pub fn log_finding(target: &str, id: u64, finding: &Finding, url: Option<&str>) {
    tracing::warn!(
        target,
        incident = id,
        database = finding.database.as_deref().map(printable),
        user = finding.user.as_deref().map(printable),
        cause = finding.cause.as_str(),
        waiting = finding.waiting_clients,
        summary = printable(&finding.summary),
        advice = printable(&finding.advice),
        url,
        "clients are waiting"
    );
}

pub fn log_end(incident: &Incident, url: Option<&str>) {
    let pool = match &incident.place {
        Place::Pool(key) => Some(key),
        Place::Target => None,
    };
    tracing::info!(
        target = incident.connection,
        incident = incident.id,
        database = pool.map(|key| printable(&key.database)),
        user = pool.map(|key| printable(&key.user)),
        cause = incident.cause.as_str(),
        started_at = humantime::format_rfc3339_millis(incident.started).to_string(),
        peak_waiting = incident.peak_waiting,
        longest_wait_s = incident.longest_wait_seconds,
        waited_s = incident.waited_seconds,
        end_unseen = incident.end_unseen.then_some(true),
        url,
        "incident ended"
    );
}
