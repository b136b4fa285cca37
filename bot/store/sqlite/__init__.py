"""The store that needs nothing installed: one SQLite file."""

from sayso.store.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
