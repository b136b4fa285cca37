"""Undoing an action. An undo is a call like any other, with its own claim, doubt and outcome."""

from sayso.core.approvals.requests import Action, Policy, Request
from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import WORKED, Call, Outcome, UndoCause
from sayso.core.context.messages import ToolCall
from sayso.core.context.state import Result
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Notice
from sayso.core.delivery.transitions import enqueue, relay
from sayso.core.events import RollbackStarted
from sayso.core.people import DIRECT, Person
from sayso.core.record import replace
from sayso.core.text import digest
from sayso.core.thread import Thread


def name_of(tool: str) -> str:
    """Return the name of a tool's undo. No model can call that, since it has a space."""
    return f"undo {tool}"


def offered(thread: Thread, call: Call) -> bool:
    """Whether a person may ask for a call to be undone now."""
    latest = thread.calls.by_id.get(call.undo)
    is_free = latest is None or (latest.outcome is not None and not latest.worked)
    may_have_happened = call.worked or (call.outcome is not None and call.outcome.status == "unknown")
    return bool(call.action and call.action.undoable and may_have_happened and is_free)


def requests_by_call(thread: Thread) -> dict[str, RequestState]:
    """Return the request on which each undoable call's undo is asked for: its approval, or its receipt."""
    latest = {state.request.call: state for state in thread.approvals.requests.values()}
    return {
        call.id: thread.approvals.requests[call.approval] if call.approval else latest[call.id]
        for call in thread.calls.by_id.values()
        if call.attempt and call.attempt.action.undoable and call.id in latest
    }


def unstarted(thread: Thread) -> list[Call]:
    """Return the undos that a `stop` withdraws."""
    return [undo for undo in thread.calls.undoing if undo.cause != "timed" and not undo.attempt]


def owed(thread: Thread) -> list[Call]:
    """Return the calls whose timed undo has not ended."""
    begun = (thread.calls.by_id[undo.undoes] for undo in thread.calls.undoing if undo.cause == "timed")
    running = (call for call in thread.calls.open if call.phase == "running")
    in_flight = (call for call in running if call.action and call.action.undo_after)
    return [*thread.calls.timed, *begun, *in_flight]


def opened(thread: Thread, original: Call, cause: UndoCause, by: Person | None = None) -> Thread:
    """Open a call's undo. If one is open when the time is up, that one becomes the timed undo."""
    assert original.action is not None
    undo = thread.calls.by_id.get(original.undo)
    if undo and not undo.outcome:
        waits = undo.phase in ("proposed", "awaiting_approval", "held", "signing_in")
        undo = replace(undo, cause=cause, phase="ready" if waits else undo.phase)
    else:
        done, name = original.action, name_of(original.action.tool)
        undo = Call(
            proposal=ToolCall(
                id=f"{original.id}_undo{thread.seq}", name=name, arguments=original.proposal.arguments
            ),
            agent=original.agent,
            turn=thread.seq,
            seen=thread.seq,
            model_attempt=original.model_attempt,
            requester=by or original.requester,
            askers=(by,) if by and cause == "person" else original.askers,
            advising=False,
            read_only=False,
            action=Action(
                tool=name,
                summary=f"Undo {done.tool}.",
                arguments=done.arguments,
                title=done.title and f"Undo: {done.title}",
            ),
            undoes=original.id,
            cause=cause,
            early=cause == "timed" and by is not None,
        )
    if original.child:  # That thread undoes its own calls, and reports back as it did on its task.
        undo = replace(undo, phase="delegated", child=original.child)
        thread = relay(thread, "rollback", original.child, RollbackStarted(call=undo.id))
    original = replace(original, undo=undo.id, timer_spent=original.timer_spent or cause == "timed")
    return replace(thread, calls=thread.calls.including(original, undo))


