//! SQL that ends one transaction, and does nothing once that transaction is over.

use crate::model::{Kind, Session};

/// `None` where the engine can't guard it so. Only numbers go into it.
pub fn end_transaction(kind: Kind, session: &Session) -> Option<String> {
    let (pid, transaction) = (session.pid, session.transaction?);
    (kind == Kind::Postgres).then(|| {
        format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = {pid} \
             AND xact_start = timestamptz 'epoch' + interval '{} microseconds' \
             AND wait_event IS DISTINCT FROM 'SyncRep';",
            transaction.started
        )
    })
}
