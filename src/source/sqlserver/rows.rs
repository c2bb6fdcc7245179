//! The statements' rows, turned into the model.

use std::collections::{BTreeMap, HashMap};

use tiberius::Row;

use super::statement::Cells;
use crate::model::{BufferCache, ConnectionCounts, Session, SessionState, UserConnections};

/// The ceiling when `user connections` is 0.
const MOST_CONNECTIONS: u64 = 32_767;

/// The blockers of each session that waits on a lock. Negative ids are the server's own: -2 is an
/// orphaned distributed transaction, and -3 a deferred recovery transaction.
pub type Blockers = HashMap<i64, Vec<i64>>;

fn state(row: &Row) -> SessionState {
    let status = row.text("status").unwrap_or_default();
    match (row.int("running"), row.int("in_transaction")) {
        // Still logging in, inside the Resource Governor's classifier.
        _ if status.eq_ignore_ascii_case("preconnect") => SessionState::Other,
        (Some(1), _) => SessionState::Active,
        (Some(0), Some(1)) => SessionState::IdleInTransaction,
        (Some(0), Some(0)) => SessionState::Idle,
        _ => SessionState::Unknown,
    }
}

/// `None` when a row has no count, since every sum would then be a guess.
pub fn activity(rows: &[Row]) -> Option<ConnectionCounts> {
    let mut activity = ConnectionCounts::default();
    let (mut total, mut active, mut idle, mut in_transaction) = (0_u64, 0, 0, 0);
    let mut by_user = BTreeMap::<_, u64>::new();
    for row in rows {
        let count = row.count("session_count")?;
        total = total.checked_add(count)?;
        let (sum, longest) = match state(row) {
            SessionState::Active => (&mut active, Some(&mut activity.longest_active_query_seconds)),
            SessionState::IdleInTransaction => {
                (&mut in_transaction, Some(&mut activity.longest_idle_in_transaction_seconds))
            }
            SessionState::Idle => (&mut idle, None),
            SessionState::Unknown => (&mut activity.unknown, None),
            _ => (&mut activity.other, None),
        };
        *sum += count;
        if let (Some(longest), Some(seconds)) = (longest, row.seconds("milliseconds")) {
            *longest = Some(seconds.max(longest.unwrap_or_default()));
        }
        let key = ["database_name", "login_name"].map(|name| row.text(name).unwrap_or_default());
        *by_user.entry(key).or_default() += count;
    }
    Some(ConnectionCounts {
        total: Some(total),
        active: Some(active),
        idle: Some(idle),
        idle_in_transaction: Some(in_transaction),
        by_user: by_user
            .into_iter()
            .map(|([database, user], count)| UserConnections { database, user, count })
            .collect(),
        ..activity
    })
}

pub fn ceiling(rows: &[Row]) -> Option<u64> {
    rows.first()?.count("max_connections").map(|limit| if limit == 0 { MOST_CONNECTIONS } else { limit })
}

pub fn buffer_cache(rows: &[Row]) -> Option<BufferCache> {
    let row = rows.first()?;
    let (lookups, misses) = (row.count("page_lookups")?, row.count("page_reads")?);
    // Read-ahead can fetch pages that nobody looks up.
    Some(BufferCache { hits: lookups.saturating_sub(misses), misses })
}

pub fn blockers(rows: &[Row]) -> Option<Blockers> {
    let mut blockers = Blockers::new();
    for row in rows {
        blockers.entry(row.int("session_id")?).or_default().push(row.int("blocking_session_id")?);
    }
    Some(blockers)
}

/// Without addresses, transaction ages and blockers, which other statements bring.
pub fn sessions(rows: &[Row]) -> Option<Vec<Session>> {
    let session = |row: &Row| {
        Some(Session {
            pid: row.int("session_id")?,
            database: row.text("database_name"),
            user: row.text("login_name"),
            application_name: row.text("program_name"),
            state: state(row),
            seconds: row.seconds("milliseconds"),
            ..Session::default()
        })
    };
    rows.iter().map(session).collect()
}

/// Each session's address and the age of its transaction.
pub type Details = HashMap<i64, (Option<String>, Option<f64>)>;

pub fn details(rows: &[Row]) -> Details {
    let detail = |row: &Row| {
        Some((
            row.int("session_id")?,
            (row.text("client_net_address"), row.seconds("transaction_milliseconds")),
        ))
    };
    // A connection has no session until its login ends.
    rows.iter().filter_map(detail).collect()
}
