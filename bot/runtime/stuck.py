"""The one table of what happens when a step keeps failing: when to retry, tell people and give up.

`record_failure` turns each failure into an `error` event, and the step is tried again after `backoff`. Once
it has failed for `stuck_announce_after` seconds, whoever waits for it is told. After `stuck_give_up_after`
seconds, `GIVING_UP` says what is recorded.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sayso.channels.protocol import ChannelError
from sayso.core import events, steps
from sayso.core.backoff import backoff, spread
from sayso.core.delivery import notices
from sayso.core.events import Event, Inbound, UnreadableEvent
from sayso.core.inbox import admission
from sayso.core.runs.state import Retry
from sayso.core.steps import Step
from sayso.core.thread import Thread
from sayso.models.protocol import ModelError
from sayso.runtime.journal import Journal, Rewound
from sayso.runtime.limits import Limits
from sayso.runtime.redact import describe_error
from sayso.runtime.runtime import log
from sayso.store.protocol import StoreUnavailable

_MOST_TRIES = 3


class Waiting(Exception):
    """The step must wait for another thread, and is never given up. That thread tells people of the wait."""


@dataclass(frozen=True)
class RetryDecision:
    """What follows a failure: when to try again, and whether to tell people now."""

    delay: float | None
    """Seconds until the next try. None to give up."""
    announce: bool = False


async def record_failure(journal: Journal, step: Step, error: Exception, *, attempt: str = "") -> None:
    """Record a step's exception as an `error` event, with its next try or with what giving up means."""
    if isinstance(error, UnreadableEvent | Rewound | StoreUnavailable):
        raise error
    runtime, now = journal.runtime, journal.runtime.now()
    fault: str
    match error:
        case ChannelError() | ModelError():
            fault, message, wait = error.fault, runtime.redact(str(error)), error.retry_after or 0
        case Waiting():
            fault, message, wait = "waiting", str(error), 0
        case _:
            fault, message, wait = "bug", describe_error(error, runtime.redact), 0
    is_the_model = isinstance(error, ModelError)
    then = decide_retry(journal.thread, step, fault, wait, now, runtime.limits, is_the_model=is_the_model)
    log.warning(
        "%s: the %s step failed. %s %s",
        journal.thread.id,
        step.key[0],
        message,
        "Giving up." if then.delay is None else f"Trying again in {then.delay:.3g} s.",
        exc_info=error if fault == "bug" else None,
    )
    failure = events.StepFailed(
        step=step.key[0],
        subject=step.key[1],
        attempt=attempt,
        fault=fault,
        message=message,
        retry_at=None if then.delay is None else now + timedelta(seconds=then.delay),
        window=error.window if isinstance(error, ModelError) else 0,
        announce=then.announce,
    )
    if then.delay is None and not is_the_model and (give_up := GIVING_UP[type(step)]):
        await journal.decide(step, lambda thread: [failure, *give_up(thread, step, message)])
    else:
        await journal.record(failure)


def decide_retry(
    thread: Thread, step: Step, fault: str, wait: float, now: datetime, limits: Limits, *, is_the_model: bool
) -> RetryDecision:
    """Decide what follows one more failure of `step`. `wait` is the delay that the service asked for."""
    earlier = thread.failures.retries.get(step.key) or Retry(0, now, now)
    seconds = (now - earlier.since).total_seconds()
    delay = spread(wait, backoff(earlier.count), f"{thread.id} {step.key} {earlier.count}")
    match fault:
        case "waiting":
            return RetryDecision(delay)
        case "bug":  # Any other step that keeps failing this way has its thread set aside by the core.
            return RetryDecision(
                None if isinstance(step, steps.Send) and is_last_try(thread, step) else delay
            )
        case "quirk":  # A worker learns each one once.
            return RetryDecision(0)
        case "stale_replay" | "images" | "overflow":  # The fold changes the request after each of these.
            return RetryDecision(None if earlier.count >= _MOST_TRIES else 0)
        case _ if is_the_model and fault not in ("outage", "timeout"):
            return RetryDecision(None)
        case "refused" if isinstance(step, steps.Send):
            return RetryDecision(None)
    left = limits.stuck_give_up_after - seconds if GIVING_UP[type(step)] else math.inf
    if isinstance(step, steps.ResolveDoubt) and step.call.cause == "timed":
        left = math.inf  # Where outsiders read the thread, its card is the only way that anyone hears of it.
    if isinstance(step, steps.Admit):
        # Messages are looked up in turn, so the time in the queue counts too, once it has had a fair try.
        since_arrival = limits.stuck_give_up_after - (now - step.event.at).total_seconds()
        left = min(left, max(since_arrival, limits.stuck_announce_after - seconds))
    if left <= 0 or (isinstance(step, steps.Admit) and admission.is_moot(thread, step.event)):
        return RetryDecision(None)
    is_overdue = seconds + wait >= limits.stuck_announce_after
    return RetryDecision(min(delay, max(left, 1)), announce=is_overdue and not earlier.announced)


