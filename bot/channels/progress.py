"""Show a thread's work in progress: its status, its running tools and the answer so far.

None of this is in the log, and nothing depends on it. A background task does the sending, so that no step
waits for a channel.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

from sayso.channels.host import Host, log
from sayso.channels.protocol import ChannelError, ChatAdapter, Post, Splitting
from sayso.channels.streams import Streaming, Streams, unsent, whole_words
from sayso.core.backoff import spread
from sayso.core.calls.state import Call
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.people import Place
from sayso.core.thread import Thread
from sayso.store.protocol import StoreUnavailable

Status = Literal["working", "waiting", "idle"]
"""`waiting` is for a person."""

MOMENT_SECONDS = 1.0
"""Work that is over sooner opens no stream. It is also the time from one update to the next."""
_CLOSE_SECONDS = 2.0
_FINISH_SECONDS = 5.0
_FINISH_BEFORE_MORE_SECONDS = 1.0
_TRIES_AFTER_LEAVING = 8
_NEUTRAL_TASK = "Working on it"


class Statuses(ABC):
    """A `Streaming` channel that also shows whether the bot is at work in a thread."""

    @abstractmethod
    def status_line(self, place: Place) -> Callable[[Status], Awaitable[None]]:
        """Return what shows the status during one worker's visit. It is given the same status repeatedly."""


class Progress:
    """Hears of one thread's work during a worker's visit. This base class shows nothing.

    Only `finish` and `close` may wait, and no method may raise.
    """

    def thread_changed(self, thread: Thread) -> None:
        """The first call comes as the worker takes the thread up, perhaps after a crash."""

    def model_wrote(self, attempt: str, text: str) -> None:
        """A model call has written more. If its reply is kept, an `Answer` with that `attempt` follows."""

    def tool_reported(self, call: str, text: str) -> None:
        """A running tool has called `ctx.progress`."""

    async def finish(self, delivery: Delivery, post: Post) -> str:
        """Turn a stream into this part of an answer. Return a receipt, or "" if the part must be posted."""
        return ""

    async def close(self) -> None:
        """The worker is about to release the thread. If new events stop that, `thread_changed` follows."""


def progress_for(adapter: ChatAdapter | None, host: Host, thread: Thread) -> Progress:
    """Return what shows this thread's progress. Streams and statuses exist only in threads."""
    if isinstance(adapter, Streaming) and thread.place.thread:
        return _ShownProgress(adapter, host, thread)
    return Progress()


class _ShownProgress(Progress):
    def __init__(self, adapter: Streaming, host: Host, thread: Thread) -> None:
        self._adapter, self._host, self._thread = adapter, host, thread
        self._streams = Streams(adapter, host, thread)
        self._status_line = adapter.status_line(thread.place) if isinstance(adapter, Statuses) else None
        self._attempt, self._words = "", list[str]()
        self._reports: dict[str, str] = {}
        self._updater: asyncio.Task[None] | None = None
        self._sending = asyncio.Lock()
        self._changed, self._inherited, self._closed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._leaving = False
        self._due: float | None = None

    def thread_changed(self, thread: Thread) -> None:
        self._thread, self._leaving = thread, False
        self._review()
        self._wake()

    def model_wrote(self, attempt: str, text: str) -> None:
        if attempt != self._attempt:
            self._attempt, self._words = attempt, []
        if text:
            self._words.append(text)
            if len(self._words) == 1:
                self._changed.set()

    def tool_reported(self, call: str, text: str) -> None:
        self._reports[call] = text

    async def finish(self, delivery: Delivery, post: Post) -> str:
        if self._updater is None:
            return ""
        await self._inherited.wait()
        is_interim = isinstance(delivery.content, Answer) and delivery.content.interim
        has_more = is_interim or len(unsent(self._thread)) > 1  # A card may be queued behind it.
        seconds = _FINISH_BEFORE_MORE_SECONDS if has_more else _FINISH_SECONDS
        return await self._streams.finish(delivery, post, self._sending, seconds=seconds)

    async def close(self) -> None:
        if self._updater:
            self._leaving = True
            self._streams.drop()
            self._closed.clear()
            self._wake()
            await _wait_at_most(_CLOSE_SECONDS, self._closed)

    def _review(self) -> None:
        self._streams.review(self._thread, is_working=_status_of(self._thread) == "working")

    def _wake(self) -> None:
        self._changed.set()
        if self._updater is None or self._updater.done():
            self._updater = self._host.background.start(self._keep_updating())

    async def _keep_updating(self) -> None:
        try:
            if not self._inherited.is_set():
                await self._streams.inherit()
        finally:
            self._inherited.set()
        tries = 0
        while tries < _TRIES_AFTER_LEAVING:
            self._changed.clear()
            wait = await self._update()
            if self._leaving and not self._changed.is_set():
                self._closed.set()
                if wait is None:
                    return
                tries += 1
                delay = spread(wait, MOMENT_SECONDS * 2**tries / 2, f"{self._thread.id} {tries}")
                await _wait_at_most(delay, self._changed)
                if self._leaving and await self._host.store.length(self._thread.id) != self._thread.seq:
                    return  # Another worker has been here since, or soon will be.
            else:
                await _wait_at_most(MOMENT_SECONDS, self._changed)

    async def _update(self) -> float | None:
        """Bring the channel up to date. Return None, or after a failure the seconds that it asks to wait."""
        waits: list[float] = []
        for update in (self._streams.tidy, self._show_status, self._show_stream):
            try:
                async with self._sending:
                    await update(self._thread)
            except (ChannelError, StoreUnavailable) as error:
                log.debug("%s: %s", self._thread.id, error)
                waits.append(getattr(error, "retry_after", 0))
        return max(waits, default=None)

    async def _show_status(self, thread: Thread) -> None:
        # A waiting message or vote has yet to say whether there is work.
        if self._status_line and not thread.inbox:
            await self._status_line(_status_of(thread))

    async def _show_stream(self, thread: Thread) -> None:
        self._review()
        now, is_writing = time.monotonic(), bool(self._words) and self._attempt == thread.model.claim
        if self._leaving or unsent(thread) or not (is_writing or _running(thread) or self._streams.is_open):
            self._due = None
        elif self._due is None:
            self._due = now + MOMENT_SECONDS
        elif now >= self._due:
            self._due = now + MOMENT_SECONDS
            text = whole_words("".join(self._words)) if is_writing else ""
            parts = self._adapter.split(text) if isinstance(self._adapter, Splitting) else [text]
            await self._streams.show(thread, self._attempt, parts, self._task(thread))

    def _task(self, thread: Thread) -> str:
        """Name the running tools, unless an outsider can read the thread."""
        calls = [] if thread.audience.exposed else _running(thread)
        doing = [": ".join(filter(None, [c.proposal.name, self._reports.get(c.id)])) for c in calls]
        return " ".join(", ".join(doing).split()) or _NEUTRAL_TASK


def _status_of(thread: Thread) -> Status:
    if thread.status == "awaiting_human":
        return "waiting"
    return "working" if thread.runs.active and thread.status in ("running", "awaiting_tool") else "idle"


def _running(thread: Thread) -> list[Call]:
    return [call for call in thread.calls.open if call.phase == "running" and not call.abandoned]


async def _wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
