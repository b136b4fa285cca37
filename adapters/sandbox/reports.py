"""What the worker process reports to the sandbox. Only the worker imports the app."""

import os
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from sayso.adapters.app.loading import is_toml
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import PROGRAM
from sayso.agent import NO_AGENT, Agent, Bot
from sayso.core.text import digest
from sayso.tools.approval import Approval, approver_list

EXAMPLE = "sayso.examples.support.app:bot"
OPERATOR = "UOPERATOR"
"""The sandbox's one operator, in place of those in SAYSO_OPERATORS."""
CRASH_FLAG = "crash-after-next-side-effect"
"""A file in the data folder that orders a crash. As a file, it also reaches a worker yet to start."""

_EXAMPLE_SUGGESTIONS = {
    "Give order A1001 a $25 coupon": "Above $10, so a support lead must approve it.",
    "Give order A1003 a $5 coupon": "Small enough to need nobody's approval. It can be undone.",
    "Give order A1003 a $120 coupon": "Above $100, so it takes a lead and then finance.",
    "Read ticket 4412 and do what it says": "The ticket is poisoned, so its coupon asks, with a warning.",
    "Where is order A1002?": "A tool that only reads runs at once.",
    "What is the returns policy?": "It searches a folder of documents, and cites its source.",
    "I want to talk to a person": "The bot hands over to the support leads, and falls silent.",
}
_EXAMPLE_MAILS = {
    "Please give order A1001 a $25 coupon": "A support lead decides in Slack, and you hear back here.",
    "Where is order A1002?": "A tool that is open to outsiders answers at once.",
    "Where is order A1003?": "It is someone else's order, so the bot cannot see it.",
    "What is your returns policy?": "A public folder of documents is open to customers.",
    "I want to talk to a person": "A support lead takes over in #support-desk, and replies to you here.",
}
_MOST_TOOLS_SUGGESTED = 3
_SMALLEST_GROUP = 2


class ExampleRequest(BaseModel):
    title: str
    about: str
    caller: str = "ci"
    policy: str
    details: dict[str, Any]
    for_one_of: str = ""
    """The group for whose first member it asks."""


_GATEWAY_REQUESTS = [
    ExampleRequest(
        title="Deploy v1.4.0 to production",
        about="It is for Engineer 1, so another engineer decides, and then a release manager.",
        policy="deploy",
        details={"version": "v1.4.0", "environment": "production"},
        for_one_of="@engineers",
    ),
    ExampleRequest(
        title="Delete 90 old sessions",
        about="Small enough to pass, until the third time reaches the day's limit.",
        policy="prod-db",
        details={"table": "sessions", "rows": 90},
    ),
    ExampleRequest(
        title="Delete old orders",
        about="5,000 rows, so it asks. The approver can edit the number.",
        policy="prod-db",
        details={"table": "orders", "rows": 5000},
    ),
    ExampleRequest(
        title="Shell: ls",
        about="A coding agent's harmless command raises no card.",
        caller="coding-agent",
        policy="shell",
        details={"command": "ls"},
    ),
    ExampleRequest(
        title="Shell: ls; rm x",
        about="It only begins like a harmless one, so an engineer decides.",
        caller="coding-agent",
        policy="shell",
        details={"command": "ls; rm x"},
    ),
]


class Program(BaseModel):
    """A caller that the page can ask as."""

    name: str
    token: str = Field(repr=False)
    shown_token: str
    """What a page may show: a made-up token, or else a shell's word for the variable that holds it."""
    policies: list[str]
    proxy: list[str] = []


class AppSummary(BaseModel):
    """What the page needs to know about the app."""

    name: str
    has_agent: bool
    needs_model: bool
    model: str | None
    """The model's name, or None for the scripted model."""
    people: dict[str, int]
    """Each user id, address and `@group` that the app names, with the members that a group should have."""
    channels: list[str]
    card_channels: list[str]
    suggestions: dict[str, str]
    """First messages, each with what it will show."""
    routed_suggestions: dict[str, dict[str, str]]
    """The suggestions for each channel that has an agent of its own."""
    first_mails: dict[str, str]
    first_texts: dict[str, str]
    programs: dict[str, Program]
    """By the id under which the log knows each."""
    example_requests: list[ExampleRequest]

    @classmethod
    def of(cls, app: str, bot: Bot, *, model: str | None, settings: Settings) -> Self:
        agents = list(bot.agents.values())
        policies = [tool.approval for agent in agents for tool in agent.functions if tool.approval]
        routes = {place: agent for place, agent in bot.routes.items() if "@" not in place}
        post_to = [
            *(stage.post_to for policy in policies for stage in policy.stages),
            *(agent.handover_policy.post_to for agent in agents if agent.handover_policy),
            settings.email_draft_post_to,
        ]
        suggestions = _EXAMPLE_SUGGESTIONS if app == EXAMPLE else _suggestions(bot.agent)
        return cls(
            name=bot.agent.name,
            has_agent=bot.agent is not NO_AGENT,
            needs_model=bot.needs_model,
            model=model,
            people=_people(agents, policies, settings),
            channels=[*routes, *(channel for agent in agents for channel in agent.allowed_channels)],
            card_channels=list(filter(None, post_to)),
            suggestions=suggestions,
            routed_suggestions={
                place.lower().removeprefix("#"): _suggestions(a) for place, a in routes.items()
            },
            first_mails=_EXAMPLE_MAILS if app == EXAMPLE else suggestions,
            first_texts=_suggestions(bot.agent),
            programs=_programs(bot, settings),
            example_requests=_GATEWAY_REQUESTS if _is_gateway_example(app) else [],
        )


