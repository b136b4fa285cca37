"""Send commands to Redis together, in one round trip.

redis-py's own pipeline sets a timer and looks up a callback for each reply, which costs more than the reply.
"""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hiredis import pack_command
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError, RedisClusterException, RedisError, ResponseError

from sayso.store.protocol import StoreUnavailable
from sayso.store.redis_clients import TIMEOUT_SECONDS

_REPLICA_WAIT_MS = 1000


@contextmanager
def unavailable_on_error() -> Iterator[None]:
    try:
        yield
    except (RedisError, RedisClusterException, OSError) as error:
        raise StoreUnavailable(f"Redis: {str(error) or 'it did not answer in time'}") from error


async def trip(client: Any, route: str, commands: Sequence[bytes]) -> list[Any]:
    """A reply to each command. A refusal is an exception among them."""
    with suppress(ConnectionError):
        async with client.connection_for(route) as connection:
            return await _exchange(connection, commands)
    # Once more, for the connection may have been stale. Every write here is safe to repeat.
    async with client.connection_for(route) as connection:
        return await _exchange(connection, commands)


async def replicated_trip(
    client: Any, route: str, commands: Sequence[bytes], *, replicas: int, counter: str
) -> list[Any]:
    """The replies, once the replicas have everything that the commands wrote or saw."""
    # WAIT covers only its own connection's writes. A read or a duplicate makes none, hence the counter.
    wait = pack_command(("INCR", counter)), pack_command(("WAIT", replicas, _REPLICA_WAIT_MS))
    *replies, counted, copies = await trip(client, route, [*commands, *wait])
    failure = next((reply for reply in (counted, copies) if isinstance(reply, Exception)), None)
    if failure is None and copies < replicas:
        failure = StoreUnavailable(f"Redis: {copies} replicas have the write, and {replicas} must.")
    return [reply if failure is None or isinstance(reply, Exception) else failure for reply in replies]


async def _exchange(connection: AbstractConnection, commands: Sequence[bytes]) -> list[Any]:
    """redis-py closes a connection that is interrupted, so no reply is left over for the next trip."""
    replies: list[Any] = []
    await connection.send_packed_command(b"".join(commands))
    clock, patience = asyncio.get_running_loop().time, connection.socket_timeout or TIMEOUT_SECONDS
    while len(replies) < len(commands):
        # One timer serves many replies. Each still has all of `patience` to itself.
        renew_at = clock() + patience / 10
        async with asyncio.timeout_at(renew_at + patience):
            while len(replies) < len(commands) and clock() < renew_at:
                try:
                    replies.append(await connection.read_response(timeout=math.inf))
                except ResponseError as refusal:
                    replies.append(refusal)
    return replies
