"""What Sayso tells people in its own words. Where outsiders can read, it names no tool, person or fault."""

from datetime import datetime

from sayso.core.approvals.requests import Request, RequestKey
from sayso.core.calls.state import Call, Outcome
from sayso.core.delivery.outbox import Notice
from sayso.core.events import Halt, Paused, RunFailed, SignInAsked
from sayso.core.people import Person
from sayso.core.text import listed, visible
from sayso.core.thread import Thread

NOTHING_TO_STOP = Notice("Nothing is running here.")
WAITING = Notice("This needs a person's decision. I have asked, and will answer here.")
STILL_WAITING = Notice("I have your message, and will read it once a person has decided whether I go on.")
MODEL_DOWN = Notice("I cannot get an answer just now. I will keep trying, and reply here.", interim=True)
STILL_PAUSED = Notice("I have your message, and will read it once this thread is resumed.", interim=True)
VOTE_STUCK = Notice("I have your decision, but cannot check who you are just now. I will keep trying.")
VOTE_UNCHECKED = "I could not check who you are, so nothing has changed. If it is still open, decide again."
VOTE_HELD = (
    "Someone objected before you, and I could not check who. So your approval has not counted. "
    "If you still mean it, approve again."
)
MESSAGE_UNCHECKED = "I could not check who wrote that, so I have not read it. Please send it again."
HANDED_OVER = Notice("I have passed this to a person on our team, who will answer here.", for_customer=True)
STAFF_ARE_LATE = Notice(
    "Sorry for the wait. Our team has your message, and I have reminded them. They will answer here.",
    for_customer=True,
)
NOBODY_CAME = Notice("Sorry, nobody on our team has been able to answer. I will help as well as I can.")
HANDED_BACK = Notice("Our team has passed this back to me. Write here if you need anything more.")
CUT_OFF = "\n\n_(This answer was cut off at the model's output limit.)_"

_SORRY = "Sorry, I could not finish this. Please try again later."
SORRY = Notice(_SORRY)
_TELL_STAFF = "A step that was due here did not go through. Please tell the people who run me."
_SLOW = "This is taking longer than usual. I will answer here."


def _discreet(thread: Thread, full: str, neutral: str, *, interim: bool = False) -> Notice:
    return Notice(neutral, interim) if thread.audience.exposed else Notice(full, interim, neutral=neutral)


def stopped(thread: Thread) -> Notice:
    calls = thread.calls.in_flight
    names = listed(list(dict.fromkeys(call.proposal.name for call in calls)))
    if not names:
        return Notice("Stopped.")
    if all(
        call.attempt and call.attempt.starts_job and not (call.job and call.job.uncancelled) for call in calls
    ):
        start, rest = "" if thread.parent else "Stopped. ", "and will say how that ends."
        full = f"{start}I am asking {names} to cancel the task, {rest}"
        return _discreet(thread, full, f"{start}I am cancelling what I had started, {rest}")
    start = "But" if thread.parent else "Stopped. But"  # A parent has said its own "Stopped."
    rest = "had already started, and cannot be called back. I will say how it ends."
    return _discreet(thread, f"{start} {names} {rest}", f"{start} one step {rest}")


def failed(thread: Thread, event: RunFailed) -> Notice:
    if thread.parent:
        return Notice(event.detail if event.cause == "stage" or not thread.audience.exposed else _SORRY)
    neutral = (
        "Today's limit is reached. Please try again tomorrow." if event.cause == "daily_budget" else _SORRY
    )
    return _discreet(thread, f"I had to stop. {event.detail} Write again to start afresh.", neutral)


def not_continued(thread: Thread, why: str) -> Notice:
    return _discreet(thread, f"I have stopped: {why}. Write again to start afresh.", _SORRY)


def not_run(thread: Thread, call: Call, why: str) -> Notice:
    full = f"I did not run {call.proposal.name}. {why}"
    return _discreet(thread, full, "I am not able to do that here.", interim=True)


def interrupted(thread: Thread, call: Call) -> Notice:
    full = f"{call.proposal.name} was interrupted. I will pick it up once its time limit has passed."
    return _discreet(thread, full, _SLOW, interim=True)


def stuck(thread: Thread, what: str, why: str) -> Notice:
    return _discreet(thread, f"I cannot {what} just now. {why} I will keep trying, and answer here.", _SLOW)


def unknown(thread: Thread, call: Call) -> Notice:
    full = (
        f"{call.proposal.name} may or may not have happened: {call.doubt}. Please check before asking again."
    )
    return _discreet(thread, full, "I could not confirm whether that went through.")


def finished_after_all(thread: Thread, call: Call, outcome: Outcome) -> Notice:
    if call.job and outcome.status == "stopped":
        rest = "Whatever it had done by then stays done."
        full = f"{call.proposal.name} has cancelled the task. {rest}"
        return _discreet(thread, full, f"What I had started is cancelled. {rest}")
    verb = "went through" if outcome.status == "ok" else "did not go through"
    full = f"{call.proposal.name} had already started, and it {verb}."
    return _discreet(thread, full, f"What I had already started {verb}.")


