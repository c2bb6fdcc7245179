//! MySQL and MariaDB, through the process list and InnoDB's transactions.

mod errors;
mod link;
mod locks;
mod login;
mod threads;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use tokio::time::Instant;

use self::link::Link;
use self::threads::Threads;
use super::{Context, census};
use crate::config::TargetConfig;
use crate::model::{
    BufferCache, ConnectionCounts, DatabaseFacts, DatabaseSample, Depth, Facts, Failure, Gap, Moment, Reason,
    Section, Snapshot,
};

const CEILING: &str = "SELECT @@global.max_connections AS ceiling";

const STATUS: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN \
    ('Threads_connected', 'Slaves_connected', 'Innodb_buffer_pool_read_requests', 'Innodb_buffer_pool_reads')";

/// What is known of each server, whichever target reads it.
#[derive(Default)]
pub struct Servers {
    /// When InnoDB's transaction tables were last read.
    innodb_reads: Mutex<BTreeMap<String, Instant>>,
    /// When each was found to have no usable TLS.
    without_tls: Mutex<BTreeMap<String, Instant>>,
}

pub struct MySql {
    link: Link,
    /// A digest of the account's grants, taken while it lacks PROCESS.
    grants: Option<u64>,
}

impl MySql {
    pub async fn open(target: &TargetConfig, context: &Context) -> Result<Self, Failure> {
        Ok(Self { link: Box::pin(Link::open(target, context)).await?, grants: None })
    }

    pub async fn snapshot(&mut self, target: &TargetConfig, deadline: Instant) -> Result<Snapshot, Failure> {
        let observed = Moment::now();
        let mut gaps = Vec::new();
        let threads = self.threads(target, deadline, &mut gaps).await?;
        let link = &mut self.link;
        let ceiling = link.query(CEILING, deadline).await?;
        let ours = if threads.is_none() { link.own.count().await } else { 0 };
        let status = link.query(STATUS, deadline).await?;
        let counter =
            |name| status.rows().find(|row| row.text("Variable_name") == Some(name))?.number("Value");

        let activity = match &threads {
            Some(threads) => Some(census::activity(&threads.sessions, false)),
            None => counter("Threads_connected").map(|all| {
                let total = all.saturating_sub(ours + counter("Slaves_connected").unwrap_or(0));
                ConnectionCounts { total: Some(total), unknown: total, ..ConnectionCounts::default() }
            }),
        };
        let buffer_cache = counter("Innodb_buffer_pool_read_requests")
            .zip(counter("Innodb_buffer_pool_reads"))
            .map(|(requests, misses)| BufferCache { hits: requests.saturating_sub(misses), misses });
        if buffer_cache.is_none() {
            gaps.push(Gap {
                section: Section::BufferCache,
                source: "SHOW GLOBAL STATUS",
                message: "the server has no InnoDB buffer pool counters".into(),
                hint: "start it with InnoDB enabled".into(),
            });
        }
        let facts = DatabaseFacts {
            activity,
            max_connections: ceiling.rows().next().and_then(|row| row.number("ceiling")),
            // The one connection for administrators is on top of the ceiling.
            reserved_connections: Some(0),
            own_connections: Some(link.own.count_now()),
            blocked: threads.map(|threads| threads.waiters.len() as u64),
            buffer_cache,
        };
        let version = census::version_number(&link.version);
        Ok(Snapshot { observed, version, facts: Facts::Database(facts), gaps })
    }

    pub async fn sample(
        &mut self,
        target: &TargetConfig,
        _: Depth,
        deadline: Instant,
    ) -> Result<DatabaseSample, Failure> {
        let mut gaps = Vec::new();
        let Some(mut threads) = self.threads(target, deadline, &mut gaps).await? else {
            return Ok(DatabaseSample { gaps, ..DatabaseSample::empty(Moment::now()) });
        };
        locks::trace(&mut self.link, &mut threads, deadline, &mut gaps).await?;
        Ok(DatabaseSample { sessions: threads.sessions, gaps, ..DatabaseSample::empty(Moment::now()) })
    }

    pub async fn close(mut self) {
        self.link.close().await;
    }

    /// `None`, with gaps, when the server refuses to list them.
    async fn threads(
        &mut self,
        target: &TargetConfig,
        deadline: Instant,
        gaps: &mut Vec<Gap>,
    ) -> Result<Option<Threads>, Failure> {
        self.follow_grants(target, deadline).await?;
        let failure = match Threads::read(&mut self.link, deadline).await {
            Ok(threads) => return Ok(Some(threads)),
            Err(failure) if failure.reason == Reason::Query => failure,
            Err(failure) => return Err(failure),
        };
        if self.grants.is_none() {
            self.grants = self.read_grants(deadline).await?;
        }
        let hint = format!("run GRANT PROCESS ON *.* TO {}", self.link.account);
        let hidden = [(Section::Activity, "states"), (Section::Locks, "lock waits")];
        gaps.extend(hidden.map(|(section, what)| Gap {
            section,
            source: threads::TRANSACTIONS_VIEW,
            message: format!("the {what} of connections are hidden: {}", failure.message),
            hint: hint.clone(),
        }));
        Ok(None)
    }

    /// A connection keeps the global privileges that it logged in with, so a GRANT needs a new one.
    async fn follow_grants(&mut self, target: &TargetConfig, deadline: Instant) -> Result<(), Failure> {
        if let Some(before) = self.grants
            && self.read_grants(deadline).await? != Some(before)
        {
            self.link.close().await;
            *self = Self::open(target, &self.link.context.clone()).await?;
        }
        Ok(())
    }

    async fn read_grants(&mut self, deadline: Instant) -> Result<Option<u64>, Failure> {
        let grants = match self.link.query("SHOW GRANTS", deadline).await {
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
}
