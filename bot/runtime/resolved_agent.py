"""An agent with its model, tools and prompt resolved, ready to run, and the resources that its tools need."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from operator import is_
from typing import Any

from sayso.agent import MAX_TOOLS, Agent, Bot, Gateway
from sayso.core.events import HookPoint
from sayso.models.protocol import ModelClient
from sayso.prompts.library import Prompts
from sayso.runtime.built_ins import built_ins
from sayso.runtime.limits import Limits
from sayso.runtime.oauth.accounts import Accounts, servers_of
from sayso.runtime.request_builder import RequestBuilder
from sayso.store.protocol import Store
from sayso.tools.knowledge import Knowledge
from sayso.tools.mcp import MCP
from sayso.tools.tool import OpenToolset, Tool, Toolset

log = logging.getLogger("sayso")


@dataclass(frozen=True)
class Resources:
    """What a worker keeps open for its lifetime: the app's `ctx.deps`, and its toolsets."""

    deps: Any = None
    toolsets: Mapping[int, OpenToolset] = field(default_factory=dict)
    """The open toolsets, by the `id` of their definitions."""
    has_sign_in: bool = False
    """People sign in to one of them."""


@asynccontextmanager
async def open_resources(
    bot: Bot,
    store: Store | None = None,
    public_url: str = "http://127.0.0.1:3000",
    *,
    working: bool = True,
    limits: Limits | None = None,
) -> AsyncIterator[Resources]:
    """Enter the bot's lifespan, and open every toolset. With no worker, open only the proxied servers.

    Without a store, a server that has `auth` gives no tools.
    """
    used = [each for agent in bot.agents.values() for each in agent.toolsets]
    toolsets: dict[int, Toolset] = {id(each): each for each in (used if working else bot.proxied.values())}
    taken = {name for agent in bot.agents.values() for name in (*agent.built_in_names, *agent.tool_names)}
    async with AsyncExitStack() as stack:
        deps = await stack.enter_async_context(bot.lifespan()) if bot.lifespan and working else None
        # Side by side, since each may wait a while for its server.
        opening = (
            stack.enter_async_context(_open(each, taken, store, public_url, limits))
            for each in toolsets.values()
        )
        opened = dict(zip(toolsets, await asyncio.gather(*opening), strict=True))
        yield Resources(deps, opened, has_sign_in=bool(servers_of(bot)))


def _open(
    toolset: Toolset, taken: set[str], store: Store | None, public_url: str, limits: Limits | None
) -> AbstractAsyncContextManager[OpenToolset]:
    if isinstance(toolset, Knowledge):
        return toolset.open(taken=taken, limits=limits)
    if not (isinstance(toolset, MCP) and toolset.auth and store):
        return toolset.open(taken=taken)
    # The SDK takes about a second to import.
    from sayso.runtime.oauth.client import OAuth
    from sayso.runtime.oauth.personal import PersonalServer
    from sayso.runtime.oauth.shared import SharedServer

    kind = PersonalServer if toolset.auth == "person" else SharedServer
    return kind(OAuth(Accounts(toolset, store, public_url)), taken).running()


class ResolvedAgent:
    """An agent's definition, joined to this process's model, toolsets and limits."""

    def __init__(
        self, agent: Agent, model: ModelClient, bot: Bot, resources: Resources, limits: Limits
    ) -> None:
        self.definition = agent
        self.model = model
        self.render = Prompts(agent.templates)
        self.context_tokens = agent.context_tokens or limits.context_tokens
        # No one result may take more than about an eighth of the context.
        self.result_chars = min(limits.shown_result_chars, self.context_tokens // 2)
        self._toolsets = [resources.toolsets.get(id(toolset)) for toolset in agent.toolsets]
        self._hooks = (bot.hooks, agent.hooks)
        self._wrap = bot.wrapped
        self._built_ins = [] if isinstance(agent, Gateway) else built_ins(agent, bot, self.render)
        self._listed: list[Any] | None = None
        self._tools: dict[str, Tool[..., Any]] = {}
        self._builders: dict[tuple[str, ...], RequestBuilder] = {}

    @property
    def tools(self) -> dict[str, Tool[..., Any]]:
        """The agent's own and built-in tools, by name. They are rebuilt when a toolset's list changes."""
        lists = self._tool_lists()
        if self._listed is None or not all(map(is_, lists, self._listed)):
            own = [*self.definition.functions, *(tool for tools in lists for tool in tools or ())]
            agent = self.definition
            room = (
                len(own)
                if isinstance(agent, Gateway)
                else MAX_TOOLS - len(agent.helpers) - bool(agent.hand_to)
            )
            if left_out := [tool.name for tool in own[room:]]:
                log.warning(
                    "%s has too many tools, so it goes without %s: use `include`.", agent.name, left_out
                )
            self._tools = {tool.name: tool for tool in (*map(self._wrap, own[:room]), *self._built_ins)}
            self._listed, self._builders = lists, {}
        return self._tools

    def hooks(self, point: HookPoint) -> list[tuple[Callable[..., Any], float]]:
        """Return the bot's hooks for one point and then the agent's, each with its timeout."""
        return [(function, hooks.timeout) for hooks in self._hooks for function in hooks.at(point)]

    def request_builder(self, model: ModelClient) -> RequestBuilder:
        """Return the builder of this agent's requests to `model`.

        It is cached, because a new builder would render and encode the whole history again.
        """
        tools, key = self.tools, (model.name, model.api, model.dialect.model_dump_json())
        if key not in self._builders:
            specs = [tool.spec for tool in tools.values()]
            self._builders[key] = RequestBuilder.of(
                self.definition, model, specs, result_chars=self.result_chars
            )
        return self._builders[key]

    @property
    def is_incomplete(self) -> bool:
        """Whether a toolset has yet to list its tools, so that a missing tool may still appear."""
        return None in self._tool_lists()

    def _tool_lists(self) -> list[Sequence[Tool[..., Any]] | None]:
        return [toolset.tools if toolset else None for toolset in self._toolsets]
