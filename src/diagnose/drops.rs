//! After a failed login, PgBouncer drops the clients of a pool with no server, and no queue forms.
//!
//! Only its counters tell: a statement is counted when it arrives, and its bytes once it has a server.

use super::growth::{CHECK_THE_LOGIN, READ_THE_LOG, only_side, room, what_would_decide};
use super::holds::Watch;
use super::scene::Scene;
use super::{Cause, Finding};
use crate::explain::words::{count, duration};
use crate::model::Pool;

/// Statements and bytes received, for a database that has neither a server nor a waiter.
fn counters(scene: &Scene, database: &str) -> Option<(u64, u64)> {
    let [_, queries, _, _, _, received, ..] = scene.traffic(database)?.totals;
    let queued = || scene.pools(database).iter().any(|pool| pool.waiting() > 0);
    queries.zip(received).filter(|_| scene.has_no_server(database) && !queued())
}

/// Whether a later look could show drops. The counters are a database's, so its first pool speaks for all.
pub(super) fn possible(scene: &Scene, pool: &Pool) -> bool {
    scene.pools(&pool.key.database).first().is_some_and(|first| first.key == pool.key)
        && counters(scene, &pool.key.database).is_some()
}

pub(super) fn finding(watch: &Watch, pool: &Pool) -> Option<Finding> {
    let (scene, database) = (watch.now, &pool.key.database);
    let (before, after) = (counters(watch.earlier.first()?, database)?, counters(scene, database)?);
    let dropped = after.0.checked_sub(before.0).filter(|dropped| *dropped > 0 && after.1 == before.1)?;
    let seen = format!(
        "The pooler has no server for this database and drops its clients: {} got none within {}.",
        count(dropped, "statement"),
        duration(watch.seconds())
    );
    Some(match only_side(scene, pool).filter(|side| room(side).is_some_and(|room| !room.is_nearly_full())) {
        Some(side) => Finding {
            cause: Cause::ServerUnreachable,
            summary: format!(
                "{seen} {} is up and has room, so the pooler can't connect or log in.",
                side.backend.name
            ),
            advice: format!("{READ_THE_LOG} {CHECK_THE_LOGIN}"),
            ..Finding::default()
        },
        None => Finding {
            summary: format!("{seen} Either the pooler can't connect or log in, or the database is full."),
            advice: format!("{READ_THE_LOG} {}", what_would_decide(scene, pool)).trim_end().to_owned(),
            ..Finding::default()
        },
    })
}
