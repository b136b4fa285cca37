"""Send commands to Redis together, in one round trip.

redis-py's own pipeline sets a timer and looks up a callback for each reply, which adds about a twentieth to a
conversation's CPU.
"""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError, NoScriptError, RedisClusterException, RedisError, ResponseError

from sayso.store.protocol import StoreUnavailable

_REPLICA_WAIT_MS = 1000
_ANY_WRITE = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1)"
"""It removes first, so that a full Redis lets it through, and can still be read and erased from."""


class WrongType(StoreUnavailable):
    """A key holds another type. It is an outage only if the key is an index that all threads share."""


def as_stored(data: str) -> bytes:
    """Return the bytes that a record was read from, even if they are not UTF-8."""
    return data.encode(errors="surrogateescape")


def encoded(command: tuple[Any, ...]) -> bytes:
    return bytes(hiredis.pack_command(command))


@contextmanager
def unavailable_on_error() -> Iterator[None]:
    try:
        yield
    except (RedisError, RedisClusterException, OSError) as error:
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)
        raise StoreUnavailable(f"Redis: {cause}") from error


async def execute(client: Any, route: str, commands: Sequence[bytes]) -> list[Any]:
    """Return a reply to each command. A refusal is returned too, as `NoScriptError` or `StoreUnavailable`."""
    with unavailable_on_error():
        try:
            return await _exchange(client, route, commands)
        except ConnectionError:
            # Once more, for the connection may have been stale. Every write here is safe to repeat.
            return await _exchange(client, route, commands)


async def execute_replicated(
    client: Any, route: str, commands: Sequence[bytes], *, replicas: int, scratch: str
) -> list[Any]:
    """Return the replies once the replicas have everything that the commands wrote or saw."""
    # WAIT covers only its own connection's writes. A read or a duplicate makes none, hence this one.
    wait = encoded(("EVAL", _ANY_WRITE, 1, scratch)), encoded(("WAIT", replicas, _REPLICA_WAIT_MS))
    *replies, wrote, copies = await execute(client, route, [*commands, *wait])
    failure = next((reply for reply in (wrote, copies) if isinstance(reply, Exception)), None)
    if failure is None and copies < replicas:
        failure = StoreUnavailable(f"Redis: {copies} replicas have the write, and {replicas} must.")
    return [reply if failure is None or isinstance(reply, Exception) else failure for reply in replies]


async def _exchange(client: Any, route: str, commands: Sequence[bytes]) -> list[Any]:
    # redis-py closes a connection that is interrupted, so no reply is left over for the next batch.
    replies: list[Any] = []
    async with client.connection_for(route) as connection:
        await connection.send_packed_command(b"".join(commands))
        clock, timeout = asyncio.get_running_loop().time, connection.socket_timeout
        while len(replies) < len(commands):
            # One timer serves many replies. Each still has all of `timeout` to itself.
            renew_at = clock() + timeout / 10
            async with asyncio.timeout_at(renew_at + timeout):
                while len(replies) < len(commands) and clock() < renew_at:
                    replies.append(await _reply(connection))
    return replies


async def _reply(connection: AbstractConnection) -> Any:
    try:
        return await connection.read_response(timeout=math.inf)
    except NoScriptError as refusal:
        return refusal
    except ResponseError as refusal:
        return (WrongType if "WRONGTYPE" in str(refusal) else StoreUnavailable)(f"Redis: {refusal}")
