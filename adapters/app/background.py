"""Work that goes on for as long as a process serves, and jobs that only one process does at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime, log
from sayso.store.locks import JobLock
from sayso.store.protocol import Jobs, StoreUnavailable

_SECONDS_AFTER_A_FAILURE = 10


@asynccontextmanager
async def repeating(
    runtime: Runtime, name: str, work: Callable[[], Awaitable[object]], *, pause: float
) -> AsyncIterator[None]:
    """Do `work` now, and again after each pause, whatever became of it the last time."""

    async def repeat() -> None:
        while True:
            try:
                await runtime.retry_store(work)
            except Exception as error:
                expected = isinstance(error, SetupError | StoreUnavailable)
                log.warning("%s will be tried again. %s", name, error, exc_info=None if expected else error)
                await asyncio.sleep(_SECONDS_AFTER_A_FAILURE)
            await asyncio.sleep(pause)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


_HEARTBEAT_JOB = "listening"
_HEARTBEAT_SECONDS = 30


@asynccontextmanager
async def heartbeat(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http is None:
        yield
        return
    lock = JobLock(runtime.store, _HEARTBEAT_JOB, seconds=_HEARTBEAT_SECONDS)
    async with lock, repeating(runtime, "The heartbeat", lock.acquire, pause=_HEARTBEAT_SECONDS / 3):
        yield


async def is_anyone_listening(store: Jobs) -> bool:
    lock = JobLock(store, _HEARTBEAT_JOB, seconds=1)
    async with lock:
        return not await lock.acquire()