def asked(thread: Thread, state: RequestState, person: Person, *, may_decide: bool) -> Thread:
    """Open the undo that a person has asked for on a card.

    The approval covers a timed undo, so whoever had a part in it may bring that forward unasked.
    """
    call = thread.calls.by_id[state.request.call]
    had_a_part = may_decide or any(map(person.is_same, (*call.askers, *state.request.earlier)))
    return opened(thread, call, "timed" if call.undo_due and had_a_part else "person", person)


def needs_a_person(undo: Call, outcome: Outcome) -> bool:
    """Whether this outcome is the failure of a timed undo, which nobody has been asked about yet."""
    return undo.cause == "timed" and not (undo.failure or undo.doubt or outcome.status in WORKED)


def failed(thread: Thread, undo: Call, outcome: Outcome) -> Thread:
    """Say that a timed undo has failed, and put it to a person as a doubt would be."""
    undo = replace(undo, phase="in_doubt", failure=outcome.text or outcome.status.replace("_", " "))
    notice = notices.timed_undo_failed(thread.calls.by_id[undo.undoes], undo)
    return enqueue(thread.with_call(undo), undo.id, notice)


def ended(thread: Thread, undo: Call, outcome: Outcome) -> Thread:
    """Give an undo its outcome, and report it."""
    original = thread.calls.by_id[undo.undoes]
    undo = replace(undo, phase="finished", outcome=outcome, finished_seq=thread.seq, unclaimed=None)
    thread = thread.with_call(undo)
    if undo.worked:
        # Unless the action has been run again since.
        spent = original.timer_spent or original.undo == undo.id
        thread = thread.with_call(replace(original, timer_spent=spent))
        thread = thread.with_unread(Result(undo.proposal, outcome, late=True))
    notice = _report(thread, original, undo)
    return enqueue(thread, undo.id, notice) if notice else thread


def is_on_schedule(thread: Thread, call: Call) -> bool:
    """Whether a call's timed undo is yet to come, is under way or has worked, with nothing to remark on."""
    latest = thread.calls.by_id.get(call.undo)
    if latest is None:
        return call.undo_due is not None
    is_well = latest.worked or latest.phase in ("proposed", "ready", "running", "pending")
    return latest.cause == "timed" and not latest.early and is_well


def is_undone(thread: Thread, call: Call) -> bool:
    return call.undo != "" and thread.calls.by_id[call.undo].worked


def _report(thread: Thread, original: Call, undo: Call) -> Notice | None:
    """Return what to say of an undo that has ended. A batch's timed undos are reported once, by the last."""
    if undo.child:
        return None
    if undo.worked and original.approval and is_on_schedule(thread, original):
        rows = (thread.calls.by_id[row.request.call] for row in thread.approvals.rows(original.approval))
        planned = [call for call in rows if is_on_schedule(thread, call)]
        if not all(is_undone(thread, call) for call in planned):
            return None
        if planned[1:]:
            return notices.batch_undone(original, len(planned))
    asked = (state for state in thread.approvals.requests.values() if state.request.call == undo.id)
    return notices.undo_ended(original, undo, was_asked=any(s.closure != "undeliverable" for s in asked))


def with_receipt(thread: Thread, call: Call) -> Thread:
    """Give an undoable action that had no request one to carry its Undo. Only members are shown its card."""
    if call.approval:
        return thread
    is_posted = not thread.audience.exposed and thread.place.adapter != DIRECT
    assert call.attempt is not None
    assert thread.at is not None
    request = Request(
        id=digest(call.attempt.id)[:16],
        kind="receipt",
        policy=Policy(by=()),
        call=call.id,
        action=call.action,
    )
    state = RequestState(
        request=request,
        at=thread.at,
        places=(thread.place,) if is_posted else (),
        here=is_posted,
        requester=call.requester,
        askers=call.askers,
        quote="",
        steering=(),
        closure="approved",
    )
    thread = thread.with_request(state)
    return enqueue(thread, "card0", request.key) if is_posted else thread
