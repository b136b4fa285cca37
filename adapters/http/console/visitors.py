"""Who is at the console, and what each route asks of them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.core.people import Person

Role = Literal["approver", "auditor", "operator"]
ROLES: tuple[Role, ...] = ("approver", "auditor", "operator")
"""Each may do all that those before it may. Anyone who has signed in is an `approver`. No role is a vote."""


@dataclass(frozen=True)
class Visitor:
    person: Person
    role: Role

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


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
