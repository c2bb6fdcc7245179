-- Format 1. Times are Unix milliseconds, unless a comment says otherwise.

-- One row.
CREATE TABLE store (
    -- Nothing is known about who was watched before this.
    known_since INTEGER NOT NULL,
    -- The daemon's last sign of life.
    alive INTEGER NOT NULL,
    -- 0 after a stop that saved everything.
    running INTEGER NOT NULL,
    -- A connection's first id is the next after this.
    id_floor INTEGER NOT NULL,
    base_url TEXT
) STRICT;

CREATE TABLE connections (
    name TEXT PRIMARY KEY,
    last_id INTEGER NOT NULL DEFAULT 0,
    watched_since INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE incidents (
    key INTEGER PRIMARY KEY,
    connection TEXT NOT NULL,
    id INTEGER NOT NULL,
    -- Both null when a whole pooler or server stalls.
    database TEXT,
    user TEXT,
    started INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    ended INTEGER,
    end_unseen INTEGER NOT NULL,
    peak_waiting INTEGER NOT NULL,
    longest_wait_s REAL NOT NULL,
    waited_s REAL NOT NULL,
    cause TEXT NOT NULL,
    UNIQUE (connection, id)
) STRICT;
CREATE INDEX incidents_by_start ON incidents (started);
CREATE INDEX incidents_by_gravity ON incidents (waited_s) WHERE ended IS NOT NULL;
CREATE INDEX incidents_open ON incidents (key) WHERE ended IS NULL;

CREATE TABLE findings (
    incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,
    first_seen INTEGER NOT NULL,
    cause TEXT NOT NULL,
    -- Empty when nobody is to blame.
    culprit TEXT NOT NULL,
    last_seen INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    -- The database target whose statements it shows.
    statements_from TEXT,
    -- JSON, as the tools give it.
    finding TEXT NOT NULL,
    -- The recording, as gzipped JSON.
    evidence BLOB,
    UNIQUE (incident, first_seen, cause, culprit)
) STRICT;

CREATE TABLE timeline (
    incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,
    -- Unix seconds.
    at INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    longest_wait_ms INTEGER NOT NULL,
    busy INTEGER,
    -- JSON: the mean number of connections in each activity.
    activities TEXT,
    PRIMARY KEY (incident, at)
) STRICT, WITHOUT ROWID;

CREATE TABLE unwatched (
    -- Null for the daemon as a whole.
    connection TEXT,
    since INTEGER NOT NULL,
    until INTEGER,
    why TEXT NOT NULL
) STRICT;
CREATE INDEX unwatched_by_connection ON unwatched (connection, until);

-- Incidents that are no longer kept. A row stands for one, or for several once the table has been thinned.
CREATE TABLE dropped (
    connection TEXT NOT NULL,
    why TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    count INTEGER NOT NULL
) STRICT;
