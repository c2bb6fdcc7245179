//! The thread that writes. It works in small transactions, so that the write-ahead log stays small.

use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior, params};
use tokio::sync::oneshot;

use super::clock::now;
use super::fault::Fault;
use super::handle::ToWriter;
use super::pack::EvidencePacker;
use super::queue::Unsaved;
use super::retention::{self, INCIDENT_LOG_BYTES};
use super::save;
use super::store::Store;
use super::{file, ids, unwatched};
use crate::sync::lock;

/// The pause between two rounds of writes, while there is work.
const WRITE_EVERY: Duration = Duration::from_millis(500);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// So a kill leaves at most 2 s unaccounted for. With nothing queued, the thread wakes only for this.
const SIGN_OF_LIFE_EVERY: Duration = Duration::from_millis(1900);
const EXPIRE_EVERY: Duration = Duration::from_secs(60);
const POINTS_AT_ONCE: usize = 200;

/// A write, and about what it adds to the log.
type Write<'a> = (u64, Box<dyn Fn(&Connection) -> rusqlite::Result<()> + 'a>);

pub struct Writer {
    store: Arc<Store>,
    claim: Option<File>,
    /// Raised once a store has been lost, with its counters.
    least_id_floor: i64,
    packer: EvidencePacker,
    signed: Option<Instant>,
    expired: Option<Instant>,
}

fn due(last: Option<Instant>, every: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() >= every)
}

