//! PostgreSQL, through its statistics views.

mod activity;
mod limits;
mod locks;
mod needs;
mod read;
mod sample;
mod tables;

use std::collections::HashSet;

use tokio::time::Instant;

use self::activity::{Columns, Listing};
use self::limits::Limits;
use self::read::Read;
use self::tables::TableNames;
use super::own::{Identity, Own};
use super::pgwire::Wire;
use super::{Context, census, password};
use crate::config::TargetConfig;
use crate::model::{BufferCache, DatabaseFacts, Facts, Failure, Gap, Moment, Section, Snapshot};
use crate::statement::{Dialect, Redactor};

const IDENTITY: &str = "SELECT extract(epoch FROM pg_catalog.pg_postmaster_start_time()) AS server, \
    pg_catalog.pg_backend_pid() AS pid, session_user AS usename, pg_catalog.current_database() AS datname, \
    pg_catalog.current_setting('application_name') AS application_name, \
    pg_catalog.current_setting('server_version_num')::int / 10000 AS major_version";

const BUFFER_CACHE: &str = "SELECT blks_hit, blks_read, pg_catalog.current_setting('track_counts') AS tracked \
    FROM pg_catalog.pg_stat_database WHERE datname = pg_catalog.current_database()";

pub struct Postgres {
    wire: Wire,
    own: Own,
    context: Context,
    major_version: u32,
    database: String,
    /// `None` unless the target opts in to statements.
    redactor: Option<Box<Redactor>>,
    limits: Limits,
    tables: TableNames,
    /// Advisory locks that were seen held outside a transaction, and have been held since: pid and key.
    session_locks: HashSet<(i64, String)>,
}

impl Postgres {
    pub async fn open(target: &TargetConfig, context: &Context) -> Result<Self, Failure> {
        let password = Box::pin(password::current(target)).await?;
        let mut own = Own::logging_in(&context.shared.own, &target.endpoint);
        let wire = Wire::open_with(target, password.as_ref()).await?;
        let rows = context.meter.time(IDENTITY, wire.rows(&[IDENTITY])).await?;
        let cell = |column| rows.rows().next().and_then(|row| row.owned(column));
        own.logged_in(Identity {
            server: cell("server").unwrap_or_default(),
            id: cell("pid").and_then(|pid| pid.parse().ok()).unwrap_or_default(),
            user: cell("usename").unwrap_or_default(),
            application_name: cell("application_name"),
        });
        Ok(Self {
            wire,
            own,
            context: context.clone(),
            major_version: cell("major_version").and_then(|it| it.parse().ok()).unwrap_or_default(),
            database: cell("datname").unwrap_or_default(),
            redactor: (target.statements)
                .then(|| Box::new(Redactor::new(Dialect::Postgres, &target.statement_tags))),
            limits: Limits::default(),
            tables: TableNames::default(),
            session_locks: HashSet::new(),
        })
    }

    pub async fn snapshot(&mut self, target: &TargetConfig, deadline: Instant) -> Result<Snapshot, Failure> {
        let observed = Moment::now();
        let mut read = Read::new(target, deadline);
        let mut facts = DatabaseFacts::default();
        if let Some(listing) = self.listing(&mut read, Columns::Counts).await? {
            facts.activity = Some(census::activity(&listing.sessions, true));
            facts.blocked = listing.blocked();
            read.gaps.extend(listing.hidden_locks(target));
        }
        (facts.max_connections, facts.reserved_connections) = self.ceiling(&read).await?.unzip();
        facts.buffer_cache = self.buffer_cache(&mut read).await?;
        facts.own_connections = Some(self.own.count_now());
        let version = self.wire.server_version().and_then(census::version_number);
        Ok(Snapshot { observed, version, facts: Facts::Database(facts), gaps: read.gaps })
    }

    pub async fn close(self) {
        self.wire.close().await;
    }

    async fn listing(&mut self, read: &mut Read<'_>, columns: Columns) -> Result<Option<Listing>, Failure> {
        let sql = activity::statement(columns, self.major_version, self.redactor.is_some());
        let sections = [Section::Activity, Section::Locks];
        let Some(rows) = read.view(self, activity::VIEW, &sections, &sql).await? else { return Ok(None) };
        let mut listing = Listing::default();
        rows.rows().for_each(|row| listing.push(row, self.redactor.as_deref_mut()));
        self.own.remove_from(&mut listing.sessions).await;
        read.gaps.extend(listing.hidden_states(read.target));
        Ok(Some(listing))
    }

    async fn buffer_cache(&self, read: &mut Read<'_>) -> Result<Option<BufferCache>, Failure> {
        const VIEW: &str = "pg_stat_database";
        let Some(rows) = read.view(self, VIEW, &[Section::BufferCache], BUFFER_CACHE).await? else {
            return Ok(None);
        };
        let tracked = rows.rows().next().filter(|row| row.text("tracked") == Some("on"));
        let counts = tracked.and_then(|row| row.parse("blks_hit").zip(row.parse("blks_read")));
        read.gaps.extend(counts.is_none().then(|| Gap {
            section: Section::BufferCache,
            source: VIEW,
            message: "the server doesn't count block reads".into(),
            hint: "set track_counts = on, and reload".into(),
        }));
        Ok(counts.map(|(hits, misses)| BufferCache { hits, misses }))
    }
}
