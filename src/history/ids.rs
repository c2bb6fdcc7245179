//! Incident ids that never repeat, given out without waiting for the disk.
//!
//! A connection's counter may run [`RESERVE`] ahead of the value on disk, and a start after a kill skips that
//! many. Past the reserve, an id is the time in Unix milliseconds, which no counter reaches.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, params};

use super::clock::now;

const RESERVE: i64 = 1000;

#[derive(Default)]
pub struct Ids {
    on_disk: bool,
    /// What a new counter starts from. `None` while the store is not open.
    floor: Option<i64>,
    counters: HashMap<String, Counter>,
    unsaved: HashSet<String>,
    last_by_clock: i64,
}

struct Counter {
    last: i64,
    saved: i64,
}

/// The counters as a store has them.
pub struct Stored {
    floor: i64,
    counters: Vec<(String, i64)>,
}

impl Ids {
    pub fn new(on_disk: bool) -> Self {
        Self { on_disk, ..Self::default() }
    }

    pub fn next(&mut self, connection: &str) -> u64 {
        if let Some(floor) = self.floor {
            let new = Counter { last: floor, saved: floor };
            let counter = self.counters.entry(connection.to_owned()).or_insert(new);
            if !self.on_disk || counter.last < counter.saved + RESERVE {
                counter.last += 1;
                self.unsaved.insert(connection.to_owned());
                return counter.last as u64;
            }
        }
        self.last_by_clock = now().max(self.last_by_clock + 1);
        self.last_by_clock as u64
    }

    pub fn resume(&mut self, Stored { floor, counters }: Stored) {
        let counter = |(name, last): (String, i64)| (name, Counter { last, saved: last });
        self.counters = counters.into_iter().filter(|(_, last)| *last > floor).map(counter).collect();
        self.unsaved.clear();
        self.floor = Some(floor);
    }

    /// From now on no counter moves.
    pub fn suspend(&mut self) {
        self.floor = None;
    }

    /// A floor for a store that replaces a lost one. Counters rise by far less than one a second.
    pub fn floor_after_loss(&self) -> i64 {
        self.counters.values().map(|counter| counter.last).fold(now() / 1000, i64::max)
    }

    pub fn unsaved(&self, most: usize) -> Vec<(String, i64)> {
        let last = |name: &String| Some((name.clone(), self.counters.get(name)?.last));
        self.unsaved.iter().filter_map(last).take(most).collect()
    }

    pub fn saved(&mut self, written: &[(String, i64)]) {
        for (name, last) in written {
            if let Some(counter) = self.counters.get_mut(name) {
                counter.saved = *last;
                if counter.last == *last {
                    self.unsaved.remove(name);
                }
            }
        }
    }
}

/// Reads the counters, past any ids that a killed daemon may have given out.
pub fn load(db: &Connection, least_floor: i64) -> rusqlite::Result<Stored> {
    db.execute("UPDATE connections SET last_id = last_id + ?1 WHERE (SELECT running FROM store)", [RESERVE])?;
    let raise =
        "UPDATE store SET id_floor = max(id_floor + running * ?1, ?2), running = 1 RETURNING id_floor";
    let floor = db.query_row(raise, [RESERVE, least_floor], |row| row.get(0))?;
    let mut select = db.prepare("SELECT name, last_id FROM connections")?;
    let counters = select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    Ok(Stored { floor, counters })
}

pub fn save(db: &Connection, counters: &[(String, i64)]) -> rusqlite::Result<()> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO connections (name, last_id) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET last_id = ?2",
    )?;
    counters.iter().try_for_each(|(name, last)| upsert.execute(params![name, last]).map(drop))
}
