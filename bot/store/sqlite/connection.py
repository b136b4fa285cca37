"""The connection to SQLite, and its transactions."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from sayso.store.batching import Batcher
from sayso.store.damage import Damaged
from sayso.store.protocol import StoreUnavailable
from sayso.store.sqlite.own_thread import OwnThread

T = TypeVar("T")

SCHEMA = 1
_BUSY_SECONDS = 1.0


class OtherSchema(Exception):
    """The file was written by a release that this one cannot follow."""


def stored_texts(db: sqlite3.Connection, query: str, *values: object, place: str) -> dict[Any, str]:
    """Run a query that selects a key and `CAST(data AS BLOB)`.

    sqlite3 would raise for text that is not UTF-8 as it does for a locked file, and so fail a whole batch.
    """
    try:
        return {key: data.decode(errors="surrogateescape") for key, data in db.execute(query, values)}
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_CORRUPT:
            move = "move the rest to a new store with `sayso threads export`"  # SQLite cannot delete it.
            raise Damaged(f"A record in {place}", "its page in the file is malformed", move) from None
        raise


class _Job(NamedTuple):
    work: Callable[[sqlite3.Connection], Any]
    writes: bool


class SqliteConnection:
    """One connection on one thread of its own, so that a slow disk never blocks the event loop."""

    _db: sqlite3.Connection
    _thread: OwnThread | None
    _batcher: Batcher[_Job]

    @classmethod
    async def open(cls, path: Path | None, *, may_spill: bool = False) -> Self:
        """Open or create the file. With None the store is in memory, and `may_spill` to a temporary file."""
        store = cls()
        store._batcher = Batcher(store._run_together)
        store._thread = OwnThread("sayso-sqlite") if path else None
        await store._run(lambda: store._connect(path or ("" if may_spill else ":memory:")))
        return store

    def _connect(self, path: Path | str) -> None:
        self._db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA page_size = 512")  # The size of `padding` in the schema.
        # FULL, because an acknowledged event must outlast a power cut.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        self._db.execute("PRAGMA secure_delete = ON")
        self._db.execute("PRAGMA wal_autocheckpoint = 8000")  # The usual 4 MB, in pages this small.
        query = "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        version, tables = self._db.execute(query).fetchone()
        if not tables:
            schema = files("sayso.store.sqlite").joinpath("schema.sql").read_text("utf-8")
            self._db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {SCHEMA}; COMMIT;")
        elif version != SCHEMA:
            self._db.close()
            raise OtherSchema(f"{path} has schema {version}, and this release reads {SCHEMA}")

    async def close(self) -> None:
        await self._batcher.finish()
        await self._run(self._db.close)
        if self._thread:
            self._thread.stop()

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            if self._thread is None:
                await asyncio.sleep(0)  # Memory is never slow, but others must still get their turn.
                return work()
            return await self._thread.run(work)
        except sqlite3.DatabaseError as error:
            raise StoreUnavailable(f"SQLite: {error}") from error

    async def _select(self, query: str, *values: object) -> list[Any]:
        return await self._read(lambda db: db.execute(query, values).fetchall())

    async def _read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await self._in_batch(work, writes=False)

    async def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await self._in_batch(work, writes=True)

    async def _in_batch(self, work: Callable[[sqlite3.Connection], T], *, writes: bool) -> T:
        if self._thread is None:
            return await self._run(lambda: self._transact([work], writes=writes)[0])
        result: T = await self._batcher.submit(_Job(work, writes))
        return result

    async def _run_together(self, jobs: Sequence[_Job]) -> list[Any]:
        """Run a batch in one transaction. Nobody gets a result before the commit."""
        works, writes = [job.work for job in jobs], any(job.writes for job in jobs)
        try:
            return await self._run(partial(self._transact, works, writes=writes))
        except Exception as error:
            # A locked file or a full disk fails them all. One job's own fault must not.
            if isinstance(error.__cause__, sqlite3.OperationalError):
                raise
            if len(jobs) == 1:
                return [error]
        return [result for job in jobs for result in await self._run_together([job])]

    def _transact(self, works: Sequence[Callable[[sqlite3.Connection], T]], *, writes: bool) -> list[T]:
        self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        with self._db:
            return [work(self._db) for work in works]

    async def _empty_journal(self) -> bool:
        """Empty the write-ahead log, which keeps old pages. Return False if another process is in the way."""
        [(busy, _, _)] = await self._run(
            lambda: self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        )
        return not busy
