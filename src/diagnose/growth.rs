//! Why a pool has fewer servers than its clients want, where its own size is not the reason.

use std::net::IpAddr;

use super::database::Room;
use super::holds::Watch;
use super::scene::{Backend, Scene, Side};
use super::{Cause, Finding, LONG};
use crate::explain::words::count;
use crate::model::longest_first;
use crate::model::{Limit, Pool, PoolerDatabase, Reason, Server, ServerState};

pub(super) const CHECK_THE_LOGIN: &str =
    "Check its host, its password, pg_hba.conf and the role's CONNECTION LIMIT.";
pub(super) const READ_THE_LOG: &str = "The pooler's log has the error of its last attempt.";

fn finding(cause: Cause, summary: String, advice: impl Into<String>) -> Finding {
    Finding { cause, summary, advice: advice.into(), ..Finding::default() }
}

pub(super) fn paused(scene: &Scene, pool: &Pool) -> Option<Finding> {
    let by_name = scene.database(&pool.key.database).and_then(|database| database.paused);
    let (summary, command) = match (scene.facts.all_paused, by_name) {
        (Some(true), _) => ("The whole pooler is paused.", "RESUME"),
        (_, Some(true)) => ("The database is paused on the pooler.", "RESUME with the database's name"),
        _ => return None,
    };
    let advice = format!("Find out who paused it. When their work is done, run {command} on the console.");
    Some(finding(Cause::Paused, summary.to_owned(), advice))
}

/// For a pool with waiters that is below its size.
pub(super) fn stunted<'a>(watch: &Watch<'a>, pool: &'a Pool) -> Finding {
    let scene = watch.now;
    let servers = scene.servers(&pool.key);
    let logging_in = |server: &Server| server.state == ServerState::Login;
    if let Some(login) = servers.iter().find(|server| logging_in(server)) {
        // A full server refuses at once, so a login that hangs is not that.
        if login.age.is_some_and(|age| age.at_least() >= LONG) || watch.throughout(login, logging_in) {
            return finding(
                Cause::ServerUnreachable,
                "The pooler's attempt to connect and log in to the database hangs.".to_owned(),
                "Check that the database's host is up and not frozen, and the DNS, route and firewall from the pooler.",
            );
        }
    } else if let Some(found) = limit(scene, pool) {
        return found;
    }
    // A limit would have kept the pooler from trying, so the database's own state comes second.
    refused(scene, pool, true).unwrap_or_else(|| undecided(scene, pool))
}

pub(super) fn limit(scene: &Scene, pool: &Pool) -> Option<Finding> {
    let database = scene.database(&pool.key.database)?;
    let reached = |limit: Option<Limit>, servers: &[&Server]| {
        limit?.finite().filter(|limit| servers.len() as u64 >= *limit)
    };
    let holders = |servers: &[&Server]| {
        let held = servers.iter().filter(|server| server.client.is_some());
        let mode = |server: &Server| pool.mode.as_deref().filter(|_| server.key == pool.key);
        longest_first(held.map(|server| scene.holder(server, mode(server))).collect())
    };
    let advice = |setting| {
        format!(
            "Raise {setting} if the database has room, or have the holders give their servers back sooner."
        )
    };

    let servers = scene.database_servers(&pool.key.database);
    if let Some(limit) = reached(database.max_connections, servers) {
        let summary = format!(
            "The database's pools have all the {} that max_db_connections allows.",
            count(limit, "server")
        );
        let found = finding(Cause::DatabaseLimit, summary, advice("max_db_connections"));
        return Some(Finding { holders: holders(servers), ..found });
    }

    let servers = scene.user_servers(&pool.key.user);
    let limit = match scene.user(&pool.key.user).and_then(|user| user.max_connections) {
        Some(limit) => reached(Some(limit), servers)?,
        // Old versions show only the default. A user that has more servers has a limit of its own.
        None => (scene.facts.tables.setting("max_user_connections")?.parse::<u64>().ok())
            .filter(|limit| *limit > 0 && *limit == servers.len() as u64)?,
    };
    let summary =
        format!("The user's pools have all the {} that max_user_connections allows.", count(limit, "server"));
    Some(Finding {
        holders: holders(servers),
        ..finding(Cause::UserLimit, summary, advice("max_user_connections"))
    })
}

/// The one database behind a pool. With several, nothing tells which of them the pooler tried.
pub(super) fn only_side<'s, 'a>(scene: &'s Scene<'a>, pool: &Pool) -> Option<&'s Side<'a>> {
    match scene.sides(&pool.key.database) {
        [side] => Some(side),
        _ => None,
    }
}

pub(super) fn room(side: &Side) -> Option<Room> {
    Room::of(side.backend.read.as_ref().ok()?.snapshot.database()?)
}