def _named(call: Call) -> str:
    return f'"{call.action.title}"' if call.action and call.action.title else call.proposal.name


def undo_ended(original: Call, undo: Call, *, was_asked: bool) -> Notice:
    """Say how an undo ended. An outsider hears of it only if it was lost, and nobody else could be told."""
    assert undo.outcome is not None
    name, outcome = _named(original), undo.outcome
    if undo.worked:
        on_time = undo.cause == "timed" and not undo.early
        text = f"I have undone {name}{', as planned' if on_time else ''}."
    elif outcome.status == "unknown":
        text = f"The undo of {name} may or may not have happened: {undo.doubt}. Please check."
    else:
        how = f"{outcome.status.replace('_', ' ')} by {outcome.by}." if outcome.by else outcome.text
        why = undo.failure or how or f"{outcome.status.replace('_', ' ')}."
        text = f"I have not undone {name}: {why}"
    is_untold = undo.cause == "timed" and not undo.worked and not was_asked
    return Notice(text, neutral=_TELL_STAFF if is_untold else "")


def batch_undone(row: Call, count: int) -> Notice:
    return Notice(f"I have undone {count} calls to {row.proposal.name}, as planned.", neutral="")


def undo_stuck(what: str, why: str) -> Notice:
    return Notice(f"I cannot {what} just now. {why} I will keep trying.", neutral="")


def timed_undo_failed(original: Call, undo: Call) -> Notice:
    return Notice(f"It is time to undo {_named(original)}, and that failed: {undo.failure}", neutral="")


def not_understood(request: Request) -> Notice:
    words = listed([f'"{button.label}"' for button in request.choices], "or")
    if request.kind == "handover":
        return Notice(f"That was not sent on, and nothing has changed. I read only {words} here.")
    return Notice(
        f"I could not read that as a decision, so nothing has changed. Please reply with just {words}."
    )


def reminder(request: RequestKey) -> Notice:
    return Notice("Reminder: this is still waiting for you.", about=request, neutral="")


def not_handed_over(why: str) -> Notice:
    return Notice(f"I could not hand this over. {why or 'Nobody can be reached: see the log.'}")


def votes_reset(request: RequestKey) -> Notice:
    text = "This request was edited, so its approvals no longer count. Please decide again."
    return Notice(text, about=request, neutral="")


def counted(awaited: int) -> Notice:
    return Notice(f"Your approval is counted. It needs {awaited} more.")


def undelivered(what: str, why: str) -> Notice:
    return Notice(f"{what} could not be delivered. {why}", neutral="")


def pending(thread: Thread, text: str) -> Notice:
    return _discreet(thread, text, "This will take a while. I will answer here.", interim=True)


def not_cancelled(thread: Thread, call: Call) -> Notice:
    rest = "could not be cancelled, and may still be running. I will say how it ends."
    return _discreet(thread, f"The task of {call.proposal.name} {rest}", f"What I had started {rest}")


def job_blocked(thread: Thread, call: Call, words: str) -> Notice:
    if thread.audience.draft_policy:  # A stranger's words must not pass where the bot's own need approval.
        return Notice(_SLOW)
    full = (
        f"{call.proposal.name} is waiting for a sign-in or an approval on its own side. I will answer here."
    )
    return _discreet(thread, full + (words and f" It says: {visible(words, prose=True)}"), _SLOW)


def sleeping(until: datetime) -> Notice:
    return Notice(f"I will come back to this on {until:%d %b at %H:%M} UTC.")


def signing_in(call: Call, person: Person, server: str) -> Notice:
    before = "I can undo that" if call.undoes else "I go on"
    full = f"{person.label} must sign in to {server} before {before}. I have sent them a link in private."
    return Notice(
        full, interim=True, neutral="" if call.undoes else "This needs a sign-in. I will answer here."
    )


def sign_in_link(event: SignInAsked) -> Notice:
    text = (
        f"What you asked for needs your own {event.server} account. Sign in here:\n{event.link}\n"
        f"The link works only for you. I will wait until {event.until:%d %b at %H:%M} UTC, and go on "
        "as soon as you have signed in."
    )
    return Notice(text, subject=f"Sign in to {event.server}")


def paused(thread: Thread, event: Paused) -> Notice:
    full = f"Paused by {event.author.label}{': ' if event.text else ''}{event.text.rstrip('.')}."
    return _discreet(thread, full, "This is on hold for now. I will answer here.", interim=True)


def halted(thread: Thread, halt: Halt) -> Notice:
    why = f"{halt.by.label} has halted all actions: {halt.reason.rstrip('.')}."
    full = f"{why} What is waiting here will go on once that is lifted."
    return _discreet(thread, full, "This is on hold for now. I will answer here.")
