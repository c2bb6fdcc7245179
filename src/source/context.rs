//! What a driver is given besides its target's config.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::meter::Meter;
use super::own;

/// What all of a process's connections know together.
#[derive(Default)]
pub struct Shared {
    pub(super) own: Arc<own::Registry>,
    pub(super) mysql: MySqlServers,
}

/// What is known of each MySQL server, whichever target reads it.
#[derive(Default)]
pub struct MySqlServers {
    /// When InnoDB's transaction tables were last read.
    pub innodb_reads: std::sync::Mutex<BTreeMap<String, Instant>>,
    /// When each was found to have no usable TLS.
    pub without_tls: std::sync::Mutex<BTreeMap<String, Instant>>,
}

/// One for each target.
#[derive(Clone)]
pub struct Context {
    pub(super) shared: Arc<Shared>,
    /// Every statement goes through it.
    pub meter: Arc<Meter>,
    /// Whoever holds this may open a connection beside the kept one.
    pub second_connection: Arc<Mutex<()>>,
}

impl Context {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, meter: Arc::default(), second_connection: Arc::default() }
    }
}
