//! The parameters that no engine took: those to pass over, those about security, and the unknown.

use super::parts::{PASSWORD, Parts, letters, same};
use super::{mysql, postgres, sqlserver};
use crate::config::error::is_word;
use crate::model::Kind;

/// The pools, time limits and caches of Prisma, Rails, Django, SQLAlchemy, Ecto, Sequel and sqlx.
const FRAMEWORKS: &str = "schema connection_limit pool_timeout socket_timeout statement_cache_size \
    statement-cache-capacity max_connection_lifetime max_idle_connection_lifetime pool pool_size min_connections \
    max_connections checkout_timeout idle_timeout reaping_frequency prepared_statements advisory_locks encoding \
    reconnect timeout conn_max_age conn_health_checks atomic_requests autocommit isolation_level timezone \
    max_overflow pool_recycle pool_pre_ping query_timeout";

/// Gives the names that are passed over, and notes every other as unsupported.
pub fn sort_out(parts: &mut Parts) -> Vec<&'static str> {
    let (harmless, refused): (&str, &[(&'static str, &str)]) = match parts.kind {
        Kind::PgBouncer | Kind::Postgres => (postgres::names::PASSED_OVER, &postgres::names::REFUSED),
        Kind::MySql | Kind::MariaDb => (mysql::names::PASSED_OVER, &mysql::names::REFUSED),
        Kind::SqlServer | Kind::Sqlite => (sqlserver::PASSED_OVER, &sqlserver::REFUSED),
    };
    let harmless = || harmless.split_ascii_whitespace().chain(FRAMEWORKS.split_ascii_whitespace());
    let refusal = |key: &str| {
        refused.iter().find_map(|(names, cure)| {
            names.split_ascii_whitespace().find(|name| same(name, key)).map(|name| (name, cure))
        })
    };

    let (mut passed_over, mut unknown, mut hidden) = (Vec::new(), Vec::new(), false);
    // A delimiter in the password turns its tail into parameters.
    let mut may_be_password = false;
    for parameter in &parts.parameters {
        let key = parameter.key.as_str();
        if parameter.taken {
            may_be_password = parameter.source.is_none() && PASSWORD.iter().any(|name| same(name, key));
            continue;
        }
        if let Some(name) = harmless().find(|name| same(name, key)) {
            passed_over.push(name);
        } else if let Some((name, cure)) = refusal(key) {
            let name = parameter.described(name);
            parts.unsupported.push(format!("has {name}, which poolscope can't honour; {cure}"));
        } else if !is_word(&key.replace(' ', "")) {
            hidden = true;
            continue;
        } else if let Some(near) = slip_for(key, parts.asked.iter().copied().chain(harmless())) {
            let name = parameter.described(key);
            parts.unsupported.push(format!("has the unknown parameter {name}; did you mean `{near}`?"));
        } else if may_be_password {
            hidden = true;
            continue;
        } else {
            unknown.push(parameter.described(key));
        }
        may_be_password = false;
    }
    if !unknown.is_empty() {
        let (names, kind) = (unknown.join(", "), parts.kind.as_str());
        let them = if unknown.len() > 1 { "them" } else { "it" };
        parts
            .unsupported
            .push(format!("has {names}, which poolscope doesn't know for {kind}; remove {them}"));
    }
    if hidden {
        parts.unsupported.push(
            "has an unknown parameter, not shown as it may be part of the password; quote or encode that, or \
             put it last to see the name"
                .to_owned(),
        );
    }
    passed_over.sort_unstable_by_key(|name| name.to_ascii_lowercase());
    passed_over.dedup();
    passed_over
}

/// The name that is a typing slip or two away. A name that only starts alike means something else.
fn slip_for(key: &str, known: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let plain = |text: &str| letters(text).map(char::from).collect::<String>();
    let key = plain(key);
    let slips = match key.len() {
        0..4 => return None,
        4..9 => 1,
        _ => 2,
    };
    let distances = known.map(|name| (strsim::osa_distance(&key, &plain(name)), name));
    distances.filter(|(distance, _)| *distance <= slips).min().map(|(_, name)| name)
}
