"""Damage a store behind its back, as a bad disk or a careless hand would."""

import sqlite3
from contextlib import closing

from sayso.store.keyvalue import masked
from sayso.store.postgres.connection import escape
from sayso.store.redis.connection import shard_of
from sayso.store.redis.store import log_key

RECORDS = {
    "not UTF-8": b'{"v":1,"type":"resumed","id":"\xff\xfe"}',
    "cut short": b'{"v":1,"type":"message_rec',
    "other JSON": b"[1]",
    "empty": b"",
    "a broken pack": b"zip1:AAAA",
    "broken ciphertext": b"aes1:nonsense",
}


class SqliteDamage:
    def __init__(self, path):
        self._path = path

    def _run(self, query, *values):
        with closing(sqlite3.connect(self._path, isolation_level=None)) as db:
            assert db.execute(query, values).rowcount

    def event(self, thread_id, seq, data):
        thread = "(SELECT number FROM threads WHERE id = ?)"
        query = f"UPDATE events SET data = CAST(? AS TEXT) WHERE thread = {thread} AND seq = ?"
        self._run(query, data, thread_id, seq)

    def log(self, thread_id):
        self._run("DELETE FROM events WHERE thread = (SELECT number FROM threads WHERE id = ?)", thread_id)

    def bucket(self, kind, name, data):
        self._run("UPDATE cells SET data = CAST(? AS TEXT) WHERE box = ?", data, f"{kind}:{masked(name)}")


class PostgresDamage:
    def __init__(self, schema):
        self._schema = schema

    def _set(self, table, data, where):
        # Postgres holds only UTF-8. Bytes that are not come back as the surrogates that stand for them.
        text = escape(data.decode(errors="surrogateescape"))
        assert self._schema.sql(f"UPDATE {table} SET data = $${text}$$ WHERE {where} RETURNING 1")

    def event(self, thread_id, seq, data):
        self._set("events", data, f"{self._in_log(thread_id)} AND seq = {seq}")

    def log(self, thread_id):
        assert self._schema.sql(f"DELETE FROM events WHERE {self._in_log(thread_id)} RETURNING 1")

    def bucket(self, kind, name, data):
        self._set("fields", data, f"bucket = '{kind}:{masked(name)}'")

    def _in_log(self, thread_id):
        return f"thread = (SELECT number FROM threads WHERE id = '{thread_id}')"


class RedisDamage:
    def __init__(self, client):
        self._client = client

    def event(self, thread_id, seq, data):
        self._client.lset(log_key(thread_id), seq - 1, data)

    def log(self, thread_id):
        for key in self._client.keys(f"*:{thread_id}"):
            self._client.set(key, "of another type")

    def bucket(self, kind, name, data):
        box = f"{shard_of(name)}:{kind}:{masked(name)}"
        self._client.hset(box, mapping=dict.fromkeys(self._client.hkeys(box), data))
