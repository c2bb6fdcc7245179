//! Why clients wait. The rules are pure functions: evidence in, findings out.
//!
//! A rule names a cause only when the evidence rules out the others. Anything less is
//! [`Cause::Unknown`], with advice on what would decide it.

mod database;
mod drops;
mod growth;
mod holders;
mod holds;
mod linked;
mod locks;
mod pool;
mod scene;
#[cfg(test)]
mod tests;

pub use crate::model::{Cause, ConnectionSummary, Finding};
pub use database::{database_findings, looks_troubled};
pub use linked::linked_findings;
pub use pool::{Scope, needs_database, pooler_findings};
pub use scene::{Backend, Look};

/// Work and waits shorter than this many seconds are ordinary.
const LONG: f64 = 1.0;
