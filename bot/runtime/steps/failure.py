"""Turn a step's exception into an `error` event that says whether and when to try again."""

from collections.abc import Callable, Iterable
from datetime import timedelta

from sayso.core.events import StepFailed, UnreadableEvent
from sayso.core.steps import Step
from sayso.models.protocol import ModelError
from sayso.runtime import stuck
from sayso.runtime.adapter import ChannelError
from sayso.runtime.journal import Journal, Rewound
from sayso.runtime.redact import Excerpt
from sayso.runtime.runtime import log
from sayso.store.protocol import StoreUnavailable


def describe(error: BaseException, redact: Callable[[str], str], secrets: Iterable[str] = ()) -> str:
    return f"{type(error).__name__}: {Excerpt(redact, 500, secrets)(str(error))}".removesuffix(": ")


async def record_failure(journal: Journal, step: Step, error: Exception, *, attempt: str = "") -> None:
    if isinstance(error, UnreadableEvent | Rewound | StoreUnavailable):
        raise error
    runtime, now = journal.runtime, journal.runtime.now()
    fault: str
    match error:
        case ChannelError() | ModelError():
            fault, message, wait = error.fault, runtime.redact(str(error)), error.retry_after or 0
        case stuck.Waiting():
            fault, message, wait = "waiting", str(error), 0
        case _:
            fault, message, wait = "bug", describe(error, runtime.redact), 0
    is_the_model = isinstance(error, ModelError)
    then = stuck.decide(journal.thread, step, fault, wait, now, runtime.limits, is_the_model=is_the_model)
    log.warning(
        "%s: the %s step failed. %s %s",
        journal.thread.id,
        step.key[0],
        message,
        "Giving up." if then.delay is None else f"Trying again in {then.delay:.3g} s.",
        exc_info=error if fault == "bug" else None,
    )
    failure = StepFailed(
        step=step.key[0],
        subject=step.key[1],
        attempt=attempt,
        fault=fault,
        message=message,
        retry_at=None if then.delay is None else now + timedelta(seconds=then.delay),
        window=error.window if isinstance(error, ModelError) else 0,
        announce=then.announce,
    )
    if then.delay is None and not is_the_model and (give_up := stuck.GIVING_UP[type(step)]):
        await journal.decide(step, lambda thread: [failure, *give_up(thread, step, message)])
    else:
        await journal.record(failure)
