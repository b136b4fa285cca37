"""A visitor as a voter: which requests are theirs, and on which cards they have buttons."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from sayso.adapters.http.console.visitors import Visitor, visitor_of
from sayso.channels.protocol import Author, ChannelError
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card
from sayso.core.approvals.state import RequestState
from sayso.core.events import HumanResponse
from sayso.core.thread import Thread
from sayso.runtime import voters
from sayso.runtime.runtime import Runtime

RECORDED = "Your response is recorded."
NOT_NAMED = "You are not one of its approvers."
_SECONDS_FOR_GROUPS = 3


@dataclass(frozen=True)
class Voter:
    """What is shown goes by this. Whether a vote counts is decided again, by the worker that admits it."""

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
        """Without a role, that is a request which is put to them, or on which they have voted."""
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
        async with asyncio.timeout(_SECONDS_FOR_GROUPS):
            return Voter(runtime, visitor, await voters.with_groups(runtime, person))
    except (ChannelError, TimeoutError):
        return Voter(runtime, visitor, Author(person), lacks_groups=True)
