"""Post answers, cards and notices. Each post carries a tag, so that one whose reply was lost can be found."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from sayso.adapters.slack import cards, files, handover, interactions
from sayso.adapters.slack.answers import lay_out
from sayso.adapters.slack.api import NAME, Json, SlackApi, SlackError, SlackRefusal
from sayso.adapters.slack.blocks import shorten
from sayso.adapters.slack.markdown import escape, inert
from sayso.adapters.slack.orphans import Orphans
from sayso.adapters.slack.workspace import Workspace, is_dm, is_id, is_user
from sayso.channels.host import Host
from sayso.channels.protocol import DetailedPost, Post, SentCard
from sayso.channels.streams import Stream
from sayso.core.approvals.cards import Card
from sayso.core.people import Person, Place
from sayso.store.catalogue import SLACK_CARDS, CardPointer

_TAG = "sayso_delivery"
_NOTIFICATION_BYTES = 3_900


def answer_fields(post: DetailedPost) -> Json:
    """Return one part of an answer as Slack's message fields, with feedback buttons under the last."""
    # Defused after splitting, because a cut can itself put a token at the start of a word.
    blocks, text = lay_out(post.text)
    if post.attempt:
        blocks += [*handover.under_answer(post), interactions.feedback_block(post.log, post.attempt)]
    return {"text": shorten(text, _NOTIFICATION_BYTES), "blocks": blocks}


