"""What became of a call after its request was decided, in the words of a card."""

from datetime import datetime
from typing import Literal, NamedTuple

from sayso.core.approvals.rules import is_withheld
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo
from sayso.core.calls.state import Call
from sayso.core.thread import Thread

Tone = Literal["waiting", "under_way", "good", "refused", "warning", "neutral"]
"""How a card stands, for a channel to pick an icon or a colour. Only what has gone through is `good`."""


class Progress(NamedTuple):
    mark: str = ""
    """Its part of the card's state. Changing a mark redraws every card that was drawn with it."""
    sentence: str = ""
    heading: str = ""
    """What heads an approved card, where the verdict alone would mislead."""
    tone: Tone = "neutral"


class Undo(NamedTuple):
    """How it stands with taking an action back."""

    mark: str = ""
    sentence: str = ""
    is_offered: bool = False
    due: datetime | None = None
    heading: str = ""
    """What heads the card, with `tone`, once the undo matters more than the action."""
    tone: Tone = "neutral"


_NOT_RUN = "Did not run"
_UNKNOWN = "Outcome unknown"
_HELD = Progress("held", "All actions are halted, so it waits until that is lifted.", "Held", "waiting")
_PAUSED = Progress("paused", "Its thread is paused, so it waits until that is resumed.", "Held", "waiting")
_ENDINGS: dict[str, tuple[str, str, Tone]] = {
    "ok": ("Done.", "", "good"),
    "confirmed": ("Done.", "", "good"),
    "withdrawn": ("It was withdrawn before it ran.", _NOT_RUN, "warning"),
    "cancelled": ("It was stopped before it ran.", _NOT_RUN, "warning"),
    "unavailable": ("It did not run: something that it needs stayed out of reach.", _NOT_RUN, "warning"),
    "unknown_tool": ("It did not run: the tool no longer exists.", _NOT_RUN, "warning"),
    "over_limit": ("It did not run. {}", _NOT_RUN, "warning"),
    "not_signed_in": ("It did not run. {}", _NOT_RUN, "warning"),
    "skipped": ("It did not run, because {} did not succeed.", _NOT_RUN, "warning"),
    "unknown": ("Nobody knows whether it happened.", _UNKNOWN, "warning"),
}


def progress(thread: Thread, state: RequestState) -> Progress:
    request, call = state.request, thread.calls.by_id.get(state.request.call)
    if is_withheld(thread):
        return _HELD if thread.approvals.held else _PAUSED
    if call is None or request.question:
        return Progress(tone="good")
    if state.closure not in ("approved", "edited", "withdrawn"):
        return Progress()
    later, stage = thread.approvals.requests.get((request.id, request.revision + 1)), request.policy.stage
    goes_on = later.request.policy.stage > stage if later else call.outcome is None
    if state.closure == "approved" and request.policy.then and goes_on:
        sentence = f"It goes on to {', '.join(request.policy.then[0].by)}."
        return Progress("passed_on", sentence, f"Stage {stage} approved")
    if later and state.closure == "edited" and stage > 1:
        return Progress("replaced", "Approval starts again from the first stage, on a new card.")
    if later:
        sentence = "It did not run: something changed, so a newer request asks again."
        return Progress("replaced", sentence, "Asked again")
    if call.outcome is None:
        return _unfinished(state, call)
    status = call.outcome.status
    if request.kind == "receipt":
        return Progress(status, "It ran without asking.", tone="good")
    if state.closure == "withdrawn" and status in ("withdrawn", "cancelled"):
        return Progress(sentence="It did not run.")
    if call.worked and thread.is_request:  # Only the program knows what came next.
        return Progress(status, tone="good")
    if call.job and status in ("unfinished", "stopped"):
        how = "failed" if status == "unfinished" else "was cancelled"
        sentence = f"Its task {how}. Whatever it had done by then stays done."
        return Progress(status, sentence, "Failed" if status == "unfinished" else "Cancelled", "warning")
    if status in _ENDINGS:
        sentence, heading, tone = _ENDINGS[status]
        return Progress(status, sentence.format(call.outcome.text[:300]).strip(), heading, tone)
    sentence = f"It did not go through: {call.outcome.text[:300] or status}"
    return Progress(status, sentence, "Failed" if call.attempt else _NOT_RUN, "warning")


def _unfinished(state: RequestState, call: Call) -> Progress:
    if call.phase == "held":
        return _HELD
    if call.phase == "signing_in":
        return Progress("signing_in", "It runs once its requester has signed in again.", "Held", "waiting")
    if call.phase == "pending":
        return Progress("pending", "It has started.", tone="under_way")
    if call.phase in ("in_doubt", "awaiting_verdict"):
        return Progress("doubt", "It is not known yet whether it happened.", _UNKNOWN, "warning")
    if state.request.kind == "doubt":
        return Progress("", "It will run once the earlier attempt's time limit has passed.", tone="under_way")
    return Progress(tone="under_way")


def undoing(thread: Thread, state: RequestState) -> Undo:
    """Return how it stands with a call's undo, if this request's card is the one that carries it."""
    call = thread.calls.by_id.get(state.request.call)
    if not (call and call.action and call.action.undoable and state.closure):
        return Undo()
    if not (call.approval == state.request.key if call.approval else state.request.kind != "approval"):
        return Undo()
    latest, offered, due = thread.calls.by_id.get(call.undo), undo.offered(thread, call), call.undo_due
    if not (latest or offered or due):
        return Undo()
    stage, sentence = _undo_stage(latest) if latest else ("", "")
    mark = f".undo{offered:d}{stage}{f'{due.timestamp():.0f}' if due else ''}"
    if latest and latest.worked:
        return Undo(mark, sentence, offered, due, "Undone")
    if (
        latest and latest.cause != "person" and stage not in ("begun", "doubt")
    ):  # It was owed, and has not happened.
        return Undo(mark, sentence, offered, due, "Not undone", "warning")
    return Undo(mark, sentence, offered, due)


def _undo_stage(latest: Call) -> tuple[str, str]:
    who, outcome = latest.requester.label, latest.outcome
    if latest.worked:
        if latest.cause == "rollback":
            return "done", "It was undone, because a later stage did not succeed."
        on_time = latest.cause == "timed" and not latest.early
        return "done", f"It was undone, as {'planned' if on_time else f'{who} asked'}."
    if latest.failure:
        return f"failed{latest.attempts}", f"Its timed undo failed: {latest.failure[:300]}"
    if latest.phase in ("in_doubt", "awaiting_verdict") or (outcome and outcome.status == "unknown"):
        return "doubt", "It is not known whether its undo happened."
    if outcome:
        how = outcome.status.replace("_", " ")
        why = f"that was {how} by {outcome.by}." if outcome.by else outcome.text[:300] or f"{how}."
        return f"ended{latest.finished_seq}", f"It was not undone: {why}"
    if latest.phase == "awaiting_approval":
        return "asked", f"{who} has asked to undo it, and that waits for approval."
    if latest.phase == "held":
        return "held", "Its undo waits until the halt is lifted."
    if latest.phase == "signing_in":
        return "signing_in", "Its undo waits until its requester has signed in again."
    return "begun", "It is being undone."
