"""The rights that an app and its settings give, and whom their names stand for in Slack.

Each kind of right has a function, which is listed in `SOURCES`. `review` gathers them.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel

from sayso.adapters.app.channels import uses_slack
from sayso.adapters.app.roles import bare_groups_in, groups_in
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.access import uses_of
from sayso.adapters.cli.doctor.app import LoadedApp, load
from sayso.adapters.cli.doctor.findings import DEADLINE_SECONDS, Finding, skipped
from sayso.adapters.cli.doctor.lookup import Lookup, look_up
from sayso.adapters.cli.doctor.policies import CONFIDENTIAL, as_called, describe_limit, named_approvers, terms
from sayso.adapters.slack.api import SlackError, connect
from sayso.adapters.slack.workspace import Workspace, is_user
from sayso.agent import Agent
from sayso.core.addresses import is_phone
from sayso.core.people import Person
from sayso.core.text import listed, spell_duration
from sayso.errors import SetupError
from sayso.tools.approval import Approval, approver_list
from sayso.tools.mcp import MCP
from sayso.tools.tool import Tool

Gate = Literal["none", "always", "callback", "past_limit"]

_GATES: dict[Gate, str] = {
    "none": "No rule of its own asks.",
    "always": "It always asks.",
    "callback": "A callback decides which calls ask.",
    "past_limit": "It asks only past a limit.",
}
_REQUESTER = "the requester, if a member in Slack"
_USERS = "whoever may use the agent"


class Right(BaseModel):
    """One thing that some people may do. Programs read it, so fields are only ever added, at the end."""

    kind: str
    """What the right is to: a `channel`, `webhook`, `schedule`, `agent`, `tool`, `role`, `token` or the
    `store`."""
    name: str
    agent: str = ""
    may: str
    who: list[str] = []
    """The ids, addresses, groups and channels that are named."""
    others: str = ""
    """Who has the right without being named."""
    people: list[str] = []
    """Whom Slack says that `who` stands for."""
    side_effect: bool | None = None
    open_to_outsiders: bool | None = None
    gate: Gate | None = None
    """When the tool asks: `none`, `always`, `callback` or `past_limit`."""
    stage: int | None = None
    """Which of the approval's `stages` this row is about."""
    stages: int | None = None
    quorum: int | None = None
    requester_may_approve: bool | None = None
    editable: list[str] = []
    standing: str = ""
    limits: list[str] = []
    notes: list[str] = []
    """The same in sentences, and any name that stands for nobody."""


Rights = Iterator[Right]


def channels(app: LoadedApp, settings: Settings) -> Rights:
    def channel(name: str, may: str = "write", **fields: Any) -> Right:
        return Right(kind="channel", name=name, may=may, **fields)

    if uses_slack(app.bot, settings):
        teams = settings.slack_member_teams
        sisters = f", and those of {listed(teams)}" if teams else ""
        members = f"Full members of the workspace{sisters} are members. All others are outsiders."
        yield channel("slack", others="anyone who can mention the bot", notes=[members])
    if settings.uses_email:
        senders = [entry for entry in settings.email_allow if entry != "*"]
        yield channel("email", "write as a member", who=settings.email_members)
        yield channel("email", who=senders, others="anyone" * ("*" in settings.email_allow))
        if settings.email_relays:
            yield channel("email", "pass on others' mail", who=settings.email_relays)
        if settings.email_draft_approvers:
            yield channel("email", "approve each answer", who=settings.email_draft_approvers)
    if settings.uses_sms:
        numbers = [entry for entry in settings.sms_allow if entry != "*"]
        yield channel(
            "sms", who=numbers, others="anyone" * ("*" in settings.sms_allow), notes=["All are outsiders."]
        )
    for chat in app.bot.adapters:
        yield channel(chat.name, others="whomever the app's own adapter lets in")
    for hook in app.bot.webhooks:
        standing = "a member" if hook.trusted else "an outsider"
        yield Right(
            kind="webhook", name=hook.name, may=f"write as {standing}", others="whoever has its secret"
        )
    for schedule in app.bot.schedules:
        yield Right(kind="schedule", name=schedule.name, may="write as a member", others="the app itself")


def agents(app: LoadedApp, settings: Settings) -> Rights:
    for agent in app.bot.own_agents.values():
        about: dict[str, Any] = {"kind": "agent", "name": agent.name, "agent": agent.name}
        allowed = [*agent.allowed_people, *agent.allowed_channels]
        others = "any program or trigger" if allowed else "anyone who may write"
        yield Right(**about, may="use", who=allowed, others=others, notes=list(_ways_to(agent, app)))
        if named := approver_list(agent.may_ask):
            yield Right(**about, may="answer its questions", who=list(named), others="the requester")
        if named := approver_list(agent.escalate_to):
            yield Right(**about, may="let it go on past a budget", who=list(named))
        if desk := agent.handover_policy:
            yield Right(**about, may="hand a conversation over", others="any member")
            staff = list(agent.staff(settings.approvers))
            notes = [f"Whoever is in {desk.post_to} can read it."] if desk.post_to else []
            yield Right(**about, may="take a conversation over, and reply", who=staff, notes=notes)


