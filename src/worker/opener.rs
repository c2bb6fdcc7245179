//! Opens a target's connections, and doesn't flood a console that never answers a login.
//!
//! With a global `auth_user`, PgBouncer 1.18 queues a console login by a user who is not in its auth file for
//! ever, also once we hang up. Each such login takes one of `max_client_conn` until PgBouncer restarts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};

use super::link::contained;
use crate::config::TargetConfig;
use crate::descriptors::Permit;
use crate::model::Failure;
use crate::source::{Connection, Context, pgwire};

/// How long the first unanswered login is waited on. Each later one gets four times as long.
const FIRST_PATIENCE: Duration = Duration::from_secs(30);

pub struct Open {
    pub connection: Connection,
    _descriptor: Permit,
}

type Attempt = BoxFuture<'static, Result<Open, Failure>>;

pub struct Opener {
    config: Arc<TargetConfig>,
    context: Context,
    unanswered: Mutex<Unanswered>,
}

#[derive(Default)]
struct Unanswered {
    /// A login that is still under way, and when to give it up.
    attempt: Option<(Attempt, Instant)>,
    in_a_row: u32,
}

impl Opener {
    pub fn new(config: Arc<TargetConfig>, context: Context) -> Self {
        Self { config, context, unanswered: Mutex::default() }
    }

    /// Goes on with an unanswered login if there is one. `alive` says that the target answers on another
    /// connection.
    pub async fn open(
        &self,
        descriptor: impl Fn() -> Result<Permit, Failure>,
        deadline: Instant,
        alive: bool,
    ) -> Result<Open, Failure> {
        loop {
            let held = self.unanswered().attempt.take().filter(|(_, until)| Instant::now() < *until);
            let (mut attempt, until) = match held {
                Some((attempt, until)) => (attempt, Some(until)),
                None => (self.attempt(descriptor()?), None),
            };
            if let Ok(outcome) = timeout_at(deadline, &mut attempt).await {
                *self.unanswered() = Unanswered::default();
                // An old login's end says nothing about a new one.
                if outcome.is_err() && until.is_some() {
                    continue;
                }
                return outcome;
            }
            if let Some(until) = until {
                self.unanswered().attempt = Some((attempt, until));
            } else if self.config.endpoint.kind.is_pooler() && (alive || self.greets().await) {
                let mut unanswered = self.unanswered();
                let patience = FIRST_PATIENCE * 4_u32.pow(unanswered.in_a_row.min(6));
                unanswered.attempt = Some((attempt, Instant::now() + patience));
                unanswered.in_a_row += 1;
            }
            return Err(self.timed_out());
        }
    }

    /// The failure of a login that gets no answer.
    pub fn timed_out(&self) -> Failure {
        let failure = Failure::timeout(self.config.timeout);
        if !self.config.endpoint.kind.is_pooler() {
            return failure;
        }
        let hint = format!(
            "with auth_user set, PgBouncer may never answer a user who is missing from its auth file: add the \
             user to auth_file and RELOAD. It takes no login under SUSPEND either. Otherwise {}",
            failure.hint
        );
        Failure { hint, ..failure }
    }

    fn attempt(&self, descriptor: Permit) -> Attempt {
        let (config, context) = (self.config.clone(), self.context.clone());
        let open = async move {
            let connection = Connection::open(&config, &context).await?;
            Ok(Open { connection, _descriptor: descriptor })
        };
        contained(open).boxed()
    }

    /// A pooler that is frozen or cut off keeps no login of ours, and gets new ones as usual.
    async fn greets(&self) -> bool {
        timeout(self.config.timeout / 2, pgwire::greets(&self.config.endpoint)).await.unwrap_or(false)
    }

    fn unanswered(&self) -> MutexGuard<'_, Unanswered> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
