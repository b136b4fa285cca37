"""Start the email channel in one process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.adapters.app.background import JobLock
from sayso.adapters.app.settings import Settings
from sayso.adapters.email.account import NAME, Account
from sayso.adapters.email.adapter import EmailAdapter
from sayso.adapters.email.imap import Reader
from sayso.adapters.email.intake import Intake
from sayso.adapters.email.webhook import PATHS, Inbound
from sayso.adapters.http.server import Http
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import EMAIL_CURSORS


@asynccontextmanager
async def email(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    """Let the runtime send mail and, given `http`, take it in."""
    account = Account.of(settings, listening=http is not None)
    runtime.adapters[NAME] = EmailAdapter(runtime, account)
    intake = Intake(runtime, account)
    if http and settings.email_inbound_token:
        inbound = Inbound(intake, settings)
        for path in PATHS:
            http.app.router.add_post(path, inbound.post)
    if http and account.imap:
        cursor = EMAIL_CURSORS.at(account.address)
        reader = Reader(
            server=account.imap,
            tokens=account.tokens,
            load_cursor=partial(cursor.get, runtime.store),
            save_cursor=partial(cursor.put, runtime.store),
            handle=intake.take,
            set_aside=_set_aside,
            max_bytes=settings.email_bytes,
        )
        http.checks["email"] = lambda: reader.health.problem is None
        http.listeners.append(partial(_read_in_turn, runtime, reader, cursor.name))
    yield


async def _set_aside(uid: int, reason: str) -> None:
    log.warning("Mail %d is set aside, and stays in the mailbox: %s.", uid, reason)


async def _read_in_turn(runtime: Runtime, reader: Reader, job: str) -> None:
    """One process reads at a time. Two would do no harm, since a mail that is taken twice is stored once."""
    seconds = runtime.limits.lease
    lock = JobLock(runtime.store, job, seconds=seconds)
    reading: asyncio.Task[None] | None = None
    try:
        while True:
            mine = await runtime.retry_store(lock.acquire)
            if mine and reading is None:
                log.info("This process now reads the mailbox.")
                reading = asyncio.create_task(reader.run())
            elif reading and not mine:
                reading.cancel()
                reading = None
            await asyncio.sleep(seconds / 4)
    finally:
        if reading:
            reading.cancel()
            await asyncio.wait([reading])
            await lock.release()
