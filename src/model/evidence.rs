//! Who holds a pooler's servers and who waits for them: the pooler's side of a diagnosis.

use tokio::time::Instant;

use super::{DatabaseSample, PoolKey, Snapshot};

#[derive(Clone, Debug)]
pub struct PoolerEvidence {
    pub snapshot: Snapshot,
    pub usage: PoolUse,
}

#[derive(Clone, Debug)]
pub struct DatabaseEvidence {
    pub snapshot: Snapshot,
    pub sessions: DatabaseSample,
}

/// Its size follows the servers and the groups of waiters, not the number of clients.
#[derive(Clone, Debug)]
pub struct PoolUse {
    pub observed: Instant,
    pub servers: Vec<Server>,
    pub waiters: Vec<WaiterGroup>,
}

/// An age read from two stamps in whole seconds, so the truth is within a second of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoughAge(pub u64);

impl RoughAge {
    pub fn about(self) -> f64 {
        self.0 as f64
    }

    pub fn at_least(self) -> f64 {
        self.0.saturating_sub(1) as f64
    }
}

/// One of the pooler's connections to a database.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    pub key: PoolKey,
    /// Tells this connection from the others, from one read to the next.
    pub id: String,
    pub state: ServerState,
    /// The database's pid for it.
    pub pid: Option<i64>,
    pub age: Option<RoughAge>,
    /// Time since the database last sent anything.
    pub silent: Option<RoughAge>,
    pub client: Option<LinkedClient>,
    /// Its client gave it back while the console was being read.
    pub released: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ServerState {
    /// Given to a client.
    #[default]
    Active,
    /// Connecting or logging in.
    Login,
    /// Ready for a client.
    Free,
    /// Being reset, tested or cancelled.
    Other,
}

/// The real client that holds a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinkedClient {
    /// Tells this connection from the others, from one read to the next.
    pub id: String,
    pub user: String,
    pub application_name: Option<String>,
    pub addr: Option<String>,
    pub port: Option<u64>,
    /// The age of its unanswered statement, time in the queue included; 0 between statements.
    pub statement_seconds: Option<f64>,
    /// Time since it last sent anything or left the queue.
    pub silent: Option<RoughAge>,
    /// A replication client keeps its server in every pool mode.
    pub replication: bool,
}

/// The waiters of one pool that share an application and an address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaiterGroup {
    pub key: PoolKey,
    pub application_name: Option<String>,
    pub addr: Option<String>,
    pub count: u64,
    pub longest_wait_seconds: f64,
}
