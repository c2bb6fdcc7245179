//! One row for each family. The encoder, the reference page and the checks of dashboards and rules all
//! read it.

mod common;
mod daemon;
mod databases;
mod incidents;
mod poolers;
mod pools;
mod sampled;
mod sizing;
mod targets;

use super::compat;
use super::family::Family;

/// The families under their headings in the reference page.
pub static SECTIONS: &[(&str, &[Family])] = &[
    ("Every target", targets::FAMILIES),
    ("Pools", pools::FAMILIES),
    ("Sampled queues", sampled::FAMILIES),
    ("Pool sizes", sizing::FAMILIES),
    ("Poolers", poolers::FAMILIES),
    ("Databases", databases::FAMILIES),
    ("Incidents and database load", incidents::FAMILIES),
    ("The daemon", daemon::FAMILIES),
    ("With `compat`: the console", compat::CONSOLE),
    ("With `compat`: pools", compat::POOLS),
    ("With `compat`: databases", compat::DATABASES),
    ("With `compat`: totals", compat::STATS),
    ("With `compat` and `pid_file`", compat::PROCESS),
];

pub fn families() -> impl Iterator<Item = &'static Family> {
    SECTIONS.iter().flat_map(|(_, families)| *families)
}
