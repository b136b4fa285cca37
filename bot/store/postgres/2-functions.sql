-- The store's operations. `run`, at the end, calls them, and has by then locked all that they will write.

CREATE FUNCTION clock() RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT date_part('epoch', now()) $$;

CREATE FUNCTION texts(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements_text(list));
END $$;

CREATE FUNCTION was_seen(_scope bigint, _id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT expires FROM seen WHERE scope = _scope AND id = _id) > clock(), false);
END $$;

CREATE FUNCTION see(_scope bigint, _ids bigint[], _seconds float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen SELECT DISTINCT _scope, unnest(_ids), clock() + _seconds
    ON CONFLICT (scope, id) DO UPDATE SET expires = greatest(seen.expires, excluded.expires);
END $$;

-- It takes rows that `run` has not locked. So it waits for none, and is the last of its batch.
CREATE FUNCTION remove_expired(_limit integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM seen WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM seen WHERE expires < clock() LIMIT _limit FOR UPDATE SKIP LOCKED));
    DELETE FROM tallies WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM tallies WHERE expires < clock() LIMIT _limit FOR UPDATE SKIP LOCKED));
    RETURN true;
END $$;

-- Logs

CREATE FUNCTION append(_id text, _tombstone bigint, _records jsonb, _at float8, _expect integer)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _first bigint := _records->0->>0;
    _added integer := jsonb_array_length(_records);
    _number bigint;
    _length integer;
BEGIN
    SELECT number, length INTO _number, _length FROM threads WHERE short(id) = short(_id);
    _length := coalesce(_length, 0);
    IF was_seen(_tombstone, _first) OR EXISTS (SELECT FROM events WHERE id # thread = _first # _number AND id = _first) THEN
        RETURN 'duplicate';
    ELSIF _expect <> _length THEN
        RETURN 'conflict';
    ELSIF _number IS NULL THEN
        INSERT INTO threads (id, length, written, due) VALUES (_id, _added, _at, _at) RETURNING number INTO _number;
    ELSE
        -- A worker that holds the thread cannot release it without reading these.
        UPDATE threads
        SET length = _length + _added, written = _at, due = CASE WHEN owner IS NULL THEN least(due, _at) ELSE due END
        WHERE number = _number;
    END IF;
    INSERT INTO events (thread, id, seq, data)
    SELECT _number, (record->>0)::bigint, _length + place, record->>1
    FROM jsonb_array_elements(_records) WITH ORDINALITY AS given (record, place);
    RETURN 'written';
END $$;

-- A log's length, and those of the wanted records that are not empty, by `seq`.
CREATE FUNCTION records(_id text, _after bigint, _limit bigint) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_array(length, (
            SELECT json_object_agg(seq, data) FROM events
            WHERE thread = number AND seq > _after AND seq <= least(length, _after + _limit) AND data <> ''))
        FROM threads WHERE short(id) = short(_id));
END $$;

CREATE FUNCTION swap_records(_id text, _after integer, _old text[], _new text[])
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _number bigint := (SELECT number FROM threads WHERE short(id) = short(_id));
    _last integer := _after + cardinality(_old);
BEGIN
    IF _old <> ARRAY(SELECT data FROM events WHERE thread = _number AND seq > _after AND seq <= _last ORDER BY seq) THEN
        RETURN false;
    END IF;
    UPDATE events SET data = _new[seq - _after]
    WHERE thread = _number AND seq > _after AND seq <= _last AND data <> _new[seq - _after];
    RETURN true;
END $$;

