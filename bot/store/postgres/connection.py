"""The connection to Postgres. A batch of calls is one statement, and so one round trip and one transaction.

Behind a pooler nothing is kept in the session, so each batch may go to another of its connections.
No transaction waits for this process, so one that stalls or dies holds no lock.
"""

import asyncio
import random
import re
import time
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import asyncpg
from pydantic_core import from_json, to_json

from sayso.store.batching import Batcher
from sayso.store.damage import Damaged
from sayso.store.postgres.url import TIMEOUT_SECONDS, Address
from sayso.store.protocol import StoreUnavailable

LEDGERS = [f"ledger:{number}" for number in range(16)]
"""A batch counts its writes in any one. With a single ledger, all processes' writes would take turns."""

_LOCKS = 1024
"""Names share this many locks, which bounds the room that they take in the server's lock table."""
_MOST_CALLS = 500
"""A larger batch is split, so that each part ends well within the timeout."""
_REMOVE_EXPIRED = b'["remove_expired",2000]'
_REMOVE_EVERY_SECONDS = 1.0
_TRIES = 3
_QUICK_CONNECT_SECONDS, _QUICK_FOR_SECONDS = 2.0, 60.0
"""After a timeout, a silent server is given less time, so that a process can still stop promptly."""
_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_ONE_CALLS_FAULT = ("22", "23", "54", "XX")
"""The classes of SQLSTATE for bad data, a broken constraint, an exceeded limit and corruption."""

_UNSTORABLE = re.compile("[\0\1\ud800-\udfff]")
_ESCAPED = re.compile("\1([0-9a-f]{4})")


def escape(text: str) -> str:
    """Return text that Postgres can hold: a NUL or a lone surrogate becomes U+0001 and four hex digits."""
    return _UNSTORABLE.sub(lambda found: f"\1{ord(found[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)


def _each_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [_each_text(change, item) for item in value]
    if isinstance(value, dict):
        return {change(key): _each_text(change, item) for key, item in value.items()}
    return value


def _encoded(call: tuple[Any, ...]) -> bytes:
    try:
        if b"\\u000" not in (plain := to_json(call, inf_nan_mode="strings")):
            return plain
    except ValueError:  # A lone surrogate.
        pass
    return to_json(_each_text(escape, call), inf_nan_mode="strings")


def _decoded(result: str | None) -> Any:
    if result is None:
        return None
    return _each_text(unescape, from_json(result)) if "\\u0001" in result else from_json(result)


def _lock(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogatepass")) % _LOCKS


@contextmanager
def unavailable_on_error() -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        # Only the first line, for the server's details can quote what was stored.
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)
        raise StoreUnavailable(f"Postgres: {cause.splitlines()[0]}") from error


async def is_pooled(connection: Any) -> bool:
    """Return whether a pooler is in between. It gives its clients process ids of its own making."""
    return bool(await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid())


class _Call(NamedTuple):
    json: bytes
    locks: Sequence[str]
    key_id: str | None


class PostgresConnection:
    _run: Callable[[str, str], Awaitable[Sequence[Any]]]

    def __init__(self, url: str) -> None:
        self.address = Address.parse(url)
        self._connection: Any = None
        self._batcher = Batcher(self._run_batch)
        self._removed_at = self._quick_until = 0.0

    async def close(self) -> None:
        await self._batcher.finish()
        self._disconnect()

    async def _call(self, *call: Any, locks: Sequence[str] = (), key_id: str | None = None) -> Any:
        """Make a call through `run`. A write names what it `locks`, and the key that it encrypted with."""
        return _decoded(await self._batcher.submit(_Call(_encoded(call), locks, key_id)))

    async def _run_batch(self, calls: Sequence[_Call]) -> list[Any]:
        results = []
        with unavailable_on_error():
            for start in range(0, len(calls), _MOST_CALLS):
                results += await self._run_together(calls[start : start + _MOST_CALLS])
        return results

    async def _run_together(self, calls: Sequence[_Call]) -> list[Any]:
        """Run calls in one transaction. One call's own fault fails no other."""
        try:
            return [row[0] for row in await self._send(*self._arguments(calls))][: len(calls)]
        except asyncpg.PostgresError as error:
            if not error.sqlstate.startswith(_ONE_CALLS_FAULT):
                raise
            if len(calls) == 1:
                if isinstance(error, asyncpg.DataCorruptedError):
                    return [Damaged("A record in Postgres", error.message)]
                return [StoreUnavailable(f"Postgres: {error.message}")]
        return [result for call in calls for result in await self._run_together([call])]

    def _arguments(self, calls: Sequence[_Call]) -> tuple[str, str]:
        """Return the locks and the calls for `run`, with the bookkeeping that follows from their writes."""
        names, texts = {name for call in calls for name in call.locks}, [call.json for call in calls]
        if key_ids := {call.key_id for call in calls if call.key_id}:
            names.add(ledger := random.choice(LEDGERS))
            texts += (to_json(("count_write", ledger, key_id)) for key_id in key_ids)
        if names and time.monotonic() > self._removed_at + _REMOVE_EVERY_SECONDS:
            self._removed_at = time.monotonic()
            texts.append(_REMOVE_EXPIRED)
        return str(sorted(set(map(_lock, names)))), f"[{b','.join(texts).decode()}]"

    async def _send(self, locks: str, calls: str) -> Sequence[Any]:
        """Send a batch, and again if the connection was stale or is lost. Every write is safe to repeat."""
        for tries in range(1, _TRIES + 1):
            is_quick = time.monotonic() < self._quick_until
            try:
                if self._connection is None:
                    with unavailable_on_error():  # Whatever its SQLSTATE, it is no call's own fault.
                        async with asyncio.timeout(_QUICK_CONNECT_SECONDS if is_quick else TIMEOUT_SECONDS):
                            await self._connect()
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    return await self._run(locks, calls)
            except BaseException as error:
                if not is_quick and TimeoutError in (type(error), type(error.__cause__)):
                    self._quick_until = time.monotonic() + _QUICK_FOR_SECONDS
                self._disconnect()  # After a failover, it may lead to a server that no longer takes writes.
                if tries == _TRIES or not _may_pass(error):
                    raise
        raise AssertionError("unreachable")

    async def _connect(self) -> None:
        self._connection = connection = await self.address.connect()
        query = f'SELECT * FROM "{self.address.schema}".run($1, $2)'
        if await is_pooled(connection):
            self._run = partial(connection.fetch, query)
        else:
            # A stricter level would have a batch read what was there before it got its locks, and then fail.
            await connection.execute("SET default_transaction_isolation = 'read committed'")
            self._run = (await connection.prepare(query)).fetch

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None


def _may_pass(error: BaseException) -> bool:
    """Return whether a new connection, at once, may cure an error."""
    if isinstance(error, asyncpg.PostgresError):
        return bool(error.sqlstate.startswith(("08", "40", "57P")))  # Lost, rolled back, or shut down.
    return isinstance(error, _ERRORS) and not isinstance(error, TimeoutError)
