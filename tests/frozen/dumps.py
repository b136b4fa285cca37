"""A whole store as text, with none of Sayso's code in between."""

import gzip
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

STORES = ("sqlite", "sqlite-encrypted", "redis", "postgres")
FORMATS = sorted(
    Path(__file__).resolve().parent.glob("format-*"),
    key=lambda folder: [*map(int, re.findall(r"\d+", folder.name))],
)
"""The folders of samples, oldest first."""
SAMPLES = [path for folder in FORMATS for store in STORES if (path := folder / f"{store}.gz").exists()]
_SCHEMA = "frozen_schema"
_NOT_IN_EVERY_POSTGRES = re.compile(r"^(\\(un)?restrict |SET transaction_timeout).*\n", re.MULTILINE)


def name_of(sample):
    return f"{sample.parent.name}-{sample.stem}"


def notes_of(sample):
    return json.loads(sample.with_name("notes.json").read_text())[sample.stem]


def restore(sample, folder, server_of):
    """Load a sample, and return its URL or its file. `server_of` gives a pytest fixture by its name."""
    if sample.stem == "redis":
        server = server_of("redis_server")
        load_redis(server.client, read(sample))
        return server.url
    if sample.stem == "postgres":
        schema = server_of("postgres")
        schema.server.sql(read(sample).replace(_SCHEMA, schema.name))
        return schema.url
    load_sqlite(folder / "sayso.db", read(sample))
    return folder / "sayso.db"


def save(path, text):
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def read(path):
    return gzip.decompress(path.read_bytes()).decode()


def dump_sqlite(database):
    with closing(sqlite3.connect(database)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        return "\n".join([*db.iterdump(), f"PRAGMA user_version = {version};"])


def load_sqlite(database, text):
    with closing(sqlite3.connect(database)) as db:
        db.executescript(text)


def dump_postgres(schema):
    """The tables and functions are in it too, so that a later release has to migrate them."""
    return _NOT_IN_EVERY_POSTGRES.sub("", schema.pg_dump()).replace(schema.name, _SCHEMA)


def dump_redis(client):
    readers = {
        b"string": client.get,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": lambda key: sorted(client.smembers(key)),
        b"hash": lambda key: sorted(client.hgetall(key).items()),
        b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
    }
    rows = ([key, kind := client.type(key), readers[kind](key)] for key in sorted(client.keys()))
    return "\n".join(json.dumps(row, default=bytes.decode) for row in rows)


def load_redis(client, text):
    writers = {
        "string": client.set,
        "list": lambda key, items: client.rpush(key, *items),
        "set": lambda key, items: client.sadd(key, *items),
        "hash": lambda key, pairs: client.hset(key, mapping=dict(pairs)),
        "zset": lambda key, pairs: client.zadd(key, dict(pairs)),
    }
    for key, kind, value in map(json.loads, text.splitlines()):
        writers[kind](key, value)
