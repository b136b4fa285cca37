"""Who is signed in to the console: their role, and which requests they may see and vote on."""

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
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card
from sayso.core.approvals.state import RequestState
from sayso.core.events import HumanResponse
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.thread import Thread
from sayso.runtime import voters
from sayso.runtime.runtime import Runtime

_SECONDS_FOR_SLACK = 3

Role = Literal["approver", "auditor", "operator"]
ROLES: tuple[Role, ...] = ("approver", "auditor", "operator")
"""Each role includes those before it. Anyone who has signed in is an `approver`. No role gives a vote."""

RECORDED = "Your response is recorded."
NOT_NAMED = "You are not one of its approvers."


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
    """One of the console's routes, with the role that it takes."""

    method: str
    path: str
    """Below `/console`."""
    handler: Handler
    needs: Role | None
    """None if it is open to someone who has not signed in."""


@dataclass(frozen=True)
class Voter:
    """A visitor as an approver. This only decides what they are shown: a worker checks each vote again."""

    runtime: Runtime
    visitor: Visitor
    author: Author
    lacks_groups: bool = False
    """Slack could not say which groups they are in."""

    @property
    def names(self) -> set[str]:
        """The entries of `by` that stand for them."""
        return {*self.author.person.names, *self.author.roles}

    def is_named(self, asked: RequestState) -> bool:
        person = self.author.person
        return person.is_shared or rules.is_named(person, self.author.roles, asked.by)

    def may_see(self, asked: RequestState) -> bool:
        """Auditors see every request. Others see those that they may decide, or have voted on."""
        person = self.author.person
        has_voted = any(person.is_same(vote.person) for vote in asked.votes)
        return self.visitor.has("auditor") or has_voted or (self.is_named(asked) and not asked.bars(person))

    def may_revoke(self, asked: RequestState) -> bool:
        return self.visitor.has("operator") or self.is_named(asked)

    def why_no_vote(self, thread: Thread, shown: Card) -> str:
        """Say why they have no buttons on an open card, even if no worker has counted their vote yet."""
        person, key = self.author.person, shown.request.key
        rows = [row for row in thread.approvals.rows(key) if not row.closure]
        if shown.verdict or not rows:
            return ""
        unread = (event for event in thread.inbox if isinstance(event, HumanResponse))
        if any((each.request, each.revision) == key and each.author == person for each in unread):
            return RECORDED
        if all(any(map(person.is_same, row.approvers)) for row in rows):
            return RECORDED
        return self._refusal(thread, rows[0]) if self.is_named(rows[0]) else NOT_NAMED

    def _refusal(self, thread: Thread, asked: RequestState) -> str:
        request, revision = asked.request.key
        trial = HumanResponse(
            at=self.runtime.now(),
            author=self.author.person,
            request=request,
            revision=revision,
            decision=asked.request.choices[-1].decision,
            text="An answer.",
            reply_to=thread.place,
        )
        standing = voters.standing(self.runtime, self.author, asked.by, trial.decision)
        return rules.refusal(thread, trial, standing)


_VOTER = web.RequestKey("voter", Voter)


async def voter_of(runtime: Runtime, request: web.Request) -> Voter:
    if _VOTER not in request:
        request[_VOTER] = await _look_up(runtime, visitor_of(request))
    return request[_VOTER]


async def _look_up(runtime: Runtime, visitor: Visitor) -> Voter:
    person = voters.assumed(runtime, visitor.person)
    if person.is_shared:
        return Voter(runtime, visitor, Author(person))
    try:
        async with asyncio.timeout(_SECONDS_FOR_SLACK):
            return Voter(runtime, visitor, await voters.with_groups(runtime, person))
    except (ChannelError, TimeoutError):
        return Voter(runtime, visitor, Author(person), lacks_groups=True)
