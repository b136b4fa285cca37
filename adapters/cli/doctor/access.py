"""Check the people and places that `allow` and `routes` name."""

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import App
from sayso.adapters.cli.doctor.findings import Finding, Findings, ok, skipped, warning
from sayso.adapters.cli.doctor.names import look_up
from sayso.core.text import listed


async def access(app: App, settings: Settings) -> Findings:
    agents, routes = app.bot.agents.values(), app.bot.routes
    for agent in agents:
        if agent.allow:
            yield ok(f"{agent.name} serves only {listed(agent.allow)}.")
    for place, agent in routes.items():
        yield ok(f"{place} goes to {agent.name}.")
        if "@" in place and place.lower() != (settings.email_address or "").lower():
            yield _other_address(settings, place)

    people = [name for agent in agents for name in agent.allowed_people]
    channels = [name for agent in agents for name in agent.allowed_channels]
    channels += (place for place in routes if "@" not in place)
    for entry in (await look_up(app.bot, settings, people, channels)).values():
        yield entry.finding


def _other_address(settings: Settings, address: str) -> Finding:
    if not settings.uses_email:
        return warning(f"{address} needs email: set EMAIL_ADDRESS, or leave the route out.")
    return skipped(f"Only a mail can show that {address} is delivered to {settings.email_address}.")
