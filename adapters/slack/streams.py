"""Show work in progress in Slack: streamed messages, and the thread's status in the agent view.

`sayso.channels.progress` decides when. While the status is `processing`, Slack shows a stop button.
"""

from contextlib import suppress

from sayso.adapters.slack.api import Json, SlackApi, SlackError, SlackRefusal
from sayso.adapters.slack.blocks import paragraph, shorten
from sayso.adapters.slack.markdown import inert
from sayso.adapters.slack.orphans import Orphans, gone
from sayso.adapters.slack.posting import answer_fields, place_of
from sayso.adapters.slack.rate_limits import may_call
from sayso.adapters.slack.workspace import Workspace, is_dm
from sayso.channels.host import Host
from sayso.channels.progress import Status
from sayso.channels.protocol import DetailedPost, Post
from sayso.channels.streams import TASK_DONE, Stream, StreamExpired
from sayso.core.people import Place
from sayso.store.catalogue import SLACK_STATUSES
from sayso.store.protocol import StoreUnavailable

_GONE = "This draft was discarded."
_SET_STATUS = "agents.sessions.setStatus"
_STATUSES: dict[Status, str] = {"working": "processing", "waiting": "suspended", "idle": "active"}
_UNKNOWN = "unknown"


class Streamer:
    """Starts, feeds, ends and removes streamed messages."""

    def __init__(self, host: Host, api: SlackApi, workspace: Workspace) -> None:
        self._host = host
        self._api = api
        self._workspace = workspace
        self._orphans = Orphans(host, api)

    async def start(self, stream: Stream) -> str:
        """Open a stream with only its task card, so that one whose reply is lost holds no words."""
        reader = None if is_dm(stream.channel) else stream.reader or None
        team = reader and await self._workspace.team(reader)
        if (reader and not team) or not await self._may("chat.startStream", stream):
            return ""
        await self._orphans.prevent(place_of(stream))
        try:
            started = await self._api.call(
                "chat.startStream",
                channel=stream.channel,
                thread_ts=stream.thread,
                chunks=[_task_card(stream, stream.task)],
                recipient_user_id=reader,
                recipient_team_id=team,
            )
        except SlackRefusal as error:
            if not error.lacks_parent:
                self._api.advise(f"{error} Until then, answers are posted whole.")
            raise
        return str(started["ts"])

    async def append(self, stream: Stream, whole: str, task: str) -> None:
        if not await self._may("chat.appendStream", stream) or stream.discarded:
            raise SlackError("not_sent", "The stream is discarded, or over its share of the rate limit.")
        new = whole[len(stream.text) :]
        chunks = [_task_card(stream, task)] if task != stream.task else []
        chunks += [{"type": "markdown_text", "text": inert(new)}] if new else []
        try:
            await self._call("chat.appendStream", stream, chunks=chunks)
        except SlackError as error:
            if error.code == "message_not_in_streaming_state":
                raise StreamExpired(error.fault, str(error)) from None
            raise

    async def end(self, stream: Stream, post: Post) -> None:
        """End a stream with exactly this content, whichever of its chunks got through."""
        if isinstance(post, DetailedPost):
            fields = answer_fields(post)
        else:  # It is a full part of an answer that is still being written.
            fields = {"blocks": [{"type": "markdown", "text": inert(post.text)}]}
        await self._stop(stream)
        updated = await self._call("chat.update", stream, **fields)
        if "thread_ts" not in updated.get("message", {}) and await self._orphans.is_gone(place_of(stream)):
            raise gone()

    async def remove(self, stream: Stream) -> None:
        stream.id = stream.id or await self._find(stream)
        if not stream.id:
            return
        with suppress(SlackError):
            await self._stop(stream)
        try:
            await self._call("chat.delete", stream)
        except SlackRefusal as error:
            if error.code != "message_not_found":
                await self._stop(stream)
                await self._api.optional(
                    "chat.update",
                    channel=stream.channel,
                    ts=stream.id,
                    text=_GONE,
                    blocks=[paragraph(_GONE, italic=True)],
                    otherwise="An unfinished answer stays in its thread.",
                )

    async def _may(self, method: str, stream: Stream) -> bool:
        """Take a call from the allowance. No stream is begun or fed while it could not be stopped."""
        held = [await self._api.holds.seconds_left(each) for each in (method, "chat.stopStream")]
        return not any(held) and await may_call(self._host.store, method, stream.channel, self._host.now())

    async def _stop(self, stream: Stream) -> None:
        status = await last_status(self._host, place_of(stream))
        with suppress(SlackRefusal):  # It has ended already.
            await self._call("chat.stopStream", stream, session_status=status)

    async def _find(self, stream: Stream) -> str:
        otherwise = "Until then, a stream whose reply is lost may stay in its thread."
        place, since = place_of(stream), stream.opened.timestamp()
        async for message in self._api.own_messages(place, since, otherwise=otherwise):
            if any(block.get("task_id") == stream.key for block in message.get("blocks") or ()):
                return str(message["ts"])
        return ""

    async def _call(self, method: str, stream: Stream, **arguments: object) -> Json:
        return await self._api.call(method, channel=stream.channel, ts=stream.id, **arguments)


def _task_card(stream: Stream, task: str) -> Json:
    # It has the stream's key, by which the stream can be found: Slack takes no metadata at the start.
    status = "complete" if task == TASK_DONE else "in_progress"
    return {"type": "task_update", "id": stream.key, "title": shorten(inert(task), 250), "status": status}


async def last_status(host: Host, place: Place) -> str:
    """Return the status that Slack was last given, or `active` if that is not known."""
    with suppress(StoreUnavailable):
        if (stored := await SLACK_STATUSES.at(place.id).get(host.store)) and stored != _UNKNOWN:
            return stored
    return "active"


class StatusLine:
    """Sets one thread's status. The store has the last one, so that only a change costs a call."""

    def __init__(self, host: Host, api: SlackApi, place: Place) -> None:
        self._host = host
        self._api = api
        self._place = place
        self._entry = SLACK_STATUSES.at(place.id)
        self._shown: str | None = None
        self._refused = self._over_budget = False

    async def show(self, status: Status) -> None:
        self._shown = self._shown or await self._entry.get(self._host.store) or "active"
        wanted = _STATUSES[status]
        if self._refused or wanted == self._shown:
            return
        if (self._shown, wanted) == ("active", "processing") and not await self._is_within_budget():
            return
        await self._note(_UNKNOWN)
        self._refused = not await self._api.optional(
            _SET_STATUS,
            channel_id=self._place.channel,
            thread_ts=self._place.thread,
            status=wanted,
            otherwise="Until then, threads have no status and no stop button.",
        )
        await self._note("active" if self._refused else wanted)

    async def _is_within_budget(self) -> bool:
        # Better no stop button than one that stays after the answer.
        if not self._over_budget:
            host = self._host
            self._over_budget = not await may_call(host.store, _SET_STATUS, self._place.channel, host.now())
        return not self._over_budget

    async def _note(self, status: str) -> None:
        self._shown, store = status, self._host.store
        await (self._entry.delete(store) if status == "active" else self._entry.put(store, status))
