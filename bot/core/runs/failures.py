"""Failed steps, lost workers and runs that cannot go on."""

from collections import Counter
from fractions import Fraction

from sayso.core.calls import transitions as tools
from sayso.core.context import transitions as model
from sayso.core.delivery import notices
from sayso.core.delivery import transitions as sending
from sayso.core.delivery.outbox import Delivery
from sayso.core.edits import end_run, say, without
from sayso.core.events import HumanResponse, RunFailed, StepFailed, ToolInDoubt
from sayso.core.record import replace
from sayso.core.thread import Retry, Thread


def step_failed(thread: Thread, event: StepFailed) -> Thread:
    if event.step == "model" and event.attempt != thread.model_claim:
        return thread
    key = (event.step, event.subject)
    retries = without(thread.retries, key)
    if event.retry_at is not None:
        last = thread.retries.get(key) or Retry(0, event.at, event.at)
        since = event.at if event.fault == "waiting" else last.since
        retries[key] = Retry(last.count + 1, since, event.retry_at, last.announced or event.announce)
    thread = replace(thread, retries=retries)
    if event.announce:
        thread = _announce(thread, event)
    if event.step == "send":
        return sending.failed(thread, event)
    if event.fault == "bug":
        thread = replace(thread, crashes=(*thread.crashes, Fraction(1)))
    return model.failed(thread, event) if event.step == "model" else thread


def _announce(thread: Thread, event: StepFailed) -> Thread:
    """Tell whoever waits for a stuck step."""
    what = ""
    match event.step:
        case "admit":
            waiting = next((each for each in thread.inbox if str(each.seq) == event.subject), None)
            if isinstance(waiting, HumanResponse):
                return say(thread, "stuck", notices.VOTE_STUCK, waiting.reply_to)
            what = (
                "check who wrote that" if waiting and (waiting.intent != "aside" or thread.active_run) else ""
            )
        case "call" if (call := thread.calls.get(event.subject)) and not call.outcome:
            what = f"go on with {call.proposal.name}"
        case "model":
            what = "get an answer"
        case "draft" | "route" if event.step == "draft" or _lacks_approvers(thread):
            what = "reach the people who must decide"
        case "send" if (delivery := thread.outbox.get(event.subject)) and _is_first_owed(thread, delivery):
            what = f"deliver the request to {delivery.place.channel or delivery.place.only_for}"
    return say(thread, "stuck", notices.stuck(thread, what, event.message)) if what else thread


def _lacks_approvers(thread: Thread) -> bool:
    """Whether an open request has fewer copies than its quorum. With more, those who have one may do."""
    copies = Counter(d.content for d in thread.outbox.values() if isinstance(d.content, tuple))
    return any(
        asked.unrouted and copies[asked.request.key] < asked.request.policy.quorum
        for asked in thread.open_requests
    )


def _is_first_owed(thread: Thread, delivery: Delivery) -> bool:
    """Whether it is the first unsent copy of an open card. One notice does for all the copies."""
    key = delivery.content
    if not isinstance(key, tuple) or thread.requests[key].closure or delivery.place == thread.place:
        return False
    return delivery is next((d for d in thread.outbox.values() if d.content == key and not d.drawn), None)


def worker_lost(thread: Thread) -> Thread:
    thread = replace(thread, model_claim="", crashes=(*thread.crashes, _blame(thread)))
    for call in thread.open_calls:
        if call.attempt and call.phase == "running":
            reason = "the bot was interrupted while it ran"
            thread = tools.in_doubt(thread, ToolInDoubt(call=call.id, attempt=call.attempt.id, reason=reason))
    for delivery in thread.outbox.values():
        if delivery.claim:
            thread = sending.interrupted(thread, delivery)
    return thread


def _blame(thread: Thread) -> Fraction:
    """A thread spends most of its time waiting for the model, so that is where unrelated crashes find it."""
    does_more = thread.inbox or replace(thread, model_claim="").has_claims
    return Fraction(1, 3) if thread.model_claim and not does_more else Fraction(1)


def run_failed(thread: Thread, event: RunFailed) -> Thread:
    if event.cause == "crashes":
        # One of the waiting messages may be the cause.
        thread = replace(thread, inbox=(), retries={}, ended_runs=())
    return end_run(thread, "failed", notices.failed(thread, event))
