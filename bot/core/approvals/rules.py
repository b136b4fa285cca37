"""Who may decide, which responses count, and when a request has ended. The rules hold in every channel."""

from collections.abc import Iterable, Sequence

from sayso.core.addresses import is_email
from sayso.core.approvals.requests import Closure, Policy, same_json
from sayso.core.approvals.state import RequestState
from sayso.core.events import Admitted, HumanResponse
from sayso.core.people import Person
from sayso.core.thread import Thread

_UNCHANGED = "so nothing has changed."
_NOT_PERMITTED = f"You are not allowed to decide this, {_UNCHANGED}"
SAME_ARGUMENTS = f"Those are the same arguments, {_UNCHANGED}"
_ENDS_AT_ONCE: dict[str, Closure] = {"reject": "rejected", "answer": "answered", "edit": "edited"}


def approvers(thread: Thread, named: Sequence[str], default: Sequence[str]) -> tuple[str, ...]:
    """Those named, else the default approvers, else a requester who can be trusted to decide alone."""
    if named or default:
        return tuple(named or default)
    run = thread.runs.current
    return (run.requester.id,) if run and run.may_self_approve and not thread.audience.outsider else ()


def is_named(person: Person, roles: Sequence[str], entries: Iterable[str]) -> bool:
    """An address counts only when it is verified, and a group only when the channel vouches for it."""
    return any(
        entry in roles or entry == (person.email if is_email(entry) else person.id) for entry in entries
    )


def is_barred(person: Person, policy: Policy, askers: Iterable[Person]) -> bool:
    return not policy.allow_requester and any(map(person.is_same, askers))


def count_people(people: Iterable[Person]) -> int:
    """One person may be known by an id here and an address there, and by both in a third place."""
    groups: list[set[str]] = []
    for person in people:
        overlapping = [group for group in groups if group & person.names]
        groups = [group for group in groups if group not in overlapping]
        groups.append(person.names.union(*overlapping))
    return len(groups)


def verdict(thread: Thread, asked: RequestState) -> Closure | None:
    """How a request has ended, even if the log does not say so yet. Expiry is a timer's business."""
    request = asked.request
    if asked.closure:
        return asked.closure
    if not _is_wanted(thread, asked):
        return "withdrawn"
    if asked.votes and asked.votes[-1].decision in _ENDS_AT_ONCE:
        return _ENDS_AT_ONCE[asked.votes[-1].decision]
    if count_people(asked.approvers) >= request.policy.quorum:
        return "approved"
    if not asked.unrouted and not any(delivery.content == request.key for delivery in thread.outbox.values()):
        return "undeliverable"
    return None


def _is_wanted(thread: Thread, asked: RequestState) -> bool:
    request = asked.request
    if request.draft:
        return request.draft in thread.approvals.drafts
    if request.call:
        return thread.calls.by_id[request.call].phase.startswith("awaiting_")
    return thread.runs.current is not None and thread.runs.current.halted_by == request.key


def refusal(thread: Thread, response: HumanResponse, admitted: Admitted) -> str:
    """Why a response changes nothing, in words for its author. Empty if it counts."""
    asked, person = thread.approvals.requests.get((response.request, response.revision)), admitted.person
    if asked is None or response.decision not in _possible(thread, asked):
        return f"I do not know that request, {_UNCHANGED}"
    if admitted.refusal:
        return admitted.refusal
    permitted = is_named(person, admitted.roles, asked.by)
    if not permitted and not person.is_member:
        return _NOT_PERMITTED
    if response.decision == "reply":
        return "" if permitted else f"Only {', '.join(asked.by)} may reply, so nothing was sent."
    if response.decision == "revoke":  # Any member may, since it only ever makes the bot ask more.
        in_force = any(grant.request == asked.request.key for grant in thread.approvals.grants.values())
        return "" if in_force else "That has already ended."
    if too_late := _too_late(thread, asked, response):
        return too_late
    if not permitted:
        return f"{_NOT_PERMITTED} It is up to {', '.join(asked.by)}."
    return _against_the_policy(thread, asked, response, person)


def _possible(thread: Thread, asked: RequestState) -> set[str]:
    offered = {button.decision for button in (*asked.request.choices, *asked.request.extras)}
    return {*offered, "unclear", "revoke", *(["reply"] if thread.audience.relayed else [])}


def _too_late(thread: Thread, asked: RequestState, response: HumanResponse) -> str:
    closure = verdict(thread, asked) or ("expired" if response.at >= asked.expires_at else None)
    if closure == "edited" or (response.request, response.revision + 1) in thread.approvals.requests:
        return f"That request has changed since, {_UNCHANGED} Please decide on it as it is now."
    if closure == "expired":
        return f"That request has expired, {_UNCHANGED}"
    if closure is None:
        return ""
    by = f" by {asked.deciders}" if asked.deciders else ""
    ended = "settled" if asked.request.kind == "doubt" else closure
    return f"That request was already {ended}{by}, {_UNCHANGED}"


def _against_the_policy(thread: Thread, asked: RequestState, response: HumanResponse, person: Person) -> str:
    request = asked.request
    if is_barred(person, request.policy, asked.askers):
        return "You asked for this, so someone else must decide it."
    if response.decision == "approve" and any(map(person.is_same, asked.approvers)):
        return "Your approval is already counted. It needs someone else's too."
    if response.decision == "allow" and (thread.audience.outsider or thread.audience.exposed):
        return f"With an outsider in the thread each call needs its own approval, {_UNCHANGED}"
    if response.decision == "answer" and request.question and not response.text.strip():
        return f"That answer was empty, {_UNCHANGED}"
    if response.decision == "edit" and request.action:
        if fixed := sorted(response.changes.keys() - set(request.policy.editable)):
            return f"{', '.join(fixed)} cannot be edited, {_UNCHANGED}"
        if same_json(request.action.inputs | response.changes, request.action.inputs):
            return SAME_ARGUMENTS
    return ""
