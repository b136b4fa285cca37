"""The app's Home tab, with the cards that wait for one person, and its suggested prompts."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from sayso.adapters.slack import cards
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.blocks import header, line, paragraph, rich, shorten, text
from sayso.adapters.slack.halts import Halts
from sayso.adapters.slack.sign_in_links import SignInLinks
from sayso.adapters.slack.workspace import Workspace
from sayso.agent import BUILT_IN, Bot
from sayso.channels.host import Host
from sayso.core import labels
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card
from sayso.core.events import HumanResponse, UnreadableEvent
from sayso.store.catalogue import SLACK_HOMES

_MOST_WAITING = 100
_MOST_DECIDED = 10
_MOST_PROMPTS = 4
_JUDGING_SECONDS = 60.0
_PAUSES = (0.1, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
# Slack allows 100 blocks and 250 kB. The rest is for a notice, a halt, the headings and the decisions.
_CARD_BLOCKS = 82
_CARD_BYTES = 180_000
_DIVIDER = {"type": "divider"}


class Home:
    def __init__(
        self,
        host: Host,
        bot: Bot,
        api: SlackApi,
        workspace: Workspace,
        halts: Halts,
        links: SignInLinks | None,
    ) -> None:
        self.halts = halts
        self._links = links
        self._host = host
        self._store = host.store
        self._api = api
        self._workspace = workspace
        self._bot = bot

    def opened(self, event: Json) -> None:
        if event.get("tab") == "home":
            self._host.background.start(self._publish(event["user"]))
        elif event.get("tab") == "messages":
            self._host.background.start(self._suggest(event["user"], event["channel"]))

    def follow(self, thread_id: str, response: HumanResponse) -> None:
        """Draw its author's Home tab again once a stored response has had its effect."""
        self._host.background.start(self._follow(thread_id, response))

    def redraw(self, user: str, notice: str) -> None:
        """Draw the Home tab again. A `notice` says why a click on it changed nothing."""
        self._host.background.start(self._publish(user, notice=notice))

    def send_link(self, user: str) -> None:
        if self._links:
            self._host.background.start(self._links.send_to_user(user))

    async def _follow(self, thread_id: str, response: HumanResponse) -> None:
        user = response.author.id
        if not await SLACK_HOMES.at(user).get(self._store):
            return
        refusal = await self._host.refusal_of(thread_id, response.id, within=_JUDGING_SECONDS)
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            if (await self._host.view(thread_id)).is_settled:
                break
        # A click on Home comes from no channel, so its answer goes to a DM that is out of sight.
        from_home = response.reply_to.channel == user
        await self._publish(user, thread_id, notice=refusal if refusal and from_home else "")

    async def _publish(self, user: str, *just_changed: str, notice: str = "") -> None:
        await SLACK_HOMES.at(user).put(self._store, "yes")
        person, roles = await self._workspace.person(user), await self._workspace.groups_of(user)
        ids = {
            *just_changed,  # Its labels may be a moment behind.
            *await self._labelled(map(labels.awaiting, [*person.names, *roles]), _MOST_WAITING),
            *await self._labelled(map(labels.decided_by, person.names), _MOST_DECIDED),
        }
        threads = []
        for thread_id in ids:
            with suppress(UnreadableEvent):
                threads.append(await self._host.view(thread_id))
        waiting = [card for each in threads for card in each.cards_awaiting(person, roles, self._host.now())]
        waiting.sort(key=lambda card: card.expires_at)
        voted = [pair for each in threads for pair in each.cards_voted_on(person)]
        voted.sort(key=lambda pair: pair[0], reverse=True)
        groups = await self._workspace.group_ids([entry for card in waiting for entry in card.by])
        top = [paragraph(f"⚠️ {shorten(notice, 1200)}", bold=True)] if notice else []
        top += await self.halts.blocks(person, roles)
        top += self._links.blocks() if self._links else []
        blocks = [*top, *_lists(waiting, [card for _, card in voted[:_MOST_DECIDED]], groups)]
        view = {"type": "home", "blocks": blocks}
        await self._api.optional(
            "views.publish", user_id=user, view=view, otherwise="Until then, Home is empty."
        )

    async def _labelled(self, wanted: Iterable[str], most: int) -> list[str]:
        return [found for label in wanted for found, _ in await self._store.labelled(label, limit=most)]

    async def _suggest(self, user: str, channel: str) -> None:
        """Suggest prompts in a DM. They come from tools' descriptions, so only those allowed get them."""
        agent, person = self._bot.agent_for([channel]), await self._workspace.person(user)
        roles = await self._workspace.groups_of(user) if agent.allow else ()
        named = rules.is_named(person, roles, agent.allowed_people)
        if agent.allow and not (named or channel in agent.allowed_channels):
            return
        tools = self._host.tools(agent.name).values()
        offered = [tool for tool in tools if tool.name not in BUILT_IN and (person.is_member or tool.public)]
        lines = [tool.spec.description.strip().partition("\n")[0] for tool in offered]
        prompts = [
            {"title": shorten(line.rstrip("."), 70), "message": shorten(line, 300)} for line in lines if line
        ]
        if prompts:
            await self._api.optional(
                "assistant.threads.setSuggestedPrompts",
                channel_id=channel,
                prompts=prompts[:_MOST_PROMPTS],
                otherwise="Until then, no prompts are suggested.",
            )


def _lists(open_cards: Sequence[Card], decided: Sequence[Card], groups: Mapping[str, str]) -> list[Json]:
    blocks: list[Json] = []
    for shown, each in enumerate(open_cards):
        more = [*blocks, *cards.blocks(each, groups, on_home=True), _DIVIDER]
        if len(more) > _CARD_BLOCKS or len(json.dumps(more)) > _CARD_BYTES:
            blocks.append(
                paragraph(f"{len(open_cards) - shown} more will appear as you decide these.", italic=True)
            )
            break
        blocks = more
    blocks = [header("Waiting for you"), *(blocks or [paragraph("Nothing is waiting for you.", italic=True)])]
    if decided:
        blocks += [header("Your recent decisions"), *map(_decision, decided)]
    return blocks


def _decision(decided: Card) -> Json:
    request = decided.request
    subject = request.question.text if request.question else request.action.tool if request.action else ""
    arguments = ", ".join(f"{name}: {value}" for name, value in decided.arguments)
    if decided.rows or (request.action and request.action.title):
        subject, arguments = decided.subject, ""
    about = text(f" {shorten(' '.join(arguments.split()), 150)}\n")
    outcome = text(shorten(decided.outcome or decided.tally or "Counted.", 300), italic=True)
    return rich(line(text(shorten(subject or decided.asking, 150), bold=True), about, outcome))
