"""Background jobs that go on while a process serves: the heartbeat, retention, pruning and relabelling."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import cipher_of
from sayso.adapters.http.console import sessions
from sayso.adapters.http.server import Http
from sayso.errors import SetupError
from sayso.runtime import ledgers
from sayso.runtime.oauth import accounts
from sayso.runtime.runtime import Runtime, log
from sayso.store.locks import JobLock
from sayso.store.protocol import Jobs, StoreUnavailable

_SECONDS_AFTER_A_FAILURE = 10
_HEARTBEAT_JOB = "listening"
_HEARTBEAT_SECONDS = 30
_RELABELLING_SECONDS = 60
RETENTION_JOB = "retention"
_LONGEST_PAUSE = timedelta(hours=1)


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


@asynccontextmanager
async def heartbeat(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http is None:
        yield
        return
    lock = JobLock(runtime.store, _HEARTBEAT_JOB, seconds=_HEARTBEAT_SECONDS)
    # Before the port is taken, or `sayso doctor --live` could find no bot and try to take the port too.
    with suppress(StoreUnavailable):
        await lock.acquire()
    async with lock, repeating(runtime, "The heartbeat", lock.acquire, pause=_HEARTBEAT_SECONDS / 3):
        yield


async def is_anyone_listening(store: Jobs) -> bool:
    """Return whether a process holds the heartbeat's lock. Asking leaves it free for one that is starting."""
    return not await JobLock(store, _HEARTBEAT_JOB, seconds=0).acquire()


@asynccontextmanager
async def retention_job(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if settings.retention is None:
        if settings.archive:
            log.warning("SAYSO_ARCHIVE does nothing by itself: set SAYSO_RETENTION too.")
        yield
        return
    if settings.archive:
        _prepare_archive(settings.archive, settings)
    pause = min(settings.retention, _LONGEST_PAUSE).total_seconds()
    lock = JobLock(runtime.store, RETENTION_JOB, seconds=2 * pause)
    async with lock, repeating(runtime, "Retention", partial(_retire, runtime, settings, lock), pause=pause):
        yield


@asynccontextmanager
async def pruning_job(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    pause = timedelta(days=1).total_seconds()
    lock = JobLock(runtime.store, "pruning", seconds=pause)

    async def prune() -> None:
        if await lock.acquire():
            await ledgers.prune(runtime)
            await sessions.sweep(runtime)
            await accounts.prune(runtime.store)

    async with lock, repeating(runtime, "Pruning old counts and sessions", prune, pause=pause):
        yield


@asynccontextmanager
async def relabelling_job(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    from sayso.records.relabelling import relabel, skip_if_empty

    with suppress(StoreUnavailable):
        await skip_if_empty(runtime.store)
    lock = JobLock(runtime.store, "relabelling", seconds=_RELABELLING_SECONDS)
    work = partial(relabel, runtime, lock)
    async with lock, repeating(runtime, "Labelling older threads", work, pause=_RELABELLING_SECONDS):
        yield


def _prepare_archive(folder: Path, settings: Settings) -> None:
    if settings.dyno:
        raise SetupError(
            "Heroku wipes a dyno's disk at each restart, and archives with it: unset SAYSO_ARCHIVE."
        )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"{folder} cannot be used ({error.strerror}): set SAYSO_ARCHIVE to a writable folder."
        ) from None


async def _retire(runtime: Runtime, settings: Settings, lock: JobLock) -> None:
    from sayso.records.retention import Retention, retire

    assert settings.retention is not None
    policy = Retention(settings.retention, settings.archive, cipher_of(settings))
    if await lock.acquire() and (count := await retire(runtime, policy, lock.acquire)):
        log.info("Retention: threads %s: %d.", "archived" if settings.archive else "deleted", count)
