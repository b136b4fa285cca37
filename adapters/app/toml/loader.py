"""Load a TOML app: its tables and their keys, and how they become the objects that a Python app defines.

A table declares only the keys and their types. The class that it turns into checks the rest.
`make docs` writes the reference from the docstrings. A key that has none means what it does in that class.
"""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from sayso.adapters.app.toml.approvals import (
    ApprovalTable,
    Approvers,
    Desk,
    DeskTable,
    Duration,
    Rule,
    approval,
)
from sayso.adapters.app.toml.syntax import read_toml, split_command
from sayso.adapters.app.toml.validation import (
    ConfigError,
    KeyPath,
    Strings,
    Table,
    errors_at,
    read_text,
    suggestion,
    validated,
)
from sayso.adapters.app.toml.variables import Variables
from sayso.agent import NO_AGENT, Agent, Bot
from sayso.callers import Caller
from sayso.core.context.messages import Api
from sayso.core.runs.budget import Budget
from sayso.errors import SetupError
from sayso.models.definition import Model
from sayso.pipeline import Pipeline
from sayso.tools.a2a import A2A
from sayso.tools.approval import Approval
from sayso.tools.knowledge.toolset import Knowledge, tool_name
from sayso.tools.mcp import MCP
from sayso.tools.titles import names_in
from sayso.tools.tool import Toolset
from sayso.triggers import Schedule, Webhook

_PROMPT_KEYS = ("prompt", "prompt_file")

T = TypeVar("T")
Url = Annotated[str, AfterValidator(str.strip)]
Command = Annotated[
    list[str], BeforeValidator(lambda line: split_command(line) if isinstance(line, str) else line)
]


class PromptTable(Table):
    prompt: str = ""
    """The instructions."""
    prompt_file: str | None = None
    """A file that holds the prompt instead, relative to the TOML file."""

    @model_validator(mode="after")
    def _has_one_prompt(self) -> Self:
        if self.prompt and self.prompt_file:
            raise ValueError("it has both `prompt` and `prompt_file`: keep one")
        if re.fullmatch(r"\S+\.(md|txt)", self.prompt):
            raise ConfigError(("prompt",), "it looks like a file's name. Did you mean prompt_file?")
        return self


class BudgetTable(Table):
    """An agent's `budget`. A key that is left out is taken from the settings."""

    steps: int | None = None
    usd: float | None = None
    tokens: int | None = None
    usd_per_day: float | None = None
    usd_per_person_per_day: float | None = None


class ModelTable(Table):
    """An agent's `model`, where a name alone is not enough."""

    name: str
    api: Api | None = None
    base_url: Url | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    headers: dict[str, str] | None = Field(default=None, repr=False)
    options: dict[str, Any] | None = None
    price: Any = None
    """Dollars for a million tokens, as `{ input = 2, output = 10 }`. `cache_read` and `cache_write` are
    optional. Or the name of a listed model that costs the same."""


def _name_or_table(given: object, as_table: ValidatorFunctionWrapHandler) -> object:
    return given if isinstance(given, str) else as_table(given)


class AgentTable(PromptTable):
    description: str | None = None
    tools: Strings | None = None
    """The names of servers, folders, remote agents, agents and pipelines. Without it, `[agent]` gets every
    server, folder and remote agent that no other agent or caller lists, and another agent gets none."""
    model: Annotated[ModelTable | None, WrapValidator(_name_or_table)] = None
    """A model's name, or a [table](#model). By default, `SAYSO_MODEL`."""
    budget: BudgetTable = BudgetTable()
    """See [Budget](#budget)."""
    transcript: Literal["native", "xml"] | None = None
    """How the thread is shown to the model."""
    allow: Strings | None = None
    may_ask: Approvers | None = None
    escalate_to: Approvers | None = None
    handoffs: Strings = Field(default_factory=list)
    """The names of the agents that it may pass a conversation to."""
    hand_to: Desk = None
    """The people to whom it may hand a conversation over, and optionally their `#channel`. Or a table with
    the `by`, `post_to`, `expires`, `remind` and `escalate` of a [rule](#approval-rules)."""
    memory: bool | None = None
    prompts: str | None = None
    """A folder of `.jinja` files that take the place of Sayso's own, relative to the TOML file."""
    context_tokens: int | None = None
    stop_on_failure: bool | None = None


