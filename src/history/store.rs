//! The state of one store in this process.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::fault::Fault;
use super::file;
use super::health::Status;
use super::ids::Ids;
use super::limits::Limits;
use super::pack::SetupPacker;
use super::queue::Queue;
use crate::sync::lock;

/// Also the most threads that a hanging disk can hold.
const READS_AT_ONCE: usize = 2;

/// What the handle, the writer and the readers share.
pub struct Store {
    /// `None` in memory.
    pub folder: Option<PathBuf>,
    pub limits: Limits,
    /// The writer's connection, while it has one. In memory, readers use it too.
    pub db: Mutex<Option<Connection>>,
    pub queue: Mutex<Queue>,
    pub ids: Mutex<Ids>,
    pub status: Mutex<Status>,
    pub base_url: Mutex<Option<String>>,
    /// The base that the last read found in the file.
    pub stored_base_url: Mutex<Option<String>>,
    pub reads: Arc<Semaphore>,
    pub setup_packer: Mutex<SetupPacker>,
}

impl Store {
    pub fn new(folder: Option<&Path>, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            folder: folder.map(Path::to_owned),
            limits: if folder.is_some() { limits } else { limits.in_memory() },
            db: Mutex::default(),
            queue: Mutex::default(),
            ids: Mutex::new(Ids::new(folder.is_some())),
            status: Mutex::default(),
            base_url: Mutex::default(),
            stored_base_url: Mutex::default(),
            setup_packer: Mutex::default(),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
        })
    }

    /// Runs `read` on one state of the store.
    pub fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        match &self.folder {
            Some(folder) => {
                let mut db = file::open_to_read(folder)?;
                let db = db.transaction()?;
                let base = db.query_row("SELECT base_url FROM store", [], |row| row.get(0))?;
                *lock(&self.stored_base_url) = base;
                Ok(read(&db)?)
            }
            None => Ok(read(lock(&self.db).as_ref().ok_or_else(Fault::closed)?)?),
        }
    }
}
