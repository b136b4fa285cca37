"""Check who may approve, take over and use the bot: approvers, staff, callers, `allow` and outsiders."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

from sayso.adapters.app.channels import uses_slack
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, failed, ok, skipped, warning
from sayso.adapters.cli.doctor.lookup import look_up
from sayso.adapters.cli.doctor.policies import named_approvers
from sayso.adapters.cli.doctor.quorums import check_quorums
from sayso.adapters.cli.doctor.slack import granted_scopes
from sayso.adapters.slack.api import SlackError, connect
from sayso.adapters.slack.workspace import Workspace
from sayso.callers import Caller
from sayso.core.addresses import is_email
from sayso.core.text import listed
from sayso.errors import SetupError
from sayso.tools.approval import Approval, approver_list

_OPEN_REQUESTS = 200
_EMAIL_SCOPE = "users:read.email"
_SHORTEST_TOKEN = 24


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
        names = named_approvers(stage, settings)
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


async def hand_over(app: LoadedApp, settings: Settings) -> Findings:
    agents = [agent for agent in app.bot.agents.values() if agent.handover_policy]
    channels = [
        agent.handover_policy.post_to
        for agent in agents
        if agent.handover_policy and agent.handover_policy.post_to
    ]
    staff = [name for agent in agents for name in agent.staff(settings.approvers)]
    entries = await look_up(app.bot, settings, staff, channels)
    for entry in entries.values():
        yield entry.finding
    for agent in agents:
        if agent.handover_policy and not (agent.handover_policy.by or settings.approvers):
            yield failed(f"Nobody can take over from {agent.name}: add people to its `hand_to`.")
    by_mail = [
        name for name, entry in entries.items() if is_email(name) and name in {p.id for p in entry.people}
    ]
    if by_mail and not settings.oidc_issuer:
        yield warning(
            f"A mail from {listed(by_mail, 'or')} never reaches a customer: add them to Slack, or let them "
            "sign in to the console with SAYSO_OIDC_ISSUER."
        )
    for channel in dict.fromkeys(channels) if uses_slack(app.bot, settings) else ():
        if entries[channel].finding.status == "ok":
            async for finding in _privacy(settings, channel):
                yield finding


async def _privacy(settings: Settings, name: str) -> Findings:
    async with connect(settings) as api:
        channel_id = await Workspace(api, settings).channels.id_of(name)
        channel = (await api.call("conversations.info", channel=channel_id))["channel"]
    if channel.get("is_ext_shared"):
        yield failed(f"{name} is shared with another organisation, so it is not used: name another.")
    elif not channel.get("is_private"):
        yield warning(f"Every member can read the conversations in {name}: make it private.")
    else:
        yield ok(f"{name} is private, and is not shared.")


async def callers(app: LoadedApp, settings: Settings) -> Findings:
    for caller in app.bot.callers:
        if uses := uses_of(caller):
            yield ok(f"{caller.name} may {listed(uses)}.")
        else:
            yield warning(f"{caller.name} may do nothing: give it `policies`, `agents` or `proxy`.")
        if settings.is_own_token(caller.token):
            yield failed(f"{caller.name} has one of the server's own tokens: give it another.")
        elif len(caller.token) < _SHORTEST_TOKEN:
            yield warning(
                f"The token of {caller.name} is short: use {_SHORTEST_TOKEN} random characters or more."
            )
    if app.bot.callers and settings.api_token:
        yield warning(
            "Whoever has SAYSO_API_TOKEN can name their own approvers: unset it if nothing needs it."
        )
    unnamed = [
        tool.name
        for agent, tools in app.tools.items()
        if agent not in app.bot.own_agents
        for tool in tools
        if tool.approval
        and any(stage.by is None and stage.when is not False for stage in tool.approval.stages)
    ]
    if unnamed and not settings.approvers:
        yield failed(
            f"A program cannot approve its own call: give {listed(unnamed)} a `by`, or set SAYSO_APPROVERS."
        )


def uses_of(caller: Caller) -> list[str]:
    return [
        *(f"ask under {name}" for name in caller.policies),
        *(f"start threads with {name}" for name in caller.agent_names),
        *(f"use the tools of {server.name}" for server in caller.proxy),
    ]
