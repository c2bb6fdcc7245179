//! What a worker asks of its connection.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::link::Read;
use crate::config::TargetConfig;
use crate::model::{
    DatabaseEvidence, Depth, Failure, PoolLoad, PoolerEvidence, Snapshot, SocketFilter, Sockets,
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

/// One sample, and how long the console took over it.
pub struct ReadQueues;

impl Read for ReadQueues {
    type Output = (Vec<PoolLoad>, Duration);

    async fn run(
        &self,
        connection: &mut Connection,
        _: &TargetConfig,
        _: Instant,
    ) -> Result<Self::Output, Failure> {
        let start = Instant::now();
        Ok((connection.console()?.loads().await?, start.elapsed()))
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
