"""What was said before a thread's log began: in the Slack thread, lately in the same DM, or on a card."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from sayso.adapters.slack import reading
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.directory import Directory
from sayso.core.approvals.cards import card
from sayso.core.context.state import Said, Turn
from sayso.core.context.transcript import entries
from sayso.core.events import Remark, UnreadableEvent
from sayso.core.people import Person, Place
from sayso.core.text import clip
from sayso.core.thread import Thread
from sayso.store.catalogue import SLACK_DMS
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.store.threads import current

_THREAD_MESSAGES = 100
_THREAD_CHARS = 60_000
_DM_THREADS = 5
_DM_LISTED = 50
_DM_CHARS = 12_000
_REMARK_CHARS = 8_000


async def in_thread(api: SlackApi, directory: Directory, place: Place, *, before: str) -> tuple[Remark, ...]:
    """The root, which usually says what the thread is about, and the latest replies."""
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
    remarks = [await _remark(api, directory, message) for message in (*root, *replies)]
    return (*remarks[:1], *_latest(remarks[1:], _THREAD_CHARS))


async def _remark(api: SlackApi, directory: Directory, message: Json) -> Remark:
    me = await api.identity()
    parts = [reading.plain(message.get("text") or "", [me.user_id])]
    author: Person | None
    if bot_id := message.get("bot_id"):
        # Another app may be passing on anyone's words, so it is an outsider.
        name = message.get("username") or message.get("bot_profile", {}).get("name") or "an app"
        author = None if bot_id == me.bot_id else Person(id=bot_id, name=name)
        parts += (
            text for block in message.get("blocks") or () if (text := reading.block_text(block)) != parts[0]
        )
    else:
        author = await directory.person(message.get("user") or "unknown")
    parts += (file.text or file.name for file in reading.attachments(message))
    return Remark(
        author=author,
        text=clip("\n".join(filter(None, parts)), _REMARK_CHARS),
        id=reading.message_id(message["ts"]),
    )


async def recent_dm_threads(store: Store, channel: str) -> list[str]:
    """Those that can be read, so that a damaged one does not keep "stop" from the others."""
    return [thread.id for thread in await _readable(store, await _dm_index(store, channel))]


async def _dm_index(store: Store, channel: str) -> list[str]:
    """An index that is damaged starts again."""
    with skippable(SLACK_DMS.name(channel)):
        return await SLACK_DMS.at(channel).get(store) or []
    return []


async def _readable(store: Store, thread_ids: Sequence[str]) -> list[Thread]:
    threads = []
    for thread_id in thread_ids:
        with suppress(UnreadableEvent):  # Its own worker says so.
            threads.append(await current(store, thread_id))
    return threads


async def in_dm(store: Store, place: Place) -> tuple[Remark, ...]:
    """The last few exchanges, from their own logs. This thread then joins the list."""
    others = [other for other in await _dm_index(store, place.channel) if other != place.id]
    threads = await _readable(store, others)
    recent = threads[-_DM_THREADS:]
    # One that is at work, or is about to be, stays listed, so that "stop" can reach it.
    at_work = [thread for thread in threads[:-_DM_THREADS] if thread.runs.active or thread.inbox]
    dropped = {*others, place.id} - {thread.id for thread in (*at_work, *recent)}

    def joined(stored: list[str] | None) -> list[str]:
        listed = [other for other in stored or () if other not in dropped]
        return [*listed[-_DM_LISTED:], place.id]

    await SLACK_DMS.at(place.channel).update(store, joined)
    remarks: list[Remark] = []
    for entry in (entry for thread in recent for entry in entries(thread)):
        if isinstance(entry, Said) and entry.at and entry.change != "deleted":
            remarks.append(Remark(author=entry.author, text=clip(entry.text, _REMARK_CHARS), id=entry.id))
        elif isinstance(entry, Turn) and entry.reply.text:
            remarks.append(Remark(text=clip(entry.reply.text, _REMARK_CHARS)))
    return _latest(remarks, _DM_CHARS)


def on_card(source: Thread, request_id: str) -> tuple[Remark, ...]:
    """What the card's latest revision shows, and no more: its readers may not be in its thread."""
    keys = [key for key in source.approvals.requests if key[0] == request_id]
    if not keys:
        return ()
    shown = card(source, max(keys))
    action = shown.request.action
    said = [text for _, text in shown.conversation] if shown.relayed else [shown.quote]
    lines = [shown.title, action.tool if action else "", *map(": ".join, shown.arguments), shown.explanation]
    asked = Remark(author=shown.requester, text=clip("\n\n".join(said), _THREAD_CHARS))
    return asked, Remark(text=clip("\n".join(filter(None, [*lines, shown.outcome])), _THREAD_CHARS))


def _latest(remarks: Sequence[Remark], chars: int) -> tuple[Remark, ...]:
    kept = len(remarks)
    while kept and (chars := chars - len(remarks[kept - 1].text)) >= 0:
        kept -= 1
    return tuple(remarks[kept:])
