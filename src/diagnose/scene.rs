//! One look at a pooler and its databases, indexed so that the rules stay linear.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use tokio::time::Instant;

use super::ConnectionSummary;
use super::locks::Graph;
use crate::model::{
    DatabaseEvidence, Failure, Pool, PoolKey, PoolerDatabase, PoolerEvidence, PoolerFacts, PoolerUser,
    Server, ServerState, Session, SessionState, Traffic, WaiterGroup,
};

/// A read of the console, followed by reads of the databases behind it.
#[derive(Clone, Debug)]
pub struct Look {
    pub pooler: Arc<PoolerEvidence>,
    pub backends: Vec<Backend>,
}

/// A database target that is linked to the pooler and has opted in.
#[derive(Clone, Debug)]
pub struct Backend {
    pub name: String,
    /// The pooler's name for it.
    pub pooler_database: String,
    /// Where poolscope reaches it.
    pub host: String,
    pub port: u16,
    pub read: Result<Arc<DatabaseEvidence>, Failure>,
    /// When the read returned.
    pub finished: Instant,
}

pub(super) struct Side<'a> {
    pub backend: &'a Backend,
    pub graph: Graph<'a>,
    /// Seconds from the console's read to this one. A state that is younger may be another client's.
    pub lag: f64,
}

pub(super) struct Scene<'a> {
    pub observed: Instant,
    pub facts: &'a PoolerFacts,
    /// Some server is free or logging in, which a global PAUSE allows none to be.
    pub proves_unpaused: bool,
    databases: HashMap<&'a str, &'a PoolerDatabase>,
    users: HashMap<&'a str, &'a PoolerUser>,
    traffic: HashMap<&'a str, &'a Traffic>,
    pools: HashMap<&'a str, Vec<&'a Pool>>,
    by_pool: HashMap<&'a PoolKey, Vec<&'a Server>>,
    by_database: HashMap<&'a str, Vec<&'a Server>>,
    by_user: HashMap<&'a str, Vec<&'a Server>>,
    by_pid: HashMap<Option<i64>, Vec<&'a Server>>,
    by_id: HashMap<&'a str, &'a Server>,
    waiters: HashMap<&'a PoolKey, Vec<&'a WaiterGroup>>,
    sides: HashMap<&'a str, Vec<Side<'a>>>,
}

pub(super) fn group<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> HashMap<K, Vec<T>> {
    let mut groups = HashMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}

fn members<T>(group: Option<&Vec<T>>) -> &[T] {
    group.map_or(&[], Vec::as_slice)
}

impl<'a> Scene<'a> {
    pub fn new(look: &'a Look) -> Option<Self> {
        let facts = look.pooler.snapshot.pooler()?;
        let usage = &look.pooler.usage;
        let sides = look.backends.iter().map(|backend| Side {
            backend,
            graph: Graph::new(backend.read.as_ref().map_or(&[], |read| &read.sessions.sessions)),
            lag: backend.finished.duration_since(usage.observed).as_secs_f64(),
        });
        let unpaused = |server: &Server| matches!(server.state, ServerState::Free | ServerState::Login);
        Some(Self {
            observed: usage.observed,
            facts,
            proves_unpaused: usage.servers.iter().any(unpaused),
            databases: facts.databases.iter().map(|database| (database.name.as_str(), database)).collect(),
            users: facts.users.iter().map(|user| (user.name.as_str(), user)).collect(),
            traffic: facts.traffic.iter().map(|traffic| (traffic.database.as_str(), traffic)).collect(),
            pools: group(&facts.pools, |pool| pool.key.database.as_str()),
            by_pool: group(&usage.servers, |server| &server.key),
            by_database: group(&usage.servers, |server| server.key.database.as_str()),
            by_user: group(&usage.servers, |server| server.key.user.as_str()),
            by_pid: group(&usage.servers, |server| server.pid),
            by_id: usage.servers.iter().map(|server| (server.id.as_str(), server)).collect(),
            waiters: group(&usage.waiters, |waiters| &waiters.key),
            sides: group(sides, |side| side.backend.pooler_database.as_str()),
        })
    }

