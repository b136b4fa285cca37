"""Hand due threads from one process to another through Docket. Nothing else imports it.

A task is only a hint. The store's lease decides who works on a thread, and the sweep recovers lost hints,
so a task ends as soon as the work has begun, and Docket needs few connections.
"""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta

import docket
from redis.exceptions import RedisClusterException, RedisError

from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import StoreUnavailable
from sayso.store.redis.clients import plain_url

_QUEUE = "sayso-hints"
_TASK = "attend"
_WORKER_PREFIX = "sayso:"
"""What a worker's name begins with. Those of the release before halts have Docket's default, `HOST#PID`."""
_AT_ONCE = 4
_ADD_SECONDS, _LIST_SECONDS = 2.0, 10.0
"""Docket sets no socket timeout of its own."""
_READ_BLOCKS = timedelta(seconds=10)
"""A read of the queue returns as soon as there is a task, so a long wait delays none."""
_UPKEEP_EVERY = timedelta(minutes=10)
"""Docket's heartbeats, timers and redeliveries serve no hint, and would be most of its commands."""


@asynccontextmanager
async def hints(url: str, runtime: Runtime, worker: Worker | None) -> AsyncIterator[Callable[[str], None]]:
    """Yield a function that tells a worker of a due thread: this process's own worker, if it has room."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("docket."):  # A logger's filter does not apply to its children.
            logging.getLogger(name).addFilter(_without_redis_traceback)
    slots = asyncio.Semaphore(_AT_ONCE)

    async def attend(thread_id: str) -> None:
        if worker:
            worker.offer(thread_id)

    async with AsyncExitStack() as stack:
        queue = docket.Docket(
            name=_QUEUE,
            url=plain_url(url),
            execution_ttl=timedelta(0),
            heartbeat_interval=_UPKEEP_EVERY,
        )
        try:
            await stack.enter_async_context(queue)
        except (RedisError, RedisClusterException, OSError) as error:
            raise StoreUnavailable(f"Redis: {error}") from error
        queue.register(attend, names=[_TASK])

        async def enqueue(thread_id: str) -> None:
            with suppress(RedisError, OSError):  # Timeouts too.
                async with asyncio.timeout(_ADD_SECONDS), slots:
                    await queue.add(_TASK)(thread_id)

        def hint(thread_id: str) -> None:
            if not (worker and worker.offer(thread_id)):
                runtime.spawn(enqueue(thread_id))

        consumer = runtime.spawn(_consume(queue)) if worker else None
        try:
            yield hint
        finally:
            if consumer:
                consumer.cancel()
                await asyncio.wait([consumer], timeout=_ADD_SECONDS)


async def old_workers(url: str) -> list[str]:
    """Name the live workers of the release before halts. They send a heartbeat at Docket's default pace."""
    with suppress(RedisError, RedisClusterException, OSError):  # Timeouts too.
        async with asyncio.timeout(_LIST_SECONDS), docket.Docket(name=_QUEUE, url=plain_url(url)) as queue:
            return sorted(it.name for it in await queue.workers() if not it.name.startswith(_WORKER_PREFIX))
    return []


async def _consume(queue: docket.Docket) -> None:
    async with docket.Worker(
        queue,
        name=f"{_WORKER_PREFIX}{socket.gethostname()}#{os.getpid()}",
        concurrency=_AT_ONCE,
        minimum_check_interval=_READ_BLOCKS,
        scheduling_resolution=_UPKEEP_EVERY,
        redelivery_timeout=_UPKEEP_EVERY,
        reconnection_delay=timedelta(seconds=1),
        schedule_automatic_tasks=False,
    ) as consumer:
        await consumer.run_forever()


def _without_redis_traceback(record: logging.LogRecord) -> bool:
    """Cut Docket's log record of a Redis error to one line.

    While Redis is down or full, Docket logs several times a second, and its tracebacks would bury all else.
    """
    error = record.exc_info[1] if record.exc_info else None
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RedisError):
        record.msg, record.args, record.exc_info = f"{record.getMessage()} ({error})", None, None
    return True
