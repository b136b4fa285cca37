"""What an app defines: an agent, and optionally the bot around it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from sayso.callers import Caller
from sayso.channels.protocol import ChatAdapter
from sayso.core.addresses import is_phone, is_room
from sayso.core.approvals import handover
from sayso.core.calls.rules import WITHDRAW_TOOL
from sayso.core.context.transcript import Rewrite
from sayso.core.runs.budget import Budget
from sayso.decoding import read_settings
from sayso.models.definition import Model
from sayso.prompts.library import overridden
from sayso.tools import questions
from sayso.tools.approval import Approval, People, approver_list
from sayso.tools.hooks import Hooks
from sayso.tools.knowledge.toolset import Knowledge, check_nesting
from sayso.tools.mcp import MCP
from sayso.tools.policies import policy_tool
from sayso.tools.tool import Tool, Toolset, check_name
from sayso.triggers import Schedule, Webhook

BUILT_IN = (
    WITHDRAW_TOOL,
    questions.NAME,
    "fetch_result",
    "sleep",
    "hand_off",
    "remember",
    "recall",
    "forget",
)
MAX_TOOLS = 128 - len(BUILT_IN)
"""Providers refuse more than 128."""

_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+")


@dataclass(frozen=True)
class Agent:
    """A prompt and the tools that go with it.

    Args:
        prompt: The instructions, or the `Path` of a file that holds them.
        description: What it is for, as another agent should know it.
        tools: Functions with `@tool`, `MCP` servers, `Knowledge` folders, pipelines, and local or `A2A`
            agents to give tasks to.
        model: A model's name, or a `Model` with its own provider and options. By default, `SAYSO_MODEL`.
        transcript: "native", "xml", or a function from the native messages to those that are sent.
        allow: The people, `@group`s and channels that may use it. Any one entry is enough. By default, all.
        may_ask: Whom it may put questions to, besides the requester.
        escalate_to: Who decides when a budget is spent or errors repeat. By default, the default approvers.
        handoffs: The agents that it may pass a conversation to, or their names.
        hand_to: The people to whom it may hand a conversation over, and optionally the `#channel` where they
            work. An `Approval` sets `by`, `post_to`, `remind`, `escalate` and `expires` in full.
        output: A pydantic model that each final answer must fit.
        memory: Lets it remember things between threads.
        prompts: A folder of `.jinja` files that take the place of Sayso's own.
        context_tokens: What the model's context holds. By default, `SAYSO_CONTEXT_TOKENS`.
        stop_on_failure: When a side effect is rejected, expires or fails, the later side effects of other
            tools in the same reply are withdrawn, and the model decides again.
    """

    takes_messages: ClassVar[bool] = True

    name: str
    _: KW_ONLY
    prompt: str | Path = ""
    description: str = ""
    tools: Sequence["Tool[..., Any] | Toolset | Agent"] = ()
    model: str | Model | None = None
    budget: Budget = field(default_factory=Budget)
    transcript: Literal["native", "xml"] | Rewrite = "native"
    allow: Sequence[str] = ()
    may_ask: People = ()
    escalate_to: People = ()
    handoffs: Sequence["Agent | str"] = ()
    hand_to: People | Approval = ()
    output: type[BaseModel] | None = None
    hooks: Hooks = field(default_factory=Hooks)
    memory: bool = False
    prompts: str | Path | None = None
    context_tokens: int | None = None
    stop_on_failure: bool = False

    def __post_init__(self) -> None:
        self._check_tools()
        if not isinstance(self.model, str | Model | None):
            raise TypeError(
                f"Agent(model=) takes a name or a sayso.Model, not a {type(self.model).__name__}."
            )
        if self.transcript not in ("native", "xml") and not callable(self.transcript):
            raise ValueError(f'transcript={self.transcript!r} must be "native", "xml" or a function.')
        if isinstance(self.prompt, Path):
            if not self.prompt.is_file():
                raise ValueError(f"The prompt file {self.prompt} does not exist: check its path.")
            read_settings(self.prompt)  # A wrong encoding must stop start-up.
        if isinstance(self.allow, str):
            raise TypeError(f"Agent(allow=) takes a list, such as [{self.allow!r}].")
        for people in (self.allowed_people, self.may_ask, self.escalate_to):
            approver_list(people)
        if isinstance(self.handoffs, str) or not all(isinstance(to, Agent | str) for to in self.handoffs):
            raise TypeError("Agent(handoffs=) takes a list of agents, or of their names.")
        if self.output and not (isinstance(self.output, type) and issubclass(self.output, BaseModel)):
            raise TypeError(f"Agent(output=) takes a subclass of pydantic's BaseModel, not {self.output!r}.")
        if not isinstance(self.hooks, Hooks):
            raise TypeError("Agent(hooks=) takes a Hooks, such as Hooks(before_tool=my_function).")
        if self.context_tokens is not None and self.context_tokens < 2000:
            raise ValueError(f"context_tokens={self.context_tokens} is too few: it must be at least 2000.")
        self.templates, self.handover_policy  # noqa: B018 (a fault in either must stop start-up)

    def _check_tools(self) -> None:
        for tool in self.tools:
            if not isinstance(tool, Tool | Toolset | Agent):
                raise TypeError(f"{getattr(tool, '__name__', tool)!r} is not a tool: decorate it with @tool.")
        for helper in self.helpers:
            check_name(helper.name)
        for name, count in Counter([*self.built_in_names, *(tool.name for tool in self.tools)]).items():
            if count > 1:
                is_folder = any(isinstance(each, Knowledge) and each.name == name for each in self.tools)
                remedy = "give the Knowledge a `name`" if is_folder else "rename one"
                raise ValueError(
                    f"Agent {self.name} has two tools called {name}, counting built-ins: {remedy}."
                )
        if len(self.tools) > MAX_TOOLS:
            raise ValueError(f"Agent {self.name} has {len(self.tools)} tools: keep it to {MAX_TOOLS}.")

    @cached_property
    def templates(self) -> dict[str, str]:
        return overridden(Path(self.prompts) if self.prompts else None)

    @cached_property
    def handover_policy(self) -> Approval | None:
        """Who takes a conversation over, where, and how they are chased."""
        given = self.hand_to
        if not given:
            return None
        if not isinstance(given, Approval):
            entries = [entry.strip() for entry in (given.split(",") if isinstance(given, str) else given)]
            rooms = [entry for entry in entries if is_room(entry)]
            if rooms[1:]:
                raise ValueError(f"Agent(hand_to=) has {len(rooms)} channels: keep one.")
            people = [entry for entry in entries if entry not in rooms]
            _check_staff(approver_list(people))
            return Approval(by=people or None, post_to=next(iter(rooms), None))
        _check_staff(given.named)
        kept = {name: getattr(given, name) for name in ("by", "post_to", "remind", "escalate", "expires")}
        if callable(given.by) or given != Approval(**kept):
            raise ValueError(f"Agent(hand_to=Approval()) takes only {', '.join(kept)}, and no function.")
        return given

    def staff(self, default: Sequence[str]) -> tuple[str, ...]:
        """Return all who may come to hold a conversation: at first, or after a long wait."""
        policy = self.handover_policy
        if policy is None or callable(policy.by):
            return ()
        later = () if policy.escalate else approver_list(self.escalate_to) or default
        return tuple(dict.fromkeys([*(approver_list(policy.by) or default), *policy.named, *later]))

    @property
    def built_in_names(self) -> tuple[str, ...]:
        """The names that its own tools cannot have."""
        return (*BUILT_IN, handover.TOOL) if self.hand_to else BUILT_IN

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in self.tools if isinstance(tool, Tool | Agent)]

    @property
    def helpers(self) -> list["Agent"]:
        """The agents and pipelines among its tools."""
        return [tool for tool in self.tools if isinstance(tool, Agent)]

    @property
    def handoff_names(self) -> list[str]:
        return [to if isinstance(to, str) else to.name for to in self.handoffs]

    @property
    def functions(self) -> list[Tool[..., Any]]:
        """The tools that are known before a worker starts."""
        return [tool for tool in self.tools if isinstance(tool, Tool)]

    @property
    def toolsets(self) -> list[Toolset]:
        return [tool for tool in self.tools if isinstance(tool, Toolset)]

    @property
    def allowed_people(self) -> tuple[str, ...]:
        return approver_list([entry for entry in self.allow if not is_room(entry)])

    @property
    def allowed_channels(self) -> tuple[str, ...]:
        return tuple(_folded(entry) for entry in self.allow if is_room(entry))


class Gateway(Agent):
    """Holds tools that other programs call. It has no model, and nobody talks to it."""

    takes_messages = False

    def _check_tools(self) -> None:
        """No model is shown them, so no model's limits hold."""