class DefaultAgentTable(AgentTable):
    """`[agent]` is the default agent, and each `[agents.NAME]` is another.

    `[routes]` gives a channel or an address to an agent. A file with policies or callers needs no agent.

    ```toml
    [agent]
    name = "ops"
    prompt = "You help the operations team with orders."
    tools = ["shop"]
    handoffs = ["billing"]
    budget = { steps = 20, usd = 0.50 }

    [agents.billing]
    description = "Answers questions about invoices."
    prompt = "You answer questions about invoices."

    [routes]
    "#billing" = "billing"
    ```
    """

    name: str = Field(default="assistant", min_length=1)
    """Only in `[agent]`. By default, `assistant`."""


class PipelineTable(Table):
    """`[pipelines.NAME]` runs agents in order. An agent lists it in `tools`."""

    stages: Strings = Field(min_length=1)
    """The names of the agents."""
    description: str = ""
    """What it is for, as the model should know it."""
    undo: bool = False
    """If a stage fails or is rejected, takes back what the agents did with tools that have an `undo`."""


def _well_formed(title: str) -> str:
    names_in(title)
    return title


def _not_a_switch(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError('it lists tools by name or pattern: write ["*"] for all of them, or [] for none')
    return given


def _by_tool(given: object) -> object:
    if not isinstance(given, dict):
        raise ValueError('it goes by tool, as in targets.send_mail = ["to"]')
    return given


Name = Annotated[str, Field(min_length=1)]
Patterns = Annotated[Strings, BeforeValidator(_not_a_switch)]
Targets = Annotated[dict[str, Strings], BeforeValidator(_by_tool)]


class ServerTable(Table):
    """`[mcp.NAME]` is an MCP server. Each of its tools asks for approval, unless it is `read_only`.

    A pattern, such as `get_*`, matches the server's own names for its tools. Quote it when it is a key.

    ```toml
    [mcp.shop]
    url = "https://shop.example.com/mcp"
    headers.Authorization = "Bearer ${SHOP_TOKEN}"
    read_only = ["get_*", "list_*"]
    untrusted = ["*"]
    trusted = ["get_order"]
    targets.refund = ["order_id"]
    title.give_credit = "Give ${amount:.2f} to {customer}"
    undo.hold_order = "release_order"
    undo_after.hold_order = "2h"
    ```
    """

    url: Url | None = None
    command: Command | None = None
    """Or the program to start, with its arguments. It runs in the bot's working folder, with no shell."""
    headers: dict[str, str] | None = None
    """Sent to `url`."""
    env: dict[str, str] | None = None
    auth: Literal["person", "shared"] | None = None
    scopes: Strings | None = None
    issuer: Url | None = None
    client_id: str | None = None
    client_secret: str | None = None
    include: Patterns | None = None
    read_only: Patterns | None = None
    atomic: Patterns | None = None
    public: Patterns | None = None
    untrusted: Patterns | None = None
    trusted: Patterns | None = None
    targets: Targets | None = None
    approval: Rule = ApprovalTable()
    """The [rule](#approval-rules) for each tool that is not read-only."""
    approval_for: dict[str, Rule] = Field(default_factory=dict)
    """A rule for one tool or pattern, even if it is read-only."""
    title: dict[str, Annotated[Name, AfterValidator(_well_formed)]] | None = None
    """For each tool or pattern, the title of its card, with `{arguments}` filled in."""
    undo: dict[str, Name] | None = None
    """For each tool or pattern, the server's tool that takes a call back. It is given the arguments that the
    two share."""
    undo_after: dict[str, Duration] | None = None
    timeout: float | None = None


class RemoteAgentTable(Table):
    """`[a2a.NAME]` is a remote agent, which becomes one tool. Whatever it says is untrusted."""

    url: Url = Field(repr=False)
    headers: dict[str, str] | None = Field(default=None, repr=False)
    """Sent to that origin alone."""
    approval: Rule = ApprovalTable()
    """The [rule](#approval-rules) for giving it a task."""
    description: str | None = None
    expires: Duration | None = None
    timeout: float | None = None


class KnowledgeTable(Table):
    """`[knowledge.NAME]` is a folder of documents, which becomes one tool that searches them."""

    folder: Name
    public: bool | None = None
    description: str | None = None


def _by_name(given: object) -> object:
    if isinstance(given, list) or (isinstance(given, dict) and isinstance(given.get("folder"), str)):
        raise ValueError("each folder has a table with a name of its own, such as [knowledge.policies]")
    return given


class ScheduleTable(PromptTable):
    """`[schedules.NAME]` starts a thread at set times.

    ```toml
    [schedules.late-orders]
    cron = "0 9 * * MON-FRI"
    timezone = "Europe/London"
    prompt = "List the orders that are late."
    post_to = "#ops"
    ```
    """

    cron: str
    timezone: str | None = None
    post_to: str | None = None


class WebhookTable(PromptTable):
    """`[webhooks.NAME]` starts a thread for each authenticated request to `/hooks/NAME`."""

    secret: str = Field(repr=False)
    post_to: str | None = None
    """The Slack channel for the thread. With none, only operators can read it."""
    trusted: bool | None = None
    auth: str | None = Field(default=None, repr=False)
    thread_key: str | None = None


class CallerTable(Table):
    """`[callers.NAME]` is a program with its own token. It asks under a `[policies.NAME]`.

    A policy is a [rule](#approval-rules), whose conditions and limits read the request's `details`.
    """

    token: str = Field(repr=False)
    policies: Strings = Field(default_factory=list)
    agents: Strings = Field(default_factory=list)
    """The names of the agents that it may start threads with."""
    proxy: Strings = Field(default_factory=list)
    """The names of the MCP servers whose tools it may use, each at `/mcp/NAME`."""


class AppFile(Table):
    agent: DefaultAgentTable | None = None
    agents: dict[str, AgentTable] = Field(default_factory=dict)
    pipelines: dict[str, PipelineTable] = Field(default_factory=dict)
    routes: dict[str, str] = Field(default_factory=dict)
    mcp: dict[str, ServerTable] = Field(default_factory=dict)
    a2a: dict[str, RemoteAgentTable] = Field(default_factory=dict)
    knowledge: Annotated[dict[str, KnowledgeTable], BeforeValidator(_by_name)] = Field(default_factory=dict)
    schedules: dict[str, ScheduleTable] = Field(default_factory=dict)
    webhooks: dict[str, WebhookTable] = Field(default_factory=dict)
    policies: dict[str, ApprovalTable] = Field(default_factory=dict)
    callers: dict[str, CallerTable] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_a_use(self) -> Self:
        if not (self.agent or self.policies or self.callers):
            raise ConfigError(("agent",), "it is missing: add [agent], or a gateway's [policies.NAME]")
        for section in ("schedules", "webhooks"):
            if not (self.agent or self.routes) and (names := getattr(self, section)):
                raise ConfigError((section, min(names)), "no agent could act on it: add [agent]")
        return self

    @property
    def default_agent(self) -> dict[str, AgentTable]:
        """The `[agent]` table under its name, if there is one."""
        return {self.agent.name: self.agent} if self.agent else {}


def load_toml(path: Path, make_token: Callable[[str], str] | None = None) -> Bot:
    variables = Variables(os.environ, make_token)
    try:
        return Builder(validated(AppFile, variables.expand(read_toml(path))), path.parent).bot()
    except ConfigError as error:
        raise SetupError(error.describe(path, variables.redact(error))) from None


class Builder:
    """Builds a `Bot` from the tables. They name each other, so each is built when it is first needed."""

    def __init__(self, file: AppFile, folder: Path) -> None:
        self._file = file
        self._folder = folder
        self._agents = file.default_agent | file.agents
        self._keys = _keys_by_name(file)
        self._servers = {name: _server(name, table) for name, table in file.mcp.items()}
        remotes = {name: _remote_agent(name, table) for name, table in file.a2a.items()}
        folders = {name: _knowledge(name, table, folder) for name, table in file.knowledge.items()}
        self._toolsets: dict[str, Toolset] = {**self._servers, **remotes, **folders}
        self._visited: set[str] = set()
        self._built: dict[str, Agent] = {}
        self._token_owners: dict[str, str] = {}

    def bot(self) -> Bot:
        file = self._file
        agent = self._agent(file.agent.name, ("agent",)) if file.agent else NO_AGENT
        policies = {name: self._policy(name) for name in file.policies}
        callers = [self._caller(name) for name in file.callers]
        routes = {}
        for place, name in file.routes.items():
            _require(name, self._agents, "agent", ("routes", place))
            routes[place] = self._agent(name, ("routes", place))
        for name in self._keys:
            if name not in self._visited:
                raise ConfigError(
                    self._keys[name], "nothing uses it: name it in `tools`, `handoffs`, [routes] or [callers]"
                )
        schedules = [self._trigger(Schedule, "schedules", name) for name in file.schedules]
        webhooks = [self._trigger(Webhook, "webhooks", name) for name in file.webhooks]
        with errors_at():
            return Bot(
                agent,
                routes=routes,
                schedules=schedules,
                webhooks=webhooks,
                policies=policies,
                callers=callers,
            )

    def _policy(self, name: str) -> Approval:
        policy = approval(self._file.policies[name], ("policies", name))
        assert isinstance(policy, Approval)
        with errors_at("policies", name):
            Bot(policies={name: policy})  # By itself, so that a mistake is reported at its key.
        return policy

    def _caller(self, name: str) -> Caller:
        table, key = self._file.callers[name], ("callers", name)
        for option, defined, kind in (
            ("policies", self._file.policies, "policy"),
            ("agents", self._agents, "agent"),
            ("proxy", self._servers, "MCP server"),
        ):
            for wanted in getattr(table, option):
                _require(wanted, defined, kind, (*key, option))
        agents = [self._agent(agent, (*key, "agents")) for agent in table.agents]
        proxy = [self._servers[server] for server in table.proxy]
        self._visited.update(table.proxy)
        if (owner := self._token_owners.setdefault(table.token.strip(), name)) != name:
            raise ConfigError((*key, "token"), f"{owner} has the same token: give each caller its own")
        with errors_at(*key):
            return Caller(name, token=table.token, policies=table.policies, agents=agents, proxy=proxy)

    def _agent(self, name: str, wanted_at: KeyPath) -> Agent:
        if name not in self._built:
            if name in self._visited:
                raise ConfigError(
                    wanted_at, f"{name} leads back to here, so it cannot be a tool: use `handoffs`"
                )
            self._visited.add(name)
            with errors_at(*self._keys[name]):
                self._built[name] = self._new_agent(name) if name in self._agents else self._pipeline(name)
        return self._built[name]

    def _new_agent(self, name: str) -> Agent:
        table, key = self._agents[name], self._keys[name]
        with errors_at(*key, "budget"):
            budget = Budget(**table.budget.set_fields())
        with errors_at(*key, "model"):
            model = Model(**table.model.set_fields()) if isinstance(table.model, ModelTable) else table.model
        with errors_at(*key, "hand_to"):
            hand_to = table.hand_to.approval() if isinstance(table.hand_to, DeskTable) else table.hand_to
            Agent(name, hand_to=hand_to or ())  # By itself, so that a mistake is reported at its key.
        return Agent(
            name,
            model=model,
            hand_to=hand_to or (),
            prompt=self._prompt(table, key),
            tools=[self._tool(tool, (*key, "tools")) for tool in self._tool_names(table)],
            handoffs=[self._handoff(to, (*key, "handoffs")) for to in table.handoffs],
            budget=budget,
            prompts=self._folder / table.prompts if table.prompts else None,
            **table.set_fields(
                without=("name", *_PROMPT_KEYS, "tools", "handoffs", "hand_to", "model", "budget", "prompts")
            ),
        )

    def _pipeline(self, name: str) -> Pipeline:
        table, key = self._file.pipelines[name], ("pipelines", name, "stages")
        for stage in table.stages:
            _require(stage, [*self._agents, *self._file.pipelines], "agent or pipeline", key)
        stages = [self._agent(stage, key) for stage in table.stages]
        return Pipeline(name, stages=stages, description=table.description, undo=table.undo)

    def _tool_names(self, table: AgentTable) -> list[str]:
        if table is self._file.agent and table.tools is None:
            claimed = {name for other in self._file.agents.values() for name in other.tools or ()}
            claimed |= {name for caller in self._file.callers.values() for name in caller.proxy}
            return [name for name in self._toolsets if name not in claimed]
        return table.tools or []

    def _tool(self, name: str, key: KeyPath) -> Toolset | Agent:
        kinds = f"MCP server, {'knowledge folder, ' * bool(self._file.knowledge)}agent or pipeline"
        _require(name, {*self._servers, *self._keys}, kinds, key)
        if name not in self._toolsets:
            return self._agent(name, key)
        self._visited.add(name)
        return self._toolsets[name]

    def _handoff(self, name: str, key: KeyPath) -> Agent | str:
        """Resolve a handoff. One that is already begun goes by name, so two agents can name each other."""
        _require(name, self._agents, "agent", key)
        return name if name in self._visited else self._agent(name, key)

    def _prompt(self, table: PromptTable, key: KeyPath) -> str:
        with errors_at(*key, "prompt_file"):
            return read_text(self._folder / table.prompt_file) if table.prompt_file else table.prompt

    def _trigger(self, kind: Callable[..., T], section: str, name: str) -> T:
        table: PromptTable = getattr(self._file, section)[name]
        if not (prompt := self._prompt(table, (section, name))).strip():
            raise ConfigError((section, name, "prompt"), "it is missing: say what the agent is to do")
        with errors_at(section, name):
            return kind(name, prompt=prompt, **table.set_fields(without=_PROMPT_KEYS))


def _keys_by_name(file: AppFile) -> dict[str, KeyPath]:
    keys: dict[str, KeyPath] = dict.fromkeys(file.default_agent, ("agent",))
    toolsets = {"mcp": "an MCP server", "a2a": "a remote agent", "knowledge": "a knowledge folder"}
    for section in ("agents", "pipelines", *toolsets):
        for name in getattr(file, section):
            first = next((each for each in toolsets if name in getattr(file, each)), section)
            if section in toolsets and first != section:
                raise ConfigError((section, name), f"{toolsets[first]} already has that name: rename one")
            # The default agent is seldom a tool, and is often called after its server.
            if name in keys and not (section in toolsets and name in file.default_agent):
                raise ConfigError((section, name), "an agent or a pipeline already has that name: rename one")
            keys.setdefault(name, (section, name))
    return keys


def _require(name: str, defined: Collection[str], kind: str, key: KeyPath) -> None:
    if name not in defined:
        raise ConfigError(key, f"no {kind} is called {name!r}. {suggestion(name, sorted(defined))}")


def _server(name: str, table: ServerTable) -> MCP:
    otherwise = approval(table.approval, ("mcp", name, "approval"))
    rules = {
        pattern: approval(rule, ("mcp", name, "approval_for", pattern), within=table.approval)
        for pattern, rule in table.approval_for.items()
    }
    with errors_at("mcp", name):
        options = table.set_fields(without=("approval", "approval_for"))
        return MCP(name, approval=rules, _otherwise=otherwise, **options)


def _remote_agent(name: str, table: RemoteAgentTable) -> A2A:
    rule = approval(table.approval, ("a2a", name, "approval"))
    with errors_at("a2a", name):
        return A2A(name, approval=rule, **table.set_fields(without=("approval",)))


def _knowledge(name: str, table: KnowledgeTable, beside: Path) -> Knowledge:
    with errors_at("knowledge", name, "folder"):
        folder = beside / Path(table.folder).expanduser()
        return Knowledge(folder, name=tool_name(name), **table.set_fields(without=("folder",)))