class Poster:
    """Sends posts. A post's id is `CHANNEL:TS`, or empty if nothing can refer to it later."""

    def __init__(self, host: Host, api: SlackApi, workspace: Workspace) -> None:
        self._host = host
        self._api = api
        self._workspace = workspace
        self._orphans = Orphans(host, api)

    async def send(self, post: DetailedPost) -> str:
        if post.card:
            return await self._card(post, post.card)
        if post.files:
            return await self._file(post)
        if post.markdown:
            return await self._answer(post)
        if post.quote:
            plain = {"text": escape(inert(post.text)), "mrkdwn": False}
            otherwise = "A message that is passed on to staff is posted as plain text."
            return await self._first_rendered(
                partial(self._post, post), handover.quoted(post.quote), (plain, otherwise)
            )
        if post.reminder:
            return await self._reminder(post, post.follows) if post.follows else ""
        # A click on the Home tab comes from no channel, so its author is told by direct message.
        if post.person and post.person != post.channel:
            where = {"channel": post.channel, "thread_ts": post.thread or None, "user": post.person}
            await self._api.call("chat.postEphemeral", text=escape(inert(post.text)), **where)
            return ""
        return await self._post(post, {"text": escape(post.text), "mrkdwn": False})

    async def announce(self, channel: str, text: str) -> None:
        place = await self._workspace.resolve(Place(adapter=NAME, channel=channel))
        plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        await self._api.call("chat.postMessage", channel=place.channel, text=escape(text), **plain)

    async def find_card(self, post: DetailedPost) -> str:
        return await self._note_card(post, await self._find(post))

    async def _card(self, post: DetailedPost, card: Card) -> str:
        groups = await self._workspace.group_ids(() if card.verdict else card.by)
        summary, bare = cards.summary(card), {"text": cards.without_blocks(card), "blocks": []}

        async def draw(fields: Json) -> str:
            if not post.replaces:
                return await self._note_card(post, await self._post(post, fields))
            channel, _, ts = post.replaces.partition(":")
            await self._api.call("chat.update", channel=channel, ts=ts, **fields)
            return post.replaces

        return await self._first_rendered(
            draw,
            {"text": summary, "blocks": cards.blocks(card, groups)},
            ({"text": summary, "blocks": cards.in_plain_text(card)}, "The card is drawn in plain text."),
            (bare, "The card only says where else to decide."),
        )

    async def _note_card(self, post: DetailedPost, post_id: str) -> str:
        """Remember which request a top-level card is for, so that replies to it can be heard."""
        if post_id and post.card and not post.thread:
            request = post.card.request
            pointer = CardPointer(thread=post.card.thread_id, request=request.id, revision=request.revision)
            await self._host.retry_store(partial(SLACK_CARDS.at(post_id).put, self._host.store, pointer))
        return post_id

    async def _answer(self, post: DetailedPost) -> str:
        blocks, text = lay_out(post.text)
        is_markdown = [block["type"] for block in blocks] == ["markdown"]
        return await self._first_rendered(
            partial(self._post, post),
            answer_fields(post),
            (
                {"markdown_text": blocks[0]["text"]} if is_markdown else {"blocks": blocks},
                "An answer whose blocks Slack refuses is posted without feedback buttons.",
            ),
            ({"text": text}, "An answer that Slack cannot render is posted as plain text."),
        )

    async def _file(self, post: DetailedPost) -> str:
        try:
            await files.upload(self._host, self._api, await self._workspace.resolve(place_of(post)), post)
        except SlackRefusal as error:
            if error.lacks_parent:
                raise
            self._api.advise(f"{error} A file that cannot be sent is named instead.")
            words = escape(f"I could not attach {shorten(post.files[0].name, 200)}.")
            return await self._post(post, {"text": words, "mrkdwn": False})
        return ""

    async def _first_rendered(
        self, send: Callable[[Json], Awaitable[str]], form: Json, *plainer: tuple[Json, str]
    ) -> str:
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

    async def _reminder(self, post: DetailedPost, above: SentCard) -> str:
        """Post under the card, mentioning those who are awaited. In a DM, nobody else is there to mention."""
        card, (channel, _, ts) = above.card, above.id.partition(":")
        if await self._is_dm_of(channel, card.approvers):
            return ""
        voted = {name for person in card.approvers for name in person.names}
        awaited = [] if is_dm(channel) else [entry for entry in card.by if entry not in voted]
        mentions = cards.mention(awaited, await self._workspace.group_ids(awaited))
        under = replace(post, channel=channel, thread=post.thread or ts)
        return await self._post(under, {"text": f"{mentions} {escape(post.text)}".strip()})

    async def _is_dm_of(self, channel: str, people: Sequence[Person]) -> bool:
        users = [person.id for person in people if is_user(person.id)]
        return is_dm(channel) and channel in [await self._workspace.dm(user) for user in users]

    async def _post(self, post: DetailedPost, fields: Json) -> str:
        if post.retry and (earlier := await self._find(post)):
            return earlier
        place = place_of(post)
        # Slack takes a person's id for a post. Opening each DM first would allow only 50 a minute.
        if not is_user(place.channel):
            place = await self._workspace.resolve(place)
        await self._orphans.prevent(place)
        posted = await self._api.call(
            "chat.postMessage",
            channel=place.channel,
            thread_ts=place.thread or None,
            unfurl_links=False,
            unfurl_media=False,
            metadata={"event_type": _TAG, "event_payload": {"id": post.key}},
            **fields,
        )
        if not (is_id(place.channel) or is_user(place.channel)):
            await self._workspace.channels.note_post(place.channel, posted["channel"])
        if message := posted.get("message"):
            await self._orphans.remove_if_stray(place, message | {"ts": posted["ts"]})
        return f"{posted['channel']}:{posted['ts']}"

    async def _find(self, post: DetailedPost) -> str:
        """Return the id of the message that an earlier attempt posted, if there is one."""
        place = await self._workspace.resolve(place_of(post))
        otherwise = "Until then, a message whose reply is lost may be posted twice."
        async for message in self._api.own_messages(place, post.since, otherwise=otherwise):
            if ((message.get("metadata") or {}).get("event_payload") or {}).get("id") == post.key:
                await self._orphans.remove_if_stray(place, message)
                return f"{place.channel}:{message['ts']}"
        return ""


def place_of(post: Post | Stream) -> Place:
    return Place(adapter=NAME, channel=post.channel, thread=post.thread)
