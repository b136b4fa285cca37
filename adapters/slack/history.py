"""Read what was said before a thread's log began: in the Slack thread, or lately in the same DM."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sayso.adapters.slack import files, other_apps, parsing
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.parsing import render
from sayso.adapters.slack.workspace import Workspace, is_dm
from sayso.channels.host import Host, ThreadView
from sayso.channels.protocol import Earlier
from sayso.core.context.messages import Attachment
from sayso.core.events import Remark, UnreadableEvent
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.text import clip
from sayso.store.catalogue import SLACK_DMS
from sayso.store.damage import skippable

_THREAD_MESSAGES = 100
_THREAD_CHARS = 60_000
_DM_THREADS = 5
_DM_LISTED = 50
_DM_CHARS = 12_000
_REMARK_CHARS = 8_000


async def before(host: Host, api: SlackApi, workspace: Workspace, place: Place, ts: str) -> Earlier:
    """Return what came before the message at `ts`: in its thread or, if it begins one in a DM, in that DM."""
    remarks: tuple[Remark, ...] = ()
    if ts != place.thread:
        remarks = await _in_thread(api, workspace, place, before=ts)
    elif is_dm(place.channel):
        remarks = await host.retry_store(partial(in_dm, host, place))
    # Another app in the thread is an outsider, but not a reader to keep cards from.
    authors = (remark.author for remark in remarks if remark.author)
    return Earlier(remarks, any(not author.is_member and not author.id.startswith("B") for author in authors))


async def _in_thread(api: SlackApi, workspace: Workspace, place: Place, *, before: str) -> tuple[Remark, ...]:
    """Return the root, which usually says what the thread is about, and the latest replies."""
    root: list[Json] = []
    replies: deque[Json] = deque(maxlen=_THREAD_MESSAGES)
    async for message in api.pages(
        "conversations.replies",
        "messages",
        channel=place.channel,
        ts=place.thread,
        otherwise="Until then, the bot cannot read a thread that it is tagged in.",
    ):
        if message["ts"] == place.thread:
            root = [message]
        elif float(message["ts"]) < float(before):
            replies.append(message)
    remarks = [await _remark(api, workspace, message) for message in (*root, *replies)]
    return (*remarks[:1], *_latest(remarks[1:], _THREAD_CHARS))


async def _remark(api: SlackApi, workspace: Workspace, message: Json) -> Remark:
    me = await api.identity()
    content = render(message, [me.user_id])
    attachments, file_ids = content.attachments, files.origin_of({"files": content.files}).get("files", "")
    author = None
    if message.get("bot_id") != me.bot_id:
        bot = await other_apps.bot_behind(workspace, other_apps.origin_of(message))
        author = bot or await workspace.person(message.get("user") or "unknown")
    else:
        sent = (Attachment(name=file.name, unread="you sent it") for file in attachments if not file.embedded)
        attachments, file_ids = tuple(sent), ""
    return _clipped(
        Remark(
            author=author,
            text=content.text,
            own_words=content.own_words and clip(content.own_words, _REMARK_CHARS),
            id=parsing.message_id(message["ts"]),
            attachments=attachments,
            file_ids=tuple(file_ids.split(",")) if file_ids else (),
        )
    )


def _clipped(remark: Remark) -> Remark:
    """Cut a remark's text, and its attachments' texts together, to `_REMARK_CHARS` each."""
    each = _REMARK_CHARS // max(1, sum(bool(file.text) for file in remark.attachments))
    attached = (replace(file, text=file.text and clip(file.text, each)) for file in remark.attachments)
    return replace(remark, text=clip(remark.text, _REMARK_CHARS), attachments=tuple(attached))


def _size(remark: Remark) -> int:
    return len(remark.text) + sum(len(file.text or "") for file in remark.attachments)


async def recent_dm_threads(host: Host, channel: str) -> list[ThreadView]:
    """Return a DM's latest threads. A damaged one is left out, so that "stop" still reaches the others."""
    return await _readable(host, await _dm_index(host, channel))


async def _dm_index(host: Host, channel: str) -> list[str]:
    with skippable(SLACK_DMS.name(channel)):
        return await SLACK_DMS.at(channel).get(host.store) or []
    return []


async def _readable(host: Host, thread_ids: Sequence[str]) -> list[ThreadView]:
    threads = []
    for thread_id in thread_ids:
        with suppress(UnreadableEvent):  # Its own worker says so.
            threads.append(await host.view(thread_id))
    return threads


async def in_dm(host: Host, place: Place) -> tuple[Remark, ...]:
    """Return a DM's last few exchanges, from their own logs, and add this thread to its list."""
    others = [other for other in await _dm_index(host, place.channel) if other != place.id]
    threads = await _readable(host, others)
    recent = threads[-_DM_THREADS:]
    # One that is at work, or is about to be, stays listed, so that "stop" can reach it.
    at_work = [thread for thread in threads[:-_DM_THREADS] if thread.is_running or thread.has_unread]
    dropped = {*others, place.id} - {thread.id for thread in (*at_work, *recent)}

    def joined(stored: list[str] | None) -> list[str]:
        listed = [other for other in stored or () if other not in dropped]
        return [*listed[-_DM_LISTED:], place.id]

    await SLACK_DMS.at(place.channel).update(host.store, joined)
    said = (remark for thread in recent for remark in thread.remarks)
    return _latest(list(map(_clipped, said)), _DM_CHARS)


def _latest(remarks: Sequence[Remark], chars: int) -> tuple[Remark, ...]:
    kept = len(remarks)
    while kept and (chars := chars - _size(remarks[kept - 1])) >= 0:
        kept -= 1
    return tuple(remarks[kept:])
