"""Apply SAYSO_RETENTION, in one process at a time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from sayso.adapters.app.background import repeating
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import cipher_of
from sayso.adapters.http.server import Http
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime, log
from sayso.store.locks import JobLock

JOB = "retention"
_LONGEST_PAUSE = timedelta(hours=1)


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
    lock = JobLock(runtime.store, JOB, seconds=2 * pause)
    async with lock, repeating(runtime, "Retention", partial(_retire, runtime, settings, lock), pause=pause):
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
