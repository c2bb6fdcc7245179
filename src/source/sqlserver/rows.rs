//! The statements' rows, turned into the model.

use std::collections::{BTreeMap, HashSet};

use tiberius::Row;

use super::statement::Cells;
use crate::model::{BufferCache, ConnectionCounts, SessionState, UserConnections};

/// The ceiling when `user connections` is 0.
const MOST_CONNECTIONS: u64 = 32_767;

pub fn state(row: &Row) -> SessionState {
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

/// The sessions whose request waits on a lock. A parallel query's worker may wait unseen.
pub fn blocked_requests(rows: &[Row]) -> u64 {
    rows.iter().filter_map(|row| row.count("blocked_count")).fold(0, u64::saturating_add)
}

pub fn blocked_tasks(rows: &[Row]) -> Option<u64> {
    let sessions: Option<HashSet<_>> = rows.iter().map(|row| row.int("session_id")).collect();
    Some(sessions?.len() as u64)
}