CREATE FUNCTION erase(
    _id text, _tombstone bigint, _shelf text, _expect integer, _now float8, _keep float8, _ids bigint[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _thread threads;
BEGIN
    SELECT * INTO _thread FROM threads WHERE short(id) = short(_id);
    IF _thread.owner IS NOT NULL AND _thread.due > _now OR _expect <> coalesce(_thread.length, 0) THEN
        RETURN false;
    END IF;
    PERFORM see(_tombstone, _ids || ARRAY(SELECT id FROM events WHERE thread = _thread.number), _keep);
    DELETE FROM events WHERE thread = _thread.number;
    DELETE FROM threads WHERE number = _thread.number;
    DELETE FROM labels WHERE short(thread) = short(_id);
    DELETE FROM fields WHERE bucket = _shelf;
    RETURN true;
END $$;

-- Lists of threads. A page begins beyond the thread `_id` at the time `_at`.

CREATE FUNCTION written(_limit bigint, _at float8, _id text, _oldest_first boolean)
RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    IF _oldest_first THEN
        RETURN to_json(ARRAY(
            SELECT json_build_array(id, written) FROM threads WHERE (written, short(id)) > (_at, short(_id))
            ORDER BY written, short(id) LIMIT _limit));
    END IF;
    RETURN to_json(ARRAY(
        SELECT json_build_array(id, written) FROM threads WHERE (written, short(id)) < (_at, short(_id))
        ORDER BY written DESC, short(id) DESC LIMIT _limit));
END $$;

CREATE FUNCTION label(_id text, _labels text[], _at float8, _owner text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF _owner <> '' AND NOT EXISTS (SELECT FROM threads WHERE short(id) = short(_id) AND owner = _owner) THEN
        RETURN false;
    END IF;
    DELETE FROM labels WHERE short(thread) = short(_id);
    INSERT INTO labels (at, label, thread) SELECT _at, unnest(_labels), _id;
    RETURN true;
END $$;

CREATE FUNCTION has_labels(_id text, _labels text[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN _labels <@ ARRAY(SELECT label FROM labels WHERE short(thread) = short(_id));
END $$;

CREATE FUNCTION labelled(_limit bigint, _at float8, _id text, _oldest_first boolean, _labels text[])
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _alone boolean := cardinality(_labels) = 1;
    _rarest text := _labels[1];
BEGIN
    IF NOT _alone THEN
        SELECT given INTO _rarest FROM unnest(_labels) AS given
        ORDER BY (SELECT count(*) FROM (SELECT FROM labels WHERE label = given LIMIT 2000) AS first) LIMIT 1;
    END IF;
    IF _oldest_first THEN
        RETURN to_json(ARRAY(
            SELECT json_build_array(thread, at) FROM labels
            WHERE label = _rarest AND (at, short(thread)) > (_at, short(_id))
                AND (_alone OR has_labels(thread, _labels))
            ORDER BY at, short(thread) LIMIT _limit));
    END IF;
    RETURN to_json(ARRAY(
        SELECT json_build_array(thread, at) FROM labels
        WHERE label = _rarest AND (at, short(thread)) < (_at, short(_id))
            AND (_alone OR has_labels(thread, _labels))
        ORDER BY at DESC, short(thread) DESC LIMIT _limit));
END $$;

-- Leases and jobs

CREATE FUNCTION lease(_id text, _owner text, _now float8, _until float8) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _thread threads;
BEGIN
    SELECT * INTO _thread FROM threads WHERE short(id) = short(_id);
    IF NOT FOUND OR _thread.owner <> _owner AND _thread.due > _now THEN
        RETURN 'refused';
    END IF;
    UPDATE threads SET owner = _owner, due = _until WHERE number = _thread.number;
    RETURN CASE WHEN _thread.owner IS NULL THEN 'taken' WHEN _thread.owner = _owner THEN 'renewed' ELSE 'inherited' END;
END $$;

CREATE FUNCTION release(_id text, _owner text, _seen integer, _wake_at float8)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE threads SET owner = NULL, due = _wake_at
    WHERE short(id) = short(_id) AND owner = _owner AND length = coalesce(_seen, length);
    IF FOUND THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (SELECT FROM threads WHERE short(id) = short(_id) AND owner = _owner);
END $$;

CREATE FUNCTION hold(_job bigint, _owner text, _seconds float8) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO jobs VALUES (_job, clock() + _seconds, _owner)
    ON CONFLICT (job) DO UPDATE SET owner = _owner, expires = excluded.expires
    WHERE jobs.owner = _owner OR jobs.expires <= clock();
    RETURN FOUND;
END $$;

-- Tallies

CREATE FUNCTION totals(_span bigint, _names text[]) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT coalesce((
            SELECT CASE WHEN expires > clock() THEN total END FROM tallies WHERE span = _span AND name = given), 0)
        FROM unnest(_names) AS given));
END $$;

CREATE FUNCTION tally(_span bigint, _names text[], _amounts float8[], _entry bigint, _keep float8)
RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    IF NOT was_seen(_span, _entry) THEN
        PERFORM see(_span, ARRAY[_entry], _keep);
        INSERT INTO tallies (total, expires, span, name)
        SELECT unnest(_amounts), clock() + _keep, _span, unnest(_names)
        ON CONFLICT (span, name) DO UPDATE SET expires = excluded.expires,
            total = excluded.total + CASE WHEN tallies.expires > clock() THEN tallies.total ELSE 0 END;
    END IF;
    RETURN totals(_span, _names);
END $$;

-- Key-value data. NULL stands for no field.

CREATE FUNCTION get_field(_bucket text, _field text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT data FROM fields WHERE bucket = _bucket AND field = _field);
END $$;

CREATE FUNCTION set_field(_bucket text, _field text, _data text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF _data IS NULL THEN
        DELETE FROM fields WHERE bucket = _bucket AND field = _field;
    ELSE
        INSERT INTO fields VALUES (_bucket, _field, _data) ON CONFLICT (bucket, field) DO UPDATE SET data = _data;
    END IF;
    RETURN true;
END $$;

-- A swap that is sent again after a lost reply is known by its `_token`, whatever was written in between.
CREATE FUNCTION swap_field(_bucket text, _field text, _old text, _new text, _token bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF was_seen(0, _token) THEN
        RETURN true;
    ELSIF get_field(_bucket, _field) IS DISTINCT FROM _old THEN
        RETURN false;
    END IF;
    PERFORM see(0, ARRAY[_token], 600);
    RETURN set_field(_bucket, _field, _new);
END $$;

CREATE FUNCTION count_write(_ledger text, _key_id text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fields VALUES (_ledger, _key_id, '1')
    ON CONFLICT (bucket, field) DO UPDATE SET data = fields.data::bigint + 1;
    RETURN true;
END $$;

-- Run a batch of calls, each a list of a name and its arguments, and return the JSON of each result.
--
-- It first takes all the batch's locks, in ascending order, so no two batches can deadlock.
-- Plans are made once for a connection, perhaps while the tables are empty, so they are held to the indexes.
-- It gives up on a lock before its caller does. Otherwise each try would keep a connection, and write late.
CREATE FUNCTION run(_locks jsonb, _calls jsonb) RETURNS SETOF json LANGUAGE plpgsql
SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_sort = off
SET jit = off
SET lock_timeout = '5s'
SET extra_float_digits = 3
AS $$
DECLARE
    c jsonb;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), jsonb_array_elements_text(_locks)::integer);
    FOR c IN SELECT jsonb_array_elements(_calls) LOOP
        CASE c->>0
        WHEN 'append' THEN
            RETURN NEXT to_json(append(c->>1, (c->>2)::bigint, c->3, (c->>4)::float8, (c->>5)::integer));
        WHEN 'records' THEN
            RETURN NEXT records(c->>1, (c->>2)::bigint, (c->>3)::bigint);
        WHEN 'lease' THEN
            RETURN NEXT to_json(lease(c->>1, c->>2, (c->>3)::float8, (c->>4)::float8));
        WHEN 'release' THEN
            RETURN NEXT to_json(release(c->>1, c->>2, (c->>3)::integer, (c->>4)::float8));
        WHEN 'label' THEN
            RETURN NEXT to_json(label(c->>1, texts(c->2), (c->>3)::float8, c->>4));
        WHEN 'count_write' THEN
            RETURN NEXT to_json(count_write(c->>1, c->>2));
        WHEN 'get_field' THEN
            RETURN NEXT to_json(get_field(c->>1, c->>2));
        WHEN 'set_field' THEN
            RETURN NEXT to_json(set_field(c->>1, c->>2, c->>3));
        WHEN 'swap_field' THEN
            RETURN NEXT to_json(swap_field(c->>1, c->>2, c->>3, c->>4, (c->>5)::bigint));
        WHEN 'fields' THEN
            RETURN NEXT (SELECT json_object_agg(field, data) FROM fields WHERE bucket = c->>1);
        WHEN 'buckets' THEN
            RETURN NEXT to_json(ARRAY(
                SELECT DISTINCT bucket FROM fields WHERE bucket >= c->>1 AND bucket < (c->>1) || chr(127)));
        WHEN 'tally' THEN
            RETURN NEXT tally((c->>1)::bigint, texts(c->2), texts(c->3)::float8[], (c->>4)::bigint, (c->>5)::float8);
        WHEN 'totals' THEN
            RETURN NEXT totals((c->>1)::bigint, texts(c->2));
        WHEN 'due' THEN
            RETURN NEXT to_json(ARRAY(
                SELECT json_build_array(id, due) FROM threads WHERE due <= (c->>1)::float8
                ORDER BY due LIMIT (c->>2)::bigint));
        WHEN 'length' THEN
            RETURN NEXT (SELECT to_json(length) FROM threads WHERE short(id) = short(c->>1));
        WHEN 'every_thread' THEN
            RETURN NEXT to_json(ARRAY(SELECT id FROM threads));
        WHEN 'written' THEN
            RETURN NEXT written((c->>1)::bigint, (c->>2)::float8, c->>3, (c->>4)::boolean);
        WHEN 'labelled' THEN
            RETURN NEXT labelled((c->>1)::bigint, (c->>2)::float8, c->>3, (c->>4)::boolean, texts(c->5));
        WHEN 'count_labelled' THEN
            RETURN NEXT (SELECT to_json(count(*)) FROM labels WHERE label = c->>1);
        WHEN 'swap_records' THEN
            RETURN NEXT to_json(swap_records(c->>1, (c->>2)::integer, texts(c->3), texts(c->4)));
        WHEN 'erase' THEN
            RETURN NEXT to_json(erase(
                c->>1, (c->>2)::bigint, c->>3, (c->>4)::integer, (c->>5)::float8, (c->>6)::float8,
                texts(c->7)::bigint[]));
        WHEN 'hold' THEN
            RETURN NEXT to_json(hold((c->>1)::bigint, c->>2, (c->>3)::float8));
        WHEN 'notify' THEN
            RETURN NEXT to_json(pg_notify(current_schema(), c->>1)::text);
        WHEN 'remove_expired' THEN
            RETURN NEXT to_json(remove_expired((c->>1)::integer));
        END CASE;
    END LOOP;
END $$;
