//! The PROCESS privilege. Without it the process list holds the account's own rows, and no error says so.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::read::Read;
use crate::model::{Failure, Reason};

/// A table of five rows that demands PROCESS.
const PROBE: &str = "SELECT 1 FROM information_schema.INNODB_CMP LIMIT 1";

/// A connection keeps the global privileges that it logged in with, so this is asked once.
#[derive(Default)]
pub enum Access {
    #[default]
    Unasked,
    Granted,
    Denied {
        message: String,
        /// A digest of the account's grants.
        grants: Option<u64>,
    },
}

impl Access {
    pub async fn ask(read: &mut Read<'_>) -> Result<Self, Failure> {
        match read.required(PROBE).await {
            Err(Failure { reason: Reason::Query, message, .. }) => {
                Ok(Self::Denied { message, grants: grants(read).await? })
            }
            outcome => outcome.map(|_| Self::Granted),
        }
    }

    /// Whether a new connection may be allowed more than this one.
    pub async fn is_outdated(&self, read: &mut Read<'_>) -> Result<bool, Failure> {
        let Self::Denied { grants: Some(before), .. } = self else { return Ok(false) };
        Ok(grants(read).await? != Some(*before))
    }
}

async fn grants(read: &mut Read<'_>) -> Result<Option<u64>, Failure> {
    let grants = match read.required("SHOW GRANTS").await {
        Err(failure) if failure.reason == Reason::Query => return Ok(None),
        outcome => outcome?,
    };
    let mut digest = DefaultHasher::new();
    // MariaDB ends a line with the password's hash, and a new password is no reason to reconnect.
    for line in grants.rows().flat_map(|row| row.cells()).filter_map(|(_, line)| line) {
        line.split(" IDENTIFIED ").next().hash(&mut digest);
    }
    Ok(Some(digest.finish()))
}
