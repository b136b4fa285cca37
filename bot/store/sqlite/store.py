"""The store that needs nothing installed: one SQLite file. `schema.sql` has its tables.

The file is `sayso.db` in `SAYSO_DATA`, and only one process may serve it. Its `user_version` is the schema's
version. Sayso refuses a version that it does not know.
"""

import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from sayso.core.text import digest
from sayso.store.backend import Backend, fingerprint, log_place
from sayso.store.keyvalue import masked
from sayso.store.protocol import Appended, Leased, Row, StoreUnavailable
from sayso.store.sqlite.connection import SqliteConnection, stored_texts

_FOUND = """SELECT number, coalesce(length, 0), owner,
            EXISTS (SELECT 1 FROM event_ids WHERE thread = number AND id = :first)
            OR EXISTS (SELECT 1 FROM tombstones WHERE thread = :digest AND id = :first AND expires > :now)
            FROM (SELECT 1) LEFT JOIN threads ON threads.id = :thread"""
_MARK_DUE = """INSERT INTO threads VALUES (NULL, :thread, 0, :at, :at, NULL)
               ON CONFLICT (id) DO UPDATE SET due = min(coalesce(due, :at), :at)"""
_INSERT = "INSERT INTO events (thread, seq, data) VALUES (?, ?, ?)"


_LEDGER = "ledger"
_FIELDS = "SELECT cell, CAST(data AS BLOB) FROM cells WHERE box = ?"
_DELETE = "DELETE FROM cells WHERE box = ? AND cell = ?"


def _count_write(db: sqlite3.Connection, key_id: str) -> None:
    query = """INSERT INTO cells (box, cell, padding, data) VALUES (?, ?, x'', 1)
               ON CONFLICT (box, cell) DO UPDATE SET data = data + 1"""
    db.execute(query, (_LEDGER, key_id))


def _field(db: sqlite3.Connection, bucket: str, field: str) -> str | None:
    return stored_texts(db, f"{_FIELDS} AND cell = ?", bucket, field, place=bucket).get(field)


