//! What a connection is doing at one sample. One set serves all engines, results, metrics and charts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    // Running, or ready to run.
    Cpu,
    Io,
    // Waiting for another connection's lock.
    Lock,
    // Waiting for one of the server's own latches.
    Contention,
    // A commit that waits for a synchronous standby.
    Replication,
    // In mid-statement, waiting for its client to send or to take data.
    Client,
    IdleInTransaction,
    Idle,
    // Any other wait, such as a sleep.
    Other,
    // Hidden from us, or the engine doesn't say.
    #[default]
    Unknown,
}

impl Activity {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
