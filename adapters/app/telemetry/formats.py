"""How a log record is written. Either way, secrets are taken out."""

import json
import logging
import math
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime

step_ids: ContextVar[Mapping[str, object]] = ContextVar("step_ids")
"""What the step in progress adds to each record, whichever logger it goes to."""

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class TextLines(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


class JsonLines(TextLines):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **step_ids.get({}),
        }
        if trace := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            fields["exception"] = trace
        for name in sorted(vars(record).keys() - _NOT_EXTRA):
            fields.setdefault(name, getattr(record, name))
        return json.dumps({name: self._plain(value) for name, value in fields.items()})

    def _plain(self, value: object) -> object:
        """Each value is redacted before it is encoded, since escaping would disguise a secret."""
        if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        return self._redact(str(value))


class Scrubber(logging.Filter):
    """Takes secrets out of a record before any handler sees it."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._redact = redact

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._redact(record.getMessage()), ()
        if record.exc_info:
            record.exc_text = self._redact(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
        return True
