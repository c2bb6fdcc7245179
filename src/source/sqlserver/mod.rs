//! SQL Server and Azure SQL, through their dynamic management views.

mod access;
mod connect;
mod failure;
mod rows;
mod statement;

use std::time::Duration;

use tiberius::Row;
use tiberius::error::Error;
use tokio::time::{Instant, timeout_at};

use self::access::Access;
use self::connect::Client;
use self::statement::{
    ACTIVITY, BUFFER_CACHE, CEILING, CEILING_AZURE, DETAILS, LOCKS, SERVER, SESSIONS, Statement,
};
use super::Context;
use crate::config::TargetConfig;
use crate::model::{DatabaseFacts, DatabaseSample, Depth, Facts, Failure, Gap, Moment, Reason, Snapshot};

pub struct SqlServer {
    client: Client,
}

impl SqlServer {
    pub async fn open(target: &TargetConfig, _: &Context) -> Result<Self, Failure> {
        Ok(Self { client: connect::connect(target).await? })
    }

    pub async fn snapshot(&mut self, target: &TargetConfig, deadline: Instant) -> Result<Snapshot, Failure> {
        let observed = Moment::now();
        let mut read = Read::begin(&mut self.client, target, deadline).await?;
        let facts = DatabaseFacts {
            own_connections: None,
            activity: read.restricted(&ACTIVITY, rows::activity).await?,
            max_connections: match read.access.azure_database {
                true => read.restricted(&CEILING_AZURE, rows::ceiling).await?,
                false => read.section(&CEILING, rows::ceiling).await?,
            },
            // The dedicated administrator connection is on top of the ceiling.
            reserved_connections: Some(0),
            blocked: read.restricted(&LOCKS, rows::blockers).await?.map(|blockers| blockers.len() as u64),
            buffer_cache: read.restricted(&BUFFER_CACHE, rows::buffer_cache).await?,
        };
        Ok(Snapshot {
            observed,
            version: read.access.version,
            facts: Facts::Database(facts),
            gaps: read.gaps,
        })
    }

    pub async fn sample(
        &mut self,
        target: &TargetConfig,
        _: Depth,
        deadline: Instant,
    ) -> Result<DatabaseSample, Failure> {
        let mut read = Read::begin(&mut self.client, target, deadline).await?;
        let Some(mut sessions) = read.restricted(&SESSIONS, rows::sessions).await? else {
            return Ok(DatabaseSample { gaps: read.gaps, ..DatabaseSample::empty(Moment::now()) });
        };
        let mut blockers = read.restricted(&LOCKS, rows::blockers).await?;
        let mut details =
            read.restricted(&DETAILS, |all| Some(rows::details(all))).await?.unwrap_or_default();
        for session in &mut sessions {
            session.blocked_by = blockers.as_mut().map(|all| all.remove(&session.pid).unwrap_or_default());
            (session.addr, session.transaction_seconds) = details.remove(&session.pid).unwrap_or_default();
        }
        Ok(DatabaseSample { sessions, gaps: read.gaps, ..DatabaseSample::empty(Moment::now()) })
    }

    pub async fn close(self) {
        // TDS has no goodbye, and the socket closes either way.
        let _ = self.client.close().await;
    }
}

/// A connection, for the time of one deadline.
struct Timed<'a> {
    client: &'a mut Client,
    deadline: Instant,
    timeout: Duration,
}

impl Timed<'_> {
    /// The outer error is the deadline, and the inner one the statement's own.
    async fn query(&mut self, sql: &'static str) -> Result<Result<Vec<Row>, Error>, Failure> {
        let late = Failure::timeout(self.timeout);
        if Instant::now() >= self.deadline {
            return Err(late);
        }
        let rows = async { self.client.simple_query(sql).await?.into_first_result().await };
        match timeout_at(self.deadline, rows).await {
            Ok(result) => Ok(result),
            // The server has no statement timeout; clients cancel.
            Err(_) => match self.client.cancel_query().await {
                Ok(()) => Err(late),
                Err(_) => Err(Failure { reason: Reason::Connect, ..late }),
            },
        }
    }
}

/// One read, and the gaps that it has met.
struct Read<'a> {
    connection: Timed<'a>,
    access: Access,
    gaps: Vec<Gap>,
}

impl<'a> Read<'a> {
    /// Asks about permissions each time, so that a GRANT or REVOKE shows at the next poll.
    async fn begin(
        client: &'a mut Client,
        target: &TargetConfig,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let mut connection = Timed { client, deadline, timeout: target.timeout };
        let rows = connection.query(SERVER).await?.map_err(failure::of_statement)?;
        // A reply to something else, such as a cancel, leaves the connection out of step.
        let row = rows.first().ok_or_else(|| {
            Failure::new(
                Reason::Connect,
                "the server didn't tell its version",
                "check that it is a SQL Server",
            )
        })?;
        Ok(Self { connection, access: Access::new(row), gaps: Vec::new() })
    }

    /// A section that needs the state permission. Without it the views would show our session alone.
    async fn restricted<T>(
        &mut self,
        statement: &Statement,
        parse: fn(&[Row]) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        if self.access.sees_all {
            return self.section(statement, parse).await;
        }
        self.gaps.push(self.access.denied(statement));
        Ok(None)
    }

    /// `None`, with a gap, when this statement alone failed.
    async fn section<T>(
        &mut self,
        statement: &Statement,
        parse: fn(&[Row]) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let Statement { sql, view, section } = *statement;
        let gap = match self.connection.query(sql).await?.map(|rows| parse(&rows)) {
            Ok(Some(value)) => return Ok(Some(value)),
            Ok(None) => Gap {
                section,
                source: view,
                message: format!("{view} doesn't have the expected values"),
                hint: "this edition may lack them, or the instance has them turned off".into(),
            },
            Err(error) if failure::is_denied(&error) => self.access.denied(statement),
            Err(error) => match failure::of_statement(error) {
                Failure { reason: Reason::Query, message, hint } => {
                    Gap { section, source: view, message: format!("can't read {view}: {message}"), hint }
                }
                failure => return Err(failure),
            },
        };
        self.gaps.push(gap);
        Ok(None)
    }
}
