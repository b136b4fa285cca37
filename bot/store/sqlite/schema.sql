-- A change to this schema raises `SCHEMA` in connection.py, and migrates.

-- When SQLite rebalances a table it can leave stale copies of rows behind, which secure_delete never clears.
-- It copies only what fits in a row's first page. So a page of `padding` comes before each `data`, and pushes
-- the text to overflow pages, which stay where they are and are zeroed when the row goes.

-- The positions that compression has emptied have no row.
CREATE TABLE IF NOT EXISTS events (
    thread INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    padding BLOB NOT NULL DEFAULT (zeroblob(512)),
    data TEXT NOT NULL,
    PRIMARY KEY (thread, seq)
);

CREATE TABLE IF NOT EXISTS event_ids (
    thread INTEGER NOT NULL,
    id INTEGER NOT NULL,
    PRIMARY KEY (thread, id)
) WITHOUT ROWID;

-- The two tables above name a thread by its `number`.
CREATE TABLE IF NOT EXISTS threads (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    length INTEGER NOT NULL,
    written REAL NOT NULL,
    due REAL,
    owner TEXT
);
CREATE INDEX IF NOT EXISTS threads_by_written ON threads (written, id);
CREATE INDEX IF NOT EXISTS threads_by_due ON threads (due) WHERE due IS NOT NULL;

CREATE TABLE IF NOT EXISTS labels (
    label TEXT NOT NULL,
    at REAL NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (label, at, thread)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS labels_by_thread ON labels (thread);

CREATE TABLE IF NOT EXISTS tombstones (
    thread TEXT NOT NULL,
    id INTEGER NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (thread, id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tombstones_by_expiry ON tombstones (expires);

CREATE TABLE IF NOT EXISTS tally_entries (
    span INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (span, entry)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tally_entries_by_expiry ON tally_entries (expires);

CREATE TABLE IF NOT EXISTS tallies (
    span TEXT NOT NULL,
    name TEXT NOT NULL,
    total REAL NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (span, name)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tallies_by_expiry ON tallies (expires);

-- Key-value data. The code calls a `box` a bucket, and a `cell` a field.
CREATE TABLE IF NOT EXISTS cells (
    box TEXT NOT NULL,
    cell TEXT NOT NULL,
    padding BLOB NOT NULL DEFAULT (zeroblob(512)),
    data TEXT NOT NULL,
    PRIMARY KEY (box, cell)
);

CREATE TABLE IF NOT EXISTS jobs (job TEXT PRIMARY KEY, owner TEXT NOT NULL, expires REAL NOT NULL);
