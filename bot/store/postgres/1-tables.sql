-- Times are seconds since 1970. Indexed text is `COLLATE "C"`, so that it sorts by bytes in any database.

-- An index entry holds about 2,700 bytes. So a long thread id is indexed by its start and its digest.
CREATE FUNCTION short(id text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN octet_length(id) <= 400 THEN id
    ELSE left(id, 400) || encode(sha256(decode(replace(id, chr(92), repeat(chr(92), 2)), 'escape')), 'hex') END
$$;

-- Each write to a thread leaves a dead row, and the sweep would have to step over them.
CREATE TABLE threads (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    written float8 NOT NULL,
    due float8,
    length integer NOT NULL,
    id text COLLATE "C" NOT NULL,
    owner text
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE UNIQUE INDEX threads_by_id ON threads (short(id));
CREATE INDEX threads_by_written ON threads (written, short(id));
CREATE INDEX threads_by_due ON threads (due) WHERE due IS NOT NULL;

-- `thread` is a thread's number, and `id` the fingerprint of the event's id. Compression empties `data`.
CREATE TABLE events (
    thread bigint NOT NULL,
    id bigint NOT NULL,
    seq integer NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (thread, seq)
);
-- The two are mixed into one number. Given `thread` by itself, a plan might read the whole log to find an id.
CREATE INDEX events_by_id ON events ((id # thread));

CREATE TABLE labels (
    at float8 NOT NULL,
    label text COLLATE "C" NOT NULL,
    thread text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE UNIQUE INDEX labels_by_label ON labels (label, at, short(thread));
CREATE INDEX labels_by_thread ON labels (short(thread));
-- Logical replication needs this of a table with no primary key.
ALTER TABLE labels REPLICA IDENTITY FULL;

-- What must not happen twice: an erased thread's events, a tally's entries, and swaps.
CREATE TABLE seen (
    scope bigint NOT NULL,
    id bigint NOT NULL,
    expires float8 NOT NULL,
    PRIMARY KEY (scope, id)
);
CREATE INDEX seen_by_expiry ON seen (expires);

CREATE TABLE tallies (
    total float8 NOT NULL,
    expires float8 NOT NULL,
    span bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (span, name)
);
CREATE INDEX tallies_by_expiry ON tallies (expires);

CREATE TABLE fields (
    bucket text COLLATE "C" NOT NULL,
    field text COLLATE "C" NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (bucket, field)
);

CREATE TABLE jobs (job bigint PRIMARY KEY, expires float8 NOT NULL, owner text NOT NULL);
