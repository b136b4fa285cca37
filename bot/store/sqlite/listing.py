"""Pages of threads on SQLite."""

import sqlite3
from collections.abc import Collection
from datetime import datetime

from sayso.store.names import masked
from sayso.store.protocol import Row
from sayso.store.sqlite.connection import SqliteConnection


class SqliteListing(SqliteConnection):
    async def written(self, *, limit: int, after: Row | None = None, oldest_first: bool = False) -> list[Row]:
        return await self._page(
            "SELECT id AS thread, written AS at FROM threads", [], limit, after, oldest_first
        )

    async def label(self, thread_id: str, labels: Collection[str], *, at: datetime) -> None:
        rows = {(masked(label), at.timestamp(), thread_id) for label in labels}

        def work(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM labels WHERE thread = ?", (thread_id,))
            db.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)

        await self._write(work)

    async def labelled(
        self, label: str, *, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]:
        rows = "SELECT thread, at FROM labels WHERE label = ?"
        return await self._page(rows, [masked(label)], limit, after, oldest_first)

    async def count_labelled(self, label: str) -> int:
        [(count,)] = await self._select("SELECT count(*) FROM labels WHERE label = ?", masked(label))
        return int(count)

    async def _page(
        self, rows: str, values: list[str], limit: int, after: Row | None, oldest_first: bool
    ) -> list[Row]:
        beyond, order = (">", "ASC") if oldest_first else ("<", "DESC")
        start = f"WHERE (at, thread) {beyond} (?, ?)" if after else ""
        query = f"SELECT thread, at FROM ({rows}) {start} ORDER BY at {order}, thread {order} LIMIT ?"
        return await self._select(query, *values, *reversed(after or ()), limit)
