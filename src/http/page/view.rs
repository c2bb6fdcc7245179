//! What the page shows: the worst of each list, from what the daemon already knows.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::pools::{self, PoolRow};
use crate::config::TargetConfig;
use crate::diagnose::{Finding, database_findings, looks_troubled};
use crate::fleet::Roster;
use crate::model::{Incident, Moment, Place, PoolKey};
use crate::source::pgbouncer::reuseport_warning;
use crate::worker::{Target, TargetState};

/// The rows of each list within a finding.
pub const FINDING_ROWS: usize = 5;
/// How many troubled databases are read for one page, and how long it waits for them.
const DATABASES_READ: usize = 5;
const DATABASES_WAIT: Duration = Duration::from_secs(2);

pub struct Query {
    pub filter: String,
    lower_case: String,
    pub all: bool,
}

impl Query {
    pub fn parse(query: &str) -> Self {
        let value =
            |name| form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|it| it.1);
        let filter = value("q").unwrap_or_default().trim().to_owned();
        Self { lower_case: filter.to_lowercase(), filter, all: value("all").is_some() }
    }

    pub fn with_all(&self) -> String {
        format!("?all&q={}", String::from_iter(form_urlencoded::byte_serialize(self.filter.as_bytes())))
    }

    /// The length of a list that is `usual` long until more is asked for.
    pub fn rows(&self, usual: usize) -> usize {
        if self.all { usual * 40 } else { usual }
    }

    fn matches(&self, name: &str) -> bool {
        self.filter.is_empty() || name.to_lowercase().contains(&self.lower_case)
    }

    fn wants_target(&self, target: &TargetConfig) -> bool {
        self.matches(&target.name) || target.groups.iter().any(|group| self.matches(group))
    }

    pub fn wants_pool(&self, target: &TargetConfig, key: &PoolKey) -> bool {
        self.wants_target(target) || self.matches(&key.database) || self.matches(&key.user)
    }
}

pub struct Listed<T> {
    pub rows: Vec<T>,
    pub total: usize,
}

impl<T> Listed<T> {
    /// The first `limit` in this order. Only those are made into rows.
    pub fn first<U>(
        mut all: Vec<U>,
        order: impl Fn(&U, &U) -> Ordering,
        limit: usize,
        row: impl FnMut(U) -> T,
    ) -> Self {
        all.sort_by(order);
        Self { total: all.len(), rows: all.into_iter().take(limit).map(row).collect() }
    }
}

/// A target, and its state when the page was asked for.
pub type Seen<'a> = (&'a Target, Arc<TargetState>);

pub struct View {
    pub now: Moment,
    pub waiting: u64,
    pub longest_wait: f64,
    pub open_incidents: usize,
    pub poolers_up: usize,
    pub targets_up: usize,
    pub targets_down: usize,
    pub reload_error: Option<String>,
    pub findings: Listed<(Moment, Finding)>,
    pub pools: Listed<PoolRow>,
    pub incidents: Listed<IncidentRow>,
    pub targets: Listed<TargetRow>,
}

pub struct IncidentRow {
    pub target: String,
    pub incident: Incident,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Down,
    Degraded,
    Starting,
    Up,
    NotPolled,
}

pub struct TargetRow {
    pub name: String,
    pub kind: &'static str,
    pub version: Option<String>,
    pub state: State,
    /// A pooler's clients or a database's connections, and their ceiling.
    pub connections: Option<(u64, Option<u64>)>,
    pub last_read: Option<Moment>,
    /// What is wrong now, each with its cure.
    pub problems: Vec<(String, String)>,
    pub past_error: Option<(Moment, String)>,
}

