"""Show an answer as it is written. A stream either becomes a part of that answer, or is removed."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from sayso.adapters.slack.api import Json, SlackError
from sayso.adapters.slack.links import inert
from sayso.adapters.slack.status import status_of
from sayso.adapters.slack.streams import DONE, Stream, Streams
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.thread import Thread
from sayso.runtime.runtime import log
from sayso.store.catalogue import StreamNote

_LONGEST_STREAM = timedelta(minutes=4)
"""Slack ends one after about five."""


def owed(thread: Thread) -> list[Delivery]:
    """What has yet to be posted in the thread's own place."""
    return [each for each in thread.outbox.values() if not each.drawn and each.place == thread.place]


class Preview:
    def __init__(self, thread_id: str, streams: Streams, now: Callable[[], datetime]) -> None:
        self._thread_id = thread_id
        self._streams = streams
        self._now = now
        self._live: dict[int, Stream] = {}
        """By the part of the answer that each shows."""
        self._ended: list[Stream] = []
        self._given_up = False
        self._last_message = self._last_failure = ""

    @property
    def is_open(self) -> bool:
        return bool(self._live)

    async def inherit(self) -> None:
        self._ended += await self._streams.left_behind()

    def review(self, thread: Thread) -> None:
        """Drop words that will be no answer, and a bare task card that other messages have overtaken."""
        contents = [delivery.content for delivery in owed(thread)]
        answers = [content.attempt for content in contents if isinstance(content, Answer)]
        last_message = thread.audience.last_message.id if thread.audience.last_message else ""
        overtaken = len(answers) < len(contents) or last_message != self._last_message
        self._last_message = last_message
        if attempt := next((stream.attempt for stream in self._live.values()), ""):
            wanted = attempt in (thread.model.claim, *answers)
        else:
            wanted = not overtaken and bool(answers or status_of(thread) == "processing")
        if not wanted:
            self.drop()

    def drop(self) -> None:
        self._ended += self._live.values()
        self._live = {}

    async def finish(
        self, delivery: Delivery, answer: Answer, fields: Json | None, lock: asyncio.Lock, *, seconds: float
    ) -> str:
        """Whatever goes wrong, the answer is not made to wait: its streams are dropped, and it is posted."""
        part = delivery.id, delivery.part
        if done := next((stream for stream in self._ended if stream.trace.became == part), None):
            return done.trace.ts
        stream = self._live.get(delivery.part)
        if fields and stream and stream.trace.ts and stream.attempt in ("", answer.attempt):
            del self._live[delivery.part]
            try:
                async with asyncio.timeout(seconds), lock:
                    await self._streams.rewrite(stream, fields)
            except (SlackError, TimeoutError) as error:
                self._log_failure(str(error) or f"Slack took more than {seconds:g} s.")
            else:
                stream.trace.became = part
                await self._streams.note(stream)
                return stream.trace.ts
            finally:
                self._ended.append(stream)
        self.drop()
        return ""

    def _log_failure(self, why: str) -> None:
        """Once, for a rewrite in mid-answer is tried again each second."""
        if why != self._last_failure:
            log.warning("%s: a stream could not be rewritten. %s", self._thread_id, why)
        self._last_failure = why

    async def tidy(self, thread: Thread) -> None:
        unrecorded = {(delivery.id, delivery.part) for delivery in owed(thread)}
        for stream in [each for each in self._ended if each.trace.became not in unrecorded]:
            await (self._streams.forget(stream) if stream.trace.became else self._streams.remove(stream))
            self._ended.remove(stream)

    async def show(self, thread: Thread, attempt: str, parts: Sequence[str], task: str) -> None:
        """Take one step towards showing `parts`. Time passes between steps, and the thread moves on."""
        part = max(self._live, default=0)
        stream = self._live.get(part)
        if stream is None:
            await self._open(thread, part, task, "")
        elif len(parts) > part + 1 and stream.attempt:
            stream.takes_more = False
            try:
                await self._streams.rewrite(
                    stream, {"blocks": [{"type": "markdown", "text": inert(parts[part])}]}
                )
            except SlackError as error:
                self._log_failure(str(error))
                raise
            if stream is self._live.get(part):
                await self._open(thread, part + 1, task, attempt)
        elif self._now() - stream.trace.opened >= _LONGEST_STREAM:
            self._ended.append(self._live.pop(part))
            await self._open(thread, part, task, stream.attempt)
        if (stream := self._live.get(part := max(self._live, default=0))) and stream.takes_more:
            await self._feed(stream, attempt, "".join(parts[part : part + 1]), task)

    async def _open(self, thread: Thread, part: int, task: str, attempt: str) -> None:
        if self._given_up:
            return
        stream = self._live[part] = Stream(StreamNote(opened=self._now()), attempt=attempt, task=task)
        try:
            await self._streams.start(stream, thread)
        finally:
            if not stream.trace.ts:
                self._given_up = True
                self.drop()

    async def _feed(self, stream: Stream, attempt: str, text: str, task: str) -> None:
        new, task = text[stream.written :], DONE if text or stream.written else task
        chunks = [stream.task_update(task)] if task != stream.task else []
        chunks += [{"type": "markdown_text", "text": inert(new)}] if new.strip() else []
        if (
            not chunks
            or not await self._streams.may("chat.appendStream")
            or stream not in self._live.values()
        ):
            return
        stream.attempt = attempt if text else stream.attempt
        try:
            await self._streams.append(stream, chunks)
        except SlackError as error:
            if error.code == "message_not_in_streaming_state":
                stream.trace.opened -= _LONGEST_STREAM
            # After a lost reply nobody knows what it shows, so it is left for the answer to rewrite.
            stream.takes_more = error.fault == "not_sent"
        else:
            stream.task, stream.written = task, len(text) if new.strip() else stream.written
