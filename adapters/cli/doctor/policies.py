"""Describe each tool's policy, and warn where it cannot work as it is written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, ok, warning
from sayso.core.text import listed, spell_duration
from sayso.tools.approval import Approval, approver_list
from sayso.tools.arguments.parameters import Parameters
from sayso.tools.durations import duration
from sayso.tools.limit import Limit
from sayso.tools.policies import Details
from sayso.tools.tool import Tool

CONFIDENTIAL = "It is refused where an outsider asks or can read the thread."


async def tools(app: LoadedApp, settings: Settings) -> Findings:
    for agent, its_tools in app.tools.items():
        whose = f"{app.owner(agent)}: " if len(app.tools) > 1 else ""
        for tool in its_tools:
            yield ok(whose + " ".join(_description(as_called(app, agent, tool), settings)))
            for finding in _warnings(tool, settings):
                yield finding


def as_called(app: LoadedApp, agent: str, tool: Tool[..., Any]) -> Tool[..., Any]:
    """Return a tool without the options that do nothing when a program calls it."""
    if agent in app.bot.own_agents or tool.approval is None:
        return tool
    return replace(tool, approval=replace(tool.approval, allow_for=None, batch=False))


def named_approvers(stage: Approval, settings: Settings) -> list[str]:
    """Return everyone whom a stage names, with SAYSO_APPROVERS if it has no `by`."""
    return [*stage.named_in_stage, *(() if stage.by else settings.approvers)]


def _description(tool: Tool[..., Any], settings: Settings) -> Iterator[str]:
    public = ", and is open to outsiders" if tool.public else ""
    if tool.approval is None:
        yield f"{tool.name} {'only reads' if tool.read_only else 'acts without asking'}{public}."
    else:
        first, *later = tool.approval.stages
        yield f"{tool.name} {_gate(first, settings)}{public}."
        yield from terms(first)
        yield from map(describe_limit, first.limits)
        said = set(terms(first))
        for stage in later:
            yield f"Then it {_gate(stage, settings)}."
            yield from (term for term in terms(stage) if term not in said)
    if tool.confidential:
        yield CONFIDENTIAL
    if tool.untrusted:
        yield "Its result is untrusted."
    if tool.targets:
        yield f"Its {'target is' if len(tool.targets) == 1 else 'targets are'} {listed(tool.targets)}."
    if tool.undo:
        after = tool.undo_after
        yield f"It is undone after {spell_duration(after)}." if after else "It can be undone."


def _gate(stage: Approval, settings: Settings) -> str:
    named = ["those whom its function names"] if callable(stage.by) else approver_list(stage.by)
    whom = " or ".join(named or settings.approvers) or "the requester"
    how_many = f"{stage.quorum} of " if stage.quorum > 1 else ""
    gate = f"asks {how_many}{whom}" + (f" in {stage.post_to}" if stage.post_to else "")
    if stage.when is False:
        has_limit = any(not limit.hard for limit in stage.limits)
        return f"{gate} only {'past a limit' if has_limit else 'where Sayso itself requires it'}"
    return f"{gate} when its condition holds" if stage.when else f"always {gate}"


def terms(stage: Approval) -> Iterator[str]:
    policy = stage.policy(())
    if not policy.allow_requester:
        yield "Whoever asked cannot decide."
    if policy.escalate:
        yield f"After {spell_duration(policy.escalate.after)} it asks {listed(policy.escalate.to)} too."
    if policy.editable:
        yield f"An approver may edit {listed(policy.editable)}."
    if policy.allow_for:
        yield f"An approver may allow it for {spell_duration(policy.allow_for)}."
    if policy.sms:
        yield "A phone number may vote, with the request's code."
    if policy.batch:
        yield "The calls of one reply share a card."


def describe_limit(limit: Limit) -> str:
    calls = "call" if limit.most == 1 else "calls"
    unit = calls if limit.of is None else f"in {limit.of if isinstance(limit.of, str) else 'total'}"
    period = spell_duration(duration(limit.per)).removeprefix("1 ")
    scope = f" for each {limit.key if isinstance(limit.key, str) else 'key'}" if limit.key else ""
    return f"Past {limit.most:,} {unit} per {period}{scope}, it {'is refused' if limit.hard else 'asks'}."


def _warnings(tool: Tool[..., Any], settings: Settings) -> Iterator[Finding]:
    # `@tool` refuses these as the app loads, and a policy's details may have any keys.
    if not isinstance(tool.parameters, Parameters | Details):
        for problem in tool.problems():
            yield warning(f"{problem} Correct the name, or give the rule only to the tools that it fits.")
    rule = tool.approval or Approval(when=False)
    if rule.when is None and not rule.allow_for and any(not limit.hard for limit in rule.limits):
        yield warning(
            f"{tool.name} always asks, so its limit counts nothing: set when=False, or make it hard."
        )
    if tool.undo_after and not (rule.by or settings.approvers):
        yield warning(
            f"If the timed undo of {tool.name} fails, only the requester can be asked about it, and nobody "
            "where a mail, a trigger or an outsider began it: give it `by`, or set SAYSO_APPROVERS."
        )