def _ways_to(agent: Agent, app: LoadedApp) -> Iterator[str]:
    bot = app.bot
    if agent is bot.agent:
        yield "It is the default agent."
    if places := [place for place, routed in bot.routes.items() if routed is agent]:
        yield f"It answers in {listed(places)}."
    if callers := [name for name, other in bot.agents.items() if agent.name in other.tool_names]:
        yield f"It takes tasks from {listed(callers)}."
    if callers := [name for name, other in bot.agents.items() if agent.name in other.handoff_names]:
        yield f"It takes over from {listed(callers)}."
    if agent.memory:
        yield "It can remember and forget, and asks about that only after untrusted text."


def tools(app: LoadedApp, settings: Settings) -> Rights:
    for name, its_tools in app.tools.items():
        is_hooked = any(hooks.at("before_tool") for hooks in (app.bot.hooks, app.bot.agents[name].hooks))
        for tool in its_tools:
            for right in _rights_to(as_called(app, name, tool), settings):
                notes = [
                    *right.notes,
                    *["A hook may refuse a call."] * (is_hooked and right.stage in (None, 1)),
                ]
                right = right.model_copy(update={"agent": name, "notes": notes})
                yield right if name in app.bot.own_agents else _for_programs(right, app.owner(name))


def accounts(app: LoadedApp, settings: Settings) -> Rights:
    """One right for each server with `auth`, whose tools are not known here."""
    unseen = "Its tools are listed only after a sign-in, so their rules are not shown: read them in the app."
    for name, agent in app.bot.agents.items():
        for server in (each for each in agent.toolsets if isinstance(each, MCP) and each.auth):
            may = f"call with {'their own' if server.auth == 'person' else 'the shared'} account"
            right = Right(
                kind="tool", name=f"{server.name}__*", agent=name, may=may, others=_USERS, notes=[unseen]
            )
            yield right if name in app.bot.own_agents else _for_programs(right, app.owner(name))


def _for_programs(right: Right, kind: str) -> Right:
    """Restate a tool's right for a policy or a proxied tool, whose requester is a program."""
    others = {_REQUESTER: "", _USERS: "the callers that list it"}.get(right.others, right.others)
    return right.model_copy(update={"kind": kind, "agent": "", "others": others})


def callers(app: LoadedApp, settings: Settings) -> Rights:
    for caller in app.bot.callers:
        for use in uses_of(caller):
            yield Right(kind="caller", name=caller.name, may=use, others="whoever has its token")


def _rights_to(tool: Tool[..., Any], settings: Settings) -> Rights:
    about: dict[str, Any] = {"kind": "tool", "name": tool.name}
    about |= {"side_effect": not tool.read_only, "open_to_outsiders": tool.public}
    nature = ["It only reads." if tool.read_only else "It is a side effect."]
    nature += ["It is open to outsiders."] * tool.public + [CONFIDENTIAL] * tool.confidential
    stages = tool.approval.stages if tool.approval else ()
    if not stages:
        yield Right(**about, may="call unasked", others=_USERS, gate="none", notes=nature)
    for number, stage in enumerate(stages, 1):
        policy, gate = stage.policy(()), _gate(stage)
        limits = list(map(describe_limit, stage.limits))
        rule = about | {"gate": gate, "stage": number, "stages": len(stages), "quorum": policy.quorum}
        rule |= {"requester_may_approve": policy.allow_requester, "editable": policy.editable}
        rule |= {"standing": spell_duration(policy.allow_for) if policy.allow_for else "", "limits": limits}
        notes = [*nature * (number == 1), _GATES[gate], *limits, *terms(stage)]
        notes += ["Whoever asked may decide, if they are among these."] * policy.allow_requester
        named = named_approvers(stage, settings)
        if any(map(is_phone, named)) and (stages[1:] or not policy.sms):
            notes.append("A phone number cannot vote" + " if several stages are asked" * policy.sms + ".")
        notes += ["Nobody who approved an earlier stage may decide."] * (number > 1)
        yield Right(**rule, may="approve", **_approvers(stage, settings), notes=notes)
        if late := policy.escalate:
            may = f"approve after {spell_duration(late.after)}"
            yield Right(**rule, may=may, who=list(late.to), others="whoever could before")
    if tool.undo:
        timed = [f"It is undone unasked after {spell_duration(tool.undo_after)}."] if tool.undo_after else []
        notes = [*["The undo has the same gate, with no limits."] * bool(stages), *timed]
        yield Right(**about, may="ask for an undo", others="any member who sees its card", notes=notes)


def _gate(stage: Approval) -> Gate:
    if stage.when is False:
        return "past_limit" if any(not limit.hard for limit in stage.limits) else "none"
    return "callback" if stage.when else "always"


