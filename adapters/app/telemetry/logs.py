"""Set up logging, as text or JSON, with secrets redacted. JSON records carry the ids of the current step."""

import json
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.telemetry.observer import ObservedStep
from sayso.runtime.redact import Redactor
from sayso.runtime.runtime import log

_step_ids: ContextVar[Mapping[str, object]] = ContextVar("step_ids")
"""What the step in progress adds to each record, whichever logger it goes to."""

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure_logging(settings: Settings) -> None:
    redact = Redactor(os.environ)
    handler = logging.StreamHandler()
    formatter = JsonFormatter if settings.log_format == "json" else TextFormatter
    handler.setFormatter(formatter(redact))
    logging.captureWarnings(settings.log_format == "json")
    # Libraries stay at WARNING, for below it they log whole payloads.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    ours = logging.getLogger("sayso")
    ours.setLevel(settings.log_level)
    # On the logger too, for an app may add handlers of its own, such as an error tracker's.
    ours.filters = [partial(_redact_record, redact)]


class TextFormatter(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


class JsonFormatter(TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **_step_ids.get({}),
        }
        if trace := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            fields["exception"] = trace
        for name in sorted(vars(record).keys() - _NOT_EXTRA):
            fields.setdefault(name, getattr(record, name))
        return json.dumps({name: self._plain(value) for name, value in fields.items()})

    def _plain(self, value: object) -> object:
        """Make a value fit for JSON. It is redacted first, since escaping would disguise a secret."""
        if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        return self._redact(str(value))


def _redact_record(redact: Callable[[str], str], record: logging.LogRecord) -> bool:
    """A logging filter that takes secrets out of a record before any handler sees it."""
    record.msg, record.args = redact(record.getMessage()), ()
    if record.exc_info:
        record.exc_text = redact(logging.Formatter().formatException(record.exc_info))
        record.exc_info = None
    return True


@contextmanager
def log_step(observed: ObservedStep) -> Iterator[None]:
    ids = {**observed.ids, "step": observed.kind}
    token = _step_ids.set(ids)
    try:
        yield
        for kind, attempt in (("model", observed.model), ("tool", observed.tool)):
            if attempt:
                usage = attempt.usage.model_dump() if attempt.usage else {}
                extra = {kind: attempt.name, "outcome": attempt.outcome, "seconds": attempt.seconds, **usage}
                log.info("Called the %s %s: %s.", kind, attempt.name, attempt.outcome, extra=extra)
    finally:
        # A task that the step has started shares these, and may go on to work for another thread.
        ids.clear()
        _step_ids.reset(token)
