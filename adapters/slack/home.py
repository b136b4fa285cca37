"""Keep a person's two tabs of the app up to date, after the acknowledgement."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from sayso.adapters.slack import home_view
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.directory import Workspace
from sayso.adapters.slack.kit import Pointer, shorten
from sayso.agent import BUILT_IN, Bot
from sayso.channels.host import Host
from sayso.core import labels
from sayso.core.approvals import rules
from sayso.core.events import UnreadableEvent
from sayso.store.catalogue import SLACK_HOMES

_MOST_WAITING = 100
_MOST_DECIDED = 10
_MOST_PROMPTS = 4
_PAUSES = (0.1, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class Home:
    def __init__(self, host: Host, bot: Bot, api: SlackApi, workspace: Workspace) -> None:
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

    def follow(self, user: str, value: str | None) -> None:
        """Draw the Home tab again once the click that carried `value` has had its effect."""
        if pointer := Pointer.read(value):
            self._host.background.start(self._follow(user, pointer.thread))

    async def _follow(self, user: str, thread_id: str) -> None:
        if not await SLACK_HOMES.at(user).get(self._store):
            return
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            if (await self._host.view(thread_id)).is_settled:
                break
        await self._publish(user, thread_id)

    async def _publish(self, user: str, *just_changed: str) -> None:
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
        view = home_view.view(waiting, [card for _, card in voted[:_MOST_DECIDED]], groups)
        await self._api.optional(
            "views.publish", user_id=user, view=view, otherwise="Until then, Home is empty."
        )

    async def _labelled(self, wanted: Iterable[str], most: int) -> list[str]:
        return [found for label in wanted for found, _ in await self._store.labelled(label, limit=most)]

    async def _suggest(self, user: str, channel: str) -> None:
        """A prompt is the first line of a tool's description, so only those who may use it get one."""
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
