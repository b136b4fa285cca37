"""Who may decide, which responses count, and when a request has ended. The rules hold in every channel."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sayso.core.addresses import is_email, is_phone
from sayso.core.approvals import batches
from sayso.core.approvals.requests import Closure, Policy, same_json
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo
from sayso.core.calls.state import Call
from sayso.core.events import Admitted, HumanResponse
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.thread import Thread

_UNCHANGED = "so nothing has changed."
_NOT_PERMITTED = f"You are not allowed to decide this, {_UNCHANGED}"
_UNKNOWN = f"I do not know that request, {_UNCHANGED}"
_LONG_AGO = f"That card is closed, and too far back in this thread for its buttons to work, {_UNCHANGED}"
SAME_ARGUMENTS = f"Those are the same arguments, {_UNCHANGED}"
_ENDS_AT_ONCE: dict[str, Closure] = {"reject": "rejected", "answer": "answered", "edit": "edited"}


def approvers(thread: Thread, named: Sequence[str], default: Sequence[str]) -> tuple[str, ...]:
    """Return those named, else the default approvers, else a requester who can be trusted to decide alone."""
    if named or default:
        return tuple(named or default)
    run = thread.runs.current
    return (run.requester.id,) if run and run.may_self_approve and not thread.audience.outsider else ()


def is_named(person: Person, roles: Sequence[str], entries: Iterable[str]) -> bool:
    """Whether an entry names this person. An address must be verified, and a group among `roles`."""
    return any(
        entry in roles or entry == (person.email if is_email(entry) else person.id) for entry in entries
    )


def is_barred(person: Person, policy: Policy, askers: Iterable[Person]) -> bool:
    return any(map(person.is_same, policy.barring(askers)))


def why_not_by_phone(person: Person, policy: Policy) -> str:
    """Return why this person cannot vote, if they are known only by a phone number. Otherwise ""."""
    if not is_phone(person.id):
        return ""
    if policy.stage:  # The number's owner may vote in another stage under another name.
        return "A phone number cannot vote in a request that has stages."
    if could_count_twice(policy):
        return "A phone number cannot vote in a quorum that also has people who are named another way."
    return "" if policy.sms else "A phone number can vote only under Approval(sms=True)."


def could_count_twice(policy: Policy) -> bool:
    """Whether a quorum has both numbers and other names. Nothing says that those are different people."""
    names = (*policy.by, *(policy.escalate.to if policy.escalate else ()))
    return policy.quorum > 1 and len(set(map(is_phone, names))) > 1


def count_people(people: Iterable[Person]) -> int:
    """Count distinct people. One may be known by an id here, an address there, and both in a third place."""
    groups: list[set[str]] = []
    for person in people:
        overlapping = [group for group in groups if group & person.names]
        groups = [group for group in groups if group not in overlapping]
        groups.append(person.names.union(*overlapping))
    return len(groups)


def verdict(thread: Thread, state: RequestState) -> Closure | None:
    """Return how a request has ended, even if the log does not say so yet. Expiry is left to a timer."""
    request = state.request
    if state.closure:
        return state.closure
    if not _is_wanted(thread, state):
        return "withdrawn"
    if state.votes and state.votes[-1].decision in _ENDS_AT_ONCE:
        return _ENDS_AT_ONCE[state.votes[-1].decision]
    if count_people(state.approvers) >= request.policy.quorum:
        return "approved"
    if state.unrouted or state.is_gathering:
        return None
    return None if any(d.content == state.card for d in thread.outbox.values()) else "undeliverable"


def is_withheld(thread: Thread) -> bool:
    """Whether another program's request has its approvals, and a halt or a pause keeps that from it."""
    approvals = thread.approvals
    if not (approvals.external and (approvals.held or thread.runs.paused)):
        return False
    return any(verdict(thread, state) == "approved" for state in approvals.open)


def closure_due(thread: Thread, state: RequestState) -> Closure | None:
    """Return the verdict that may now be recorded."""
    return None if is_withheld(thread) else verdict(thread, state)


def _is_wanted(thread: Thread, state: RequestState) -> bool:
    request = state.request
    if request.kind == "handover":
        return thread.handover_under(request.key) is not None
    if request.draft:
        return request.draft in thread.approvals.drafts
    if request.call:
        call = thread.calls.by_id[request.call]
        if request.question and call.job:
            return call.followed is not None and call.job.request == request.id and not call.is_unwanted
        return call.phase.startswith("awaiting_")
    return thread.runs.current is not None and thread.runs.current.halted_by == request.key


def escalates_at(thread: Thread, state: RequestState) -> datetime | None:
    """Return when a request will have waited too long. In a hand-over, each wait of the customer's can."""
    if handover := thread.handover_under(state.card):
        return handover.chase_at
    escalation = state.request.policy.escalate
    return state.at + escalation.after if escalation and not state.added else None


def reminds_at(thread: Thread, state: RequestState) -> datetime | None:
    """Return when approvers are next reminded. Staff are reminded only while the customer waits."""
    every, handover = state.request.policy.remind, thread.handover_under(state.card)
    if not every or (handover and not handover.is_owed):
        return None
    # Counted from the last reminder, so that an outage is followed by one and not by a flood.
    when = (state.reminded_at or state.at) + every
    return when if when < state.expires_at else None


def refusal(thread: Thread, response: HumanResponse, admitted: Admitted) -> str:
    """Return why a response changes nothing, in words for its author. Empty if it counts."""
    return judged(thread, response, admitted).refusal


