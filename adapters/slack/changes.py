"""Turn an edit or a deletion into `message_changed`, in each thread that holds the message."""

from collections.abc import Collection
from datetime import UTC, datetime

from sayso.adapters.slack import orphans, reading
from sayso.adapters.slack.api import NAME, Json
from sayso.adapters.slack.channels import is_dm
from sayso.adapters.slack.earlier import recent_dm_threads
from sayso.channels.host import Host
from sayso.core.events import MessageChanged
from sayso.core.people import Place

SUBTYPES = ("message_changed", "message_deleted")


async def on_change(host: Host, event: Json, own_ids: Collection[str]) -> None:
    before, after = event.get("previous_message") or {}, event.get("message") or {}
    # A root that has replies is not deleted, but changed into a tombstone.
    deleted = event["subtype"] == "message_deleted" or after.get("subtype") == "tombstone"
    # An unfurl, or a new reply to a root, is also a change, but of no words.
    edited = after.get("edited") and after.get("text") != before.get("text")
    message = before | after
    ts = event.get("deleted_ts") or message.get("ts")
    if not ts or message.get("bot_id") or not (deleted or edited):
        return
    change = MessageChanged(
        id=f"slack:change:{event['ts']}",
        message=reading.message_id(ts),
        text=None if deleted else reading.plain(after.get("text") or "", own_ids),
        changed_at=datetime.fromtimestamp(float(event["ts"]), UTC),
    )
    place = Place(adapter=NAME, channel=event["channel"], thread=message.get("thread_ts") or ts)
    own = place.id
    if deleted and ts == place.thread:
        await orphans.note_deletion(host, place)
    if await host.has_thread(own):
        await host.receive(own, change)
    for other in await recent_dm_threads(host, event["channel"]) if is_dm(event["channel"]) else ():
        if other.id != own and other.shows_message(change.message):
            await host.receive(other.id, change)
