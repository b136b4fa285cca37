"""Sort and deduplicate on disk, so that a report's memory does not grow with the store."""

import hmac
import secrets
import sqlite3
from collections.abc import Iterator
from types import TracebackType
from typing import Self

from sayso.errors import SetupError
from sayso.store.cipher import Cipher

_SCHEMA = """
PRAGMA cache_size = -512;
PRAGMA journal_mode = OFF;
CREATE TABLE items (rank REAL NOT NULL, text TEXT NOT NULL);
CREATE INDEX items_by_rank ON items (rank);
CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;
"""


def throwaway_cipher() -> Cipher:
    """Return a cipher for temporary files. Its key is never stored, so nobody can read them afterwards."""
    from sayso.store.keyring import Keyring  # Slow to import, and most commands need none.

    return Keyring(secrets.token_hex(32))


class Spool:
    """Texts in an encrypted temporary file, which SQLite removes even if the process is killed."""

    def __init__(self) -> None:
        self._cipher, self._salt, self.count = throwaway_cipher(), secrets.token_bytes(32), 0
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._db.close()
        if isinstance(error, sqlite3.OperationalError):
            raise SetupError(
                f"The report's temporary file cannot be written ({error}): set TMPDIR to a folder with room."
            ) from None

    def add(self, text: str, rank: float = 0) -> None:
        self._db.execute("INSERT INTO items VALUES (?, ?)", (rank, self._cipher.seal(text, place="")))
        self.count += 1

    def is_new(self, key: str) -> bool:
        """Whether this is the first time that it is given this key."""
        digest = hmac.digest(self._salt, key.encode(), "sha256")[:16]
        return self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount == 1

    def __iter__(self) -> Iterator[str]:
        """Yield the texts by rank, and those of one rank as they were added."""
        for (text,) in self._db.execute("SELECT text FROM items ORDER BY rank, rowid"):
            yield self._cipher.unseal(text, place="")
