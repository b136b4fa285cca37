"""Logs on SQLite: a row for each event, and one for each thread."""

import sqlite3
import time
from collections.abc import Sequence

from sayso.core.text import digest
from sayso.store.logs import Logs, log_place
from sayso.store.protocol import Appended
from sayso.store.sqlite.boxes import note_write
from sayso.store.sqlite.connection import stored_texts
from sayso.store.sqlite.listing import SqliteListing

_FOUND = """SELECT number, coalesce(length, 0), owner,
            EXISTS (SELECT 1 FROM event_ids WHERE thread = number AND id = :first)
            OR EXISTS (SELECT 1 FROM tombstones WHERE thread = :digest AND id = :first AND expires > :now)
            FROM (SELECT 1) LEFT JOIN threads ON threads.id = :thread"""
_MARK_DUE = """INSERT INTO threads VALUES (NULL, :thread, 0, :at, :at, NULL)
               ON CONFLICT (id) DO UPDATE SET due = min(coalesce(due, :at), :at)"""
_INSERT = "INSERT INTO events (thread, seq, data) VALUES (?, ?, ?)"


class SqliteLogs(SqliteListing, Logs):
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
            note_write(db, self.cipher.key_id)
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
            note_write(db, self.cipher.key_id)
            return True

        return await self._write(work)


def _records(db: sqlite3.Connection, thread_id: str, after: int, limit: int | None) -> tuple[int, list[str]]:
    """With the thread's number."""
    number, length = db.execute(
        "SELECT number, length FROM threads WHERE id = ?", (thread_id,)
    ).fetchone() or (0, 0)
    last = length if limit is None else min(length, after + limit)
    query = "SELECT seq, CAST(data AS BLOB) FROM events WHERE thread = ? AND seq > ? AND seq <= ?"
    found = stored_texts(db, query, number, after, last, place=log_place(thread_id))
    return number, [found.get(seq, "") for seq in range(after + 1, last + 1)]
