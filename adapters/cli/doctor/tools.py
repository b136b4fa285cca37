"""List each agent's tools, with their gates."""

from collections.abc import Iterator
from typing import Any

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import App
from sayso.adapters.cli.doctor.findings import Findings, ok
from sayso.core.approvals.requests import Policy
from sayso.core.text import listed, spell_duration
from sayso.tools.approval import approver_list
from sayso.tools.tool import Tool


async def tools(app: App, settings: Settings) -> Findings:
    for agent, its_tools in app.tools.items():
        whose = f"{agent}: " if len(app.tools) > 1 else ""
        for tool in its_tools:
            public = ", and is open to outsiders" if tool.public else ""
            terms = _terms(tool.approval.policy(())) if tool.approval else ()
            yield ok(" ".join([f"{whose}{tool.name} {_gate(tool, settings)}{public}.", *terms]))


def _gate(tool: Tool[..., Any], settings: Settings) -> str:
    approval = tool.approval
    if approval is None:
        return "only reads" if tool.read_only else "acts without asking"
    named = ["those whom its function names"] if callable(approval.by) else approver_list(approval.by)
    whom = " or ".join(named or settings.approvers) or "the requester"
    how_many = f"{approval.quorum} of " if approval.quorum > 1 else ""
    gate = f"asks {how_many}{whom}" + (f" in {approval.post_to}" if approval.post_to else "")
    return f"{gate} when its condition holds" if approval.when else f"always {gate}"


def _terms(policy: Policy) -> Iterator[str]:
    if not policy.allow_requester:
        yield "Whoever asked cannot decide."
    if policy.escalate:
        yield f"After {spell_duration(policy.escalate.after)} it asks {listed(policy.escalate.to)} too."
    if policy.editable:
        yield f"An approver may edit {listed(policy.editable)}."
    if policy.allow_for:
        yield f"An approver may allow it for {spell_duration(policy.allow_for)}."
