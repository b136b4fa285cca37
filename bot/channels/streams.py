"""Show an answer while the model writes it. A stream either becomes a part of that answer, or is removed.

A channel supplies the operations of `Streaming`, and this module runs a stream's life. Each stream is
noted in the store before it exists, so that the next worker removes any that a crash leaves behind.
"""

import asyncio
import re
import secrets
from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from sayso.channels.host import Host, log
from sayso.channels.ids import Ids
from sayso.channels.protocol import ChannelError, ChatAdapter, Post, call
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.thread import Thread
from sayso.store.catalogue import STREAMS, StreamNote

T = TypeVar("T")

TASK_DONE = "Worked on it"
"""What a stream shows as its task once the answer has begun."""
_LONGEST_STREAM = timedelta(minutes=4)
"""Slack ends a stream after about five."""
_WHOLE_WORDS = re.compile(r"(?:.*[\s\u3001\uff0c])?", re.DOTALL)  # Chinese and Japanese have no spaces.


@dataclass(eq=False, kw_only=True)
class Stream:
    """A post that grows while the model writes."""

    key: str = field(default_factory=lambda: secrets.token_hex(8))
    """Names the stream even if the reply to `start_stream` is lost."""
    channel: str
    """The channel that it is in."""
    thread: str
    """The thread that it is in."""
    opened: datetime
    """When it began."""
    id: str = ""
    """What `start_stream` returned. It is empty if that reply was lost."""
    reader: str = ""
    """The id of the person who is being answered."""
    text: str = ""
    """The Markdown that it shows."""
    task: str = ""
    """What the bot is doing, in plain text, to show while there is no `text`."""
    discarded: bool = False
    """It is about to be removed, so an update that has had to wait should not be sent."""


class StreamExpired(ChannelError):
    """The platform has closed a stream, so a new one must take its place."""


class Streaming(ChatAdapter):
    """A channel that shows answers as they are written. By default, a stream is a post that is replaced."""

    streams_answers: bool = True
    """While this is false no stream is started, but any that were left behind are still removed."""

    async def start_stream(self, stream: Stream) -> str:
        """Show `stream.task`, and return the post's id. Return "" to have this answer posted whole."""
        return await self.send(_draft(stream, stream.key, "", stream.task))

    async def update_stream(self, stream: Stream, text: str, task: str) -> None:
        """Show `text`, which begins with `stream.text`, or else `task`. It is called about once a second."""
        await self.send(_draft(stream, secrets.token_hex(8), text, task))

    async def end_stream(self, stream: Stream, post: Post) -> None:
        """Turn the stream into this post."""
        await self.send(replace(post, replaces=stream.id))

    def can_stream(self, post: Post) -> bool:
        """Return False to have the stream removed, and this answer sent as a new post instead."""
        return True

    @abstractmethod
    async def remove_stream(self, stream: Stream) -> None:
        """Delete a stream that will be no answer. It may be gone already, or may never have been shown."""


def _draft(stream: Stream, key: str, text: str, task: str = "") -> Post:
    return Post(
        key=key,
        channel=stream.channel,
        thread=stream.thread,
        text=text or task,
        markdown=bool(text),
        replaces=stream.id,
    )


def whole_words(text: str) -> str:
    """Cut off the last word, which the next chunk could turn into a ping or an address."""
    found = _WHOLE_WORDS.match(text)
    return found[0] if found else ""


def unsent(thread: Thread) -> list[Delivery]:
    """Return what has yet to be posted in the thread's own place."""
    return [each for each in thread.outbox.values() if not each.drawn and each.place == thread.place]


@dataclass(eq=False)
class _Tracked:
    """A stream, with what its worker knows of it."""

    stream: Stream
    attempt: str = ""
    """The model call whose words it shows."""
    became: tuple[str, int] | None = None
    """The answer that it was turned into, as a delivery's id and a part's number."""
    updatable: bool = True
    expired: bool = False


