//! What a database shows by itself: lock chains, long idle transactions and a lack of room.

use std::collections::{HashMap, HashSet};

use super::locks::{Graph, blockers, kill};
use super::scene::group;
use super::{Cause, ConnectionSummary, Finding, LONG};
use crate::explain::words::{count, who, who_and_what};
use crate::model::{DatabaseEvidence, DatabaseFacts, Kind, Section, Session, SessionState};
use crate::model::{Waiters, largest_first, longest_first};

/// With nobody waiting for it, an open transaction is a finding only after this many idle seconds.
const LONG_IDLE: f64 = 5.0;

/// Whether a poll's counts make it worth reading the sessions.
pub fn looks_troubled(facts: &DatabaseFacts) -> bool {
    let idle = facts.activity.as_ref().and_then(|activity| activity.longest_idle_in_transaction_seconds);
    facts.blocked.is_some_and(|blocked| blocked > 0)
        || idle.is_some_and(|seconds| seconds >= LONG_IDLE)
        || Room::of(facts).is_some_and(Room::is_nearly_full)
}

/// Worst first. `database` narrows locks and transactions; the ceiling is the whole server's.
pub fn database_findings(
    connection: &str,
    kind: Kind,
    evidence: &DatabaseEvidence,
    database: Option<&str>,
) -> Vec<Finding> {
    described_findings(connection, kind, evidence, database, &|session| session.into())
}

/// Says who uses a connection.
type Describe<'a> = &'a dyn Fn(&Session) -> ConnectionSummary;

pub(super) fn described_findings(
    connection: &str,
    kind: Kind,
    evidence: &DatabaseEvidence,
    database: Option<&str>,
    describe: Describe,
) -> Vec<Finding> {
    let rows = &evidence.sessions.sessions;
    let wanted = |session: &Session| database.is_none_or(|name| session.database.as_deref() == Some(name));
    let mut findings = lock_chains(kind, rows, wanted, describe);

    if let Some(room) = evidence.snapshot.database().and_then(Room::of).filter(|room| room.is_nearly_full()) {
        let at = if room.is_full() { 0 } else { findings.len() };
        findings.insert(at, room.finding(connection, rows, describe));
    }

    let blamed: HashSet<_> = findings.iter().flat_map(|it| &it.root_blockers).map(|root| root.pid).collect();
    let idle: Vec<_> = (rows.iter())
        .filter(|it| {
            matches!(it.state, SessionState::IdleInTransaction | SessionState::IdleInTransactionAborted)
        })
        .filter(|it| it.seconds.is_some_and(|seconds| seconds >= LONG_IDLE))
        .filter(|it| wanted(it) && !blamed.contains(&Some(it.pid)))
        .collect();
    findings.extend(idle_transactions(kind, &idle, describe));

    findings.extend(untraced(evidence, wanted, describe));
    // With the connections hidden, silence would pass for health.
    if let Some(gap) = evidence.sessions.gaps.iter().find(|gap| gap.section == Section::Activity)
        && findings.is_empty()
    {
        let summary = "What the connections are doing is hidden from this user.".to_owned();
        findings.push(Finding { summary, advice: gap.note(), ..Finding::default() });
    }

    for finding in &mut findings {
        connection.clone_into(&mut finding.connection);
    }
    findings
}

/// One finding for each set of sessions that locks tie together.
fn lock_chains(
    kind: Kind,
    rows: &[Session],
    wanted: impl Fn(&Session) -> bool,
    describe: Describe,
) -> Vec<Finding> {
    let graph = Graph::new(rows);
    let knot = knots(rows);
    let blocked = rows.iter().filter(|session| !blockers(session).is_empty());
    let mut findings: Vec<_> = group(blocked, |session| knot.get(&session.pid))
        .into_values()
        .filter(|blocked| {
            blocked.iter().any(|it| wanted(it) && it.seconds.is_none_or(|seconds| seconds >= LONG))
        })
        .map(|blocked| {
            let chain = graph.chain(&blocked, describe);
            let waiters = group(&blocked, |it| (&it.application_name, &it.addr)).into_iter().map(
                |((application_name, addr), members)| Waiters {
                    application_name: application_name.clone().filter(|name| !name.is_empty()),
                    addr: addr.clone(),
                    count: members.len() as u64,
                },
            );
            Finding {
                cause: Cause::LockWait,
                waiting_clients: blocked.len() as u64,
                longest_wait_s: blocked.iter().filter_map(|session| session.seconds).reduce(f64::max),
                summary: format!(
                    "Lock waits hold {}. {}",
                    count(blocked.len(), "connection"),
                    chain.summary()
                ),
                advice: chain.advice(kind),
                waiters: largest_first(waiters.collect()),
                root_blockers: chain.roots,
                ..about(&blocked, describe)
            }
        })
        .collect();
    let wait = |finding: &Finding| finding.longest_wait_s.unwrap_or(0.0);
    findings.sort_by(|a, b| wait(b).total_cmp(&wait(a)).then_with(|| a.summary.cmp(&b.summary)));
    findings
}

