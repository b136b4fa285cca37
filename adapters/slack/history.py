"""Read what was said before a thread's log began: in the Slack thread, or lately in the same DM."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sayso.adapters.slack import files, parsing
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.workspace import Workspace, is_dm
from sayso.channels.host import Host, ThreadView
from sayso.channels.protocol import Earlier
from sayso.core.context.messages import Attachment
from sayso.core.events import Remark, UnreadableEvent
from sayso.core.people import Person, Place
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
    parts = [parsing.plain(message.get("text") or "", [me.user_id])]
    author: Person | None
    if bot_id := message.get("bot_id"):
        # Another app may be passing on anyone's words, so it is an outsider.
        name = message.get("username") or message.get("bot_profile", {}).get("name") or "an app"
        author = None if bot_id == me.bot_id else Person(id=bot_id, name=name)
        parts += (
            text for block in message.get("blocks") or () if (text := parsing.block_text(block)) != parts[0]
        )
    else:
        author = await workspace.person(message.get("user") or "unknown")
    attached = [file.text for file in parsing.attachments(message) if file.text]
    shared = tuple(file for file in parsing.attachments(message) if file.text is None)
    file_ids = files.noted(message).get("files", "")
    if author is None:
        shared, file_ids = tuple(Attachment(name=file.name, unread="you sent it") for file in shared), ""
    own_words = parsing.own_words(message, [me.user_id])
    # No log says what the bot had read when it wrote, and Slackbot passes on mail from anyone.
    if author is None or author.id in parsing.SYSTEM_USERS:
        own_words = ""
    elif attached and own_words is None:
        own_words = parts[0]
    return Remark(
        author=author,
        text=clip("\n".join(filter(None, [*parts, *attached])), _REMARK_CHARS),
        own_words=own_words and clip(own_words, _REMARK_CHARS),
        id=parsing.message_id(message["ts"]),
        attachments=shared,
        file_ids=tuple(file_ids.split(",")) if file_ids else (),
    )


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
    return _latest([r.model_copy(update={"text": clip(r.text, _REMARK_CHARS)}) for r in said], _DM_CHARS)


def _latest(remarks: Sequence[Remark], chars: int) -> tuple[Remark, ...]:
    kept = len(remarks)
    while kept and (chars := chars - len(remarks[kept - 1].text)) >= 0:
        kept -= 1
    return tuple(remarks[kept:])
