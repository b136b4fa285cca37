"""Sort, look up and deduplicate on disk, so that a report's memory does not grow with the store."""

import hmac
import pickle
import secrets
import sqlite3
from collections.abc import Iterator
from types import TracebackType
from typing import Generic, Self, TypeVar, cast

from sayso.errors import SetupError
from sayso.store.cipher import Cipher

T = TypeVar("T")

_SCHEMA = """
PRAGMA cache_size = -256;
PRAGMA journal_mode = OFF;
CREATE TABLE items (rank REAL NOT NULL, key BLOB, text TEXT NOT NULL);
CREATE INDEX items_by_key ON items (key) WHERE key IS NOT NULL;
CREATE INDEX items_by_rank ON items (rank);
CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;
"""


def throwaway_cipher() -> Cipher:
    """Return a cipher for temporary files. Its key is never stored, so nobody can read them afterwards."""
    from sayso.store.keyring import Keyring  # Slow to import, and most commands need none.

    return Keyring(secrets.token_hex(32))


class Spool(Generic[T]):
    """Values in an encrypted temporary file, which SQLite removes even if the process is killed."""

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

    def add(self, value: T, rank: float = 0, *, key: str | None = None) -> None:
        text = self._cipher.seal(pickle.dumps(value).decode("latin-1"), place="")
        digest = None if key is None else self._digest(key)
        self._db.execute("INSERT INTO items VALUES (?, ?, ?)", (rank, digest, text))
        self.count += 1

    def under(self, key: str) -> Iterator[T]:
        """Yield the values that were added with a key, in that order."""
        return self._values("WHERE key = ? ORDER BY rowid", self._digest(key))

    def get(self, key: str) -> T | None:
        """Return the last value that was added with a key."""
        return next(self._values("WHERE key = ? ORDER BY rowid DESC LIMIT 1", self._digest(key)), None)

    def remove(self, key: str) -> None:
        self.count -= self._db.execute("DELETE FROM items WHERE key = ?", (self._digest(key),)).rowcount

    def is_new(self, key: str) -> bool:
        """Whether this is the first time that it is given this key."""
        return self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (self._digest(key),)).rowcount == 1

    def __iter__(self) -> Iterator[T]:
        """Yield the values by rank, and those of one rank as they were added."""
        return self._values("ORDER BY rank, rowid")

    def _values(self, clause: str, *parameters: bytes) -> Iterator[T]:
        for (text,) in self._db.execute(f"SELECT text FROM items {clause}", parameters):
            # Only what this process has pickled passes the cipher.
            yield cast(T, pickle.loads(self._cipher.unseal(text, place="").encode("latin-1")))

    def _digest(self, key: str) -> bytes:
        return hmac.digest(self._salt, key.encode(errors="surrogatepass"), "sha256")[:16]
