//! PostgreSQL, through its statistics views.

mod activity;

use tokio::time::Instant;
use tokio_postgres::SimpleQueryRow;

use self::activity::Listing;
use super::own::{Identity, Own};
use super::pgwire::{Wire, identifier};
use super::{Context, census, password};
use crate::config::TargetConfig;
use crate::model::{
    BufferCache, DatabaseFacts, DatabaseSample, Depth, Facts, Failure, Gap, Moment, NOT_UTF8, Reason,
    Section, Snapshot,
};

const IDENTITY: &str = "SELECT extract(epoch FROM pg_catalog.pg_postmaster_start_time()) AS server, \
    pg_catalog.pg_backend_pid() AS pid, session_user AS usename, \
    pg_catalog.current_setting('application_name') AS application_name";

/// `reserved_connections` came with PostgreSQL 16.
const CEILING: &str = "SELECT pg_catalog.current_setting('max_connections') AS ceiling, \
    pg_catalog.current_setting('superuser_reserved_connections')::int \
    + coalesce(pg_catalog.current_setting('reserved_connections', true)::int, 0) AS reserved";

const BUFFER_CACHE: &str = "SELECT blks_hit, blks_read, pg_catalog.current_setting('track_counts') AS tracked \
    FROM pg_catalog.pg_stat_database WHERE datname = pg_catalog.current_database()";

pub struct Postgres {
    wire: Wire,
    own: Own,
}

impl Postgres {
    pub async fn open(target: &TargetConfig, context: &Context) -> Result<Self, Failure> {
        let password = Box::pin(password::current(target)).await?;
        let mut own = Own::logging_in(&context.shared.own, &target.endpoint);
        let wire = Wire::open_with(target, password.as_ref()).await?;
        let identify = |row: &SimpleQueryRow| {
            own.logged_in(Identity {
                server: owned(row, "server").unwrap_or_default(),
                id: number(row, "pid").unwrap_or_default(),
                user: owned(row, "usename").unwrap_or_default(),
                application_name: owned(row, "application_name"),
            });
        };
        wire.each_row(IDENTITY, identify).await?;
        Ok(Self { wire, own })
    }

    pub async fn snapshot(&mut self, target: &TargetConfig, deadline: Instant) -> Result<Snapshot, Failure> {
        let observed = Moment::now();
        let mut read = Read { postgres: self, target, deadline, gaps: Vec::new() };
        let mut facts = DatabaseFacts::default();
        if let Some(listing) = read.listing(&activity::statement(false)).await? {
            facts.activity = Some(census::activity(&listing.sessions, true));
            facts.blocked = listing.blocked();
            read.gaps.extend(listing.hidden_locks(target));
        }
        let ceiling = |row: &SimpleQueryRow| {
            facts.max_connections = number(row, "ceiling");
            facts.reserved_connections = number(row, "reserved");
        };
        read.rows(CEILING, ceiling).await?;
        facts.buffer_cache = read.buffer_cache().await?;
        let gaps = read.gaps;
        facts.own_connections = Some(self.own.count_now());
        let version = self.wire.server_version().and_then(census::version_number);
        Ok(Snapshot { observed, version, facts: Facts::Database(facts), gaps })
    }

    pub async fn sample(
        &mut self,
        target: &TargetConfig,
        _: Depth,
        deadline: Instant,
    ) -> Result<DatabaseSample, Failure> {
        let mut read = Read { postgres: self, target, deadline, gaps: Vec::new() };
        let listing = read.listing(&activity::statement(true)).await?;
        Ok(DatabaseSample {
            sessions: listing.map(|listing| listing.sessions).unwrap_or_default(),
            gaps: read.gaps,
            ..DatabaseSample::empty(Moment::now())
        })
    }

    pub async fn close(self) {
        self.wire.close().await;
    }
}

/// One read, and the gaps that it has met.
struct Read<'a> {
    postgres: &'a Postgres,
    target: &'a TargetConfig,
    deadline: Instant,
    gaps: Vec<Gap>,
}

impl Read<'_> {
    async fn listing(&mut self, sql: &str) -> Result<Option<Listing>, Failure> {
        let mut listing = Listing::default();
        if let Err(failure) = self.rows(sql, |row| listing.push(row)).await {
            self.refused(&[Section::Activity, Section::Locks], activity::VIEW, failure)?;
            return Ok(None);
        }
        self.postgres.own.remove_from(&mut listing.sessions).await;
        self.gaps.extend(listing.hidden_states(self.target));
        Ok(Some(listing))
    }

    async fn buffer_cache(&mut self) -> Result<Option<BufferCache>, Failure> {
        const VIEW: &str = "pg_stat_database";
        let mut cache = None;
        let each = |row: &SimpleQueryRow| {
            let counts = number(row, "blks_hit").zip(number(row, "blks_read"));
            cache = counts.filter(|_| text(row, "tracked") == Some("on"));
        };
        match self.rows(BUFFER_CACHE, each).await {
            Err(failure) => self.refused(&[Section::BufferCache], VIEW, failure)?,
            Ok(()) if cache.is_none() => self.gaps.push(Gap {
                section: Section::BufferCache,
                source: VIEW,
                message: "the server doesn't count block reads".into(),
                hint: "set track_counts = on, and reload".into(),
            }),
            Ok(()) => {}
        }
        Ok(cache.map(|(hits, misses)| BufferCache { hits, misses }))
    }

    async fn rows(&self, sql: &str, each: impl FnMut(&SimpleQueryRow)) -> Result<(), Failure> {
        if Instant::now() >= self.deadline {
            return Err(Failure::timeout(self.target.timeout));
        }
        // One simple query is one transaction, so the setting never stays on a pooler's connection. It isn't
        // the time left, because pg_stat_statements would keep an entry for each value.
        let limit = self.target.timeout.as_millis().clamp(1, i32::MAX as u128);
        self.postgres.wire.each_row(&format!("SET LOCAL statement_timeout = {limit}; {sql}"), each).await
    }

    /// A refused statement costs its sections alone; any other failure ends the read.
    fn refused(&mut self, sections: &[Section], view: &'static str, failure: Failure) -> Result<(), Failure> {
        if failure.reason != Reason::Query {
            return Err(failure);
        }
        let user = identifier(&self.target.endpoint.user);
        self.gaps.extend(sections.iter().map(|&section| Gap {
            section,
            source: view,
            message: format!("cannot read {view}: {}", failure.message),
            hint: format!("if access was revoked, run GRANT SELECT ON pg_catalog.{view} TO {user}"),
        }));
        Ok(())
    }
}

/// `None` for a null cell. Names from a database with another encoding may not be UTF-8.
fn text<'a>(row: &'a SimpleQueryRow, column: &str) -> Option<&'a str> {
    let index = row.columns().iter().position(|found| found.name() == column)?;
    row.try_get(index).unwrap_or(Some(NOT_UTF8))
}

fn owned(row: &SimpleQueryRow, column: &str) -> Option<String> {
    text(row, column).map(str::to_owned)
}

fn number<T: std::str::FromStr>(row: &SimpleQueryRow, column: &str) -> Option<T> {
    text(row, column)?.parse().ok()
}
