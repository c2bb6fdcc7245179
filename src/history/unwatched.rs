//! The times when nobody was looking, so that they never read as calm.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, params};
use strum::{EnumString, IntoStaticStr};

use super::History;
use super::clock::{millis, now, time};

/// The most spans in an answer. The latest are given.
const MOST: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum UnwatchedReason {
    BeforeHistory,
    Stopped,
    Unreachable,
    Late,
    Removed,
}

impl UnwatchedReason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::BeforeHistory => "the history does not go back that far",
            Self::Stopped => "poolscope was not running, or not watching it",
            Self::Unreachable => "the target could not be read",
            Self::Late => "a sample came late: poolscope was paused, or the target was slow",
            Self::Removed => "the target was not in the config",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unwatched {
    /// `None` for all targets.
    pub connection: Option<String>,
    /// `None` for the time before the history began.
    pub since: Option<SystemTime>,
    /// `None` while it lasts.
    pub until: Option<SystemTime>,
    pub why: UnwatchedReason,
}

impl History {
    /// A target has come into sight, for the first time or again.
    pub fn watching(&self, connection: &str, at: SystemTime) {
        let connection = connection.to_owned();
        self.write(move |db| change(db, &connection, millis(at), None));
    }

    /// A target has gone out of sight.
    pub fn not_watching(&self, connection: &str, last_seen: SystemTime, why: UnwatchedReason) {
        let connection = connection.to_owned();
        self.write(move |db| change(db, &connection, millis(last_seen), Some(why)));
    }
}

fn change(db: &Connection, connection: &str, at: i64, why: Option<UnwatchedReason>) -> rusqlite::Result<()> {
    let why = why.map(UnwatchedReason::as_str);
    db.prepare_cached(
        "INSERT INTO connections (name, watched_since) VALUES (?1, ?2)
         ON CONFLICT DO UPDATE SET watched_since = ?2 WHERE watched_since IS NULL",
    )?
    .execute(params![connection, at])?;
    let end = "UPDATE unwatched SET until = max(since, ?2) WHERE connection = ?1 AND until IS NULL AND why IS NOT ?3";
    db.prepare_cached(end)?.execute(params![connection, at, why])?;
    let begin = "INSERT INTO unwatched SELECT ?1, ?2, NULL, ?3 WHERE ?3 IS NOT NULL
                 AND NOT EXISTS (SELECT 1 FROM unwatched WHERE connection = ?1 AND until IS NULL)";
    db.prepare_cached(begin)?.execute(params![connection, at, why]).map(drop)
}

/// Records the time since the last daemon's last sign of life. For a target, it lasts until it is seen again.
pub fn restarted(db: &Connection) -> rusqlite::Result<()> {
    db.execute(
        "INSERT INTO unwatched SELECT NULL, alive, ?1, 'stopped' FROM store WHERE alive > 0 AND alive < ?1",
        [now()],
    )?;
    db.execute_batch(
        "UPDATE unwatched SET until = max(since, (SELECT alive FROM store)) WHERE until IS NULL AND why IN ('unreachable', 'late');
         INSERT INTO unwatched SELECT name, alive, NULL, 'stopped' FROM connections, store
         WHERE watched_since IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM unwatched WHERE connection = name AND until IS NULL)",
    )
}

/// Deletes the spans that ended before `before`, and the oldest past `most`. Their time then counts as unknown.
pub fn expire(db: &Connection, before: i64, most: i64) -> rusqlite::Result<()> {
    forget_absent(db, before)?;
    let excess =
        "SELECT until FROM unwatched WHERE (SELECT count(*) FROM unwatched) > ?1 AND until IS NOT NULL
                  ORDER BY until DESC LIMIT 1 OFFSET ?1";
    let excess: Option<i64> = db.query_row(excess, [most], |row| row.get(0)).optional()?;
    let before = excess.map_or(before, |excess| before.max(excess + 1));
    if db.execute("DELETE FROM unwatched WHERE until < ?1", [before])? > 0 {
        db.execute("UPDATE store SET known_since = max(known_since, ?1)", [before])?;
    }
    Ok(())
}

