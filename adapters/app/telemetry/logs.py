"""Put a step's ids on whatever is logged during it, and log each call of a model or a tool."""

from collections.abc import Iterator
from contextlib import contextmanager

from sayso.adapters.app.telemetry.formats import step_ids
from sayso.adapters.app.telemetry.work import Work
from sayso.runtime.runtime import log


@contextmanager
def logged(work: Work) -> Iterator[None]:
    ids = {**work.ids, "step": work.kind}
    token = step_ids.set(ids)
    try:
        yield
        for kind, attempt in (("model", work.model), ("tool", work.tool)):
            if attempt:
                usage = attempt.usage.model_dump() if attempt.usage else {}
                extra = {kind: attempt.name, "outcome": attempt.outcome, "seconds": attempt.seconds, **usage}
                log.info("Called the %s %s: %s.", kind, attempt.name, attempt.outcome, extra=extra)
    finally:
        # A task that the step has started shares these, and may go on to work for another thread.
        ids.clear()
        step_ids.reset(token)
