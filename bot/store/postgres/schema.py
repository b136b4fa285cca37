"""Create Sayso's schema, or bring it up to date."""

from importlib.resources import files
from typing import Any

MIGRATIONS = ("1-tables.sql", "2-functions.sql")
"""A schema's version is how many of these it has had. A released one never changes: add another.

The last release's processes still run while the next migrates, so what they call must keep working.
"""


class Unusable(Exception):
    """This database cannot hold the store. The message names the cause and the remedy."""


async def version_of(connection: Any, schema: str) -> int:
    # Not `to_regclass`, whose cache can miss a table that was made while this transaction waited.
    query = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'sayso_migrations'"
    if not await connection.fetch(query, schema):
        return 0
    version: int = await connection.fetchval(f'SELECT max(version) FROM "{schema}".sayso_migrations')
    if version > len(MIGRATIONS):
        raise Unusable(
            f"The schema {schema} has version {version}, and this release reads up to {len(MIGRATIONS)}: "
            "run the Sayso that wrote it, or a later one."
        )
    return version


async def migrate(connection: Any, schema: str) -> None:
    """Apply the missing migrations, all or none. Of processes that start together, one does it."""
    if await version_of(connection, schema) == len(MIGRATIONS):
        return
    async with connection.transaction(isolation="read_committed"):
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1), -1)", schema)
        version = await version_of(connection, schema)
        # `IF NOT EXISTS` would need the right to create a schema, even where one has been made for Sayso.
        if not await connection.fetch("SELECT FROM pg_namespace WHERE nspname = $1", schema):
            await connection.execute(f'CREATE SCHEMA "{schema}"')
        await connection.execute(f'SET LOCAL search_path = "{schema}"')
        if not version:
            await connection.execute("CREATE TABLE sayso_migrations (version integer PRIMARY KEY)")
        for number, name in enumerate(MIGRATIONS[version:], version + 1):
            await connection.execute(files("sayso.store.postgres").joinpath(name).read_text("utf-8"))
            await connection.execute("INSERT INTO sayso_migrations VALUES ($1)", number)