    pub fn database(&self, name: &str) -> Option<&'a PoolerDatabase> {
        self.databases.get(name).copied()
    }

    pub fn user(&self, name: &str) -> Option<&'a PoolerUser> {
        self.users.get(name).copied()
    }

    pub fn traffic(&self, database: &str) -> Option<&'a Traffic> {
        self.traffic.get(database).copied()
    }

    pub fn pools(&self, database: &str) -> &[&'a Pool] {
        members(self.pools.get(database))
    }

    /// One that is still logging in doesn't count.
    pub fn has_no_server(&self, database: &str) -> bool {
        self.database_servers(database).iter().all(|server| server.state == ServerState::Login)
    }

    pub fn servers(&self, key: &'a PoolKey) -> &[&'a Server] {
        members(self.by_pool.get(key))
    }

    pub fn database_servers(&self, name: &str) -> &[&'a Server] {
        members(self.by_database.get(name))
    }

    pub fn user_servers(&self, name: &str) -> &[&'a Server] {
        members(self.by_user.get(name))
    }

    /// The same connection as `server`, which comes from another look.
    pub fn same_server(&self, server: &Server) -> Option<&'a Server> {
        self.by_id.get(server.id.as_str()).copied()
    }

    pub fn waiters(&self, key: &'a PoolKey) -> &[&'a WaiterGroup] {
        members(self.waiters.get(key))
    }

    pub fn sides(&self, database: &str) -> &[Side<'a>] {
        members(self.sides.get(database))
    }

    /// The database's row for a server. A pid that two linked databases both have matches neither.
    pub fn session(&self, server: &Server) -> Option<(&Side<'a>, &'a Session)> {
        let pid = server.pid?;
        let mut matches = (self.sides(&server.key.database).iter())
            .filter_map(|side| Some((side, side.graph.session(pid)?)))
            .filter(|(_, session)| self.could_be(server, session));
        matches.next().filter(|_| matches.next().is_none())
    }

    /// Pids alone can coincide, as when the link names the wrong server.
    fn could_be(&self, server: &Server, session: &Session) -> bool {
        let database = self.database(&server.key.database).and_then(|it| it.backend_database.as_ref());
        session.user.as_ref().is_none_or(|user| *user == server.key.user)
            && session.database.as_ref().zip(database).is_none_or(|(theirs, ours)| theirs == ours)
    }

    /// A session of the server behind `database`, with its real client if it came through this pooler.
    pub fn unmask(&self, database: &str, session: &Session) -> ConnectionSummary {
        let place = |name| self.database(name).map(|it| (&it.host, it.port));
        let server = members(self.by_pid.get(&Some(session.pid)))
            .iter()
            .find(|server| place(&server.key.database) == place(database) && self.could_be(server, session));
        match server {
            Some(server) if server.client.is_some() => party(server, Some(session), None),
            _ => session.into(),
        }
    }

    /// A server's holder. `mode` is its pool's, which tells what a silent client is doing.
    pub fn holder(&self, server: &Server, mode: Option<&str>) -> ConnectionSummary {
        party(server, self.session(server).map(|(_, session)| session), mode)
    }
}

/// The database knows the state best, and the console knows the client.
fn party(server: &Server, session: Option<&Session>, mode: Option<&str>) -> ConnectionSummary {
    let mut party = session.map(ConnectionSummary::from).unwrap_or_else(|| ConnectionSummary {
        pid: server.pid,
        state: SessionState::Unknown,
        user: Some(server.key.user.clone()),
        ..ConnectionSummary::default()
    });
    let Some(client) = &server.client else { return party };
    party.user = Some(client.user.clone());
    party.application_name = client.application_name.clone().or(party.application_name);
    (party.addr, party.port) = (client.addr.clone(), client.port);
    if session.is_none_or(|session| session.state == SessionState::Unknown) {
        let (state, seconds) = match client.statement_seconds {
            // The statement's age includes its time in the queue; the client's silence does not.
            Some(age) if age > 0.0 => {
                (SessionState::Active, Some(client.silent.map_or(age, |silent| age.min(silent.about()))))
            }
            Some(_) => {
                let in_transaction = mode == Some("transaction") && !client.replication;
                let state =
                    if in_transaction { SessionState::IdleInTransaction } else { SessionState::Unknown };
                (state, client.silent.min(server.silent).map(|silent| silent.about()))
            }
            None => (SessionState::Unknown, None),
        };
        (party.state, party.seconds) = (state, seconds);
    }
    party
}
