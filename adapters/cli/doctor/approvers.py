"""Check that whoever may be asked can be reached, and that there are enough of them for each quorum."""

from collections.abc import Iterator, Mapping

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import uses_slack
from sayso.adapters.cli.doctor.app import App
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, warning
from sayso.adapters.cli.doctor.names import Entry, look_up
from sayso.core.approvals.rules import count_people
from sayso.tools.approval import Approval, approver_list


async def approvers(app: App, settings: Settings) -> Findings:
    gated = [(tool.name, tool.approval) for tool in app.every_tool if tool.approval]
    people = [*(name for _, approval in gated for name in approval.named), *settings.approvers]
    for agent in app.bot.agents.values():
        people += (*approver_list(agent.escalate_to), *approver_list(agent.may_ask))
    channels = [approval.post_to for _, approval in gated]
    if settings.uses_email and settings.email_draft_approvers:
        people += settings.email_draft_approvers
        channels.append(settings.email_draft_post_to)

    in_slack = filter(None, channels) if uses_slack(app.bot, settings) else ()
    entries = await look_up(app.bot, settings, people, in_slack)
    for entry in entries.values():
        yield entry.finding
    for name, approval in gated:
        for finding in _shortfall(name, approval, settings, entries):
            yield finding


def _shortfall(
    tool: str, approval: Approval, settings: Settings, entries: Mapping[str, Entry]
) -> Iterator[Finding]:
    """Escalation does not count: a request whose quorum cannot be met at the start is never made."""
    if callable(approval.by) or (approval.quorum == 1 and approval.allow_requester):
        return
    by = approver_list(approval.by) or settings.approvers
    if not by:
        yield failed(f"The requester alone cannot approve {tool}: give it `by`, or set SAYSO_APPROVERS.")
        return
    if not all(entries[name].people for name in by):
        return  # That name has a finding of its own.
    able = count_people(person for name in by for person in entries[name].people)
    state = f"{tool} needs {approval.quorum} of {', '.join(by)}, who come to {able}"
    if able < approval.quorum:
        yield failed(f"{state}: add approvers, or lower its quorum.")
    elif able == approval.quorum and not approval.allow_requester:
        yield warning(f"{state}, so it is refused whenever one of them asks: add an approver.")
