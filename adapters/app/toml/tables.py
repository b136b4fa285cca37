"""The keys of a TOML app, and their types. The classes that they turn into check the rest."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sayso.adapters.app.toml.approvals import ApprovalTable, Approvers, Rule
from sayso.adapters.app.toml.validation import ConfigError, Strings, Table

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


class AgentTable(PromptTable):
    description: str | None = None
    tools: Strings | None = None
    model: str | None = None
    budget: BudgetTable = BudgetTable()
    transcript: Literal["native", "xml"] | None = None
    allow: Strings | None = None
    may_ask: Approvers | None = None
    escalate_to: Approvers | None = None
    handoffs: Strings = Field(default_factory=list)
    memory: bool | None = None
    prompts: str | None = None
    context_tokens: int | None = None


class DefaultAgentTable(AgentTable):
    name: str = Field(default="assistant", min_length=1)


class PipelineTable(Table):
    stages: Strings = Field(min_length=1)
    description: str = ""


class ServerTable(Table):
    url: str | None = None
    command: Command | None = None
    headers: dict[str, str] | None = None
    env: dict[str, str] | None = None
    include: Strings | None = None
    read_only: Strings | None = None
    approval: Rule = ApprovalTable()
    approval_for: dict[str, Rule] = Field(default_factory=dict)
    timeout: float | None = None


class ScheduleTable(PromptTable):
    cron: str
    timezone: str | None = None
    post_to: str | None = None


class WebhookTable(PromptTable):
    secret: str = Field(repr=False)
    post_to: str | None = None
    trusted: bool | None = None


class AppFile(Table):
    agent: DefaultAgentTable
    agents: dict[str, AgentTable] = Field(default_factory=dict)
    pipelines: dict[str, PipelineTable] = Field(default_factory=dict)
    routes: dict[str, str] = Field(default_factory=dict)
    mcp: dict[str, ServerTable] = Field(default_factory=dict)
    schedules: dict[str, ScheduleTable] = Field(default_factory=dict)
    webhooks: dict[str, WebhookTable] = Field(default_factory=dict)
