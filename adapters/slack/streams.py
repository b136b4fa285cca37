"""A thread's streamed messages. Each is noted in the store before it exists, so that none is left behind."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.channels import is_dm
from sayso.adapters.slack.directory import Directory
from sayso.adapters.slack.kit import line, rich, text
from sayso.adapters.slack.orphans import Orphans, gone
from sayso.adapters.slack.rate_limits import may_call
from sayso.adapters.slack.status import Status
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import SLACK_STREAMS, StreamNote

DONE = "Worked on it"
"""The task card's title once words arrive."""
_GONE = "This draft was discarded."


@dataclass(eq=False)
class Stream:
    trace: StreamNote
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    """Also its task card's, by which it can be found: a stream takes no metadata at its start."""
    attempt: str = ""
    written: int = 0
    task: str = ""
    takes_more: bool = True

    def task_update(self, title: str) -> Json:
        status = "complete" if title == DONE else "in_progress"
        return {"type": "task_update", "id": self.id, "title": title, "status": status}


class Streams:
    def __init__(
        self, runtime: Runtime, api: SlackApi, directory: Directory, thread: Thread, status: Status
    ) -> None:
        self._runtime = runtime
        self._api = api
        self._directory = directory
        self._orphans = Orphans(runtime, api)
        self._place = thread.place
        self._status = status
        self._thread_id = thread.id

    async def left_behind(self) -> list[Stream]:
        traces = await self._runtime.retry_store(
            partial(SLACK_STREAMS.all, self._runtime.store, self._thread_id)
        )
        return [Stream(trace, key) for key, trace in traces.items()]

    async def note(self, stream: Stream) -> None:
        entry = SLACK_STREAMS.at(stream.id, shelf=self._thread_id)
        await self._runtime.retry_store(partial(entry.put, self._runtime.store, stream.trace))

    async def forget(self, stream: Stream) -> None:
        await SLACK_STREAMS.at(stream.id, shelf=self._thread_id).delete(self._runtime.store)

    async def may(self, method: str) -> bool:
        """Nor is a stream begun or fed while it could not be stopped."""
        held = [await self._api.holds.seconds_left(each) for each in (method, "chat.stopStream")]
        store, now = self._runtime.store, self._runtime.now()
        return not any(held) and await may_call(store, method, self._place.channel, now)

    async def start(self, stream: Stream, thread: Thread) -> None:
        """If it may. It opens with only its task card, so that one whose reply is lost holds no words."""
        reader = (
            thread.runs.current.askers[-1].id
            if thread.runs.current and not is_dm(self._place.channel)
            else None
        )
        team = reader and await self._directory.team(reader)
        if (reader and not team) or not await self.may("chat.startStream"):
            return
        await self._orphans.prevent(self._place)
        await self.note(stream)
        try:
            started = await self._api.call(
                "chat.startStream",
                channel=self._place.channel,
                thread_ts=self._place.thread,
                chunks=[stream.task_update(stream.task)],
                recipient_user_id=reader,
                recipient_team_id=team,
            )
        except SlackError as error:
            if error.fault == "refused" and not error.lacks_parent:
                self._api.advise(f"{error} Until then, answers are posted whole.")
            if error.fault != "unclear":
                await self.forget(stream)
            raise
        stream.trace.ts = started["ts"]
        await self.note(stream)

    async def append(self, stream: Stream, chunks: list[Json]) -> None:
        await self._call("chat.appendStream", stream, chunks=chunks)

    async def rewrite(self, stream: Stream, fields: Json) -> None:
        """End it with exactly this content, whichever of its chunks got through."""
        await self._stop(stream)
        updated = await self._call("chat.update", stream, **fields)
        if "thread_ts" not in updated.get("message", {}) and await self._orphans.is_gone(self._place):
            raise gone()

    async def remove(self, stream: Stream) -> None:
        # A worker that had stalled may have made it the answer after all.
        noted = await SLACK_STREAMS.at(stream.id, shelf=self._thread_id).get(self._runtime.store)
        if noted is None or noted.became:
            return
        stream.trace.ts = stream.trace.ts or await self._find(stream)
        if stream.trace.ts:
            with suppress(SlackError):
                await self._stop(stream)
            await self._delete(stream)
        await self.forget(stream)

    async def _stop(self, stream: Stream) -> None:
        try:
            await self._call("chat.stopStream", stream, session_status=self._status.shown)
        except SlackError as error:
            if error.fault != "refused":  # Refused, it has ended already.
                raise

    async def _delete(self, stream: Stream) -> None:
        try:
            await self._call("chat.delete", stream)
        except SlackError as error:
            if error.fault != "refused":
                raise
            if error.code != "message_not_found":
                await self._stop(stream)
                await self._api.optional(
                    "chat.update",
                    channel=self._place.channel,
                    ts=stream.trace.ts,
                    text=_GONE,
                    blocks=[rich(line(text(_GONE, italic=True)))],
                    otherwise="An unfinished answer stays in its thread.",
                )

    async def _find(self, stream: Stream) -> str:
        otherwise = "Until then, a stream whose reply is lost may stay in its thread."
        async for message in self._api.own_messages(self._place, stream.trace.opened, otherwise=otherwise):
            if any(block.get("task_id") == stream.id for block in message.get("blocks") or ()):
                return str(message["ts"])
        return ""

    async def _call(self, method: str, stream: Stream, **arguments: object) -> Json:
        return await self._api.call(method, channel=self._place.channel, ts=stream.trace.ts, **arguments)
