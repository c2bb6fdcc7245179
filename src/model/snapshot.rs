//! The result of one read of one target.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{DatabaseFacts, Gap, PoolerFacts};

/// The engines that poolscope knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    PgBouncer,
    Postgres,
    MySql,
    MariaDb,
    SqlServer,
    Sqlite,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PgBouncer => "pgbouncer",
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
            Self::MariaDb => "mariadb",
            Self::SqlServer => "sqlserver",
            Self::Sqlite => "sqlite",
        }
    }

    pub fn is_pooler(self) -> bool {
        self == Self::PgBouncer
    }
}

/// A point in time on both clocks: the wall for people, the monotonic one for ages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub wall: SystemTime,
    /// Not stored, so the rules go by `wall`.
    #[serde(skip, default = "Instant::now")]
    pub instant: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: SystemTime::now(), instant: Instant::now() }
    }

    /// RFC 3339 in UTC, with milliseconds.
    pub fn rfc3339(self) -> String {
        humantime::format_rfc3339_millis(self.wall).to_string()
    }

    /// Seconds since this moment, to the millisecond.
    pub fn age_seconds(self) -> f64 {
        self.instant.elapsed().as_millis() as f64 / 1e3
    }
}

pub fn unix_seconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a target has one snapshot, behind an Arc")]
pub enum Facts {
    Pooler(Box<PoolerFacts>),
    Database(DatabaseFacts),
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// When the read began.
    pub observed: Moment,
    /// The server's version number, such as `15.18`.
    pub version: Option<String>,
    pub facts: Facts,
    pub gaps: Vec<Gap>,
}

impl Snapshot {
    /// How many rows give series of their own.
    pub fn rows(&self) -> usize {
        match &self.facts {
            Facts::Pooler(facts) => {
                let groups = facts.client_groups.as_ref().map_or(0, Vec::len);
                facts.pools.len() + facts.databases.len() + facts.traffic.len() + facts.users.len() + groups
            }
            Facts::Database(facts) => facts.activity.as_ref().map_or(0, |activity| activity.by_user.len()),
        }
    }

    pub fn pooler(&self) -> Option<&PoolerFacts> {
        match &self.facts {
            Facts::Pooler(facts) => Some(facts),
            Facts::Database(_) => None,
        }
    }

    pub fn database(&self) -> Option<&DatabaseFacts> {
        match &self.facts {
            Facts::Database(facts) => Some(facts),
            Facts::Pooler(_) => None,
        }
    }
}
