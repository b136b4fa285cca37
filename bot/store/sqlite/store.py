"""The store that needs nothing installed: one SQLite file."""

import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from sayso.core.text import digest
from sayso.store.backend import Backend
from sayso.store.names import fingerprint, masked
from sayso.store.protocol import Leased, Row, StoreUnavailable
from sayso.store.sqlite.boxes import SqliteBoxes
from sayso.store.sqlite.logs import SqliteLogs


class SqliteStore(SqliteLogs, SqliteBoxes, Backend):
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
            db.execute("DELETE FROM cells WHERE box = ?", (self._box("shelf", thread_id),))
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
        """For the process that holds the serving lock, which knows that the last owner is dead."""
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
        values = {"job": job, "owner": owner, "now": time.time(), "seconds": seconds}
        return await self._write(lambda db: db.execute(query, values).rowcount == 1)


def _totals(db: sqlite3.Connection, span: str, names: Collection[str]) -> list[float]:
    query = f"SELECT name, total FROM tallies WHERE span = ? AND name IN ({','.join('?' * len(names))})"
    found = dict(db.execute(query, (span, *names)))
    return [found.get(name, 0.0) for name in names]
