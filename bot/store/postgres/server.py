"""What a Postgres server says of itself, and the making ready of one that can hold the store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import asyncpg

from sayso.store.postgres.connection import is_pooled, unavailable_on_error
from sayso.store.postgres.schema import Unusable, migrate, version_of
from sayso.store.postgres.url import TIMEOUT_SECONDS, Address

OLDEST_VERSION = 13
READ_ONLY = "Postgres is read-only, as a replica is: point SAYSO_DATABASE_URL at the primary."

_FACTS = """SELECT current_setting('server_version_num')::integer / 10000 AS version,
    quote_ident(current_user) AS role,
    current_setting('server_encoding') AS encoding,
    pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean AS is_read_only,
    current_setting('transaction_isolation') AS isolation,
    current_setting('fsync')::boolean AS fsync,
    current_setting('synchronous_commit') <> 'off' AS synchronous_commit,
    current_setting('autovacuum')::boolean AS autovacuum,
    has_database_privilege(current_database(), 'CREATE') OR coalesce(
        (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1), false
    ) AS may_create"""


@dataclass(frozen=True)
class Server:
    version: int
    role: str
    encoding: str
    is_read_only: bool
    isolation: str
    fsync: bool
    synchronous_commit: bool
    autovacuum: bool
    may_create: bool
    is_pooled: bool
    has_schema: bool


@asynccontextmanager
async def _connected(address: Address) -> AsyncIterator[Any]:
    with unavailable_on_error():
        connection = await address.connect()
        try:
            yield connection
        finally:
            connection.terminate()


async def prepare(address: Address, *, create: bool = True) -> Server:
    """Check the server and migrate the schema, or raise `Unusable`. Without `create`, none is made anew."""
    schema = address.schema
    async with _connected(address) as connection:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            facts, pooled = await connection.fetchrow(_FACTS, schema), await is_pooled(connection)
        role = facts["role"]
        try:
            version = await asyncio.wait_for(version_of(connection, schema), TIMEOUT_SECONDS)
            server = Server(**facts, is_pooled=pooled, has_schema=bool(version))
            _check(server, schema)
            if create or server.has_schema:
                await migrate(connection, schema)
        except asyncpg.InsufficientPrivilegeError as error:
            raise Unusable(
                f"The role {role} cannot use the schema {schema} ({error.message}): connect as the role "
                f"that made it, or have an administrator run `GRANT that_role TO {role}`."
            ) from None
    return server


def _check(server: Server, schema: str) -> None:
    if server.version < OLDEST_VERSION:
        raise Unusable(f"Postgres {server.version} is too old: upgrade to {OLDEST_VERSION} or later.")
    if server.encoding not in ("UTF8", "SQL_ASCII"):
        raise Unusable(
            f"The database's encoding is {server.encoding}, which cannot hold every language: "
            "use one made with `CREATE DATABASE sayso ENCODING 'UTF8' TEMPLATE template0`."
        )
    if server.is_pooled and server.isolation != "read committed":
        raise Unusable(
            f"Behind a pooler, Sayso cannot leave the isolation level {server.isolation}: connect directly, "
            f"or run `ALTER ROLE {server.role} SET default_transaction_isolation = 'read committed'`."
        )
    if not server.has_schema and server.is_read_only:
        raise Unusable(READ_ONLY)
    if not server.has_schema and not server.may_create:
        raise Unusable(
            f"The role {server.role} may not create the schema {schema}: "
            f"have an administrator run `CREATE SCHEMA {schema} AUTHORIZATION {server.role}`."
        )
