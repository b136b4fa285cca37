"""Who is at the console, and what each route asks of them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.app.roles import groups_in, is_named
from sayso.adapters.app.settings import Settings
from sayso.channels.protocol import Author, ChannelError
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.runtime.runtime import Runtime

_SECONDS_FOR_SLACK = 3

Role = Literal["approver", "auditor", "operator"]
ROLES: tuple[Role, ...] = ("approver", "auditor", "operator")
"""Each may do all that those before it may. Anyone who has signed in is an `approver`. No role is a vote."""


@dataclass(frozen=True)
class Visitor:
    person: Person
    role: Role

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


async def recognise(
    runtime: Runtime, settings: Settings, person: Person, claimed: Sequence[str] = (), *, fresh: bool
) -> Visitor | None:
    """Work out who someone who has signed in is now, and their role. `claimed` are their provider's groups.

    While Slack is down they are who they signed in as, and Slack's groups give no role. Someone who signed in
    with a Slack account that has since been deactivated is nobody.
    """
    if person.is_shared:
        return Visitor(person, "operator")
    found = Author(person)
    with suppress(ChannelError, TimeoutError):
        async with asyncio.timeout(_SECONDS_FOR_SLACK):
            found = await runtime.recognise(
                person, groups_in(settings.operators + settings.auditors), fresh=fresh
            )
    if found.refusal and found.person.id == person.id:
        return None
    known = replace(found.person, name=found.person.name or person.name)
    holders: dict[Role, tuple[str, ...]] = {"operator": settings.operators, "auditor": settings.auditors}
    for role, entries in holders.items():
        if is_named(known, entries, groups=found.roles, claimed=claimed):
            return Visitor(replace(known, is_member=True), role)
    return Visitor(
        replace(known, is_member=known.is_member or is_named(known, settings.email_members)), "approver"
    )


VISITOR = web.RequestKey("visitor", Visitor)


def visitor_of(request: web.Request) -> Visitor:
    return request[VISITOR]


class Route(NamedTuple):
    method: str
    path: str
    """Below `/console`."""
    handler: Handler
    needs: Role | None
    """None if it is open to someone who has not signed in."""