def _approvers(stage: Approval, settings: Settings) -> dict[str, Any]:
    if callable(stage.by):
        return {"others": "whomever a callback names for each call"}
    if named := approver_list(stage.by) or settings.approvers:
        return {"who": named}
    return {"others": _REQUESTER * stage.allow_requester}


def roles(app: LoadedApp, settings: Settings) -> Rights:
    def role(name: str, may: str, who: tuple[str, ...], *notes: str, others: str = "") -> Right:
        return Right(kind="role", name=name, may=may, who=list(who), others=others, notes=list(notes))

    unnamed = (
        "They decide whatever names no approver. That includes a tool with no gate, which asks after an "
        "outsider has written (unless it is open to them), after untrusted text, and when it is in doubt."
    )
    fallback = "" if settings.approvers else _REQUESTER
    yield role("SAYSO_APPROVERS", "approve by default", settings.approvers, unnamed, others=fallback)
    yield role("SAYSO_OPERATORS", "read, steer and halt", settings.operators, "The role is no vote.")
    yield role("SAYSO_AUDITORS", "read everything", settings.auditors, "The role is no vote.")


def tokens(app: LoadedApp, settings: Settings) -> Rights:
    def token(name: str, value: str | None, may: str, *notes: str) -> Right:
        holder = "whoever has it" if value else ""
        return Right(
            kind="token",
            name=name,
            may=may,
            others=holder,
            notes=list(notes) if value else ["It is not set."],
        )

    votes = (
        "It may decide any request that has no stages, as one voter."
        if settings.admin_votes
        else "It cannot vote, since SAYSO_ADMIN_VOTES is false."
    )
    yield token("SAYSO_ADMIN_TOKEN", settings.admin_token, "read, steer and halt", votes)
    own = "It reads and steers only what it launched, and never votes."
    yield token("SAYSO_API_TOKEN", settings.api_token, "launch threads and ask", own)
    yield token("SAYSO_METRICS_TOKEN", settings.metrics_token, "read the metrics")
    yield Right(
        kind="store",
        name="the command line",
        may="do everything",
        others="whoever can reach the store",
        notes=["They act as the administrator, and can also export and erase."],
    )


SOURCES: list[Callable[[LoadedApp, Settings], Rights]] = [
    channels,
    agents,
    callers,
    tools,
    accounts,
    roles,
    tokens,
]


# Whom the names stand for


async def review(source: str | None, settings: Settings) -> tuple[list[Right], list[Finding]]:
    """Return every right, and what the doctor would say of loading the app."""
    app, findings = await load(source, seconds=DEADLINE_SECONDS)
    if findings[0].status == "failed":
        raise SetupError(findings[0].text)
    rights = [right for source in SOURCES for right in source(app, settings)]
    found = await _look_up(app, settings, [name for right in rights for name in _in_slack(right, app)])
    people = await _described(settings, [person for entry in found.values() for person in entry.people])
    for right in rights:
        entries = [found[name] for name in _in_slack(right, app) if name in found]
        named = dict.fromkeys(people[person.id] for entry in entries for person in entry.people)
        right.people = [" ".join(filter(None, _parts(person))) for person in named]
        right.notes += (entry.finding.text for entry in entries if entry.finding.status != "ok")
    return rights, findings


def _in_slack(right: Right, app: LoadedApp) -> list[str]:
    """Return those of a right's entries that Slack may know as people."""
    if right.kind == "role" and not right.may.startswith("approve"):
        # An address or a domain here may be known only to the sign-in provider.
        ids = [name for name in right.who if "@" not in name and not bare_groups_in([name])]
        return [*groups_in(right.who), *ids]
    if right.kind == "channel" and not right.may.startswith("approve"):
        return []
    rooms = app.bot.agents[right.agent].allowed_channels if right.kind == "agent" else ()
    return [name for name in right.who if name not in rooms]


async def _look_up(app: LoadedApp, settings: Settings, names: list[str]) -> dict[str, Lookup]:
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await look_up(app.bot, settings, names, ())
    except TimeoutError:
        return {
            name: Lookup(skipped(f"{name} was not looked up, since Slack did not answer.")) for name in names
        }


async def _described(settings: Settings, people: list[Person]) -> dict[str, Person]:
    """Add names and addresses. Whoever Slack does not describe in time is left as an id."""
    known = {person.id: person for person in people}
    if users := list(filter(is_user, known)):
        with suppress(SlackError, TimeoutError):
            async with asyncio.timeout(DEADLINE_SECONDS), connect(settings) as api:
                workspace = Workspace(api, settings)
                for user in users:
                    known[user] = await workspace.person(user)
    return known


def _parts(person: Person) -> tuple[str, ...]:
    """The id comes first, since anyone can choose their name."""
    about = ", ".join(filter(None, [person.name, person.email]))
    return person.id, about and f"({about})"