/// Forgets the targets that left before `before`, such as a pod's address. Their ids stay used.
fn forget_absent(db: &Connection, before: i64) -> rusqlite::Result<()> {
    let absent = "SELECT connection FROM unwatched AS span
        WHERE until IS NULL AND since < ?1 AND why IN ('removed', 'stopped')
            AND NOT EXISTS (SELECT 1 FROM incidents WHERE connection = span.connection) LIMIT 64";
    let names: Vec<String> =
        db.prepare_cached(absent)?.query_map([before], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let steps = [
        "UPDATE store SET id_floor = max(id_floor, coalesce((SELECT last_id FROM connections WHERE name = ?1), 0))",
        "DELETE FROM connections WHERE name = ?1",
        "DELETE FROM unwatched WHERE connection = ?1",
    ];
    for name in names {
        steps.iter().try_for_each(|step| db.prepare_cached(step)?.execute([&name]).map(drop))?;
    }
    Ok(())
}

/// The spans that touch a period, newest first. `connections` is `None` for all.
pub fn during(
    db: &Connection,
    connections: Option<&[String]>,
    (since, until): (i64, i64),
    abandoned: bool,
) -> rusqlite::Result<Vec<Unwatched>> {
    let (known_since, alive): (i64, i64) =
        db.query_row("SELECT known_since, alive FROM store", [], |row| row.try_into())?;
    let watched_since: Option<i64> = match connections {
        Some([only]) => {
            let select = "SELECT watched_since FROM connections WHERE name = ?1";
            db.query_row(select, [only], |row| row.get(0)).optional()?.flatten()
        }
        _ => None,
    };
    // One target's own spans tell all. For several, a stop of the daemon is given once.
    let whose = match (watched_since, connections) {
        (Some(_), _) => "connection IN (SELECT value FROM json_each(?1))",
        (_, Some(_)) => {
            "(connection IS NULL OR why != 'stopped' AND connection IN (SELECT value FROM json_each(?1)))"
        }
        (_, None) => "?1 IS NULL AND (connection IS NULL OR why IN ('unreachable', 'late'))",
    };
    let mut select = db.prepare(&format!(
        "SELECT connection, since, until, why FROM unwatched
         WHERE {whose} AND since <= ?3 AND (until IS NULL OR until > max(?2, since))
         ORDER BY since DESC LIMIT {MOST}"
    ))?;
    let names = connections.map(|names| serde_json::Value::from(names).to_string());
    let stored = select.query_map(params![names, since, until], |row| {
        Ok(Unwatched {
            connection: row.get(0)?,
            since: Some(time(row.get(1)?)),
            until: row.get::<_, Option<i64>>(2)?.or(abandoned.then_some(alive)).map(time),
            why: row.get::<_, String>(3)?.parse().unwrap_or(UnwatchedReason::Unreachable),
        })
    })?;
    let mut spans = Vec::new();
    if abandoned && alive <= until {
        spans.push(Unwatched {
            connection: None,
            since: Some(time(alive)),
            until: None,
            why: UnwatchedReason::Stopped,
        });
    }
    spans.extend(stored.collect::<Result<Vec<_>, _>>()?);
    let began = known_since.max(watched_since.unwrap_or(0));
    if since < began {
        spans.push(Unwatched {
            connection: None,
            since: None,
            until: Some(time(began)),
            why: UnwatchedReason::BeforeHistory,
        });
    }
    Ok(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_that_left_long_ago_is_forgotten_and_its_ids_stay_used() {
        let db = Connection::open_in_memory().unwrap();
        crate::history::schema::migrate(&db).unwrap();
        for (name, at, why) in [
            ("old", 10, UnwatchedReason::Removed),
            ("new", 30, UnwatchedReason::Removed),
            ("down", 10, UnwatchedReason::Unreachable),
        ] {
            change(&db, name, at, Some(why)).unwrap();
        }
        db.execute("UPDATE connections SET last_id = 7 WHERE name = 'old'", []).unwrap();
        expire(&db, 20, 100).unwrap();
        let left = "SELECT (SELECT group_concat(name) FROM connections), (SELECT count(*) FROM unwatched), id_floor FROM store";
        let left: (String, i64, i64) = db.query_row(left, [], |row| row.try_into()).unwrap();
        assert_eq!(left, ("down,new".into(), 2, 7));
    }
}
