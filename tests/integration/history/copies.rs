//! Fills a stopped daemon's store with copies of the incidents that it recorded. The benchmark uses this too.

use std::path::Path;

use rusqlite::{Connection, params};

pub fn open(folder: &Path) -> Connection {
    Connection::open(folder.join("history.db")).unwrap()
}

/// The size of everything in the folder.
pub fn folder_bytes(folder: &Path) -> u64 {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// Adds `count` copies with their findings, evidence and timelines, `apart_s` apart, the last just before the
/// originals. Copy N, from 0, belongs to `copy{N % connections}`, has the id N / connections + 1, and waited
/// for 1 + N * 37 % 1000 seconds.
pub fn copy_incidents(folder: &Path, count: i64, connections: i64, apart_s: i64) {
    let mut db = open(folder);
    let db = db.transaction().unwrap();
    db.execute_batch(
        "CREATE TEMP TABLE originals AS SELECT row_number() OVER (ORDER BY key) - 1 AS n, key FROM incidents",
    )
    .unwrap();
    db.execute(
        "CREATE TEMP TABLE copies AS
         WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?1)
         SELECT numbers.n, originals.key AS original, (SELECT max(key) FROM originals) + 1 + numbers.n AS copy,
            (?1 - numbers.n) * ?2 * 1000 AS back
         FROM numbers CROSS JOIN originals ON originals.n = numbers.n % (SELECT count(*) FROM originals)",
        params![count, apart_s],
    )
    .unwrap();
    db.execute(
        "INSERT INTO incidents SELECT copy, 'copy' || (n % ?1), n / ?1 + 1, database, user, started - back,
            last_seen - back, ended - back, end_unseen, peak_waiting, longest_wait_s, 1 + n * 37 % 1000, cause
         FROM copies CROSS JOIN incidents ON key = original",
        [connections],
    )
    .unwrap();
    db.execute_batch(
        "INSERT INTO findings SELECT copy, first_seen - back, cause, culprit, last_seen - back, waiting,
            statements_from, finding, evidence FROM copies CROSS JOIN findings ON incident = original;
         INSERT INTO timeline SELECT copy, at - back / 1000, waiting, longest_wait_ms, busy, activities
            FROM copies CROSS JOIN timeline ON incident = original;
         INSERT INTO connections SELECT connection, max(id), min(started) FROM incidents
            WHERE connection LIKE 'copy%' GROUP BY connection",
    )
    .unwrap();
    db.commit().unwrap();
}
