//! What a tracker has to tell, and the log lines of an incident.

use std::sync::Arc;
use std::time::SystemTime;

use crate::explain::words::printable;
use crate::model::{Finding, Incident, Place, TimelinePoint};

#[derive(Debug)]
pub enum Event {
    /// The incident as it is now. It has only the evidence and the seconds that are new or changed.
    Changed {
        incident: Incident,
        timeline: Vec<TimelinePoint>,
    },
    /// A cause or a culprit that this incident has not had before.
    Found {
        id: u64,
        finding: Arc<Finding>,
    },
    /// Without its findings.
    Ended(Incident),
    /// The first sample, or the first after a hole.
    InSight {
        at: SystemTime,
    },
    OutOfSight {
        last_seen: SystemTime,
        why: Absence,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    ReadFailed,
    /// No read failed, but one came late: this process was paused, or the target was slow.
    Late,
    Removed,
}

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
