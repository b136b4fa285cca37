"""The store for several processes on a database that a team already has: Postgres, with no extensions."""

from sayso.store.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