impl Writer {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            claim: None,
            least_id_floor: 0,
            packer: EvidencePacker::default(),
            signed: None,
            expired: None,
        }
    }

    /// Starts the thread, which tells `opened` whether the daemon may go on.
    pub fn start(mut self, opened: oneshot::Sender<Result<(), String>>) -> mpsc::Sender<ToWriter> {
        let (sender, messages) = mpsc::channel();
        let store = self.store.clone();
        let run = move || {
            let outcome = match self.attempt(Self::open) {
                Err(Fault::Refused(refusal)) => Err(refusal),
                outcome => Ok(self.report(outcome)),
            };
            let refused = outcome.is_err();
            if opened.send(outcome.map(drop)).is_ok() && refused {
                return;
            }
            let closed = self.run(&messages);
            let outcome = self.attempt(Self::finish);
            self.report(outcome);
            drop(self);
            drop(closed);
        };
        if let Err(error) = std::thread::Builder::new().name("history".into()).spawn(run) {
            let mut status = lock(&store.status);
            (status.errors, status.failing) = (1, Some(format!("cannot start a thread: {error}")));
        }
        sender
    }

    /// Writes until it is asked to close, or the handle is gone.
    fn run(&mut self, messages: &Receiver<ToWriter>) -> Option<oneshot::Sender<()>> {
        loop {
            let outcome = self.attempt(Self::step);
            let (failed, ended) = (!self.report(outcome), Instant::now());
            loop {
                let sign_due = self.signed.unwrap_or(ended) + SIGN_OF_LIFE_EVERY;
                let due = match (failed, lock(&self.store.queue).is_empty()) {
                    (true, _) => ended + RETRY_EVERY,
                    (false, true) => sign_due,
                    (false, false) => sign_due.min(ended + WRITE_EVERY),
                };
                match messages.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(ToWriter::Work) => {}
                    Ok(ToWriter::Close(closed)) => return Some(closed),
                    Err(RecvTimeoutError::Disconnected) => return None,
                    Err(RecvTimeoutError::Timeout) => break,
                }
            }
        }
    }

    /// Runs `work`, and once more on a new store if it meets damage.
    fn attempt(&mut self, work: fn(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        self.progress(true);
        let met_by_reader = lock(&self.store.status).damage.take();
        let outcome = match met_by_reader.map_or_else(|| work(self), |damage| Err(Fault::Damaged(damage))) {
            Err(Fault::Damaged(damage)) => self.set_aside(&damage).and_then(|()| work(self)),
            outcome => outcome,
        };
        let bytes = match &self.store.folder {
            Some(folder) => Some(file::bytes(folder)),
            None => {
                lock(&self.store.db).as_ref().and_then(|db| retention::bytes(db).ok()).map(|(all, _)| all)
            }
        };
        lock(&self.store.status).bytes = bytes;
        self.progress(false);
        outcome
    }

    fn progress(&self, working: bool) {
        let seconds = lock(&self.store.status).progress(working);
        if seconds > 0 {
            tracing::warn!(late_s = seconds, "the history's disk hung, and answers again");
        }
    }

    /// Counts a failure, and logs when failures begin and end. Returns whether all went well.
    fn report(&self, outcome: Result<(), Fault>) -> bool {
        let failing = outcome.err().map(|fault| fault.to_string());
        let before = {
            let mut status = lock(&self.store.status);
            status.errors += u64::from(failing.is_some());
            std::mem::replace(&mut status.failing, failing.clone())
        };
        match (before, &failing) {
            (None, Some(error)) => {
                tracing::error!(error, "cannot write the history; trying again each second")
            }
            (Some(_), None) => tracing::info!("the history is written again"),
            _ => {}
        }
        failing.is_none()
    }

    /// Lets go of a store that is damaged or gone.
    fn abandon(&mut self) {
        let mut ids = lock(&self.store.ids);
        ids.suspend();
        self.least_id_floor = ids.floor_after_loss();
        drop(ids);
        *lock(&self.store.db) = None;
        lock(&self.store.queue).forget_written();
        lock(&self.store.status).errors += 1;
    }

    fn set_aside(&mut self, damage: &str) -> Result<(), Fault> {
        self.abandon();
        let Some(folder) = &self.store.folder else { return Ok(()) };
        let aside = file::set_aside(folder)?;
        tracing::error!(error = damage, kept_as = %aside.display(), "the history is damaged; it was set aside");
        let mut status = lock(&self.store.status);
        (status.set_aside, status.damage) = (Some(aside), None);
        Ok(())
    }

    /// Does nothing while the store is open.
    pub fn open(&mut self) -> Result<(), Fault> {
        if lock(&self.store.db).is_some() {
            if !self.store.folder.as_deref().is_some_and(file::is_missing) {
                return Ok(());
            }
            tracing::error!("the history's file was removed; a new one is begun");
            self.abandon();
        }
        let mut db = match &self.store.folder {
            Some(folder) => {
                self.claim = None;
                self.claim = Some(file::claim(folder)?);
                file::open_to_write(folder)?
            }
            None => {
                let db = Connection::open_in_memory()?;
                db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA temp_store = MEMORY")?;
                db
            }
        };
        let counters = begin_run(&mut db, self.least_id_floor).map_err(|error| match error.into() {
            // Its tables are not ours.
            Fault::Invalid(error) => Fault::Damaged(error),
            fault => fault,
        })?;
        *lock(&self.store.db) = Some(db);
        lock(&self.store.ids).resume(counters);
        Ok(())
    }

    fn step(&mut self) -> Result<(), Fault> {
        self.open()?;
        let (limits, began) = (self.store.limits, now());
        if due(self.expired, EXPIRE_EVERY.min(limits.time / 4)) {
            let before = began.saturating_sub(limits.time.as_millis().try_into().unwrap_or(i64::MAX));
            while self.transact(|db| retention::expire(db, before, limits))? {}
            self.make_room()?;
            self.expired = Some(Instant::now());
        }
        self.write_ids()?;
        self.write_jobs()?;
        self.write_incidents()?;
        // Last, since it vouches for all before it.
        if self.store.folder.is_some() && due(self.signed, SIGN_OF_LIFE_EVERY) {
            let base_url = lock(&self.store.base_url).clone();
            let sign = "UPDATE store SET alive = ?1, base_url = coalesce(?2, base_url)";
            self.transact(|db| db.prepare_cached(sign)?.execute(params![began, base_url]))?;
            self.signed = base_url.map(|_| Instant::now());
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Fault> {
        if self.store.folder.is_none() {
            return Ok(());
        }
        self.open()?;
        lock(&self.store.ids).suspend();
        self.signed = None;
        self.step()?;
        self.transact(|db| db.execute("UPDATE store SET running = 0", []))?;
        // One plain file can be copied, and read where nothing may be written. A reader at work prevents this.
        if let Some(db) = lock(&self.store.db).take() {
            let _ = db.execute_batch("PRAGMA journal_mode = DELETE");
        }
        Ok(())
    }

    fn transact<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        let mut db = lock(&self.store.db);
        let db = db.as_mut().ok_or_else(Fault::closed)?;
        if self.store.folder.as_deref().is_some_and(|it| file::log_bytes(it) > self.store.limits.log_bytes())
            && db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?
        {
            return Err(Fault::Passing("another program keeps a read of the history open".into()));
        }
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&transaction)?;
        transaction.commit()?;
        self.progress(true);
        Ok(value)
    }

    fn make_room(&self) -> Result<(), Fault> {
        while self.transact(|db| retention::make_room(db, self.store.limits))? {}
        Ok(())
    }

    /// Runs writes in as few transactions as the log allows. Adds to `done` as they are committed.
    fn write(&self, mut writes: &[Write], done: &mut usize) -> Result<(), Fault> {
        while !writes.is_empty() {
            let mut bytes = 0;
            let fits = |(cost, _): &&Write| {
                bytes += cost;
                bytes <= self.store.limits.batch_bytes()
            };
            let batch;
            (batch, writes) = writes.split_at(writes.iter().take_while(fits).count().max(1));
            self.transact(|db| batch.iter().try_for_each(|(_, write)| self.unless_invalid(write(db))))?;
            *done += batch.len();
            self.make_room()?;
        }
        Ok(())
    }

    /// A write that can never succeed must not hold up the others.
    fn unless_invalid(&self, outcome: rusqlite::Result<()>) -> rusqlite::Result<()> {
        match outcome {
            Err(error) if Fault::is_invalid(&error) => {
                tracing::error!(%error, "the history refused a write");
                lock(&self.store.status).errors += 1;
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn write_ids(&self) -> Result<(), Fault> {
        loop {
            let counters = lock(&self.store.ids).unsaved(self.store.limits.batch_bytes() as usize / 4096);
            if counters.is_empty() {
                return Ok(());
            }
            self.transact(|db| ids::save(db, &counters))?;
            lock(&self.store.ids).saved(&counters);
        }
    }

    fn write_jobs(&self) -> Result<(), Fault> {
        let mut queue = lock(&self.store.queue);
        for (_, lost) in std::mem::take(&mut queue.lost) {
            queue.jobs.push_back(Arc::new(move |db| lost.record(db)));
        }
        let jobs = queue.jobs.iter().cloned();
        let writes: Vec<_> =
            jobs.map(|job| -> Write { (INCIDENT_LOG_BYTES, Box::new(move |db| job(db))) }).collect();
        drop(queue);
        let mut done = 0;
        let outcome = self.write(&writes, &mut done);
        lock(&self.store.queue).jobs.drain(..done);
        outcome
    }

    fn write_incidents(&mut self) -> Result<(), Fault> {
        let mut unsaved: Vec<_> = lock(&self.store.queue).unsaved().cloned().collect();
        unsaved.sort_by_key(|it| it.incident.started);
        for some in unsaved.chunks((self.store.limits.batch_bytes() / INCIDENT_LOG_BYTES) as usize) {
            let writes: Vec<_> = some.iter().flat_map(|unsaved| self.plan(unsaved)).collect();
            self.write(&writes, &mut 0)?;
            some.iter().for_each(|unsaved| lock(&self.store.queue).written(unsaved));
        }
        Ok(())
    }

    fn plan<'a>(&mut self, Unsaved { incident, points }: &'a Unsaved) -> Vec<Write<'a>> {
        let mut writes: Vec<Write> =
            vec![(INCIDENT_LOG_BYTES / 2, Box::new(|db| save::incident(db, incident)))];
        let changed = lock(&self.store.queue).changed(incident);
        for kept in changed {
            let json = serde_json::to_string(&kept.finding).unwrap_or_default();
            let evidence = kept.evidence.as_ref().and_then(|evidence| self.packer.pack(evidence));
            let evidence = evidence.filter(|packed| packed.len() as u64 <= self.store.limits.batch_bytes());
            let bytes = 8192 + json.len() + evidence.as_ref().map_or(0, Vec::len);
            let write = move |db: &Connection| save::finding(db, incident, &kept, &json, evidence.as_deref());
            writes.push((bytes as u64, Box::new(write)));
        }
        for points in Vec::from_iter(points.values()).chunks(POINTS_AT_ONCE).map(<[_]>::to_vec) {
            writes.push((
                8192 + 128 * points.len() as u64,
                Box::new(move |db| save::points(db, incident, &points)),
            ));
        }
        writes
    }
}

/// Brings the store up to date with a daemon that starts now.
fn begin_run(db: &mut Connection, least_id_floor: i64) -> rusqlite::Result<ids::Stored> {
    // The mark that a daemon runs must survive a loss of power, or its ids would be given again.
    db.execute_batch("PRAGMA synchronous = FULL")?;
    let start = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    super::schema::migrate(&start)?;
    save::end_abandoned(&start)?;
    unwatched::restarted(&start)?;
    start.execute("UPDATE store SET alive = ?1", [now()])?;
    let counters = ids::load(&start, least_id_floor)?;
    start.commit()?;
    // From here on, a commit survives our own death at once, and the machine's after the next checkpoint.
    db.execute_batch("PRAGMA synchronous = NORMAL")?;
    Ok(counters)
}