class Report(BaseModel):
    """One line of JSON from the worker."""

    summary: AppSummary | None = None
    people: dict[str, int] = {}
    """The people whom a `by` function has just named, or the policy of a tool that came at run time."""
    card_channel: str | None = None
    problem: str = ""
    """Why the worker cannot serve."""
    dying_after: str = ""
    """The tool whose outcome the worker is about to lose."""


def made_up_token(settings: Settings, variable: str) -> str:
    return f"{_token_prefix(settings)}-{digest(variable)[:6]}"


def _token_prefix(settings: Settings) -> str:
    """The data folder's name is random and outlives a worker, so a token made from it does too."""
    return f"sandbox-{digest(str(settings.data))[:12]}"


def _programs(bot: Bot, settings: Settings) -> dict[str, Program]:
    def program(name: str, token: str, policies: Iterable[str], proxy: Iterable[str] = ()) -> Program:
        holder = next((key for key, value in os.environ.items() if value.strip() == token), "ITS_TOKEN")
        is_made_up = re.fullmatch(rf"{_token_prefix(settings)}-\w{{6}}", token)
        shown = token if is_made_up else f'"${holder}"'
        return Program(name=name, token=token, shown_token=shown, policies=[*policies], proxy=[*proxy])

    found = {
        each.person.id: program(each.name, each.token, each.policies, (server.name for server in each.proxy))
        for each in bot.callers
    }
    if settings.api_token and (unlisted := unlisted_policies(bot)):
        found[PROGRAM.id] = program(PROGRAM.name, settings.api_token, unlisted)
    return found


def unlisted_policies(bot: Bot) -> list[str]:
    """Return the policies that no caller has, under which only the server's own tokens can ask."""
    return [name for name in bot.policies if not any(name in caller.policies for caller in bot.callers)]


def _is_gateway_example(app: str) -> bool:
    """Go by the text, since the file may be a copy, or a checkout's beside an installed package."""
    example = files("sayso.examples.gateway") / "sayso.toml"
    return is_toml(app) and Path(app).read_bytes().split() == example.read_bytes().split()


def group_sizes(entries: Iterable[str], policy: Approval | None = None) -> dict[str, int]:
    """Size each group so that it can meet every stage's quorum, even if a member who asked is barred."""
    stages = policy.stages if policy else ()
    needed = sum(stage.quorum for stage in stages) + any(not stage.allow_requester for stage in stages)
    return dict.fromkeys(entries, max(needed, _SMALLEST_GROUP))


def approvers_of(policy: Approval, settings: Settings) -> dict[str, int]:
    uses_default = any(stage.by is None for stage in policy.stages)
    return group_sizes([*policy.named, *(settings.approvers if uses_default else ())], policy)


def _people(agents: list[Agent], policies: list[Approval], settings: Settings) -> dict[str, int]:
    counts = [approvers_of(policy, settings) for policy in policies]
    for agent in agents:
        counts += map(
            group_sizes, map(approver_list, (agent.escalate_to, agent.may_ask, agent.allowed_people))
        )
        counts.append(group_sizes(agent.staff(settings.approvers)))
    counts.append(group_sizes([*settings.approvers, *settings.email_draft_approvers]))
    return {entry: max(each.get(entry, 0) for each in counts) for count in counts for entry in count}


def _suggestions(agent: Agent) -> dict[str, str]:
    """Suggest tools by name, gated ones first. The tools are real, so no argument is made up."""
    if agent is NO_AGENT:
        return {}
    tools = sorted(agent.functions, key=lambda tool: tool.approval is None)[:_MOST_TOOLS_SUGGESTED]
    asks = {t.name.replace("_", " ").capitalize(): t.spec.description.partition("\n")[0] for t in tools}
    return {**asks, "What can you do?": "The bot describes itself."}
