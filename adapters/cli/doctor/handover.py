"""Check that each agent's `hand_to` can be reached, and that its staff can talk unseen."""

from sayso.adapters.app.channels import uses_slack
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, failed, ok, warning
from sayso.adapters.cli.doctor.lookup import look_up
from sayso.adapters.slack.api import connect
from sayso.adapters.slack.workspace import Workspace
from sayso.core.addresses import is_email
from sayso.core.text import listed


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
    if by_mail and not (settings.oidc_issuer):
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
