"""Failed steps, lost workers and runs that cannot go on."""

from fractions import Fraction

from sayso.core import notices
from sayso.core.edits import end_run, without
from sayso.core.events import RunFailed, StepFailed, ToolInDoubt
from sayso.core.record import replace
from sayso.core.thread import Retry, Thread
from sayso.core.transitions import model, sending, tools


def step_failed(thread: Thread, event: StepFailed) -> Thread:
    if event.step == "model" and event.attempt != thread.model_claim:
        return thread
    key = (event.step, event.subject)
    retries = without(thread.retries, key)
    if event.retry_at is not None:
        last = thread.retries.get(key)
        retries[key] = (
            Retry(last.count + 1, last.since, event.retry_at) if last else Retry(1, event.at, event.retry_at)
        )
    thread = replace(thread, retries=retries)
    if event.step == "send":
        return sending.failed(thread, event)
    if event.fault == "bug":
        thread = replace(thread, crashes=(*thread.crashes, Fraction(1)))
    return model.failed(thread, event) if event.step == "model" else thread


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
