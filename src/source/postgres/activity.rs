//! `pg_stat_activity`, which hides other users' states without an error.

use std::collections::HashSet;

use tokio_postgres::SimpleQueryRow;

use super::{number, owned, text};
use crate::config::TargetConfig;
use crate::model::{Gap, Section, Session, SessionState};
use crate::source::pgwire::identifier;

pub const VIEW: &str = "pg_stat_activity";

/// Client backends, and every hidden row: the checkpointer's shows a missing privilege even on an idle server.
///
/// `with_blockers` takes the lock manager's locks, so polls go without. `pg_locks` hides nothing.
pub fn statement(with_blockers: bool) -> String {
    let blockers = match with_blockers {
        true => {
            ", CASE WHEN pid IN (SELECT pid FROM pg_catalog.pg_locks WHERE NOT granted) \
             THEN pg_catalog.pg_blocking_pids(pid) ELSE '{}' END AS blocked_by"
        }
        false => "",
    };
    format!(
        "SELECT pid, datname, usename, application_name, state, wait_event_type, \
         backend_start IS NULL AS hidden, \
         CASE WHEN client_port = -1 THEN 'unix' ELSE pg_catalog.host(client_addr) END AS addr, \
         extract(epoch FROM pg_catalog.clock_timestamp() - state_change) AS seconds, \
         extract(epoch FROM pg_catalog.clock_timestamp() - xact_start) AS transaction_seconds{blockers} \
         FROM pg_catalog.pg_stat_activity \
         WHERE pid <> pg_catalog.pg_backend_pid() AND (backend_type = 'client backend' OR backend_start IS NULL)"
    )
}

#[derive(Default)]
pub struct Listing {
    pub sessions: Vec<Session>,
    lock_waiters: HashSet<i64>,
    lacks_privilege: bool,
    /// The sessions whose state the missing privilege hides.
    hidden: HashSet<i64>,
}

impl Listing {
    pub fn push(&mut self, row: &SimpleQueryRow) {
        let hidden = text(row, "hidden") == Some("t");
        self.lacks_privilege |= hidden;
        // Background processes lack one of these, and so does a client that hasn't logged in yet.
        let (Some(pid), Some(database), Some(user)) =
            (number(row, "pid"), owned(row, "datname"), owned(row, "usename"))
        else {
            return;
        };
        if hidden {
            self.hidden.insert(pid);
        } else if text(row, "wait_event_type") == Some("Lock") {
            self.lock_waiters.insert(pid);
        }
        let age = |column| number(row, column).map(|seconds: f64| seconds.max(0.0));
        self.sessions.push(Session {
            pid,
            database: Some(database),
            user: Some(user),
            application_name: owned(row, "application_name"),
            addr: owned(row, "addr"),
            state: if hidden { SessionState::Unknown } else { state(text(row, "state")) },
            seconds: age("seconds"),
            transaction_seconds: age("transaction_seconds"),
            blocked_by: text(row, "blocked_by").map(pids),
            ..Session::default()
        });
    }

    pub fn blocked(&self) -> Option<u64> {
        let among = |pids: &HashSet<i64>| self.sessions.iter().filter(|row| pids.contains(&row.pid)).count();
        (among(&self.hidden) == 0).then(|| among(&self.lock_waiters) as u64)
    }

    pub fn hidden_states(&self, target: &TargetConfig) -> Option<Gap> {
        if self.lacks_privilege {
            let message = "without pg_monitor, the states of other users' connections are hidden, and the \
                           total may include parallel and logical replication workers";
            return Some(gap(Section::Activity, message, grant(target)));
        }
        self.sessions.iter().any(|session| session.state == SessionState::Unknown).then(|| {
            let hint = "set track_activities = on, for every role and database, and reload".to_owned();
            gap(Section::Activity, "the server doesn't track the states of some connections", hint)
        })
    }

    pub fn hidden_locks(&self, target: &TargetConfig) -> Option<Gap> {
        let message = "without pg_monitor, the lock waits of other users' connections are hidden";
        self.lacks_privilege.then(|| gap(Section::Locks, message, grant(target)))
    }
}

fn state(name: Option<&str>) -> SessionState {
    match name {
        Some("active" | "fastpath function call") => SessionState::Active,
        Some("idle") => SessionState::Idle,
        Some("idle in transaction") => SessionState::IdleInTransaction,
        Some("idle in transaction (aborted)") => SessionState::IdleInTransactionAborted,
        Some("disabled") => SessionState::Unknown,
        _ => SessionState::Other,
    }
}

/// An array such as `{12,34}`. A parallel query repeats its pid, and a prepared transaction has 0.
fn pids(array: &str) -> Vec<i64> {
    let mut pids: Vec<_> = array.split(['{', ',', '}']).filter_map(|pid| pid.parse().ok()).collect();
    pids.sort_unstable();
    pids.dedup();
    pids
}

fn grant(target: &TargetConfig) -> String {
    format!("run GRANT pg_monitor TO {}", identifier(&target.endpoint.user))
}

fn gap(section: Section, message: &str, hint: String) -> Gap {
    Gap { section, source: VIEW, message: message.into(), hint }
}
