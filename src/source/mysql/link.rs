//! One logged-in connection, and what it learnt of its server.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};
use tokio::time::Instant;

use super::{errors, login};
use crate::config::TargetConfig;
use crate::model::{Failure, NOT_UTF8, Table};
use crate::source::own::{Identity, Own};
use crate::source::{Context, dial, password};

const IDENTITY: &str = "SELECT VERSION() AS version, CURRENT_USER() AS account, CONNECTION_ID() AS id, \
    USER() AS login, CONCAT_WS(' ', @@hostname, @@port, @@datadir, @@server_id) AS server";

/// How long a goodbye may take before the socket is simply closed.
const FAREWELL: Duration = Duration::from_millis(500);

pub struct Link {
    connection: Option<Conn>,
    timeout: Duration,
    pub context: Context,
    pub own: Own,
    /// As the server gives it, such as `10.11.6-MariaDB-0+deb12u1`.
    pub version: String,
    /// The account as GRANT wants it, such as `'monitor'@'%'`.
    pub account: String,
}

impl Link {
    pub async fn open(target: &TargetConfig, context: &Context) -> Result<Self, Failure> {
        let password = password::current(target).await?;
        let own = Own::logging_in(&context.shared.own, &target.endpoint);
        let connection =
            Some(login::login(&target.endpoint, password.as_ref(), &context.shared.mysql).await?);
        let (version, account, timeout) = (String::new(), String::new(), target.timeout);
        let mut link = Self { connection, timeout, context: context.clone(), own, version, account };

        let identity = link.run(IDENTITY).await?;
        let row = identity.rows().next().ok_or_else(|| errors::other_protocol(&target.endpoint))?;
        let cell = |column| row.text(column).unwrap_or_default();
        let (user, host) = cell("account").rsplit_once('@').unwrap_or((&target.endpoint.user, "%"));
        link.account = format!("{}@{}", errors::quoted(user), errors::quoted(host));
        link.version = cell("version").to_owned();
        link.own.logged_in(Identity {
            server: cell("server").to_owned(),
            id: cell("id").parse().unwrap_or_default(),
            user: cell("login").rsplit_once('@').unwrap_or_default().0.to_owned(),
            application_name: None,
        });

        let millis = timeout.as_millis().clamp(1, i32::MAX as u128);
        let limit = match link.is_mariadb() {
            true => format!("max_statement_time = {}", millis as f64 / 1e3),
            false => format!("max_execution_time = {millis}"),
        };
        // InnoDB gives a transaction's start in the system's zone, and NOW() must agree with it.
        link.run(&format!("SET SESSION {limit}, time_zone = 'SYSTEM', autocommit = 1")).await?;
        Ok(link)
    }

    /// The DSN's scheme doesn't tell: `mysql://` is often written for MariaDB.
    pub fn is_mariadb(&self) -> bool {
        self.version.contains("MariaDB")
    }

    pub async fn query(&mut self, sql: &str, deadline: Instant) -> Result<Table, Failure> {
        if self.connection.is_some() && Instant::now() >= deadline {
            return Err(Failure::timeout(self.timeout));
        }
        self.run(sql).await
    }

    async fn run(&mut self, sql: &str) -> Result<Table, Failure> {
        // Out of `self` meanwhile, so that a read that is given up leaves no half-read reply behind.
        let mut connection = self.connection.take().ok_or_else(|| dial::lost("it was closed"))?;
        let outcome = self.context.meter.time(sql, table(&mut connection, sql)).await;
        self.connection = Some(connection);
        outcome.map_err(|error| errors::of_query(&error))
    }

    /// Says goodbye, so that the server counts no aborted client.
    pub async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            let _ = tokio::time::timeout(FAREWELL, connection.disconnect()).await;
        }
    }
}

async fn table(connection: &mut Conn, sql: &str) -> mysql_async::Result<Table> {
    let mut result = connection.query_iter(sql).await?;
    let names: Vec<_> = result.columns_ref().iter().map(|column| column.name_str().into_owned()).collect();
    let mut table = Table::new(names.iter().map(String::as_str));
    while let Some(row) = result.next().await? {
        table.push((0..row.len()).map(|index| match row.as_ref(index) {
            Some(Value::Bytes(bytes)) => Some(std::str::from_utf8(bytes).unwrap_or(NOT_UTF8)),
            _ => None,
        }));
    }
    // An error in mid-reply, such as the statement's timeout, comes out only here.
    result.drop_result().await?;
    Ok(table)
}
