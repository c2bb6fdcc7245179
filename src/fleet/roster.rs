//! The targets at one moment, in config order.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::Shard;
use crate::config::{Config, TargetConfig};
use crate::worker::{Shared, Target};

#[derive(Clone)]
pub struct Entry {
    pub config: Arc<TargetConfig>,
    pub shard: u32,
    /// `None` for another shard's target.
    pub target: Option<Arc<Target>>,
}

#[derive(Clone)]
pub struct Roster {
    pub config: Arc<Config>,
    pub shard: Shard,
    pub shared: Arc<Shared>,
    pub entries: Vec<Entry>,
    /// When `config` was read.
    pub loaded: SystemTime,
    /// Why the last reload was refused.
    pub reload_error: Option<String>,
    /// Whether each `discover` host has been looked up once.
    pub complete: bool,
    pub(super) positions: HashMap<String, Range<usize>>,
    /// By a pooler's name.
    pub(super) linked: HashMap<String, Vec<Arc<TargetConfig>>>,
}

impl Roster {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.expand(name).first().filter(|entry| entry.config.name == name)
    }

    /// The target of this name, or those that were discovered under it.
    pub fn expand(&self, name: &str) -> &[Entry] {
        self.positions.get(name).map_or(&[], |range| &self.entries[range.clone()])
    }

    /// The poolers in front of a database.
    pub fn poolers_of<'a>(&'a self, database: &'a TargetConfig) -> impl Iterator<Item = &'a Entry> {
        database.poolers.iter().flat_map(|name| self.expand(name))
    }

    /// The databases that name this pooler.
    pub fn linked_to(&self, pooler: &str) -> Vec<Arc<TargetConfig>> {
        self.linked.get(pooler).cloned().unwrap_or_default()
    }

    /// This shard's targets, but for SQLite's.
    pub fn polled(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.entries.iter().filter_map(|entry| entry.target.as_ref()).filter(|target| target.polled)
    }
}
