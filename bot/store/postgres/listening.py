"""Hear other processes say that a thread is due. It is only a hint, and the sweep finds what it misses."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sayso.store.postgres.connection import is_pooled, unavailable_on_error, unescape
from sayso.store.postgres.url import TIMEOUT_SECONDS, Address
from sayso.store.protocol import StoreUnavailable

_PING_SECONDS = 30
_RECONNECT_SECONDS = 1


async def listen(address: Address, offer: Callable[[str], object]) -> None:
    """Offer each thread that `notify` names, until cancelled. Behind a pooler, return at once."""
    while True:
        with suppress(StoreUnavailable), unavailable_on_error():
            connection = await address.connect()
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    if await is_pooled(connection):
                        logging.getLogger("sayso").info("Postgres is behind a pooler, so this worker polls.")
                        return
                    await connection.add_listener(address.schema, lambda *heard: offer(unescape(heard[-1])))
                await _until_lost(connection)
            finally:
                connection.terminate()
        await asyncio.sleep(_RECONNECT_SECONDS)


async def _until_lost(connection: Any) -> None:
    closed = asyncio.Event()
    connection.add_termination_listener(lambda _: closed.set())
    while not connection.is_closed():
        try:
            await asyncio.wait_for(closed.wait(), _PING_SECONDS)
        except TimeoutError:  # A firewall can drop a quiet connection, and tell neither end.
            await connection.execute("SELECT", timeout=TIMEOUT_SECONDS)
