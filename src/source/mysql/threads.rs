//! The process list, joined to InnoDB's transactions: without them an open transaction looks like sleep.

use std::collections::{BTreeMap, HashMap};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::link::Link;
use crate::model::{Failure, Row, Session, SessionState, Table};

pub const TRANSACTIONS_VIEW: &str = "information_schema.INNODB_TRX";

/// It fails without PROCESS, where the process list would silently hold the user's own rows.
const TRANSACTIONS: &str = "SELECT trx_mysql_thread_id AS thread, trx_id AS id, trx_state AS state, \
    trx_lock_structs AS locks, TIMESTAMPDIFF(SECOND, trx_started, NOW()) AS seconds \
    FROM information_schema.INNODB_TRX";

/// The server's own threads, replicas, and clients that haven't logged in yet.
const NO_CLIENTS: [&str; 3] = ["system user", "event_scheduler", "unauthenticated user"];
const NO_CLIENT_COMMANDS: [&str; 6] = ["Daemon", "Connect", "Binlog Dump", "Register ", "Slave_", "Delayed"];

/// InnoDB refreshes its transaction tables only after 100 ms in which nobody read them.
const REST: Duration = Duration::from_millis(120);

pub struct Threads {
    pub sessions: Vec<Session>,
    /// The sessions that wait on a lock.
    pub waiters: HashMap<i64, Lock>,
    pub transactions: Table,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    Row,
    /// Metadata, table and user locks, which the server keeps outside InnoDB.
    Server,
}

impl Threads {
    pub async fn read(link: &mut Link, deadline: Instant) -> Result<Self, Failure> {
        let rested = last_reads(link).get(link.own.server()).map(|last| *last + REST);
        // A short `timeout` is better spent on a reply that may be a little old.
        if let Some(rested) = rested.filter(|rested| *rested + REST < deadline) {
            sleep_until(rested).await;
        }
        let transactions = read_innodb(link, TRANSACTIONS, deadline).await?;
        let seconds = if link.is_mariadb() { "TIME_MS / 1000" } else { "TIME" };
        let sql = format!(
            "SELECT ID AS id, USER AS user, HOST AS host, DB AS db, COMMAND AS command, STATE AS state, \
             {seconds} AS seconds FROM information_schema.PROCESSLIST"
        );
        let list = link.query(&sql, deadline).await?;
        let mut threads = Self::join(&list, transactions);
        link.own.remove_from(&mut threads.sessions).await;
        Ok(threads)
    }

    fn join(list: &Table, transactions: Table) -> Self {
        let open: HashMap<_, _> =
            transactions.rows().filter_map(|row| Some((id(row, "thread")?, row))).collect();
        let (mut sessions, mut waiters) = (Vec::new(), HashMap::new());
        for row in list.rows().filter(|row| is_client(*row)) {
            let Some(pid) = id(row, "id") else { continue };
            let transaction = open.get(&pid).copied();
            let state = match row.text("command").unwrap_or_default() {
                "Sleep" if transaction.is_some() => SessionState::IdleInTransaction,
                "Sleep" => SessionState::Idle,
                "Query" | "Execute" | "Bulk_execute" | "Prepare" | "Fetch" => SessionState::Active,
                _ => SessionState::Other,
            };
            if state == SessionState::Active {
                if transaction.and_then(|row| row.text("state")) == Some("LOCK WAIT") {
                    waiters.insert(pid, Lock::Row);
                } else if row.text("state").is_some_and(is_lock_wait) {
                    waiters.insert(pid, Lock::Server);
                }
            }
            sessions.push(Session {
                pid,
                database: row.text("db").map(str::to_owned),
                user: row.text("user").map(str::to_owned),
                application_name: None,
                addr: row.text("host").and_then(address),
                state,
                seconds: seconds(row),
                transaction_seconds: transaction.and_then(seconds),
                ..Session::default()
            });
        }
        Self { sessions, waiters, transactions }
    }
}

/// Reads one of InnoDB's transaction tables, and notes when.
pub async fn read_innodb(link: &mut Link, sql: &str, deadline: Instant) -> Result<Table, Failure> {
    let table = link.query(sql, deadline).await?;
    let mut reads = last_reads(link);
    reads.retain(|_, last| last.elapsed() < REST);
    reads.insert(link.own.server().to_owned(), Instant::now());
    Ok(table)
}

fn last_reads(link: &Link) -> MutexGuard<'_, BTreeMap<String, Instant>> {
    link.context.shared.mysql.innodb_reads.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_client(row: Row) -> bool {
    let command = row.text("command").unwrap_or_default();
    !NO_CLIENTS.contains(&row.text("user").unwrap_or_default())
        && !NO_CLIENT_COMMANDS.iter().any(|prefix| command.starts_with(prefix))
}

fn is_lock_wait(state: &str) -> bool {
    let waits = state.starts_with("Waiting for ") && state.ends_with(" lock");
    // The query cache's lock is a latch, which no session holds between statements.
    state == "User lock" || (waits && !state.contains("query cache"))
}

/// A TCP client has a port after its host, even an IPv6 one; a socket's client is plain `localhost`.
fn address(host: &str) -> Option<String> {
    match host.rsplit_once(':') {
        Some((address, _)) => Some(address.trim_matches(['[', ']']).to_owned()),
        None if host == "localhost" => Some("unix".to_owned()),
        None => (!host.is_empty()).then(|| host.to_owned()),
    }
}

pub fn id(row: Row, column: &str) -> Option<i64> {
    row.text(column)?.parse().ok()
}

/// `SET timestamp` and a clock that is set back both give negative times.
fn seconds(row: Row) -> Option<f64> {
    row.text("seconds")?.parse().ok().map(|seconds: f64| seconds.max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clients_count_and_each_has_its_state() {
        let mut list = Table::new(["id", "user", "host", "command", "state", "seconds"]);
        for row in [
            ["1", "system user", "", "Slave_SQL", "", "9"],
            ["2", "event_scheduler", "localhost", "Daemon", "Waiting on empty queue", "9"],
            ["3", "replica", "10.0.0.2:4000", "Binlog Dump GTID", "", "9"],
            ["4", "unauthenticated user", "10.0.0.3:4000", "Connect", "login", "9"],
            ["5", "app", "localhost", "Sleep", "", "-3"],
            ["6", "app", "::1:4000", "Sleep", "", "2.5"],
            ["7", "app", "web:4000", "Query", "Waiting for table metadata lock", "1"],
            ["8", "app", "web:4001", "Execute", "Updating", "1"],
            ["9", "app", "web:4002", "Query", "Waiting for query cache lock", "0"],
            ["10", "app", "web:4003", "Killed", "", "0"],
        ] {
            list.push(row.map(Some));
        }
        let mut transactions = Table::new(["thread", "state", "seconds"]);
        transactions.push(["6", "RUNNING", "4"].map(Some));
        transactions.push(["8", "LOCK WAIT", "1"].map(Some));

        let Threads { sessions, waiters, .. } = Threads::join(&list, transactions);
        let seen: Vec<_> = sessions
            .iter()
            .map(|row| (row.pid, row.state.as_str(), row.addr.as_deref().unwrap(), row.seconds.unwrap()))
            .collect();
        let expected = [
            (5, "idle", "unix", 0.0),
            (6, "idle_in_transaction", "::1", 2.5),
            (7, "active", "web", 1.0),
            (8, "active", "web", 1.0),
            (9, "active", "web", 0.0),
            (10, "other", "web", 0.0),
        ];
        assert_eq!(seen, expected);
        assert!(waiters == HashMap::from([(7, Lock::Server), (8, Lock::Row)]));
    }
}
