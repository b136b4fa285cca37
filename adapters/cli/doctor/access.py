"""Check who may approve and use the bot: approvers, quorums, `allow`, `routes` and outsiders' limits."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

from sayso.adapters.app.channels import uses_slack
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, ok, skipped, warning
from sayso.adapters.cli.doctor.lookup import look_up
from sayso.adapters.cli.doctor.quorums import check_quorums
from sayso.adapters.cli.doctor.slack import granted_scopes
from sayso.adapters.slack.api import SlackError
from sayso.core.addresses import is_email
from sayso.core.text import listed
from sayso.errors import SetupError
from sayso.tools.approval import Approval, approver_list

_OPEN_REQUESTS = 200
_EMAIL_SCOPE = "users:read.email"


async def approvers(app: LoadedApp, settings: Settings) -> Findings:
    gated = [(tool.name, tool.approval) for tool in app.every_tool if tool.approval]
    people = [*(name for _, approval in gated for name in approval.named), *settings.approvers]
    for agent in app.bot.agents.values():
        people += (*approver_list(agent.escalate_to), *approver_list(agent.may_ask))
    channels = [stage.post_to for _, approval in gated for stage in approval.stages]
    if settings.uses_email and settings.email_draft_approvers:
        people += settings.email_draft_approvers
        channels.append(settings.email_draft_post_to)

    in_slack = filter(None, channels) if uses_slack(app.bot, settings) else ()
    entries = await look_up(app.bot, settings, people, in_slack)
    for entry in entries.values():
        yield entry.finding
    for name, approval in gated:
        for finding in check_quorums(name, approval, settings, entries):
            yield finding
    if settings.uses_email and uses_slack(app.bot, settings):
        async for finding in _check_identities(gated, settings):
            yield finding


async def _check_identities(gated: Sequence[tuple[str, Approval]], settings: Settings) -> Findings:
    """Warn where one person could vote in two stages, once in Slack and once by email."""
    mixed = [name for name, approval in gated if _mixes_channels(approval, settings)]
    with suppress(SetupError, SlackError):  # Another check reports that.
        if mixed and _EMAIL_SCOPE not in await granted_scopes(settings):
            yield warning(
                f"One person could approve two stages of {listed(mixed)}, in Slack and by email: add the "
                f"{_EMAIL_SCOPE} scope, or tie each address to its user in SLACK_ADDRESSES."
            )


def _mixes_channels(approval: Approval, settings: Settings) -> bool:
    """Whether one stage names an address, and only Slack's profiles could tie it to a voter in another."""

    def channels(stage: Approval) -> set[str]:
        if callable(stage.by):
            return {"email", "slack"}
        names = (*stage.named_in_stage, *(() if stage.by else settings.approvers))
        return {"email" if is_email(n) and n not in settings.slack_addresses else "slack" for n in names}

    pairs = permutations(map(channels, approval.stages), 2)
    # With nobody named, it is the requester, who approves in Slack.
    return any("email" in one and "slack" in (other or {"slack"}) for one, other in pairs)


async def access(app: LoadedApp, settings: Settings) -> Findings:
    agents, routes = app.bot.agents.values(), app.bot.routes
    for agent in agents:
        if agent.allow:
            yield ok(f"{agent.name} serves only {listed(agent.allow)}.")
    for place, agent in routes.items():
        yield ok(f"{place} goes to {agent.name}.")
        if "@" in place and place.lower() != (settings.email_address or "").lower():
            if settings.uses_email:
                yield skipped(f"Only a mail can show that {place} is delivered to {settings.email_address}.")
            else:
                yield warning(f"{place} needs email: set EMAIL_ADDRESS, or leave the route out.")

    people = [name for agent in agents for name in agent.allowed_people]
    channels = [name for agent in agents for name in agent.allowed_channels]
    channels += (place for place in routes if "@" not in place)
    for entry in (await look_up(app.bot, settings, people, channels)).values():
        yield entry.finding


async def outsiders(app: LoadedApp, settings: Settings) -> Findings:
    usd, day = settings.outsiders_usd_per_day, settings.usd_per_day
    requests = settings.outsiders_open_requests
    half = f"SAYSO_OUTSIDERS_USD_PER_DAY={day / 2:g}"
    leaves_nothing = usd is not None and usd >= day
    if leaves_nothing:
        yield warning(f"Outsiders may spend all of SAYSO_USD_PER_DAY, and leave members nothing: set {half}.")
    unset = [half] * (usd is None) + [f"SAYSO_OUTSIDERS_OPEN_REQUESTS={_OPEN_REQUESTS}"] * (requests is None)
    advice = f"a flood could crowd out members: set {' and '.join(unset)}."
    # Even in a member's name, mail that EMAIL_ALLOW lets in is an outsider's if it fails authentication.
    known = ["email"] if settings.uses_email and (settings.email_allow or settings.email_relays) else []
    known += ["SMS"] * bool(settings.sms_allow)
    known += (f"the webhook {hook.name}" for hook in app.bot.webhooks if not hook.trusted)
    # The settings do not say who can write in these.
    possible = ["Slack"] * uses_slack(app.bot, settings) + [chat.name for chat in app.bot.adapters]
    if unset and known:
        yield warning(f"Outsiders can reach the bot through {listed(known)}, so {advice}")
    elif unset and possible:
        yield ok(f"If guests or other companies can write in {listed(possible)}, {advice}")
    elif (known or possible) and not leaves_nothing:
        yield ok(f"Outsiders together are held to ${usd:g} of ${day:g} a day, and {requests} open requests.")