POLICIES = "gateway:policies"
"""The name of the `Gateway` that holds the named policies."""
NO_AGENT = Gateway("gateway")


def proxy_of(server: str) -> str:
    """Return the name of the `Gateway` that holds a proxied server's tools."""
    return f"gateway:mcp:{server}"


@dataclass(frozen=True)
class Bot:
    """The default agent, with what it needs at run time.

    Args:
        agent: Without one, the bot is only a gateway for its `callers`, and needs no model.
        routes: The agent for a Slack channel (an id or `#name`), or for mail to an address.
        adapters: Channels of your own.
        lifespan: An async context manager function, entered once by each worker. It yields `ctx.deps`.
        hooks: Hooks for every agent and child. They run before the agent's own.
        policies: Named rules under which other programs ask. Their callbacks take the keys of `details`.
        callers: The programs that have their own tokens.
    """

    agent: Agent = NO_AGENT
    _: KW_ONLY
    routes: Mapping[str, Agent] = field(default_factory=dict)
    schedules: Sequence[Schedule] = ()
    webhooks: Sequence[Webhook] = ()
    adapters: Sequence[ChatAdapter] = ()
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    hooks: Hooks = field(default_factory=Hooks)
    policies: Mapping[str, Approval] = field(default_factory=dict)
    callers: Sequence[Caller] = ()
    _wrap: Callable[[Tool[..., Any]], Tool[..., Any]] = field(default=lambda tool: tool, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.hooks, Hooks):
            raise TypeError("Bot(hooks=) takes a Hooks, such as Hooks(before_tool=my_function).")
        for agent in (self.agent, *self.routes.values()):
            if not isinstance(agent, Agent):
                raise TypeError(f"Bot takes an Agent, not {type(agent).__name__}.")
        if not isinstance(self.policies, Mapping):
            raise TypeError('Bot(policies=) goes by name, such as {"deploy": Approval(by="@release")}.')
        if not (isinstance(self.callers, list | tuple) and all(isinstance(c, Caller) for c in self.callers)):
            raise TypeError('Bot(callers=) takes a list, such as [Caller("ci", token=...)].')
        if taken := self.policies.keys() & BUILT_IN:
            raise ValueError(f"The policy {min(taken)} has the name of a built-in tool: rename it.")
        if self.agent is NO_AGENT and not (self.policies or self.callers):
            raise TypeError("Bot takes an Agent, or the `policies` and `callers` of a gateway.")
        for agent in self.agents.values():
            for name in agent.handoff_names:
                if name not in self.agents:
                    raise ValueError(
                        f"{agent.name} hands off to {name}, which is none of: {', '.join(self.agents)}."
                    )
        handed = (self.agents[name] for agent in self.agents.values() for name in agent.handoff_names)
        for agent in (self.agent, *self.routes.values(), *handed):
            if not (agent.takes_messages or agent is NO_AGENT):
                raise TypeError(f"{agent.name} cannot hold a conversation: put it in an agent's tools.")
        for triggers in (self.schedules, self.webhooks):
            for name, count in Counter(trigger.name for trigger in triggers).items():
                if count > 1:
                    raise ValueError(f"Two schedules, or two webhooks, are called {name}: rename one.")
        for place in self.routes:
            if not (is_room(place) or _ADDRESS.fullmatch(place)):
                raise ValueError(f"{place!r} is not a route: use a #channel, a channel id or an address.")
        self._check_callers()
        check_nesting(self.knowledge)

    def _check_callers(self) -> None:
        if len({caller.name for caller in self.callers}) < len(self.callers):
            raise ValueError("Two callers have the same name: rename one.")
        if len({caller.token for caller in self.callers}) < len(self.callers):
            raise ValueError("Two callers have the same token: give each its own.")
        talking = [name for name, agent in self.agents.items() if agent.takes_messages]
        for caller in self.callers:
            listed = (("policies", caller.policies, self.policies), ("agents", caller.agent_names, talking))
            for option, names, known in listed:
                for name in (name for name in names if name not in known):
                    has = ", ".join(known) or "none"
                    raise ValueError(f"{caller.name} has {name!r} in its `{option}`, and the bot has: {has}.")

    @cached_property
    def proxied(self) -> dict[str, MCP]:
        """The servers that some caller may use, by name."""
        found: dict[str, MCP] = {}
        for server in (server for caller in self.callers for server in caller.proxy):
            if found.setdefault(server.name, server) is not server:
                raise ValueError(
                    f"Two proxied servers are called {server.name}: share one MCP, or rename one."
                )
        return found

    @property
    def knowledge(self) -> list[Knowledge]:
        """The folders that its agents search."""
        toolsets = (each for agent in self.agents.values() for each in agent.toolsets)
        return list(dict.fromkeys(each for each in toolsets if isinstance(each, Knowledge)))

    @property
    def own_agents(self) -> dict[str, Agent]:
        """The agents and pipelines that the app itself defines, by name."""
        return {name: agent for name, agent in self.agents.items() if not isinstance(agent, Gateway)}

    @property
    def needs_model(self) -> bool:
        return bool(self.own_agents)

    @property
    def model_secrets(self) -> list[str]:
        models = (agent.model for agent in self.agents.values())
        return [secret for model in models if isinstance(model, Model) for secret in model.secrets]

    @cached_property
    def agents(self) -> dict[str, Agent]:
        """Every agent that the bot can reach through routes, tools, handoffs and callers, by name."""
        found: dict[str, Agent] = {}
        waiting = [self.agent, *self.routes.values()]
        waiting += [each for caller in self.callers for each in caller.agents if isinstance(each, Agent)]
        waiting += [Gateway(proxy_of(name), tools=[server]) for name, server in self.proxied.items()]
        if self.policies:
            waiting.append(Gateway(POLICIES, tools=[policy_tool(*named) for named in self.policies.items()]))
        for agent in waiting:
            if agent.name not in found:
                waiting += [*agent.helpers, *(to for to in agent.handoffs if isinstance(to, Agent))]
            if found.setdefault(agent.name, agent) is not agent:
                raise ValueError(
                    f"Two agents are called {agent.name}: rename one, for the log knows them by name."
                )
        return found

    @cached_property
    def has_untrusted(self) -> bool:
        """Whether any tool's result is declared untrusted."""
        agents = self.agents.values()
        return any(tool.untrusted for agent in agents for tool in agent.functions) or any(
            toolset.has_untrusted for agent in agents for toolset in agent.toolsets
        )

    def with_tools(self, change: Callable[[Tool[..., Any]], Tool[..., Any]]) -> "Bot":
        """Return a copy in which `change` wraps every tool, as the test kit and the sandbox need."""
        return replace(self, _wrap=lambda tool: change(self._wrap(tool)))

    def wrapped(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        return self._wrap(tool)

    def agent_for(self, names: Iterable[str]) -> Agent:
        """Return the agent for the first of a place's names that has a route, or else the default agent."""
        routes = {_folded(place): agent for place, agent in self.routes.items()}
        return next((routes[name] for name in names if name in routes), self.agent)


def _folded(place: str) -> str:
    return place.lower() if place.startswith("#") or "@" in place else place


def _check_staff(names: Sequence[str]) -> None:
    if phone := next(filter(is_phone, names), None):
        raise ValueError(
            f"Agent(hand_to=) names {phone}, but nobody can take a conversation over by text: "
            "name a Slack user, a @group or an address."
        )
