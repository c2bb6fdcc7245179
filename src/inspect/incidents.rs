//! `incidents`: a pooler's stalls, with what was found while they lasted.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Serialize;

use super::diagnose::rows_each;
use super::select::Subject;
use super::{Observed, Refusal, cut};
use crate::model::Finding;
use crate::model::Moment;
use crate::worker::Target;

#[derive(Serialize, JsonSchema)]
pub struct Incidents {
    /// Newest first.
    incidents: Vec<Incident>,
    incidents_truncated: bool,
    /// Why the pooler can't be watched now, so that a stall may go unseen.
    #[serde(skip_serializing_if = "Option::is_none")]
    down: Option<String>,
    /// Of the last sample; both are absent before the first.
    #[serde(flatten)]
    observed: Option<Observed>,
}

#[derive(Serialize, JsonSchema)]
struct Incident {
    /// Counts from 1 for each pooler.
    id: u64,
    connection: String,
    started_at: String,
    /// Null while it is open.
    ended_at: Option<String>,
    /// The pooler was out of sight when it ended, so `ended_at` is when waiters were last seen.
    end_unseen: bool,
    database: String,
    user: String,
    peak_waiting: u64,
    longest_wait_s: f64,
    /// One for each cause and culprit, in the order found.
    findings: Vec<Finding>,
}

pub async fn read(subject: Subject, database: Option<&str>, limit: usize) -> Result<Incidents, Refusal> {
    let answer = list(&subject.target, subject.database(database)?, limit);
    if answer.incidents.is_empty() {
        subject.confirm_database(database).await?;
    }
    Ok(answer)
}

fn list(target: &Target, database: Option<String>, limit: usize) -> Incidents {
    let down = target.state().latest.as_ref().and_then(|it| it.as_ref().err()).map(ToString::to_string);
    let stalls = target.stalls();
    let key = |it: &crate::model::Incident| match &it.place {
        crate::model::Place::Pool(key) => key.clone(),
        crate::model::Place::Target => Default::default(),
    };
    let time = |wall| Moment { wall, ..Moment::now() }.rfc3339();
    let wanted =
        stalls.all().into_iter().filter(|it| database.as_ref().is_none_or(|name| *name == key(it).database));
    let mut wanted: Vec<_> = wanted.collect();
    wanted.sort_by_key(|incident| Reverse(incident.id));
    let (wanted, incidents_truncated) = cut(wanted, limit);
    let rows = rows_each(limit, wanted.iter().map(|incident| incident.findings.len()).sum());
    let incidents = wanted.into_iter().map(|incident| Incident {
        id: incident.id,
        connection: target.config.name.clone(),
        started_at: time(incident.started),
        ended_at: incident.ended.map(time),
        end_unseen: incident.end_unseen,
        database: key(&incident).database,
        user: key(&incident).user,
        peak_waiting: incident.peak_waiting,
        longest_wait_s: incident.longest_wait_seconds,
        findings: incident
            .findings
            .iter()
            .map(|finding| Finding::clone(&finding.finding).cut(rows))
            .collect(),
    });
    let observed = stalls.tracker.sight.last_seen().map(Observed::at);
    Incidents { incidents: incidents.collect(), incidents_truncated, down, observed }
}
