//! PostgreSQL's wire protocol, which the PgBouncer console speaks too.

mod errors;
mod greeting;
mod login;
mod passfile;

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use secrecy::SecretString;
use tokio_postgres::{Client, SimpleQueryMessage, SimpleQueryRow};
use tokio_util::task::AbortOnDropHandle;

pub use self::errors::identifier;
pub use self::greeting::greets;
use super::meter::Meter;
use super::password;
use crate::config::TargetConfig;
use crate::model::Failure;

/// How long a goodbye may take before the socket is simply closed.
const FAREWELL: Duration = Duration::from_millis(500);

/// One logged-in connection. Dropping it closes the socket.
pub struct Wire {
    client: Client,
    driver: AbortOnDropHandle<()>,
    server_version: Option<String>,
}

impl Wire {
    pub async fn open(target: &TargetConfig) -> Result<Self, Failure> {
        let password = Box::pin(password::current(target)).await?;
        Self::open_with(target, password.as_ref()).await
    }

    pub async fn open_with(target: &TargetConfig, password: Option<&SecretString>) -> Result<Self, Failure> {
        // Boxed, so that a worker doesn't carry the handshake's kilobytes of state for life.
        Box::pin(login::login(&target.endpoint, password)).await
    }

    /// As the server gave it at start-up, such as `1.18.0/bouncer`.
    pub fn server_version(&self) -> Option<&str> {
        self.server_version.as_deref()
    }

    /// All the rows of `sql`, through the simple protocol.
    pub async fn rows(&self, sql: &str) -> Result<Vec<SimpleQueryRow>, Failure> {
        let messages = self.client.simple_query(sql).await.map_err(|e| errors::of_query(&e))?;
        Ok(messages.into_iter().filter_map(row).collect())
    }

    /// Streams the rows of a console's reply. The console builds the whole of it before it sends any, so its
    /// time ends with the first message.
    pub async fn each_row(
        &self,
        sql: &str,
        meter: &Meter,
        mut each: impl FnMut(&SimpleQueryRow),
    ) -> Result<(), Failure> {
        let mut messages = pin!(self.client.simple_query_raw(sql).await.map_err(|e| errors::of_query(&e))?);
        let mut next = meter.time(sql, messages.try_next()).await;
        while let Some(message) = next.map_err(|e| errors::of_query(&e))? {
            row(message).iter().for_each(&mut each);
            next = messages.try_next().await;
        }
        Ok(())
    }

    /// Says goodbye, so that the server logs no lost connection.
    pub async fn close(self) {
        drop(self.client);
        let _ = tokio::time::timeout(FAREWELL, self.driver).await;
    }
}

fn row(message: SimpleQueryMessage) -> Option<SimpleQueryRow> {
    match message {
        SimpleQueryMessage::Row(row) => Some(row),
        _ => None,
    }
}
