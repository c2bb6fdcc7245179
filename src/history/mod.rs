//! The store of incidents: SQLite on a thread of its own, in a file or in memory.
//!
//! [`History`] is the handle. A write only joins a bounded queue, so no caller waits for the disk. A read sees
//! the queue too. `docs/history.md` describes the format.

mod demand;
mod dropped;
mod fault;
mod file;
mod flags;
mod health;
mod ids;
mod links;
mod list;
mod one;
mod queue;
mod retention;
mod rollup_format;
mod save;
mod schema;
#[cfg(test)]
mod tests;
mod unwatched;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

pub use self::demand::StoredSetup;
pub use self::dropped::Gone;
use self::fault::Fault;
pub use self::flags::Flags;
pub use self::health::Health;
use self::health::Status;
use self::ids::Ids;
pub use self::links::incident_path;
pub use self::list::{Filter, Listing, Order};
pub use self::one::Detail;
use self::queue::Queue;
pub use self::retention::Limits;
pub use self::unwatched::{Unwatched, Why};
use self::writer::Writer;
use crate::model::{Incident, TimelinePoint};
use crate::sync::lock;

/// The daemon starts without a disk that takes longer.
const OPEN_WITHIN: Duration = Duration::from_secs(5);
const READ_WITHIN: Duration = Duration::from_secs(3);
const CLOSE_WITHIN: Duration = Duration::from_secs(3);
/// Also the most threads that a hanging disk can hold.
const READS_AT_ONCE: usize = 2;

pub struct History {
    store: Arc<Store>,
    /// Asks the writer to finish. `None` when another process writes.
    close: Option<mpsc::Sender<oneshot::Sender<()>>>,
}

/// What the handle, the writer and the readers share.
struct Store {
    /// `None` in memory.
    folder: Option<PathBuf>,
    limits: Limits,
    /// The writer's connection, while it has one. In memory, readers use it too.
    db: Mutex<Option<Connection>>,
    queue: Mutex<Queue>,
    ids: Mutex<Ids>,
    status: Mutex<Status>,
    base_url: Mutex<Option<String>>,
    /// The base that the last read found in the file.
    stored_base_url: Mutex<Option<String>>,
    reads: Arc<Semaphore>,
    setup_packer: Mutex<demand::SetupPacker>,
}

impl Store {
    fn new(folder: Option<&Path>, limits: Limits) -> Arc<Self> {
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
    fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        match &self.folder {
            Some(folder) => {
                let mut db = file::open_to_read(folder)?;
                let db = db.transaction()?;
                let base = links::stored(&db)?;
                *lock(&self.stored_base_url) = base;
                Ok(read(&db)?)
            }
            None => Ok(read(lock(&self.db).as_ref().ok_or_else(Fault::closed)?)?),
        }
    }
}

impl Default for History {
    fn default() -> Self {
        Self::in_memory(Limits::default())
    }
}

impl History {
    pub fn in_memory(limits: Limits) -> Self {
        let store = Store::new(None, limits);
        let mut writer = Writer::new(store.clone());
        // The writer tries again, and reports, if this fails.
        let _ = writer.open();
        Self { store, close: Some(writer.start(oneshot::channel().0)) }
    }

    /// Opens the store in `folder`, or makes it. A full or hanging disk is no error: the writer keeps trying.
    pub async fn open(folder: &Path, limits: Limits) -> Result<Self, String> {
        let store = Store::new(Some(folder), limits);
        let (opened, outcome) = oneshot::channel();
        let close = Some(Writer::new(store.clone()).start(opened));
        match timeout(OPEN_WITHIN, outcome).await {
            Ok(Ok(Err(refusal))) => Err(refusal),
            _ => Ok(Self { store, close }),
        }
    }

    /// Reads what a daemon writes or wrote in `folder`. A store that is not there yet fails each read.
    pub fn read_only(folder: &Path) -> Result<Self, String> {
        let history = Self { store: Store::new(Some(folder), Limits::default()), close: None };
        match history.store.read(|_| Ok(())) {
            Err(Fault::Refused(refusal)) => Err(refusal),
            _ => Ok(history),
        }
    }

    /// Writes what is queued, unless the disk hangs.
    pub async fn close(&self) {
        let (closed, done) = oneshot::channel();
        if self.close.as_ref().is_some_and(|close| close.send(closed).is_ok()) {
            let _ = timeout(CLOSE_WITHIN, done).await;
        }
    }

    pub fn is_on_disk(&self) -> bool {
        self.store.folder.is_some()
    }

    pub fn limits(&self) -> Limits {
        self.store.limits
    }

    /// Gives ids that this connection has never had. They rise, except while the disk fails.
    pub fn ids(&self, connection: &str) -> impl Fn() -> u64 + Send + use<> {
        let (store, connection) = (self.store.clone(), connection.to_owned());
        move || lock(&store.ids).next(&connection)
    }

    /// Adds an incident or brings it up to date, with those of its points that are new or changed.
    ///
    /// A finding that is left out stays, unless its cause is `unknown`. So does evidence that is left out.
    pub fn save(&self, incident: Incident, points: Vec<TimelinePoint>) {
        if self.close.is_some() {
            lock(&self.store.queue).save(incident, points);
        }
    }

    /// Queues a small write. It runs in a transaction, and again if the disk failed.
    fn write(&self, job: impl Fn(&Connection) -> rusqlite::Result<()> + Send + Sync + 'static) {
        if self.close.is_some() && !lock(&self.store.queue).push(Arc::new(job)) {
            lock(&self.store.status).errors += 1;
        }
    }

    /// Runs `read` off the async threads.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let store = self.store.clone();
        let reading = async {
            let turn = store.reads.clone().acquire_owned().await;
            tokio::task::spawn_blocking(move || (store.read(read), turn).0).await
        };
        match timeout(READ_WITHIN, reading).await {
            Ok(Ok(Ok(value))) => Ok(value),
            Ok(Ok(Err(fault))) => {
                if let Fault::Damaged(damage) = &fault {
                    lock(&self.store.status).damage = Some(damage.clone());
                }
                Err(format!("the history can't be read: {fault}"))
            }
            _ => Err(format!("the history can't be read: no answer within {} s", READ_WITHIN.as_secs())),
        }
    }

    /// For a read to call: whether the store's daemon has stopped, so that nothing in it is still going on.
    fn abandoned(&self) -> impl Fn() -> bool + Send + 'static {
        let folder = self.store.folder.clone().filter(|_| self.close.is_none());
        move || folder.as_deref().is_some_and(|folder| !file::in_use(folder))
    }
}

/// A time as the store keeps it.
pub fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}

fn time(millis: i64) -> SystemTime {
    // RFC 3339 ends with the year 9999.
    UNIX_EPOCH + Duration::from_millis(millis.clamp(0, 253_402_300_799_000) as u64)
}

fn now() -> i64 {
    millis(SystemTime::now())
}
