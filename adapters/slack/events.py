"""Turn Slack's events into Sayso's: messages, edits and deletions.

Slack waits for the acknowledgement, so nothing here calls Slack.
"""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Literal

from sayso.adapters.slack import files, handover, orphans, other_apps, parsing
from sayso.adapters.slack.api import NAME, Json, SlackApi
from sayso.adapters.slack.blocks import Pointer
from sayso.adapters.slack.history import recent_dm_threads
from sayso.adapters.slack.interactions import respond
from sayso.adapters.slack.parsing import FORWARD, Content, render
from sayso.adapters.slack.workspace import is_dm
from sayso.channels import attachments
from sayso.channels.host import Host, log
from sayso.channels.protocol import UnderCard
from sayso.core.events import MessageChanged, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import digest, is_stop, well_formed
from sayso.store.catalogue import SLACK_CARDS, CardPointer

_SPOKEN = (None, "thread_broadcast", "file_share", "me_message", "bot_message")
_LONGEST_REDELIVERY = timedelta(hours=26)
SUBTYPES = ("message_changed", "message_deleted")


async def on_event(host: Host, api: SlackApi, body: Json) -> None:
    event = body["event"]
    if event.get("type") in ("tokens_revoked", "app_uninstalled"):
        log.error(
            "Slack says %s: if the bot falls silent, reinstall it and renew SLACK_BOT_TOKEN.", event["type"]
        )
    installation = (body.get("authorizations") or [{}])[0]
    known = api.known_identity.user_id if api.known_identity else ""
    own_ids = {installation.get("user_id", ""), known} - {""}
    if event.get("type") == "agent_session_stopped":
        await _on_stop_button(host, event)
    elif _is_our_own(api, body, own_ids):
        return
    elif event.get("subtype") in SUBTYPES:
        await on_change(host, event, own_ids)
    elif event.get("type") in ("message", "app_mention") and event.get("channel") and event.get("ts"):
        await _on_message(host, body, installation, own_ids)


async def _on_stop_button(host: Host, event: Json) -> None:
    place = Place(adapter=NAME, channel=event["channel"], thread=event["thread_ts"])
    if await host.has_thread(place.id):
        ts, author = event["event_ts"], Person(id=event["user"])
        stop = MessageReceived(
            id=parsing.message_id(ts), author=author, text="stop", intent="stop", origin={"ts": ts}
        )
        await host.receive(place.id, stop)


async def _on_message(host: Host, body: Json, installation: Json, own_ids: set[str]) -> None:
    event = body["event"]
    content, channel, ts = render(event, own_ids), event["channel"], event["ts"]
    app = other_apps.origin_of(event)
    place = Place(adapter=NAME, channel=channel, thread=event.get("thread_ts") or ts)

    # An app's words may be all in its attachments. What a person forwards is not their mention.
    addressed = [content.markup, *(embed.text or "" for embed in content.embeds if app)]
    tagged = (
        event["type"] == "app_mention" or parsing.mentions("\n".join(addressed), own_ids) or is_dm(channel)
    )
    card = await SLACK_CARDS.at(f"{channel}:{place.thread}").get(host.store) if place.thread != ts else None
    if not (tagged or card or (place.thread != ts and await host.has_thread(place.id))):
        log.debug("%s: not reading %s, which is not for the bot.", place.id, ts)
        return
    if why := await _why_dropped(host, event):
        log.info("%s: not reading %s, %s.", place.id, ts, why)
        return

    text = content.text
    at_desk = card is not None and await handover.is_handover(host, card)
    aside = not tagged and (at_desk or parsing.addresses_someone(content.markup))
    if card and not (aside or app) and await _answers_the_card(host, card, place, event, content):
        return
    intent: Literal["ask", "aside", "stop"] = "stop" if is_stop(text) else "ask"
    ours = (None, installation.get("team_id"), installation.get("enterprise_id"))
    flags = {"shared": body.get("is_ext_shared_channel"), "external": event.get("user_team") not in ours}
    message = MessageReceived(
        id=parsing.message_id(ts),
        author=Person(id=app["app_user"] or app["app"] if app else event["user"]),
        text=text,
        own_words=content.own_words,
        intent="aside" if aside else intent,
        attachments=content.attachments,
        origin={
            "ts": ts,
            **files.origin_of({"files": content.files}),
            **app,
            **({"untagged": "yes"} if app and not tagged else {}),
            **(UnderCard(card, at_desk).as_origin() if card else {}),
            **{flag: "yes" for flag, value in flags.items() if value and installation},
        },
    )
    stops_the_dm = intent == "stop" and is_dm(channel) and place.thread == ts
    for thread_id in (stops_the_dm and await _at_work(host, channel)) or [place.id]:
        await host.receive(thread_id, message)