def is_last_try(thread: Thread, step: Step) -> bool:
    """Whether a step must now do without something that keeps failing, since others wait behind it."""
    retry = thread.failures.retries.get(step.key)
    return retry is not None and retry.count + 1 >= _MOST_TRIES


def is_announced(thread: Thread, step: Step) -> bool:
    """Whether people have been told that a step is stuck."""
    retry = thread.failures.retries.get(step.key)
    return retry is not None and retry.announced


def _refuse_unread(thread: Thread, step: steps.Admit, why: str) -> Sequence[Event]:
    """Refuse an event whose author cannot be looked up, and whatever it held back, which it may object to."""
    event, refuse = step.event, partial(admission.without_look_up, thread)
    if isinstance(event, events.HumanResponse):
        held = () if admission.is_moot(thread, event) else admission.held_by(thread, event)
        return [
            refuse(event, refusal=notices.VOTE_UNCHECKED),
            *(refuse(vote, refusal=notices.VOTE_HELD) for vote in held),
        ]
    if event.intent == "stop" and thread.runs.active:
        failure = events.RunFailed(
            cause="errors", detail=f"Someone said stop, and I could not check who. {why}"
        )
        return [refuse(event, refusal=notices.MESSAGE_UNCHECKED), failure]
    # With all that its author has written since, or each of those would be waited for in turn.
    return [
        refuse(each, refusal=notices.MESSAGE_UNCHECKED)
        for each in thread.inbox
        if each.seq == event.seq or (each.author.id == event.author.id and _is_ordinary_message(each))
    ]


def _is_ordinary_message(event: Inbound) -> bool:
    return isinstance(event, events.MessageReceived) and event.intent != "stop"


def _end_call(thread: Thread, step: steps.RunTool | steps.ResolveDoubt, why: str) -> Sequence[Event]:
    return [events.ToolFinished(call=step.call.id, status="unavailable", text=why)]


def _fail_run(thread: Thread, step: Step, why: str) -> Sequence[Event]:
    return [events.RunFailed(cause="errors", detail=why)]


def _drop_draft(thread: Thread, step: steps.ShowDraft, why: str) -> Sequence[Event]:
    return [events.DraftDropped(draft=step.draft)]


def _drop_handover(thread: Thread, step: steps.OpenHandover, why: str) -> Sequence[Event]:
    return [events.HandoverDropped(reason=why)]


GIVING_UP: Mapping[type[Step], Callable[[Thread, Any, str], Sequence[Event]] | None] = {
    # A file that cannot be fetched is left unread much sooner, on the step's `is_last_try`.
    steps.Admit: _refuse_unread,
    # If the model itself is down, the `error` event ends the run, or asks a person where calls are open.
    steps.CallModel: _fail_run,
    steps.RunTool: _end_call,
    steps.ResolveDoubt: _end_call,
    steps.ShowDraft: _drop_draft,
    steps.OpenHandover: _drop_handover,
    steps.AskForProgram: _fail_run,
    # A message that is owed is tried until it goes, and a card for as long as its request is open.
    steps.Send: None,
    steps.RouteCard: None,
    # A job has a time limit of its own. Once its failure `is_announced`, no more are recorded.
    steps.FollowJob: None,
    # These need no dependency. Only a bug fails them, and the core counts that as a crash.
    steps.Escalate: None,
    steps.Conclude: None,
    steps.AfterTurn: None,
}
