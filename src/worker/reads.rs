//! What a worker asks of its connection.

use std::sync::Arc;

use tokio::time::Instant;

use super::link::Read;
use crate::config::TargetConfig;
use crate::model::{
    DatabaseEvidence, DatabaseSample, Depth, Failure, PoolerEvidence, PoolerLoad, Snapshot, SocketFilter,
    Sockets,
};
use crate::source::Connection;

pub struct ReadSnapshot;

impl Read for ReadSnapshot {
    type Output = Arc<Snapshot>;

    async fn run(
        &self,
        connection: &mut Connection,
        target: &TargetConfig,
        deadline: Instant,
    ) -> Result<Self::Output, Failure> {
        connection.snapshot(target, deadline).await.map(Arc::new)
    }
}

pub struct ReadLoad;

impl Read for ReadLoad {
    type Output = PoolerLoad;

    async fn run(
        &self,
        connection: &mut Connection,
        _: &TargetConfig,
        _: Instant,
    ) -> Result<Self::Output, Failure> {
        connection.console()?.load().await
    }
}

pub struct ReadSessions(pub Depth);

impl Read for ReadSessions {
    type Output = Arc<DatabaseSample>;

    async fn run(
        &self,
        connection: &mut Connection,
        target: &TargetConfig,
        deadline: Instant,
    ) -> Result<Self::Output, Failure> {
        connection.sample(target, self.0, deadline).await.map(Arc::new)
    }
}

pub struct ReadSockets(pub Vec<SocketFilter>);

impl Read for ReadSockets {
    type Output = Vec<Sockets>;

    async fn run(
        &self,
        connection: &mut Connection,
        _: &TargetConfig,
        _: Instant,
    ) -> Result<Self::Output, Failure> {
        connection.console()?.sockets(&self.0).await
    }
}

/// A pooler's side of a diagnosis.
pub struct ReadPoolerEvidence;

impl Read for ReadPoolerEvidence {
    type Output = Arc<PoolerEvidence>;

    async fn run(
        &self,
        connection: &mut Connection,
        target: &TargetConfig,
        _: Instant,
    ) -> Result<Self::Output, Failure> {
        connection.console()?.evidence(target).await.map(Arc::new)
    }
}

/// A database's side of a diagnosis.
pub struct ReadDatabaseEvidence;

impl Read for ReadDatabaseEvidence {
    type Output = Arc<DatabaseEvidence>;

    async fn run(
        &self,
        connection: &mut Connection,
        target: &TargetConfig,
        deadline: Instant,
    ) -> Result<Self::Output, Failure> {
        // The sessions come first, as close in time to the console's lists as can be.
        let sessions = connection.sample(target, Depth::All, deadline).await?;
        Ok(Arc::new(DatabaseEvidence { sessions, snapshot: connection.snapshot(target, deadline).await? }))
    }
}
