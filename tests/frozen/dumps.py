"""A whole store as text, with none of Sayso's code in between."""

import gzip
import json
import sqlite3
from contextlib import closing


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