class SqliteStore(SqliteConnection, Backend):
    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        values = {"thread": thread_id, "digest": digest(thread_id), "first": records[0][0], "at": at}

        def work(db: sqlite3.Connection) -> Appended:
            number, length, owner, seen = db.execute(_FOUND, values | {"now": time.time()}).fetchone()
            if seen:
                return "duplicate"
            if expect is not None and expect != length:
                return "conflict"
            if owner is None:  # A worker that holds the thread cannot release it without reading these.
                marked = db.execute(_MARK_DUE, values)
                number = number or marked.lastrowid
            query = "UPDATE threads SET length = ?, written = ? WHERE number = ?"
            db.execute(query, (length + len(records), at, number))
            for seq, (id, data) in enumerate(records, length + 1):
                db.execute("INSERT INTO event_ids VALUES (?, ?)", (number, id))
                db.execute(_INSERT, (number, seq, data))
            _count_write(db, self.cipher.key_id)
            return "written"

        return await self._write(work)

    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        return await self._read(lambda db: _records(db, thread_id, after, limit)[1])

    async def length(self, thread_id: str) -> int:
        rows = await self._select("SELECT length FROM threads WHERE id = ?", thread_id)
        return int(rows[0][0]) if rows else 0

    async def every_thread(self) -> list[str]:
        return [thread_id for (thread_id,) in await self._select("SELECT id FROM threads")]

    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            number, found = _records(db, thread_id, after, len(old))
            if found != list(old):
                return False
            changed = {seq: data for seq, data in enumerate(new, after + 1) if data != old[seq - after - 1]}
            query = "DELETE FROM events WHERE thread = ? AND seq = ?"
            db.executemany(query, [(number, seq) for seq in changed])
            db.executemany(_INSERT, [(number, seq, data) for seq, data in changed.items() if data])
            _count_write(db, self.cipher.key_id)
            return True

        return await self._write(work)

    async def written(self, *, limit: int, after: Row | None = None, oldest_first: bool = False) -> list[Row]:
        return await self._page(
            "SELECT id AS thread, written AS at FROM threads", [[]], limit, after, oldest_first
        )

    async def label(self, thread_id: str, labels: Collection[str], *, at: datetime, owner: str = "") -> None:
        rows = {(masked(label), at.timestamp(), thread_id) for label in labels}

        def work(db: sqlite3.Connection) -> None:
            leased = "SELECT 1 FROM threads WHERE id = ? AND owner = ?"
            if not owner or db.execute(leased, (thread_id, owner)).fetchone():
                db.execute("DELETE FROM labels WHERE thread = ?", (thread_id,))
                db.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)

        await self._write(work)

    async def labelled(
        self, label: str, *others: str, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]:
        rows = "SELECT thread, at FROM labels WHERE label = ?"
        return await self._page(
            rows, [[masked(each)] for each in (label, *others)], limit, after, oldest_first
        )

    async def count_labelled(self, label: str) -> int:
        [(count,)] = await self._select("SELECT count(*) FROM labels WHERE label = ?", masked(label))
        return int(count)

    async def _page(
        self, rows: str, each_with: list[list[str]], limit: int, after: Row | None, oldest_first: bool
    ) -> list[Row]:
        """Return a page of the rows that a query gives with every one of several lists of values."""
        beyond, order = (">", "ASC") if oldest_first else ("<", "DESC")
        start = f"WHERE (at, thread) {beyond} (?, ?)" if after else ""
        # SQLite merges these in the order of their index, and stops once it has the page.
        parts = " INTERSECT ".join([f"SELECT thread, at FROM ({rows}) {start}"] * len(each_with))
        values = [value for given in each_with for value in (*given, *reversed(after or ()))]
        return await self._select(f"{parts} ORDER BY at {order}, thread {order} LIMIT ?", *values, limit)

    async def erase(
        self, thread_id: str, *, expect: int | None, keep: timedelta, ids: Collection[str] = ()
    ) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            now = time.time()
            query = "SELECT number, length, owner IS NOT NULL AND due > ? FROM threads WHERE id = ?"
            number, length, held = db.execute(query, (now, thread_id)).fetchone() or (0, 0, False)
            if held or expect not in (None, length):
                return False
            name, expires = digest(thread_id), now + keep.total_seconds()
            db.execute(
                "REPLACE INTO tombstones SELECT ?, id, ? FROM event_ids WHERE thread = ?",
                (name, expires, number),
            )
            db.executemany(
                "REPLACE INTO tombstones VALUES (?, ?, ?)", [(name, fingerprint(id), expires) for id in ids]
            )
            db.execute("DELETE FROM tombstones WHERE expires <= ?", (now,))
            db.execute("DELETE FROM events WHERE thread = ?", (number,))
            db.execute("DELETE FROM event_ids WHERE thread = ?", (number,))
            db.execute("DELETE FROM labels WHERE thread = ?", (thread_id,))
            db.execute("DELETE FROM threads WHERE id = ?", (thread_id,))
            db.execute("DELETE FROM cells WHERE box = ?", (self._bucket("shelf", thread_id),))
            return True

        erased = await self._write(work)
        # Also after a refusal, which may be the repeat of an erase that failed here.
        await self.scrub()
        return erased

    async def scrub(self) -> None:
        if not await self._empty_journal():
            raise StoreUnavailable(
                "SQLite: another process is using the file, so removed text is still in it; try again."
            )

    async def due(self, now: datetime, *, limit: int) -> list[Row]:
        query = "SELECT id, due FROM threads WHERE due <= ? ORDER BY due LIMIT ?"
        return await self._select(query, now.timestamp(), limit)

    async def lease(self, thread_id: str, owner: str, *, now: datetime, until: datetime) -> Leased:
        def work(db: sqlite3.Connection) -> Leased:
            row = db.execute("SELECT owner, due FROM threads WHERE id = ?", (thread_id,)).fetchone()
            if row is None or (row[0] not in (None, owner) and row[1] > now.timestamp()):
                return "refused"
            db.execute(
                "UPDATE threads SET owner = ?, due = ? WHERE id = ?", (owner, until.timestamp(), thread_id)
            )
            return "taken" if row[0] is None else "renewed" if row[0] == owner else "inherited"

        return await self._write(work)

    async def release(
        self, thread_id: str, owner: str, *, seen: int | None, wake_at: datetime | None
    ) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            row = db.execute(
                "SELECT length FROM threads WHERE id = ? AND owner = ?", (thread_id, owner)
            ).fetchone()
            if row is None:
                return True
            if seen is not None and seen != row[0]:
                return False
            due = wake_at.timestamp() if wake_at else None
            db.execute("UPDATE threads SET owner = NULL, due = ? WHERE id = ?", (due, thread_id))
            return True

        return await self._write(work)

    async def expire_leases(self) -> None:
        """End all leases and jobs. Only the holder of the serving lock knows that their owner is dead."""
        await self._write(lambda db: db.execute("UPDATE threads SET due = 0 WHERE owner IS NOT NULL").close())
        await self._write(lambda db: db.execute("DELETE FROM jobs").close())

    async def count(
        self, window: str, entry: str, amounts: Mapping[str, float], *, keep: timedelta
    ) -> list[float]:
        span, added = masked(window), {masked(name): amount for name, amount in amounts.items()}

        def work(db: sqlite3.Connection) -> list[float]:
            now = time.time()
            expires = now + keep.total_seconds()
            db.execute("DELETE FROM tally_entries WHERE expires < ?", (now,))
            db.execute("DELETE FROM tallies WHERE expires < ?", (now,))
            row = (fingerprint(window), fingerprint(entry), expires)
            if db.execute("INSERT OR IGNORE INTO tally_entries VALUES (?, ?, ?)", row).rowcount:
                db.executemany(
                    """INSERT INTO tallies VALUES (?, ?, ?, ?) ON CONFLICT (span, name)
                       DO UPDATE SET total = total + excluded.total, expires = excluded.expires""",
                    [(span, name, amount, expires) for name, amount in added.items()],
                )
            return _totals(db, span, added)

        return await self._write(work)

    async def totals(self, window: str, names: Sequence[str]) -> list[float]:
        return await self._read(partial(_totals, span=masked(window), names=[*map(masked, names)]))

    async def hold(self, job: str, owner: str, *, seconds: float) -> bool:
        query = """INSERT INTO jobs VALUES (:job, :owner, :now + :seconds) ON CONFLICT (job)
                   DO UPDATE SET owner = :owner, expires = :now + :seconds
                   WHERE owner = :owner OR expires <= :now"""
        values = {"job": job, "owner": owner, "seconds": seconds}
        return await self._write(lambda db: db.execute(query, values | {"now": time.time()}).rowcount == 1)

    def ledgers(self) -> list[str]:
        return [_LEDGER]

    async def buckets(self, prefix: str) -> list[str]:
        rows = await self._select("SELECT DISTINCT box FROM cells WHERE box GLOB ?", f"{prefix}*")
        return [bucket for (bucket,) in rows]

    async def fields(self, bucket: str) -> dict[str, str]:
        return await self._read(lambda db: stored_texts(db, _FIELDS, bucket, place=bucket))

    async def swap_field(self, bucket: str, field: str, old: str | None, new: str | None) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            if _field(db, bucket, field) != old:
                return False
            if new is None:
                db.execute(_DELETE, (bucket, field))
            else:
                self._replace(db, bucket, field, new)
            return True

        swapped = await self._write(work)
        if swapped and new is None:
            await self._empty_journal()
        return swapped

    async def _get_field(self, bucket: str, field: str) -> str | None:
        return await self._read(lambda db: _field(db, bucket, field))

    async def _set_field(self, bucket: str, field: str, data: str) -> None:
        await self._write(lambda db: self._replace(db, bucket, field, data))

    async def _delete_field(self, bucket: str, field: str) -> None:
        if await self._write(lambda db: db.execute(_DELETE, (bucket, field)).rowcount):
            await self._empty_journal()

    def _replace(self, db: sqlite3.Connection, bucket: str, field: str, data: str) -> None:
        db.execute("REPLACE INTO cells (box, cell, data) VALUES (?, ?, ?)", (bucket, field, data))
        _count_write(db, self.cipher.key_id)


def _records(db: sqlite3.Connection, thread_id: str, after: int, limit: int | None) -> tuple[int, list[str]]:
    """Return a thread's number in the tables, and its records."""
    number, length = db.execute(
        "SELECT number, length FROM threads WHERE id = ?", (thread_id,)
    ).fetchone() or (0, 0)
    last = length if limit is None else min(length, after + limit)
    query = "SELECT seq, CAST(data AS BLOB) FROM events WHERE thread = ? AND seq > ? AND seq <= ?"
    found = stored_texts(db, query, number, after, last, place=log_place(thread_id))
    return number, [found.get(seq, "") for seq in range(after + 1, last + 1)]


def _totals(db: sqlite3.Connection, span: str, names: Collection[str]) -> list[float]:
    query = f"SELECT name, total FROM tallies WHERE span = ? AND name IN ({','.join('?' * len(names))})"
    found = dict(db.execute(query, (span, *names)))
    return [found.get(name, 0.0) for name in names]
