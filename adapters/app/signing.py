"""Keep the signed record up to date while a process runs, and put its checkpoints outside the store."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

from sayso.adapters.app.background import repeating
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.channels.protocol import ChannelError
from sayso.core.events import UnreadableEvent
from sayso.errors import SetupError
from sayso.records.signed.chain import last_block
from sayso.records.signed.checkpoints import line_for
from sayso.records.signed.sealing import Sealer
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import CHECKPOINT_SENT
from sayso.store.locks import JobLock
from sayso.store.protocol import StoreUnavailable

SEAL_SECONDS = 10
_LOCK_SECONDS = 3 * SEAL_SECONDS
_CHECK_SECONDS = 60
_TO_SLACK_EVERY, _TO_A_FILE_EVERY = timedelta(days=1), timedelta(hours=1)


@asynccontextmanager
async def sealing(runtime: Runtime, settings: Settings) -> AsyncIterator[None]:
    """Seal in the background, and once more at the end, when all that writes has stopped."""
    if runtime.signer is None:
        with suppress(UnreadableEvent, StoreUnavailable):
            if await last_block(runtime.store):
                log.warning(
                    "This store's record is signed, and this process cannot seal: set SAYSO_AUDIT_KEY."
                )
        yield
        return
    # The lock only spares several processes the same work.
    sealer, lock = Sealer(runtime), JobLock(runtime.store, "sealing", seconds=_LOCK_SECONDS)

    async def seal() -> None:
        if await lock.acquire():
            await sealer.seal()

    try:
        async with lock, repeating(runtime, "Sealing the record", seal, pause=SEAL_SECONDS):
            yield
    finally:
        try:
            await sealer.seal(in_a_hurry=True)
            if settings.checkpoint_file:
                await _send_checkpoint(runtime, settings)
        except (SetupError, StoreUnavailable, UnreadableEvent) as error:
            log.warning("The record is not sealed to its end. %s", error)


@asynccontextmanager
async def checkpoint_job(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if not settings.audit_checkpoint:
        yield
        return
    if runtime.signer is None:
        raise SetupError("SAYSO_AUDIT_CHECKPOINT needs a signed record: set SAYSO_AUDIT_KEY too.")
    if not (settings.checkpoint_file or "slack" in runtime.adapters):
        raise SetupError("SAYSO_AUDIT_CHECKPOINT names a Slack channel: set up Slack, or give a file's path.")
    every = _TO_A_FILE_EVERY if settings.checkpoint_file else _TO_SLACK_EVERY
    lock = JobLock(runtime.store, "checkpoint", seconds=2 * _CHECK_SECONDS)

    async def send_if_due() -> None:
        sent = await CHECKPOINT_SENT.at().get(runtime.store) or 0
        if not 0 <= runtime.now().timestamp() - sent < every.total_seconds() and await lock.acquire():
            await _send_checkpoint(runtime, settings)

    async with lock, repeating(runtime, "Sending a checkpoint", send_if_due, pause=_CHECK_SECONDS):
        yield


async def _send_checkpoint(runtime: Runtime, settings: Settings) -> None:
    if (last := await last_block(runtime.store)) is None:
        return
    try:
        if settings.checkpoint_file:
            await asyncio.to_thread(_append, settings.checkpoint_file, line_for(last))
        else:
            from sayso.adapters.slack.adapter import SlackAdapter

            slack = runtime.adapter("slack")
            assert isinstance(slack, SlackAdapter)
            await slack.announce(settings.audit_checkpoint or "", line_for(last))
    except (OSError, ChannelError) as error:
        raise SetupError(f"SAYSO_AUDIT_CHECKPOINT cannot be written to: {error}") from None
    await CHECKPOINT_SENT.at().put(runtime.store, runtime.now().timestamp())


def _append(path: Path, line: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        print(line, file=file, flush=True)
        os.fsync(file.fileno())
