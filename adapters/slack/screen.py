"""What Slack shows of a thread while a worker holds it. A task of its own does the sending."""

import asyncio
import time
from contextlib import suppress

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.chores import Chores
from sayso.adapters.slack.directory import Directory
from sayso.adapters.slack.preview import Preview, owed
from sayso.adapters.slack.status import Status
from sayso.adapters.slack.streams import Streams
from sayso.adapters.slack.work import Work
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.screen import Screen
from sayso.runtime.stuck import spread
from sayso.store.protocol import StoreUnavailable

MOMENT_SECONDS = 1.0
"""Work that is over sooner opens no stream. It is also the time from one chunk to the next."""
_REST_SECONDS = 2.0
_FINISH_SECONDS = 5.0
_FINISH_BEFORE_MORE_SECONDS = 1.0
_TRIES_AFTER_LEAVING = 8


class SlackScreen(Screen):
    _thread: Thread
    _status: Status
    _preview: Preview

    def __init__(
        self, runtime: Runtime, api: SlackApi, directory: Directory, chores: Chores, *, streaming: bool
    ) -> None:
        self._runtime = runtime
        self._api = api
        self._directory = directory
        self._chores = chores
        self._streaming = streaming
        self._work = Work()
        self._painter: asyncio.Task[None] | None = None
        self._brush = asyncio.Lock()
        self._changed, self._inherited, self._rested = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._leaving = False
        self._due: float | None = None

    def show(self, thread: Thread) -> None:
        if not thread.place.thread:
            return  # Statuses and streams exist only in threads.
        if self._painter is None:
            self._status = Status(self._runtime, self._api, thread.place)
            streams = Streams(self._runtime, self._api, self._directory, thread, self._status)
            self._preview = Preview(thread.id, streams, self._runtime.now)
        self._thread, self._leaving = thread, False
        self._preview.review(thread)
        self._wake()

    def words(self, attempt: str, text: str) -> None:
        self._work.write(attempt, text)
        if text and len(self._work.pieces) == 1:
            self._changed.set()

    def progress(self, call: str, text: str) -> None:
        self._work.progress[call] = text

    async def rest(self) -> None:
        if self._painter:
            self._leaving = True
            self._preview.drop()
            self._rested.clear()
            self._wake()
            await _at_most(_REST_SECONDS, self._rested)

    async def finish(self, delivery: Delivery, answer: Answer, fields: Json | None) -> str:
        """Rewrite a stream as this part of the answer, and give its `ts`. Empty if it must be posted."""
        if self._painter is None:
            return ""
        await self._inherited.wait()
        # A card may be queued behind it.
        more = answer.interim or len(owed(self._thread)) > 1
        seconds = _FINISH_BEFORE_MORE_SECONDS if more else _FINISH_SECONDS
        return await self._preview.finish(delivery, answer, fields, self._brush, seconds=seconds)

    def _wake(self) -> None:
        self._changed.set()
        if self._painter is None or self._painter.done():
            self._painter = self._chores.start(self._keep_painting())

    async def _keep_painting(self) -> None:
        try:
            if not self._inherited.is_set():
                await self._preview.inherit()
        finally:
            self._inherited.set()
        tries = 0
        while tries < _TRIES_AFTER_LEAVING:
            self._changed.clear()
            wait = await self._paint()
            if self._leaving and not self._changed.is_set():
                self._rested.set()
                if wait is None:
                    return
                tries += 1
                delay = spread(wait, MOMENT_SECONDS * 2**tries / 2, f"{self._thread.id} {tries}")
                await _at_most(delay, self._changed)
                if self._leaving and await self._runtime.store.length(self._thread.id) != self._thread.seq:
                    return  # Another worker has been here since, or soon will be.
            else:
                await _at_most(MOMENT_SECONDS, self._changed)

    async def _paint(self) -> float | None:
        """None if all is as it should be, and else the seconds that Slack asks for before another try."""
        waits: list[float] = []
        for stroke in (self._preview.tidy, self._status.show, self._stream):
            try:
                async with self._brush:
                    await stroke(self._thread)
            except (SlackError, StoreUnavailable) as error:
                log.debug("%s: %s", self._thread.id, error)
                waits.append(getattr(error, "retry_after", 0))
        return max(waits, default=None)

    async def _stream(self, thread: Thread) -> None:
        self._preview.review(thread)
        work, now = self._work, time.monotonic()
        visible = self._streaming and (work.is_visible(thread) or self._preview.is_open)
        if self._leaving or owed(thread) or not visible:
            self._due = None
        elif self._due is None:
            self._due = now + MOMENT_SECONDS
        elif now >= self._due:
            self._due = now + MOMENT_SECONDS
            await self._preview.show(thread, work.attempt, work.parts(thread), work.task(thread))


async def _at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
