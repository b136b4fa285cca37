"""Load a TOML app: its tables and their keys, and how they become the objects that a Python app defines.

A table declares only the keys and their types. The class that it turns into checks the rest.
"""

import os
import re
import shlex
import tomllib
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
from sayso.adapters.app.toml.validation import (
    ConfigError,
    KeyPath,
    Strings,
    Table,
    errors_at,
    paste_hint,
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
Command = Annotated[
    list[str], BeforeValidator(lambda line: shlex.split(line) if isinstance(line, str) else line)
]


class PromptTable(Table):
    prompt: str = ""
    prompt_file: str | None = None

    @model_validator(mode="after")
    def _has_one_prompt(self) -> Self:
        if self.prompt and self.prompt_file:
            raise ValueError("it has both `prompt` and `prompt_file`: keep one")
        if re.fullmatch(r"\S+\.(md|txt)", self.prompt):
            raise ConfigError(("prompt",), "it looks like a file's name. Did you mean prompt_file?")
        return self


class BudgetTable(Table):
    steps: int | None = None
    usd: float | None = None
    tokens: int | None = None
    usd_per_day: float | None = None
    usd_per_person_per_day: float | None = None


class ModelTable(Table):
    name: str
    api: Api | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    headers: dict[str, str] | None = Field(default=None, repr=False)
    options: dict[str, Any] | None = None
    price: Any = None


def _name_or_table(given: object, as_table: ValidatorFunctionWrapHandler) -> object:
    return given if isinstance(given, str) else as_table(given)


class AgentTable(PromptTable):
    description: str | None = None
    tools: Strings | None = None
    model: Annotated[ModelTable | None, WrapValidator(_name_or_table)] = None
    budget: BudgetTable = BudgetTable()
    transcript: Literal["native", "xml"] | None = None
    allow: Strings | None = None
    may_ask: Approvers | None = None
    escalate_to: Approvers | None = None
    handoffs: Strings = Field(default_factory=list)
    hand_to: Desk = None
    memory: bool | None = None
    prompts: str | None = None
    context_tokens: int | None = None
    stop_on_failure: bool | None = None


class DefaultAgentTable(AgentTable):
    name: str = Field(default="assistant", min_length=1)


class PipelineTable(Table):
    stages: Strings = Field(min_length=1)
    description: str = ""
    undo: bool = False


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
    url: str | None = None
    command: Command | None = None
    headers: dict[str, str] | None = None
    env: dict[str, str] | None = None
    auth: Literal["person", "shared"] | None = None
    scopes: Strings | None = None
    issuer: str | None = None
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
    approval_for: dict[str, Rule] = Field(default_factory=dict)
    title: dict[str, Annotated[Name, AfterValidator(_well_formed)]] | None = None
    undo: dict[str, Name] | None = None
    undo_after: dict[str, Duration] | None = None
    timeout: float | None = None


class RemoteAgentTable(Table):
    url: str = Field(repr=False)
    headers: dict[str, str] | None = Field(default=None, repr=False)
    approval: Rule = ApprovalTable()
    description: str | None = None
    expires: Duration | None = None
    timeout: float | None = None


class KnowledgeTable(Table):
    folder: Name
    public: bool | None = None
    description: str | None = None


def _by_name(given: object) -> object:
    if isinstance(given, list) or (isinstance(given, dict) and isinstance(given.get("folder"), str)):
        raise ValueError("each folder has a table with a name of its own, such as [knowledge.policies]")
    return given


class ScheduleTable(PromptTable):
    cron: str
    timezone: str | None = None
    post_to: str | None = None


class WebhookTable(PromptTable):
    secret: str = Field(repr=False)
    post_to: str | None = None
    trusted: bool | None = None
    auth: str | None = Field(default=None, repr=False)
    thread_key: str | None = None


class CallerTable(Table):
    token: str = Field(repr=False)
    policies: Strings = Field(default_factory=list)
    agents: Strings = Field(default_factory=list)
    proxy: Strings = Field(default_factory=list)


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
    text, variables = read_text(path), Variables(os.environ, make_token)
    try:
        document = variables.expand(tomllib.loads(text))
        return Builder(validated(AppFile, document), path.parent).bot()
    except tomllib.TOMLDecodeError as error:
        # The line is not quoted, for it may hold a secret.
        raise SetupError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None
    except ConfigError as error:
        raise SetupError(error.describe(path, variables.redact(error))) from None


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line (\d+)", str(error))
    return paste_hint(text.split("\n")[int(number[1]) - 1 if number else -1], "TOML")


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
