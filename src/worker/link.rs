//! A target's kept connection, which its reads take in turn.

use std::future::Future;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Shared;
use crate::config::TargetConfig;
use crate::descriptors::Permit;
use crate::model::{Failure, Reason};
use crate::source::{Connection, Context};

/// The drivers close a dropped connection from another task. Its successor waits this long, or it would be
/// a third.
pub const CLOSING: Duration = Duration::from_millis(100);

/// Something to ask of a target. It may be run twice.
pub trait Read: Sync {
    type Output: Send;

    fn run(
        &self,
        connection: &mut Connection,
        target: &TargetConfig,
        deadline: Instant,
    ) -> impl Future<Output = Result<Self::Output, Failure>> + Send;
}

struct Kept {
    connection: Connection,
    _descriptor: Permit,
}

pub struct Link {
    config: Arc<TargetConfig>,
    shared: Arc<Shared>,
    context: Context,
    kept: Mutex<Option<Kept>>,
}

impl Link {
    pub fn new(config: Arc<TargetConfig>, shared: Arc<Shared>) -> Self {
        Self { config, context: Context::new(shared.sources.clone()), shared, kept: Mutex::new(None) }
    }

    /// Reports within `timeout`, which covers the wait for the connection, a login and every statement.
    ///
    /// A full server won't give us another connection. So a late read gets one more `timeout` after the
    /// report, and only a connection that stays silent that long is dropped.
    pub async fn read<R: Read>(&self, read: &R, report: impl FnOnce(Result<R::Output, Failure>)) {
        let deadline = Instant::now() + self.config.timeout;
        let late = || Err(Failure::timeout(self.config.timeout));
        let Ok(mut kept) = timeout_at(deadline, self.kept.lock()).await else { return report(late()) };
        let mut attempt = Box::pin(contained(self.attempt(&mut kept, read, deadline)));
        match timeout_at(deadline, &mut attempt).await {
            Ok(outcome) => {
                drop(attempt);
                report(outcome);
            }
            Err(_) => {
                report(late());
                let _ = timeout(self.config.timeout, attempt).await;
            }
        }
        if kept.is_none() && Instant::now() >= deadline {
            sleep(CLOSING).await;
        }
    }

    /// The connection is out of its slot while in use, so a dropped attempt closes it.
    async fn attempt<R: Read>(
        &self,
        slot: &mut Option<Kept>,
        read: &R,
        deadline: Instant,
    ) -> Result<R::Output, Failure> {
        loop {
            let reused = slot.is_some();
            let mut kept = match slot.take() {
                Some(kept) => kept,
                None => Box::pin(self.open(self.shared.descriptors.for_target()?, deadline)).await?,
            };
            let outcome = read.run(&mut kept.connection, &self.config, deadline).await;
            match outcome.as_ref().map_err(|failure| failure.reason) {
                Ok(_) | Err(Reason::Query | Reason::Timeout) => *slot = Some(kept),
                // The server may have closed it long ago, and be fine now.
                Err(_) if reused && Instant::now() < deadline => continue,
                Err(_) => {}
            }
            return outcome;
        }
    }

    async fn open(&self, descriptor: Permit, deadline: Instant) -> Result<Kept, Failure> {
        let opened = timeout_at(deadline, contained(Connection::open(&self.config, &self.context))).await;
        let connection = opened.map_err(|_| Failure::timeout(self.config.timeout))??;
        Ok(Kept { connection, _descriptor: descriptor })
    }

    /// Logs in on a second connection, and out again. `None` when no descriptor is free for it.
    pub async fn try_login(&self) -> Option<Result<(), Failure>> {
        let descriptor = self.shared.descriptors.for_target().ok()?;
        Some(match self.open(descriptor, Instant::now() + self.config.timeout).await {
            Ok(second) => {
                let _ = timeout(self.config.timeout, second.connection.close()).await;
                Ok(())
            }
            Err(failure) => {
                sleep(CLOSING).await;
                Err(failure)
            }
        })
    }

    /// Says goodbye, so that the server logs no lost connection.
    pub async fn close(self) {
        if let Some(kept) = self.kept.into_inner() {
            kept.connection.close().await;
        }
    }
}

/// A driver may panic on a reply that breaks its protocol. That fails the read: were it to end the worker,
/// the last snapshot would stand for ever.
fn contained<T>(read: impl Future<Output = Result<T, Failure>>) -> impl Future<Output = Result<T, Failure>> {
    AssertUnwindSafe(read).catch_unwind().map(|outcome| {
        let hint = "check that the DSN's scheme and port fit the server; if they do, report this as a bug";
        outcome.unwrap_or_else(|_| Err(Failure::new(Reason::Connect, "the driver failed on a reply", hint)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_drivers_panic_is_a_failed_read() {
        let outcome = contained::<()>(async { panic!("a broken reply") }).await;
        assert_eq!(outcome.unwrap_err().reason, Reason::Connect);
    }
}