impl View {
    pub async fn gather(roster: &Roster, query: &Query) -> Self {
        let targets = roster.entries.iter().filter_map(|entry| entry.target.as_deref());
        let seen: Vec<Seen> = targets.map(|target| (target, target.state())).collect();
        let mut findings = of_databases(roster, &seen, query).await;
        let (now, mut waiting, mut longest_wait, mut open_incidents) = (Moment::now(), 0_u64, 0.0_f64, 0);
        let (mut incidents, mut poolers_up) = (Vec::new(), 0);
        for (target, state) in &seen {
            let (open, wanted) =
                (target.open_incidents(), |key: &PoolKey| query.wants_pool(&target.config, key));
            let stalls = target.stalls();
            let up = state.listed().is_some();
            poolers_up += usize::from(up);
            for queue in stalls.tracker.queues.iter().filter(|queue| up && wanted(&queue.key)) {
                waiting = waiting.saturating_add(queue.waiting);
                longest_wait = longest_wait.max(queue.longest_wait_seconds);
            }
            let wanted = |incident: &Incident| match &incident.place {
                Place::Pool(key) => wanted(key),
                Place::Target => query.wants_target(&target.config),
            };
            for open in open.into_iter().filter(|open| wanted(&open.incident)) {
                open_incidents += 1;
                if let Some(latest) = open.latest {
                    findings.extend(latest.findings.into_iter().map(|finding| (latest.observed, finding)));
                }
            }
            incidents.extend(stalls.all().into_iter().filter(wanted));
        }
        let order = |it: &Incident| Reverse((it.ended.is_none(), it.started));
        let row = |incident: Incident| IncidentRow { target: incident.connection.clone(), incident };
        let incidents = Listed::first(incidents, |a, b| order(a).cmp(&order(b)), query.rows(10), row);

        // Captures differ in age, so the order is by when the longest wait began.
        let wait = |(observed, finding): &(Moment, Arc<Finding>)| {
            finding.longest_wait_s.map_or(0.0, |wait| wait + (now.instant - observed.instant).as_secs_f64())
        };
        let shown =
            |(observed, finding): (_, Arc<Finding>)| (observed, Finding::clone(&finding).cut(FINDING_ROWS));
        let named = seen.iter().filter(|(target, _)| query.wants_target(&target.config));
        let named: Vec<_> = named.map(|seen| (state_of(seen), seen)).collect();
        let count = |states: &[State]| named.iter().filter(|(state, _)| states.contains(state)).count();
        Self {
            now,
            waiting,
            longest_wait,
            open_incidents,
            poolers_up,
            targets_up: count(&[State::Up, State::Degraded]),
            targets_down: count(&[State::Down]),
            reload_error: roster.reload_error.clone(),
            findings: Listed::first(findings, |a, b| wait(b).total_cmp(&wait(a)), query.rows(5), shown),
            pools: pools::worst(&seen, query, now),
            incidents,
            targets: Listed::first(named, |a, b| a.0.cmp(&b.0), query.rows(25), |(_, seen)| target_row(seen)),
        }
    }
}

/// A database is read when its last poll shows trouble, and no incident on its poolers tells of that.
async fn of_databases(roster: &Roster, seen: &[Seen<'_>], query: &Query) -> Vec<(Moment, Arc<Finding>)> {
    let stalled = |database: &TargetConfig| {
        let mut poolers = roster.poolers_of(database).filter_map(|entry| entry.target.as_deref());
        poolers.any(|pooler| !pooler.open_incidents().is_empty())
    };
    let mut troubled = Vec::new();
    for (target, state) in seen {
        let config = &target.config;
        let facts =
            state.snapshot().and_then(|snapshot| snapshot.database()).filter(|facts| looks_troubled(facts));
        if let Some(facts) = facts.filter(|_| config.tools.diagnose && !stalled(config)) {
            troubled.extend(query.wants_target(config).then_some((Reverse(facts.blocked), *target)));
        }
    }
    troubled.sort_by_key(|(blocked, _)| *blocked);
    let reads =
        Vec::from_iter(troubled.into_iter().take(DATABASES_READ).map(|(_, target)| of_database(target)));
    join_all(reads).await.into_iter().flatten().collect()
}

async fn of_database(target: &Target) -> Vec<(Moment, Arc<Finding>)> {
    let Ok(Ok(evidence)) = tokio::time::timeout(DATABASES_WAIT, target.database_evidence()).await else {
        return Vec::new();
    };
    let findings = database_findings(&target.config.name, target.config.endpoint.kind, &evidence, None);
    findings.into_iter().map(|finding| (evidence.snapshot.observed, Arc::new(finding))).collect()
}

fn state_of((target, state): &Seen) -> State {
    match &state.latest {
        None if target.polled => State::Starting,
        None => State::NotPolled,
        Some(Err(_)) => State::Down,
        Some(Ok(snapshot)) if snapshot.gaps.is_empty() && state.login.is_none() => State::Up,
        Some(Ok(_)) => State::Degraded,
    }
}

fn target_row(seen @ (target, state): &Seen) -> TargetRow {
    let snapshot = state.snapshot();
    let pooler = snapshot.and_then(|snapshot| snapshot.pooler());
    let database = snapshot.and_then(|snapshot| snapshot.database());
    let failures = state.latest.iter().filter_map(|it| it.as_ref().err()).chain(&state.login);
    let gaps = snapshot.into_iter().flat_map(|snapshot| &snapshot.gaps);
    let reuseport = pooler.and_then(|facts| reuseport_warning(&target.config.endpoint, facts));
    let problems = (failures.map(|failure| (failure.message.clone(), failure.hint.clone())))
        .chain(gaps.map(|gap| (gap.message.clone(), gap.hint.clone())))
        .chain(reuseport.map(|warning| (warning.to_owned(), String::new())));
    TargetRow {
        name: target.config.name.clone(),
        kind: target.config.endpoint.kind.as_str(),
        version: snapshot.and_then(|snapshot| snapshot.version.clone()),
        state: state_of(seen),
        connections: (pooler.and_then(|facts| Some((facts.clients?, facts.max_clients))))
            .or_else(|| Some((database?.activity.as_ref()?.total?, database?.max_connections))),
        last_read: snapshot.map(|snapshot| snapshot.observed),
        problems: problems.collect(),
        past_error: state.last_error.clone().filter(|_| snapshot.is_some()),
    }
}
