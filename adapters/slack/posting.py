"""Post and redraw messages. Each post carries a tag, so that one whose reply was lost can be found."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sayso.adapters.slack import cards
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.channels import is_dm
from sayso.adapters.slack.directory import Directory, is_user
from sayso.adapters.slack.markdown import escape
from sayso.core.asked import RequestKey
from sayso.core.cards import Card
from sayso.core.outbox import Delivery, Notice
from sayso.core.people import Person, Place
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.adapter import Sent

_TAG = "sayso_delivery"


def tag_of(thread_id: str, delivery: Delivery) -> str:
    return digest(f"{thread_id} {delivery.id} {delivery.part}")


class Poster:
    def __init__(self, api: SlackApi, directory: Directory) -> None:
        self._api = api
        self._directory = directory

    async def send(self, thread: Thread, delivery: Delivery, content: Notice | Card) -> Sent:
        place = delivery.place
        if isinstance(content, Card):
            groups = await self._directory.group_ids(() if content.verdict else content.by)
            fields = {"text": cards.summary(content), "blocks": cards.blocks(content, groups)}
            if delivery.ref:
                channel, _, ts = delivery.ref.partition(":")
                await self._api.call("chat.update", channel=channel, ts=ts, **fields)
                return Sent(delivery.ref)
            return await self.post(thread.id, delivery, fields)
        if content.about:
            return await self._nudge(thread, delivery, content.text, content.about)
        # A click on the Home tab comes from no channel, so its author is told by direct message.
        if place.only_for and place.only_for != place.channel:
            where = {"channel": place.channel, "thread_ts": place.thread or None, "user": place.only_for}
            await self._api.call("chat.postEphemeral", text=escape(content.text), **where)
            return Sent()
        return await self.post(thread.id, delivery, {"text": escape(content.text), "mrkdwn": False})

    async def _nudge(self, thread: Thread, delivery: Delivery, text: str, key: RequestKey) -> Sent:
        """Under the card, mentioning those who are awaited. In a DM, nobody else is there to mention."""
        asked, place = thread.requests[key], delivery.place
        shown = next(
            (each for each in thread.outbox.values() if (each.content, each.place) == (key, place)), None
        )
        if asked.closure or shown is None:
            return Sent()
        channel, _, ts = shown.ref.partition(":")
        if await self._is_dm_of(channel, asked.approvers):
            return Sent()
        voted = {name for person in asked.approvers for name in person.names}
        awaited = [] if is_dm(channel) else [entry for entry in asked.by if entry not in voted]
        under = replace(
            delivery, place=place.model_copy(update={"channel": channel, "thread": place.thread or ts})
        )
        words = f"{cards.mention(awaited, await self._directory.group_ids(awaited))} {escape(text)}".strip()
        return await self.post(thread.id, under, {"text": words})

    async def _is_dm_of(self, channel: str, people: Sequence[Person]) -> bool:
        users = [person.id for person in people if is_user(person.id)]
        return is_dm(channel) and channel in [await self._directory.dm(user) for user in users]

    async def post(self, thread_id: str, delivery: Delivery, fields: Json) -> Sent:
        place, tag = delivery.place, tag_of(thread_id, delivery)
        # Slack takes a person's id for a post. Opening each DM first would allow only 50 a minute.
        if delivery.unsure or not is_user(place.channel):
            place = await self._directory.resolve(place)
        if delivery.unsure and (ts := await self._find(place, delivery.since, tag)):
            return Sent(f"{place.channel}:{ts}", found=True)
        posted = await self._api.call(
            "chat.postMessage",
            channel=place.channel,
            thread_ts=place.thread or None,
            unfurl_links=False,
            unfurl_media=False,
            metadata={"event_type": _TAG, "event_payload": {"id": tag}},
            **fields,
        )
        return Sent(f"{posted['channel']}:{posted['ts']}")

    async def _find(self, place: Place, since: datetime, tag: str) -> str | None:
        otherwise = "Until then, a message whose reply is lost may be posted twice."
        async for message in self._api.own_messages(place, since, otherwise=otherwise):
            if ((message.get("metadata") or {}).get("event_payload") or {}).get("id") == tag:
                return str(message["ts"])
        return None