def judged(thread: Thread, response: HumanResponse, admitted: Admitted) -> Admitted:
    """Add to an admission the rows of a batch for which the response counts, or why it counts for none."""
    if response.decision == "hand_over":
        return replace(admitted, refusal=admitted.refusal or _why_no_handover(thread, admitted.person))
    rows = batches.addressed(thread, response)
    # A row that cannot be found was meant to be left out, so the approval must not go ahead without that.
    if not rows or set(response.left_out) - {row.request.id for row in rows}:
        return replace(admitted, refusal=_LONG_AGO if thread.remnant and not rows else _UNKNOWN)
    refusals = {
        row.request.id: _refusal(
            thread, row, replace(response, decision=batches.decision_on(response, row)), admitted
        )
        for row in rows
    }
    if counting := tuple(row for row, why in refusals.items() if not why):
        return replace(admitted, refusal="", rows=counting if len(rows) > 1 else ())
    return replace(admitted, refusal=refusals[rows[0].request.id])


def _why_no_handover(thread: Thread, person: Person) -> str:
    """Any member may hand a conversation over, since that only ever makes the bot do less."""
    if not person.is_member:
        return "Only the team can hand this over. If you would like a person, write that here."
    if thread.place.is_fork:
        return "That is a fork, so it has no customer whom staff could answer."
    if thread.approvals.handover:
        return "That has already been handed over."
    return _UNKNOWN if thread.has_no_model or thread.audience.advising or not thread.runs.current else ""


def _refusal(thread: Thread, state: RequestState, response: HumanResponse, admitted: Admitted) -> str:
    person = admitted.person
    if response.decision not in _possible(thread, state):
        return _UNKNOWN
    if admitted.refusal:
        return admitted.refusal
    permitted = is_named(person, admitted.roles, state.by)
    if not permitted and not person.is_member:
        return _NOT_PERMITTED
    if not_by_phone := why_not_by_phone(person, state.request.policy):
        return not_by_phone
    if response.decision == "reply":
        return _why_no_reply(thread, state, response, permitted=permitted)
    if response.decision == "revoke":  # Any member may, since it only ever makes the bot ask more.
        in_force = any(grant.request == state.card for grant in thread.approvals.grants.values())
        return "" if in_force else "That has already ended."
    if response.decision == "undo":  # Any member may ask. The tool's own policy then decides.
        call = thread.calls.by_id[state.request.call]
        return "" if undo.offered(thread, call) else _why_no_undo(thread, call)
    if too_late := _too_late(thread, state, response):
        return too_late
    if not permitted:
        return f"{_NOT_PERMITTED} It is up to {', '.join(state.by)}."
    return _against_the_policy(thread, state, response, person)


def _possible(thread: Thread, state: RequestState) -> set[str]:
    offered = {button.decision for button in (*state.request.choices, *state.request.extras)}
    is_handover = state.request.kind == "handover"
    further = {"reply": thread.audience.relayed or is_handover, "undo": state.request.call}
    return {*offered, "unclear", "revoke", *(decision for decision, holds in further.items() if holds)}


def _why_no_reply(thread: Thread, state: RequestState, response: HumanResponse, *, permitted: bool) -> str:
    if not permitted:
        return f"Only {', '.join(state.by)} may reply, so nothing was sent."
    if state.request.kind == "handover" and verdict(thread, state):
        return "The bot has that conversation again, so nothing was sent."
    return "" if response.text.strip() else "That reply was empty, so nothing was sent."


def _why_no_undo(thread: Thread, call: Call) -> str:
    if latest := thread.calls.by_id.get(call.undo):
        return "That has already been undone." if latest.worked else "An undo of that is already under way."
    return f"That cannot be undone{'' if call.outcome else ' yet'}, {_UNCHANGED}"


def _too_late(thread: Thread, state: RequestState, response: HumanResponse) -> str:
    closure = verdict(thread, state) or ("expired" if response.at >= state.expires_at else None)
    if closure == "approved" and state.request.policy.then:
        return f"That stage was already approved by {state.deciders}, {_UNCHANGED}"
    if closure == "edited" or (state.request.id, state.request.revision + 1) in thread.approvals.requests:
        return f"That request has changed since, {_UNCHANGED} Please decide on it as it is now."
    if closure == "expired":
        return f"That request has expired, {_UNCHANGED}"
    if closure is None:
        return ""
    by = f" by {state.deciders}" if state.deciders else ""
    ended = "settled" if state.request.kind in ("doubt", "handover") else closure
    return f"That request was already {ended}{by}, {_UNCHANGED}"


def _against_the_policy(thread: Thread, state: RequestState, response: HumanResponse, person: Person) -> str:
    request = state.request
    if is_barred(person, request.policy, state.askers):
        return "You asked for this, so someone else must decide it."
    if person.is_shared and request.policy.stage:  # Whoever has the token may vote in another stage too.
        return "That request has stages, which only named people may decide. To end it, cancel its thread."
    if state.bars(person):
        return "You approved an earlier stage, so someone else must decide this one."
    if response.decision == "approve" and any(map(person.is_same, state.approvers)):
        return "Your approval is already counted. It needs someone else's too."
    holder = thread.handover.holder if thread.handover else None
    if response.decision == "take" and holder and person.is_same(holder):
        return f"You already have it, {_UNCHANGED}"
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
