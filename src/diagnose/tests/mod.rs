//! The rules, on evidence that real servers give seldom or only in some versions.

mod database;
mod growth;
mod holders;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::pool::Verdict;
use super::{Backend, Cause, Look, Scope, pooler_findings};
use crate::model::*;

/// The pool `shop/app` of two servers, for which three clients have waited 4 s.
#[derive(Clone)]
struct World {
    facts: PoolerFacts,
    servers: Vec<Server>,
    /// `None` without a linked database.
    database: Option<Result<DatabaseEvidence, Failure>>,
}

fn key() -> PoolKey {
    PoolKey::new("shop", "app")
}

fn snapshot(facts: Facts) -> Snapshot {
    Snapshot { observed: Moment::now(), version: None, facts, gaps: Vec::new() }
}

/// A server with room for 97 applications' connections.
fn evidence(rows: Vec<Session>, total: u64) -> DatabaseEvidence {
    let facts = DatabaseFacts {
        activity: Some(ConnectionCounts { total: Some(total), ..ConnectionCounts::default() }),
        max_connections: Some(100),
        reserved_connections: Some(3),
        ..DatabaseFacts::default()
    };
    DatabaseEvidence {
        snapshot: snapshot(Facts::Database(facts)),
        sessions: DatabaseSample { sessions: rows, ..DatabaseSample::empty(Moment::now()) },
    }
}

/// As the database sees it: every client of the pooler has the pooler's address.
fn session(pid: i64, state: SessionState, seconds: f64, blocked_by: &[i64]) -> Session {
    Session {
        pid,
        database: Some("shop".to_owned()),
        user: Some("app".to_owned()),
        application_name: Some(format!("direct{pid}")),
        addr: Some("10.9.9.9".to_owned()),
        state,
        seconds: Some(seconds),
        transaction_seconds: (state != SessionState::Idle).then_some(seconds),
        blocked_by: Some(blocked_by.to_vec()),
        ..Session::default()
    }
}

/// A server whose client has been silent for `silent` seconds, within a statement or between two.
fn held(pid: i64, client: &str, statement_seconds: f64, silent: u64) -> Server {
    let silent = Some(RoughAge(silent));
    let client = LinkedClient {
        id: client.to_owned(),
        user: "app".to_owned(),
        application_name: Some(client.to_owned()),
        addr: Some(format!("10.0.0.{pid}")),
        statement_seconds: Some(statement_seconds),
        silent,
        ..LinkedClient::default()
    };
    Server {
        key: key(),
        id: pid.to_string(),
        pid: Some(pid),
        silent,
        client: Some(client),
        ..Server::default()
    }
}

impl World {
    fn new(servers: impl Into<Vec<Server>>) -> Self {
        let mode = Some("transaction".to_owned());
        let pool = Pool { key: key(), mode, size: Some(Limit::At(2)), ..Pool::default() };
        let database = PoolerDatabase {
            name: "shop".to_owned(),
            backend_database: Some("shop".to_owned()),
            host: Some("db.example".to_owned()),
            port: Some(5432),
            max_connections: Some(Limit::Unlimited),
            paused: Some(false),
            ..PoolerDatabase::default()
        };
        let user = PoolerUser {
            name: "app".to_owned(),
            max_connections: Some(Limit::Unlimited),
            ..Default::default()
        };
        let facts = PoolerFacts {
            pools: vec![pool],
            databases: vec![database],
            users: vec![user],
            all_paused: Some(false),
            ..PoolerFacts::default()
        };
        Self { facts, servers: servers.into(), database: None }.queue(3, 4.0)
    }

    fn queue(mut self, waiting: u64, seconds: f64) -> Self {
        let pool = &mut self.facts.pools[0];
        (pool.clients[1], pool.longest_wait_seconds) = (Some(waiting), Some(seconds));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut PoolerFacts)) -> Self {
        change(&mut self.facts);
        self
    }

    fn linked(self, rows: impl Into<Vec<Session>>) -> Self {
        Self { database: Some(Ok(evidence(rows.into(), 10))), ..self }
    }

    fn failing(self, reason: Reason) -> Self {
        Self { database: Some(Err(Failure::new(reason, "no", "mend it"))), ..self }
    }

    fn look(mut self, observed: Instant) -> Look {
        let active = self.servers.iter().filter(|it| it.key == key() && it.state == ServerState::Active);
        self.facts.pools[0].servers[0] = Some(active.count() as u64);
        let usage = PoolUse { observed, servers: self.servers, waiters: Vec::new() };
        let backend = self.database.map(|read| Backend {
            name: "db".to_owned(),
            pooler_database: "shop".to_owned(),
            host: "db.example".to_owned(),
            port: 5432,
            read: read.map(Arc::new),
            finished: observed,
        });
        let snapshot = snapshot(Facts::Pooler(Box::new(self.facts)));
        Look { pooler: Arc::new(PoolerEvidence { snapshot, usage }), backends: Vec::from_iter(backend) }
    }

    fn verdict(self) -> Verdict {
        watch([self])
    }

    fn causes(self) -> Vec<Cause> {
        causes(&self.verdict())
    }
}

/// Looks at each world in turn, 0.6 s apart.
fn watch(worlds: impl IntoIterator<Item = World>) -> Verdict {
    let start = Instant::now();
    let at = |index: u32| start + Duration::from_millis(600) * index;
    let looks: Vec<_> = worlds.into_iter().zip(0..).map(|(world, index)| world.look(at(index))).collect();
    pooler_findings("pooler", &looks, &Scope { wanted: &|_| true, findings: 5, rows: 20 })
}

fn causes(verdict: &Verdict) -> Vec<Cause> {
    verdict.findings.iter().map(|finding| finding.cause).collect()
}

fn pids(parties: &[super::ConnectionSummary]) -> Vec<i64> {
    parties.iter().filter_map(|party| party.pid).collect()
}