async def _answers_the_card(
    host: Host, card: CardPointer, place: Place, event: Json, content: Content
) -> bool:
    """Store a reply under a question's card as its answer. Return False under any other card."""
    pointer, user = Pointer(**card.model_dump()), event["user"]
    request = (await host.view(pointer.thread)).request(pointer.key)
    if request is None or request.question is None:
        return False
    pointer.reply_to = place.model_copy(update={"only_for": user})
    unread = len(event.get("files") or ()) + sum(each.name == FORWARD for each in content.embeds)
    text = attachments.as_answer(content.text, request.question, unread)
    await respond(host, pointer, user, "answer", delivery=event["ts"], text=text, own_words=content.own_words)
    return True


def _is_our_own(api: SlackApi, body: Json, own_ids: set[str]) -> bool:
    """Return whether an event is about a message that this very bot posted."""
    event = body["event"]
    message = (event.get("previous_message") or {}) | (event.get("message") or {}) or event
    if message.get("user"):
        return message["user"] in own_ids
    ours = {api.known_identity and api.known_identity.bot_id, body.get("api_app_id")} - {None}
    return bool(ours & {message.get("bot_id"), message.get("app_id")})


async def _why_dropped(host: Host, event: Json) -> str:
    if event.get("subtype") not in _SPOKEN:
        return f"which is Slack's notice of a {event['subtype']}"
    if event.get("user") in parsing.SYSTEM_USERS or not (event.get("user") or event.get("bot_id")):
        return "which is from Slack itself"
    return "which is a second copy" if await _is_second_copy(host, event) else ""


async def _is_second_copy(host: Host, event: Json) -> bool:
    """Return whether this send has come before under another timestamp, as Slack's sometimes do."""
    if not event.get("client_msg_id"):
        return False
    send = " ".join(
        event.get(field) or "" for field in ("client_msg_id", "channel", "thread_ts", "user", "text")
    )
    window = f"slack:{digest(well_formed(send))}"
    return await host.store.count(window, "first", {event["ts"]: 1}, keep=_LONGEST_REDELIVERY) != [1]


async def _at_work(host: Host, channel: str) -> list[str]:
    """Return the threads of a DM that are running, which is what a bare "stop" there is meant for."""
    return [thread.id for thread in await recent_dm_threads(host, channel) if thread.is_running]


async def on_change(host: Host, event: Json, own_ids: Collection[str]) -> None:
    """Store an edit, a deletion or a late preview in each thread that holds the message."""
    before, after = event.get("previous_message") or {}, event.get("message") or {}
    # A root that has replies is not deleted, but changed into a tombstone.
    deleted = event["subtype"] == "message_deleted" or after.get("subtype") == "tombstone"
    message = before | after
    ts = event.get("deleted_ts") or message.get("ts")
    old, new = render(before, own_ids), render(after, own_ids)
    # An app's update is not always marked as an edit. A new reply to a root is a change of nothing.
    edited = bool(deleted or after.get("edited") or (before and after.get("bot_id") and new.text != old.text))
    if not ts or not (deleted or (edited and new.text != old.text) or new.embeds != old.embeds):
        return
    change = MessageChanged(
        id=f"slack:change:{event['ts']}",
        message=parsing.message_id(ts),
        text=None if deleted else new.text,
        changed_at=datetime.fromtimestamp(float(event["ts"]), UTC),
        own_words=None if deleted else new.own_words,
        embeds=None if deleted else new.embeds,
        edited=edited,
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
