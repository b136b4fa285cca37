"""Who is behind a vote that came through the console, the API or the command line."""

from collections.abc import Sequence
from itertools import chain

from sayso.channels.protocol import Accounts, Author, ChannelError
from sayso.core.approvals import rules
from sayso.core.approvals.requests import Decision
from sayso.core.approvals.state import RequestState
from sayso.core.events import Admitted, HumanResponse
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.runtime.runtime import Runtime

_FOR_ANY_MEMBER = ("undo", "revoke", "hand_over")
NO_ADMIN_VOTES = (
    "SAYSO_ADMIN_VOTES is false, so the admin token and the command line cannot decide. "
    "One of the request's approvers must, as themselves."
)


def standing(runtime: Runtime, voter: Author, by: Sequence[str], decision: Decision) -> Admitted:
    """Return how a voter's response would be admitted. The administrator stands in for any approver."""
    if not voter.person.is_shared:
        return Admitted(of=0, person=voter.person, roles=voter.roles, refusal=voter.refusal)
    may = runtime.admin_votes or decision in _FOR_ANY_MEMBER
    return Admitted(of=0, person=voter.person, roles=tuple(by), refusal="" if may else NO_ADMIN_VOTES)


async def identify(runtime: Runtime, response: HumanResponse, asked: RequestState | None) -> Author:
    """Return a response's author as the channels know them now, so that they are one voter in all."""
    person, by = response.author, asked.by if asked else ()
    if response.is_by_token:
        return Author(person)
    try:
        found = await runtime.recognise(person, by, fresh=True)
        is_unmatched = found.person.id == person.email and response.decision in ("approve", "allow")
        refusal = await _risk_of_two_voices(runtime, person.id, asked) if asked and is_unmatched else ""
    except ChannelError:
        # A verified address is enough to tell them from every other voter, as it is for a vote by mail.
        person = assumed(runtime, person)
        if person.email and rules.is_named(person, (), by):
            return Author(person)
        if response.decision in _FOR_ANY_MEMBER and person.is_member:
            return Author(person)
        raise
    known = found.person
    known = replace(known, name=known.name or person.name, is_member=known.is_member or person.is_member)
    return Author(known, found.roles, refusal=refusal)


async def _risk_of_two_voices(runtime: Runtime, address: str, asked: RequestState) -> str:
    """Refuse an address that a channel's user claims without proof, if they could count too or are barred."""
    policy = asked.request.policy
    rivals = [*asked.by * (policy.quorum > 1), *(entry for stage in policy.then for entry in stage.by)]
    for adapter in _accounts(runtime) if rivals or asked.barred else ():
        other = await adapter.claimant(address, rivals)
        if other and (asked.bars(other.person) or rules.is_named(other.person, other.roles, rivals)):
            return (
                f"Slack has not confirmed whether {address} is {other.person.id}, and this request must tell "
                f"people apart, so nothing has changed. If it is, add {address}={other.person.id} to "
                "SLACK_ADDRESSES."
            )
    return ""


async def with_groups(runtime: Runtime, person: Person) -> Author:
    """Return someone who has been recognised with all of their groups, which may be a minute old."""
    found = [await adapter.groups_of(person) for adapter in _accounts(runtime)]
    return Author(person, tuple(chain(*found)))


def assumed(runtime: Runtime, person: Person) -> Person:
    """Return who someone is by the settings alone, for when the channels cannot be asked."""
    for adapter in _accounts(runtime):
        person = adapter.assumed(person)
    return person


def _accounts(runtime: Runtime) -> list[Accounts]:
    return [adapter for adapter in runtime.adapters.values() if isinstance(adapter, Accounts)]