class Streams:
    """The streams of one thread, during one worker's visit."""

    def __init__(self, adapter: Streaming, host: Host, thread: Thread) -> None:
        self._adapter, self._host, self._ids = adapter, host, Ids(adapter)
        self._thread_id, self._place = thread.id, thread.place
        self._live: dict[int, _Tracked] = {}
        """By the part of the answer that each shows."""
        self._ended: list[_Tracked] = []
        self._given_up = not adapter.streams_answers
        self._last_message = self._last_failure = ""

    @property
    def is_open(self) -> bool:
        return bool(self._live)

    async def inherit(self) -> None:
        """Take over the streams that an earlier worker left behind."""
        notes = await self._host.retry_store(partial(STREAMS.all, self._host.store, self._thread_id))
        for key, note in notes.items():
            self._ended.append(
                _Tracked(replace(self._new(note.opened), key=key, id=note.ts), became=note.became)
            )

    def review(self, thread: Thread, *, is_working: bool) -> None:
        """Discard the streams if their model call was abandoned, or if later messages stand below them."""
        contents = [delivery.content for delivery in unsent(thread)]
        answers = [content.attempt for content in contents if isinstance(content, Answer)]
        last_message = thread.audience.last_message.id if thread.audience.last_message else ""
        overtaken = len(answers) < len(contents) or last_message != self._last_message
        self._last_message = last_message
        if attempt := next((each.attempt for each in self._live.values()), ""):
            wanted = attempt in (thread.model.claim, *answers)
        else:
            wanted = not overtaken and bool(answers or is_working)
        if not wanted:
            self.drop()

    def drop(self) -> None:
        """Mark every open stream for removal."""
        for each in self._live.values():
            each.stream.discarded = True
        self._ended += self._live.values()
        self._live = {}

    async def show(self, thread: Thread, attempt: str, parts: Sequence[str], task: str) -> None:
        """Send one update towards showing `parts`, so that the thread is checked again before the next."""
        part = max(self._live, default=0)
        last = self._live.get(part)
        if last is None:
            await self._open(thread, part, task, "")
        elif len(parts) > part + 1 and last.attempt:
            last.updatable = False
            try:
                await self._end(last, _draft(last.stream, secrets.token_hex(8), parts[part]))
            except ChannelError as error:
                self._log_failure(str(error))
                raise
            if last is self._live.get(part):
                await self._open(thread, part + 1, task, attempt)
        elif last.expired or self._host.now() - last.stream.opened >= _LONGEST_STREAM:
            self._ended.append(self._live.pop(part))
            await self._open(thread, part, task, last.attempt)
        if (last := self._live.get(part := max(self._live, default=0))) and last.updatable:
            await self._feed(last, attempt, "".join(parts[part : part + 1]), task)

    async def finish(self, delivery: Delivery, post: Post, lock: asyncio.Lock, *, seconds: float) -> str:
        """Turn a stream into this part of an answer, and return a receipt, or "" if the part must be posted.

        Whatever goes wrong, the answer waits no longer than `seconds`.
        """
        assert isinstance(delivery.content, Answer)
        part = delivery.id, delivery.part
        if done := next((each for each in self._ended if each.became == part), None):
            return self._receipt(done)
        open_one = (
            self._live.get(delivery.part) if self._adapter.can_stream(post) and not post.files else None
        )
        if open_one and open_one.stream.id and open_one.attempt in ("", delivery.content.attempt):
            del self._live[delivery.part]
            try:
                async with asyncio.timeout(seconds), lock:
                    # If this reply is lost the answer is posted anew, which its own key would then prevent.
                    await self._end(open_one, replace(post, key=secrets.token_hex(8), retry=False))
                open_one.became = part
                await self._note(open_one)
                return self._receipt(open_one)
            except (ChannelError, TimeoutError) as error:
                self._log_failure(str(error) or f"{self._adapter.name.title()} took more than {seconds:g} s.")
            finally:
                self._ended.append(open_one)
        self.drop()
        return ""

    async def tidy(self, thread: Thread) -> None:
        """Remove the streams that were dropped, and forget those whose answer's receipt is in the log."""
        unrecorded = {(delivery.id, delivery.part) for delivery in unsent(thread)}
        for ended in [each for each in self._ended if each.became not in unrecorded]:
            await (self._forget(ended) if ended.became else self._remove(ended))
            self._ended.remove(ended)

    def _receipt(self, target: _Tracked) -> str:
        return f"{self._place.channel}:{target.stream.id}"

    def _new(self, opened: datetime) -> Stream:
        own = self._ids.own_place
        return Stream(channel=own(self._place.channel), thread=own(self._place.thread), opened=opened)

    async def _open(self, thread: Thread, part: int, task: str, attempt: str) -> None:
        if self._given_up:
            return
        reader = self._ids.own_person(thread.runs.current.askers[-1].id) if thread.runs.current else ""
        stream = replace(self._new(self._host.now()), reader=reader, task=task)
        opened = self._live[part] = _Tracked(stream, attempt)
        try:
            await self._note(opened)
            stream.id = str(await self._call(self._adapter.start_stream(stream)))
            await (self._note(opened) if stream.id else self._forget(opened))
        except ChannelError as error:
            if error.fault != "unclear":
                await self._forget(opened)
            raise
        finally:
            if not stream.id:
                self._given_up = True
                self.drop()

    async def _feed(self, target: _Tracked, attempt: str, text: str, task: str) -> None:
        stream = target.stream
        task = TASK_DONE if text or stream.text else task
        text = text if text[len(stream.text) :].strip() else stream.text
        if (text, task) == (stream.text, stream.task):
            return
        before = target.attempt
        target.attempt = attempt if text != stream.text else before
        try:
            await self._call(self._adapter.update_stream(stream, text, task))
        except ChannelError as error:
            target.expired = isinstance(error, StreamExpired)
            # After a lost reply nobody knows what it shows, so it is left for the answer to rewrite.
            target.updatable = error.fault == "not_sent"
            target.attempt = before if target.updatable else target.attempt
        else:
            stream.text, stream.task = text, task

    async def _end(self, target: _Tracked, post: Post) -> None:
        await call(self._adapter, self._adapter.end_stream(target.stream, post))

    async def _call(self, work: Awaitable[T]) -> T:
        """Call the adapter. Nothing waits for a stream, so an unexpected exception is logged here."""
        try:
            return await call(self._adapter, work)
        except ChannelError as error:
            if error.__cause__:
                self._log_failure(str(error), "updated")
            raise

    async def _remove(self, target: _Tracked) -> None:
        # A worker that had stalled may have made it the answer after all.
        note = await STREAMS.at(target.stream.key, shelf=self._thread_id).get(self._host.store)
        if note and not note.became:
            await self._call(self._adapter.remove_stream(target.stream))
            await self._forget(target)

    async def _note(self, target: _Tracked) -> None:
        note = StreamNote(opened=target.stream.opened, ts=target.stream.id, became=target.became)
        entry = STREAMS.at(target.stream.key, shelf=self._thread_id)
        await self._host.retry_store(partial(entry.put, self._host.store, note))

    async def _forget(self, target: _Tracked) -> None:
        await STREAMS.at(target.stream.key, shelf=self._thread_id).delete(self._host.store)

    def _log_failure(self, why: str, verb: str = "rewritten") -> None:
        # Only once, for a rewrite in mid-answer is tried again each second.
        if why != self._last_failure:
            log.warning("%s: a stream could not be %s. %s", self._thread_id, verb, why)
        self._last_failure = why
