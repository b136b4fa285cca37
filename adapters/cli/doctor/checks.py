"""The checks, and how they are run. To add one, write a function that yields findings, and list it."""

import asyncio
from collections.abc import Callable, Sequence

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.access import access, approvers, callers, hand_over, outsiders
from sayso.adapters.cli.doctor.app import LoadedApp, knowledge, load, triggers
from sayso.adapters.cli.doctor.email import email, email_reading, email_sending
from sayso.adapters.cli.doctor.findings import DEADLINE_SECONDS, Finding, Findings, Report, collect
from sayso.adapters.cli.doctor.live import email as live_email
from sayso.adapters.cli.doctor.live import slack as live_slack
from sayso.adapters.cli.doctor.model import model
from sayso.adapters.cli.doctor.policies import tools
from sayso.adapters.cli.doctor.sign_in import mcp_sign_in, sign_in
from sayso.adapters.cli.doctor.slack import slack_bot, slack_events
from sayso.adapters.cli.doctor.sms import sms
from sayso.adapters.cli.doctor.store import halt, record, store
from sayso.adapters.cli.doctor.untrusted import untrusted_text
from sayso.core.addresses import is_email

Check = Callable[[LoadedApp, Settings], Findings]

CHECKS: list[Check] = [
    tools,
    knowledge,
    untrusted_text,
    slack_bot,
    slack_events,
    email,
    email_sending,
    email_reading,
    sms,
    callers,
    approvers,
    hand_over,
    access,
    sign_in,
    mcp_sign_in,
    outsiders,
    triggers,
    model,
    store,
    record,
    halt,
]


async def examine(
    source: str | None,
    settings: Settings,
    *,
    checks: Sequence[Check] = CHECKS,
    seconds: float = DEADLINE_SECONDS,
) -> Report:
    """Run the checks side by side. None can stop another, and one with nothing to say is left out."""
    app, loading = await load(source, seconds=seconds)
    results = await asyncio.gather(*(collect(check(app, settings), seconds) for check in checks))
    named = {check.__name__: found for check, found in zip(checks, results, strict=True) if found}
    return {"app": loading, **named}


async def examine_live(
    target: str, settings: Settings, *, seconds: float, show: Callable[[Finding], None]
) -> Report:
    """Send a request to a Slack channel or an address, and wait for its answer. No app is loaded."""
    target = target.strip()
    if is_email(target):
        findings = live_email.check(target.lower(), settings, seconds=seconds)
    else:
        findings = live_slack.check(target, settings, seconds=seconds)
    return {"live": await collect(findings, seconds + 4 * DEADLINE_SECONDS, show=show)}
