"""Shelves and shared values on SQLite: one table of cells."""

import sqlite3

from sayso.store.keyvalue import Boxes
from sayso.store.sqlite.connection import SqliteConnection, stored_texts

_LEDGER = "ledger"
_CELLS = "SELECT cell, CAST(data AS BLOB) FROM cells WHERE box = ?"
_DELETE = "DELETE FROM cells WHERE box = ? AND cell = ?"


def note_write(db: sqlite3.Connection, key_id: str) -> None:
    query = """INSERT INTO cells (box, cell, padding, data) VALUES (?, ?, x'', 1)
               ON CONFLICT (box, cell) DO UPDATE SET data = data + 1"""
    db.execute(query, (_LEDGER, key_id))


def _cell(db: sqlite3.Connection, box: str, cell: str) -> str | None:
    return stored_texts(db, f"{_CELLS} AND cell = ?", box, cell, place=box).get(cell)


class SqliteBoxes(SqliteConnection, Boxes):
    def ledgers(self) -> list[str]:
        return [_LEDGER]

    async def boxes(self, prefix: str) -> list[str]:
        rows = await self._select("SELECT DISTINCT box FROM cells WHERE box GLOB ?", f"{prefix}*")
        return [box for (box,) in rows]

    async def cells(self, box: str) -> dict[str, str]:
        return await self._read(lambda db: stored_texts(db, _CELLS, box, place=box))

    async def swap_cell(self, box: str, cell: str, old: str | None, new: str | None) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            if _cell(db, box, cell) != old:
                return False
            if new is None:
                db.execute(_DELETE, (box, cell))
            else:
                self._replace(db, box, cell, new)
            return True

        swapped = await self._write(work)
        if swapped and new is None:
            await self._empty_journal()
        return swapped

    async def _get_cell(self, box: str, cell: str) -> str | None:
        return await self._read(lambda db: _cell(db, box, cell))

    async def _set_cell(self, box: str, cell: str, data: str) -> None:
        await self._write(lambda db: self._replace(db, box, cell, data))

    async def _delete_cell(self, box: str, cell: str) -> None:
        if await self._write(lambda db: db.execute(_DELETE, (box, cell)).rowcount):
            await self._empty_journal()

    def _replace(self, db: sqlite3.Connection, box: str, cell: str, data: str) -> None:
        db.execute("REPLACE INTO cells (box, cell, data) VALUES (?, ?, ?)", (box, cell, data))
        note_write(db, self.cipher.key_id)
