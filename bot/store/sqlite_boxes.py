"""Shelves and shared values on SQLite: one table of cells."""

import sqlite3

from sayso.store.boxes import Boxes
from sayso.store.sqlite_connection import SqliteConnection

_LEDGER = "ledger"


def note_write(db: sqlite3.Connection, key_id: str) -> None:
    query = """INSERT INTO cells (box, cell, padding, data) VALUES (?, ?, x'', 1)
               ON CONFLICT (box, cell) DO UPDATE SET data = data + 1"""
    db.execute(query, (_LEDGER, key_id))


class SqliteBoxes(SqliteConnection, Boxes):
    def ledgers(self) -> list[str]:
        return [_LEDGER]

    async def boxes(self, prefix: str) -> list[str]:
        rows = await self._select("SELECT DISTINCT box FROM cells WHERE box GLOB ?", f"{prefix}*")
        return [box for (box,) in rows]

    async def cells(self, box: str) -> dict[str, str]:
        return dict(await self._select("SELECT cell, data FROM cells WHERE box = ?", box))

    async def swap_cell(self, box: str, cell: str, old: str, new: str | None) -> None:
        def work(db: sqlite3.Connection) -> None:
            query = "DELETE FROM cells WHERE box = ? AND cell = ? AND data = ?"
            if db.execute(query, (box, cell, old)).rowcount and new is not None:
                self._replace(db, box, cell, new)

        await self._write(work)

    async def _get_cell(self, box: str, cell: str) -> str | None:
        rows = await self._select("SELECT data FROM cells WHERE box = ? AND cell = ?", box, cell)
        return str(rows[0][0]) if rows else None

    async def _set_cell(self, box: str, cell: str, data: str) -> None:
        await self._write(lambda db: self._replace(db, box, cell, data))

    async def _delete_cell(self, box: str, cell: str) -> None:
        query = "DELETE FROM cells WHERE box = ? AND cell = ?"
        if await self._write(lambda db: db.execute(query, (box, cell)).rowcount):
            await self._empty_journal()

    def _replace(self, db: sqlite3.Connection, box: str, cell: str, data: str) -> None:
        db.execute("REPLACE INTO cells (box, cell, data) VALUES (?, ?, ?)", (box, cell, data))
        note_write(db, self.cipher.key_id)
