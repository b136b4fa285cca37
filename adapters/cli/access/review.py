"""Gather an app's rights, and ask Slack whom their names stand for."""

import asyncio
from contextlib import suppress

from sayso.adapters.app.roles import bare_groups_in, groups_in
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.access.rights import SOURCES, Right
from sayso.adapters.cli.doctor.app import LoadedApp, load
from sayso.adapters.cli.doctor.findings import DEADLINE_SECONDS, Finding, skipped
from sayso.adapters.cli.doctor.lookup import Lookup, look_up
from sayso.adapters.slack.api import SlackError, connect
from sayso.adapters.slack.workspace import Workspace, is_user
from sayso.core.people import Person
from sayso.errors import SetupError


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
