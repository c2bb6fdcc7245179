//! Walks from blocked sessions to the heads of their lock chains.

use std::collections::{HashMap, HashSet};

use super::ConnectionSummary;
use crate::explain::words::{count, who_and_what};
use crate::model::{Kind, Session, SessionState};

pub(super) struct Graph<'a> {
    sessions: HashMap<i64, &'a Session>,
}

/// Everyone that some blocked sessions wait on, directly or not.
#[derive(Debug, Default)]
pub(super) struct Chain {
    /// The oldest transaction first. Empty when the sessions wait on each other in a circle.
    pub roots: Vec<ConnectionSummary>,
    pub between: Vec<ConnectionSummary>,
}

pub(super) fn blockers(session: &Session) -> &[i64] {
    session.blocked_by.as_deref().unwrap_or_default()
}

impl<'a> Graph<'a> {
    pub fn new(sessions: &'a [Session]) -> Self {
        Self { sessions: sessions.iter().map(|session| (session.pid, session)).collect() }
    }

    pub fn session(&self, pid: i64) -> Option<&'a Session> {
        self.sessions.get(&pid).copied()
    }

    pub fn chain(&self, blocked: &[&'a Session], describe: impl Fn(&Session) -> ConnectionSummary) -> Chain {
        let mut seen: HashSet<i64> = blocked.iter().map(|session| session.pid).collect();
        let mut pending = blocked.to_vec();
        let mut chain = Chain::default();
        while let Some(session) = pending.pop() {
            for &pid in blockers(session).iter().filter(|pid| seen.insert(**pid)) {
                match self.session(pid) {
                    Some(blocker) if blockers(blocker).is_empty() => chain.roots.push(describe(blocker)),
                    Some(blocker) => {
                        chain.between.push(describe(blocker));
                        pending.push(blocker);
                    }
                    // No client: a vacuum, a prepared transaction, or one that has just left.
                    None => chain.roots.push(ConnectionSummary {
                        pid: Some(pid),
                        state: SessionState::Unknown,
                        ..ConnectionSummary::default()
                    }),
                }
            }
        }
        let age = |party: &ConnectionSummary| party.transaction_seconds.or(party.seconds).unwrap_or(-1.0);
        for parties in [&mut chain.roots, &mut chain.between] {
            parties.sort_by(|a, b| age(b).total_cmp(&age(a)).then(a.pid.cmp(&b.pid)));
        }
        chain
    }
}

impl Chain {
    pub fn summary(&self) -> String {
        match self.roots.as_slice() {
            [] => "They wait on each other in a circle: a deadlock.".to_owned(),
            [root] => format!("The chain's head is {}.", who_and_what(root)),
            [root, ..] => {
                format!("Of {}, the oldest is {}.", count(self.roots.len(), "chain head"), who_and_what(root))
            }
        }
    }

    pub fn advice(&self, kind: Kind) -> String {
        let Some(root) = self.roots.first() else {
            return "The server breaks a deadlock by itself. If they recur, take locks in one order."
                .to_owned();
        };
        let timeout = match kind {
            Kind::MySql | Kind::MariaDb => "innodb_lock_wait_timeout and lock_wait_timeout bound",
            Kind::SqlServer => "SET LOCK_TIMEOUT bounds",
            _ => "lock_timeout bounds",
        };
        let step = match root.pid {
            Some(pid) if pid > 0 && root.user.is_none() => {
                format!("Look up pid {pid} on the server: it is a background task, hidden, or has just left.")
            }
            Some(pid) if pid > 0 => format!(
                "Have the chain's head end its transaction. If its work may be lost, {} ends it.",
                kill(kind, pid)
            ),
            _ => "No connection holds the lock: look for a prepared or orphaned transaction.".to_owned(),
        };
        format!("{step} More connections would only wait too; {timeout} such waits.")
    }
}

/// The statement with which an operator would end a session.
pub(super) fn kill(kind: Kind, pid: i64) -> String {
    match kind {
        Kind::MySql | Kind::MariaDb | Kind::SqlServer => format!("`KILL {pid}`"),
        _ => format!("`SELECT pg_terminate_backend({pid})`"),
    }
}
