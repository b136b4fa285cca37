"""Post and redraw messages. Each post carries a tag, so that one whose reply was lost can be found."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from sayso.adapters.slack import cards, plain_cards
from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.channels import is_dm, is_id
from sayso.adapters.slack.directory import Directory, is_user
from sayso.adapters.slack.markdown import escape
from sayso.adapters.slack.orphans import Orphans
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import RequestKey
from sayso.core.delivery.outbox import Delivery, Notice
from sayso.core.people import Person
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.adapter import Sent

_TAG = "sayso_delivery"


def tag_of(thread_id: str, delivery: Delivery) -> str:
    return digest(f"{thread_id} {delivery.id} {delivery.part}")


class Poster:
    def __init__(self, api: SlackApi, directory: Directory, orphans: Orphans) -> None:
        self._api = api
        self._directory = directory
        self._orphans = orphans

    async def send(self, thread: Thread, delivery: Delivery, content: Notice | Card) -> Sent:
        place = delivery.place
        if isinstance(content, Card):
            return await self._card(thread, delivery, content)
        if content.about:
            return await self._nudge(thread, delivery, content.text, content.about)
        # A click on the Home tab comes from no channel, so its author is told by direct message.
        if place.only_for and place.only_for != place.channel:
            where = {"channel": place.channel, "thread_ts": place.thread or None, "user": place.only_for}
            await self._api.call("chat.postEphemeral", text=escape(content.text), **where)
            return Sent()
        return await self.post(thread.id, delivery, {"text": escape(content.text), "mrkdwn": False})

    async def _card(self, thread: Thread, delivery: Delivery, card: Card) -> Sent:
        groups = await self._directory.group_ids(() if card.verdict else card.by)
        summary, bare = cards.summary(card), {"text": plain_cards.without_blocks(card), "blocks": []}

        async def draw(fields: Json) -> Sent:
            if not delivery.ref:
                return await self.post(thread.id, delivery, fields)
            channel, _, ts = delivery.ref.partition(":")
            await self._api.call("chat.update", channel=channel, ts=ts, **fields)
            return Sent(delivery.ref)

        return await self.first_taken(
            draw,
            {"text": summary, "blocks": cards.blocks(card, groups)},
            (
                {"text": summary, "blocks": plain_cards.in_plain_text(card)},
                "The card is drawn in plain text.",
            ),
            (bare, "The card only says where else to decide."),
        )

    async def first_taken(
        self, send: Callable[[Json], Awaitable[Sent]], form: Json, *plainer: tuple[Json, str]
    ) -> Sent:
        """Send `form`, or else the first plainer one that Slack can render. Each has a line for the log."""
        for fallback, otherwise in plainer:
            try:
                return await send(form)
            except SlackError as error:
                if not error.cannot_render:
                    raise
                self._api.advise(f"{error} {otherwise}")
            form = fallback
        return await send(form)

    async def _nudge(self, thread: Thread, delivery: Delivery, text: str, key: RequestKey) -> Sent:
        """Under the card, mentioning those who are awaited. In a DM, nobody else is there to mention."""
        asked, place = thread.approvals.requests[key], delivery.place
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
        if delivery.unsure and (earlier := await self.find(thread_id, delivery)).found:
            return earlier
        place, tag = delivery.place, tag_of(thread_id, delivery)
        # Slack takes a person's id for a post. Opening each DM first would allow only 50 a minute.
        if not is_user(place.channel):
            place = await self._directory.resolve(place)
        await self._orphans.prevent(place)
        posted = await self._api.call(
            "chat.postMessage",
            channel=place.channel,
            thread_ts=place.thread or None,
            unfurl_links=False,
            unfurl_media=False,
            metadata={"event_type": _TAG, "event_payload": {"id": tag}},
            **fields,
        )
        if not (is_id(place.channel) or is_user(place.channel)):
            await self._directory.channels.note_post(place.channel, posted["channel"])
        if message := posted.get("message"):
            await self._orphans.remove_if_stray(place, message | {"ts": posted["ts"]})
        return Sent(f"{posted['channel']}:{posted['ts']}")

    async def find(self, thread_id: str, delivery: Delivery) -> Sent:
        """The message that an earlier attempt posted, if there is one."""
        place, tag = await self._directory.resolve(delivery.place), tag_of(thread_id, delivery)
        otherwise = "Until then, a message whose reply is lost may be posted twice."
        async for message in self._api.own_messages(place, delivery.since, otherwise=otherwise):
            if ((message.get("metadata") or {}).get("event_payload") or {}).get("id") == tag:
                await self._orphans.remove_if_stray(place, message)
                return Sent(f"{place.channel}:{message['ts']}", found=True)
        return Sent()