/// Long statements whose blockers, if they have any, the server doesn't tell.
fn untraced(
    evidence: &DatabaseEvidence,
    wanted: impl Fn(&Session) -> bool,
    describe: Describe,
) -> Option<Finding> {
    let rows = &evidence.sessions.sessions;
    let gap = evidence.sessions.gaps.iter().find(|gap| gap.section == Section::Locks)?;
    let untold = || rows.iter().filter(|it| it.state == SessionState::Active && it.blocked_by.is_none());
    let long: Vec<_> =
        untold().filter(|it| wanted(it) && it.seconds.is_some_and(|age| age >= LONG)).collect();
    let found = Finding { advice: gap.note(), ..about(&long, describe) };
    let longest_wait_s = found.holders.first()?.seconds;
    let connections = count(long.len(), "connection");
    let suspects = untold().count() + rows.iter().filter(|session| !blockers(session).is_empty()).count();
    // The server's own count of lock waits may cover them all.
    Some(if evidence.snapshot.database()?.blocked.is_some_and(|blocked| blocked >= suspects as u64) {
        let summary =
            format!("Lock waits hold {connections}. The server doesn't tell who holds those locks.");
        Finding {
            cause: Cause::LockWait,
            waiting_clients: long.len() as u64,
            longest_wait_s,
            summary,
            ..found
        }
    } else {
        let summary = format!("Long statements hold {connections}. They may be slow or may wait on locks.");
        Finding { summary, ..found }
    })
}

/// Maps each pid that blocks or is blocked to one pid of its connected set.
fn knots(rows: &[Session]) -> HashMap<i64, i64> {
    let edges = rows.iter().flat_map(|it| blockers(it).iter().flat_map(|&by| [(it.pid, by), (by, it.pid)]));
    let neighbours = group(edges, |(from, _)| *from);
    let mut knot = HashMap::new();
    for &first in neighbours.keys() {
        let mut pending = vec![first];
        while let Some(pid) = pending.pop() {
            if let std::collections::hash_map::Entry::Vacant(entry) = knot.entry(pid) {
                entry.insert(first);
                pending.extend(neighbours[&pid].iter().map(|(_, to)| *to));
            }
        }
    }
    knot
}

fn idle_transactions(kind: Kind, idle: &[&Session], describe: Describe) -> Option<Finding> {
    let found = about(idle, describe);
    let first = found.holders.first()?;
    Some(Finding {
        cause: Cause::IdleInTransaction,
        summary: format!(
            "Open transactions sit idle on {}. The longest is {}.",
            count(idle.len(), "connection"),
            who_and_what(first)
        ),
        advice: format!(
            "An open transaction keeps its locks and holds back the clean-up of old rows. Have that application commit or roll back. If its work may be lost, {} ends it.",
            kill(kind, first.pid?)
        ),
        ..found
    })
}

/// A finding with these holders, and their database and user where they all share one.
fn about(sessions: &[&Session], describe: Describe) -> Finding {
    let shared = |field: fn(&Session) -> &Option<String>| {
        let first = field(sessions.first()?);
        sessions.iter().all(|session| field(session) == first).then(|| first.clone())?
    };
    Finding {
        database: shared(|session| &session.database),
        user: shared(|session| &session.user),
        holders: longest_first(sessions.iter().map(|session| describe(session)).collect()),
        ..Finding::default()
    }
}

/// A server's connections against the number that applications may have.
#[derive(Clone, Copy)]
pub(super) struct Room {
    used: u64,
    ceiling: u64,
}

impl Room {
    pub fn of(facts: &DatabaseFacts) -> Option<Self> {
        Some(Self {
            used: facts.activity.as_ref()?.total?.saturating_add(facts.own_connections.unwrap_or(1)),
            ceiling: facts.max_connections?.saturating_sub(facts.reserved_connections.unwrap_or(0)),
        })
    }

    pub fn is_full(self) -> bool {
        self.used >= self.ceiling
    }

    pub fn is_nearly_full(self) -> bool {
        self.ceiling.saturating_sub(self.used) <= (self.ceiling / 10).max(1)
    }

    /// Its holders are the server's sessions, those of the largest client first.
    pub fn finding(
        self,
        name: &str,
        rows: &[Session],
        describe: impl Fn(&Session) -> ConnectionSummary,
    ) -> Finding {
        let by_client = group(rows, |it| (&it.user, &it.application_name, &it.addr));
        let mut clients: Vec<_> = by_client.into_iter().collect();
        clients.sort_by(|(a, ours), (b, theirs)| (theirs.len(), a).cmp(&(ours.len(), b)));
        let state = if self.is_full() { "is at" } else { "is near" };
        let mut summary = format!(
            "{name} {state} its connection ceiling: {} in use, of the {} that applications may have.",
            self.used, self.ceiling
        );
        if let Some((_, sessions)) = clients.first() {
            let client = who(&ConnectionSummary { pid: None, ..sessions[0].into() });
            summary += &format!(" The largest client, with {}, is {client}.", sessions.len());
        }
        Finding {
            cause: Cause::ServerFull,
            summary,
            advice: "Close connections that it doesn't need, and keep the sum of all pools under the ceiling; or raise the ceiling.".to_owned(),
            holders: clients.iter().flat_map(|(_, sessions)| sessions).map(|it| describe(it)).collect(),
            ..Finding::default()
        }
    }
}
