"""A failed pipeline's rollback: undo its calls one at a time, the latest first, and those of its children."""

from sayso.core import events as e
from sayso.core.calls.state import Call
from sayso.core.context.messages import Usage
from sayso.core.delivery.transitions import relay
from sayso.core.record import replace
from sayso.core.thread import Thread


def next_to_undo(thread: Thread) -> Call | None:
    """Return the latest call that a rollback would undo. It tries each once."""
    for call in reversed(list(thread.calls.by_id.values())):
        latest = thread.calls.by_id.get(call.undo)
        # An undo that a person has asked for, and that still waits, becomes the rollback's.
        is_left = latest is None or (latest.cause == "person" and not latest.worked)
        if is_left and (call.child_can_undo or (call.worked and call.action and call.action.undoable)):
            return call
    return None


def next_event(thread: Thread) -> e.Event | None:
    """Return what takes a rollback further, unless it waits for an undo."""
    if not thread.runs.rolling_back or any(undo.cause == "rollback" for undo in thread.calls.undoing):
        return None
    call = next_to_undo(thread)
    return e.UndoOpened(call=call.id, cause="rollback") if call else e.RollbackEnded()


def started(thread: Thread, event: e.RollbackStarted) -> Thread:
    return replace(thread, runs=replace(thread.runs, rollback=event, rolling_back=True))


def ended(thread: Thread) -> Thread:
    """End the rollback, if one is under way, and tell the parent thread that waits for it."""
    rollback = thread.runs.rollback
    if not (rollback and thread.runs.rolling_back):
        return thread
    thread = replace(thread, runs=replace(thread.runs, rolling_back=False))
    if not (rollback.call and thread.parent):
        return thread
    undos = [call for call in thread.calls.by_id.values() if call.cause == "rollback"]
    report = e.ChildFinished(
        call=rollback.call,
        ok=all(undo.worked for undo in undos) and not next_to_undo(thread),
        text=" ".join(f"{undo.proposal.name}: {'ok' if undo.worked else 'not done'}." for undo in undos),
        steps=0,
        usage=Usage(usd=0),
    )
    return relay(thread, "rollback", thread.parent.parent, report)
