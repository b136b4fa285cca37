"""What a failed step, a lost worker and a run that cannot go on do to a thread."""

from collections import Counter
from fractions import Fraction

from sayso.core.calls import transitions as calls
from sayso.core.context import transitions as context
from sayso.core.delivery import notices
from sayso.core.delivery import transitions as sending
from sayso.core.delivery.outbox import Delivery
from sayso.core.delivery.transitions import enqueue
from sayso.core.events import HumanResponse, RunFailed, StepFailed, ToolInDoubt
from sayso.core.record import replace
from sayso.core.runs.state import Retry
from sayso.core.runs.transitions import abort_run
from sayso.core.thread import Thread


def step_failed(thread: Thread, event: StepFailed) -> Thread:
    if event.step == "model" and event.attempt != thread.model.claim:
        return thread
    key = (event.step, event.subject)
    failures = thread.failures.without_retry(key)
    if event.retry_at is not None:
        last = thread.failures.retries.get(key) or Retry(0, event.at, event.at)
        since = event.at if event.fault == "waiting" else last.since
        retry = Retry(last.count + 1, since, event.retry_at, last.announced or event.announce)
        failures = failures.with_retry(key, retry)
    thread = replace(thread, failures=failures)
    if event.announce:
        thread = _announce(thread, event)
    if event.step == "send":
        return sending.send_failed(thread, event)
    if event.fault == "bug":
        thread = replace(thread, failures=failures.with_crash(Fraction(1)))
    return context.model_failed(thread, event) if event.step == "model" else thread


def worker_lost(thread: Thread) -> Thread:
    """Release every claim of a worker that died. Its side effects are in doubt, and so are its sends."""
    failures = thread.failures.with_crash(_blame(thread))
    thread = replace(thread, model=replace(thread.model, claim=""), failures=failures)
    for call in thread.calls.unfinished:
        if call.attempt and call.phase == "running":
            reason = "the bot was interrupted while it ran"
            thread = calls.in_doubt(thread, ToolInDoubt(call=call.id, attempt=call.attempt.id, reason=reason))
    for delivery in thread.outbox.values():
        if delivery.claim:
            thread = sending.interrupted(thread, delivery)
    return thread


def run_failed(thread: Thread, event: RunFailed) -> Thread:
    if event.cause == "crashes":
        # One of the waiting messages may be the cause.
        runs, failures = replace(thread.runs, unreported=()), replace(thread.failures, retries={})
        thread = replace(thread, inbox=(), runs=runs, failures=failures)
    return abort_run(thread, "failed", notices.failed(thread, event))


def _announce(thread: Thread, event: StepFailed) -> Thread:
    """Tell whoever waits for a stuck step."""
    what = ""
    match event.step:
        case "admit":
            waiting = next((each for each in thread.inbox if str(each.seq) == event.subject), None)
            if isinstance(waiting, HumanResponse):
                return enqueue(thread, "stuck", notices.VOTE_STUCK, waiting.reply_to)
            if waiting and (waiting.intent != "aside" or thread.runs.active):
                what = "check who wrote that"
        case "call" if (call := thread.calls.by_id.get(event.subject)) and not call.outcome:
            verb = "cancel the task of" if call.followed and call.is_unwanted else "go on with"
            what = f"{verb} {call.proposal.name}"
            if call.undoes:  # An outsider hears nothing of an undo.
                return enqueue(thread, "stuck", notices.undo_stuck(what, event.message))
        case "model":
            what = "get an answer"
        case "handover":
            what = "reach a person on the team"
        case "draft" | "route" if event.step == "draft" or _lacks_approvers(thread):
            what = "reach the people who must decide"
        case "send" if (delivery := thread.outbox.get(event.subject)) and _is_first_owed(thread, delivery):
            what = f"deliver the request to {delivery.place.channel or delivery.place.only_for}"
    return enqueue(thread, "stuck", notices.stuck(thread, what, event.message)) if what else thread


def _lacks_approvers(thread: Thread) -> bool:
    """Return whether an open request has fewer cards than its quorum, and a channel is still to be asked."""
    copies = Counter(d.content for d in thread.outbox.values() if isinstance(d.content, tuple))
    return any(
        state.unrouted and copies[state.card] < state.request.policy.quorum
        for state in thread.approvals.open_cards
    )


def _is_first_owed(thread: Thread, delivery: Delivery) -> bool:
    """Return whether a delivery is the first unsent copy of an open card. One notice covers every copy."""
    key = delivery.content
    if not isinstance(key, tuple) or thread.approvals.shown(key).closure or delivery.place == thread.place:
        return False
    return delivery is next((d for d in thread.outbox.values() if d.content == key and not d.drawn), None)


def _blame(thread: Thread) -> Fraction:
    """Return the thread's share of the blame for a crash."""
    # A thread spends most of its time waiting for the model, so that is where unrelated crashes find it.
    does_more = thread.inbox or replace(thread, model=replace(thread.model, claim="")).has_claims
    return Fraction(1, 3) if thread.model.claim and not does_more else Fraction(1)
