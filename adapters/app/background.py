"""Work that goes on for as long as a process serves, and jobs that only one process does at a time."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime, log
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


class JobLock:
    """This process's turn at a job. It lapses after `seconds`, or is given up on leaving the context."""

    def __init__(self, store: Jobs, job: str, *, seconds: float) -> None:
        self._store, self._job, self._seconds = store, job, seconds
        self._holder = secrets.token_hex(8)

    async def acquire(self) -> bool:
        """Or keep. False while another process has it."""
        return await self._store.hold(self._job, self._holder, seconds=self._seconds)

    async def release(self) -> None:
        with suppress(StoreUnavailable):
            await self._store.hold(self._job, self._holder, seconds=0.001)

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *exception: object) -> None:
        await self.release()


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