/// Whether the pooler and poolscope dial the same address.
fn same_address(database: &PoolerDatabase, backend: &Backend) -> bool {
    let local = |host: &str| {
        host == "localhost" || host.starts_with('/') || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let host = database.host.as_deref().unwrap_or("localhost");
    database.port == Some(backend.port.into())
        && (host.eq_ignore_ascii_case(&backend.host) || local(host) && local(&backend.host))
}

/// What the database's own state proves about a pool that gets no new server. `wanted` is whether clients
/// were seen to wait for one, or to be dropped.
pub(super) fn refused<'a>(scene: &Scene<'a>, pool: &'a Pool, wanted: bool) -> Option<Finding> {
    let side = only_side(scene, pool)?;
    let name = &side.backend.name;
    let dropped = "Clients of a pool with no server may be dropped rather than queued.";
    match &side.backend.read {
        Ok(read) => {
            let room = room(side).filter(|room| room.is_full())?;
            Some(room.finding(name, &read.sessions.sessions, |session| scene.unmask(&pool.key.database, session)))
        }
        Err(failure) if failure.reason == Reason::ServerFull => Some(finding(
            Cause::ServerFull,
            format!("{name} is at its connection ceiling: it refuses poolscope's login too."),
            format!("Close connections that it doesn't need, or raise max_connections. {dropped}"),
        )),
        // Our failure may be ours alone. It counts when the pooler has nothing there either.
        Err(failure) if failure.reason == Reason::Connect && scene.has_no_server(&pool.key.database) => {
            (wanted || same_address(scene.database(&pool.key.database)?, side.backend)).then(|| {
                finding(
                    Cause::ServerUnreachable,
                    format!("The pooler has no connection to {name}, and poolscope can't connect either: {failure}."),
                    format!("Check that the database is running and can be reached. {dropped}"),
                )
            })
        }
        Err(_) => None,
    }
}

fn undecided<'a>(scene: &Scene<'a>, pool: &'a Pool) -> Finding {
    let servers = scene.servers(&pool.key);
    let unknown = |summary: String, advice: String| finding(Cause::Unknown, summary, advice);
    if servers.iter().any(|server| matches!(server.state, ServerState::Free | ServerState::Login)) {
        return unknown(
            "The pool is below its size, and is still opening or testing servers.".to_owned(),
            "Look again in a moment. If this recurs, min_pool_size keeps servers ready.".to_owned(),
        );
    }
    let Some(database) = scene.database(&pool.key.database) else {
        return unknown(
            "The pool's size and limits can't be read.".to_owned(),
            "Run `poolscope check` to see why SHOW DATABASES fails.".to_owned(),
        );
    };
    let side = only_side(scene, pool);
    let user_limit_hidden = scene.user(&pool.key.user).and_then(|user| user.max_connections).is_none();
    let suspects: Vec<_> = [
        (side.and_then(room).is_none_or(|room| room.is_nearly_full()), "the database is full"),
        (
            scene.facts.all_paused.is_none() && !scene.proves_unpaused,
            "the whole pooler is paused (hidden before PgBouncer 1.19)",
        ),
        (
            user_limit_hidden && !scene.user_servers(&pool.key.user).is_empty(),
            "the user has a max_user_connections of its own (hidden before PgBouncer 1.23)",
        ),
        (
            !servers.is_empty() || database.max_connections.is_none(),
            "the pooler is waiting out server_login_retry",
        ),
    ]
    .into_iter()
    .filter_map(|(possible, suspect)| possible.then_some(suspect))
    .collect();
    match side {
        Some(side) if suspects.is_empty() => finding(
            Cause::ServerUnreachable,
            format!(
                "The pooler has no server for this pool, though {} is up and has room: it can't connect or log in.",
                side.backend.name
            ),
            format!("{READ_THE_LOG} {CHECK_THE_LOGIN}"),
        ),
        _ => unknown(
            format!(
                "The pool has {} and is below its size, but gets no more. Either the pooler can't connect or log in, or {}.",
                count(servers.len(), "server"),
                suspects.join(", or ")
            ),
            format!("{READ_THE_LOG} {}", what_would_decide(scene, pool)).trim_end().to_owned(),
        ),
    }
}

/// How to get the database's side of the story; empty when it is there already.
pub(super) fn what_would_decide(scene: &Scene, pool: &Pool) -> String {
    let sides = scene.sides(&pool.key.database);
    if sides.is_empty() {
        return "To see the database's side, add it as a target with `pooler` and `tools: [diagnose]`."
            .to_owned();
    }
    let missing = sides.iter().find_map(|Side { backend, .. }| match &backend.read {
        Ok(read) => Some(format!("On {}, {}.", backend.name, read.sessions.gaps.first()?.note())),
        Err(failure) => Some(format!("{} can't be read: {failure}; {}.", backend.name, failure.hint)),
    });
    missing.unwrap_or_default()
}
