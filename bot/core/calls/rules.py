"""Whether a call may run: on its own approval, on a standing one, and not as a repeat."""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import dropwhile, islice, takewhile
from operator import indexOf

from sayso.core.approvals.requests import Action, Policy, same_json
from sayso.core.approvals.rules import is_barred
from sayso.core.approvals.state import Grant
from sayso.core.calls.state import Call
from sayso.core.events import Event, JobChanged, ToolFinished
from sayso.core.people import Person
from sayso.core.thread import Thread

_MAY_HAVE_HAPPENED = ("ok", "confirmed", "unknown")


def approved_by(thread: Thread, call: Call) -> tuple[Person, ...]:
    state = thread.approvals.requests[call.approval] if call.approval else None
    return (*state.request.earlier, *state.approvers) if state and state.closure == "approved" else ()


def stages_passed(thread: Thread, call: Call, action: Action, stages: Sequence[Policy]) -> int:
    """Count the stages that have approved exactly these arguments, schema, preview and policies.

    If anything differs from what any of them saw, none counts.
    """
    passed, (request_id, revision) = 0, call.approval or ("", 0)
    while (state := thread.approvals.requests.get((request_id, revision))) and state.closure == "approved":
        shown, number = state.request, state.request.policy.stage or 1
        if not (shown.action and shown.action.covers(action) and shown.policy in stages):
            return 0
        passed = max(passed, number)
        revision = revision - 1 if number > 1 else 0
    return passed


def is_granted(
    thread: Thread, grant: Grant, call: Call, action: Action, policy: Policy, now: datetime
) -> bool:
    """Whether a standing approval covers a call: a new one that its giver could approve under that policy."""
    given = thread.approvals.requests[grant.request].request
    return (
        now < grant.until
        and call.approval is None
        and given.action is not None
        and (given.action.signature, given.policy.alone) == (action.signature, policy.alone)
        and not is_barred(grant.by, policy, call.askers)
    )


def waits_for(thread: Thread, call: Call) -> list[Call]:
    """Return the side effects from the same model reply that must end before this one can start."""
    if call.read_only or call.outcome:
        return []
    earlier = takewhile(lambda other: other.id != call.id, thread.calls.open)
    return [other for other in earlier if other.turn == call.turn and not other.read_only]


def _repeats(call: Call, action: Action) -> Callable[[Call], bool]:
    """Return a test for a duplicate. Equal input counts too, since a generated default varies arguments."""
    given = call.given
    return lambda other: (
        other.action is not None
        and other.action.tool == action.tool
        and (other.action.same_as(action) or same_json(other.given, given))
    )


def earlier_duplicates(thread: Thread, call: Call, action: Action) -> list[Call]:
    """Return the earlier side effects with the same tool and arguments."""
    earlier = islice(thread.calls.by_id.values(), indexOf(thread.calls.by_id, call.id))
    repeats = _repeats(call, action)
    return [other for other in earlier if not other.read_only and repeats(other)]


def given_up_duplicates(thread: Thread, call: Call, action: Action) -> list[Call]:
    """Return the earlier duplicates, from the first that was given up in doubt."""
    if not any(map(_was_given_up, thread.calls.by_id.values())):  # Far cheaper than comparing arguments.
        return []
    return list(dropwhile(lambda other: not _was_given_up(other), earlier_duplicates(thread, call, action)))


def _was_given_up(call: Call) -> bool:
    return call.outcome is not None and call.outcome.status == "unknown"


def duplicate_of(thread: Thread, call: Call, action: Action) -> Call | None:
    """Return the identical side effect whose outcome the model did not know when it asked for this one."""
    if call.action is not None:
        return None
    for other in earlier_duplicates(thread, call, action):
        if other.outcome is None or (
            other.finished_seq > call.seen and other.outcome.status in _MAY_HAVE_HAPPENED
        ):
            return other
    return None


def repeats_unknown(thread: Thread, call: Call, action: Action) -> Call | None:
    """Return the identical side effect that was given up in doubt, if no attempt has worked since."""
    unknown = None
    for other in given_up_duplicates(thread, call, action):
        if other.outcome and other.outcome.status in _MAY_HAVE_HAPPENED:
            unknown = (unknown or other) if other.outcome.status == "unknown" else None
    return unknown


def is_unsettled_in(threads: Iterable[Thread], call: Call, action: Action) -> bool:
    """Whether the latest identical side effect in these threads is under way, or was given up in doubt."""
    repeats = _repeats(call, action)
    attempts = [
        (other.attempt.at, other.outcome.status if other.outcome else "unknown")
        for thread in threads
        for other in thread.calls.by_id.values()
        if other.attempt and not other.read_only and repeats(other)
    ]
    # At the same instant, "unknown" sorts last.
    return max((each for each in attempts if each[1] in _MAY_HAVE_HAPPENED), default=(0, ""))[1] == "unknown"


WITHDRAW_TOOL = "withdraw_request"
_WITHDRAWABLE = (
    "proposed",
    "awaiting_approval",
    "awaiting_answer",
    "ready",
    "held",
    "signing_in",
    "delegated",
    "sleeping",
)


def withdraw(thread: Thread, call: Call) -> tuple[Event, ...]:
    waiting = [
        other.id
        for other in thread.calls.open
        if other.turn < call.turn and (other.followed or (other.phase in _WITHDRAWABLE and not other.doubt))
    ]
    # Withdrawing too much is the safe mistake, so an id that means nothing withdraws all.
    if (named := _named(call)) in thread.calls.by_id:
        waiting = [call_id for call_id in waiting if call_id == named]
    if not waiting:
        return (ToolFinished(call=call.id, status="nothing_to_withdraw"),)
    jobs = [call_id for call_id in waiting if thread.calls.by_id[call_id].followed]
    unstarted = [call_id for call_id in waiting if call_id not in jobs]
    told = {"withdrawn": unstarted, **({"asked_to_cancel": jobs} if jobs else {})}
    return (
        ToolFinished(call=call.id, status="ok", text=json.dumps(told)),
        *(ToolFinished(call=call_id, status="withdrawn") for call_id in unstarted),
        *(JobChanged(call=call_id, change="withdrawn") for call_id in jobs),
    )


def _named(call: Call) -> str:
    try:
        return str(json.loads(call.proposal.arguments)["call_id"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
