"""Small rules about text that hold in every channel."""

import hashlib
import re
from collections.abc import Sequence
from datetime import timedelta

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STOP = re.compile(r"(please[ ,]+)?stop( it| that| now)?([ ,]+please)?[ .!]*", re.IGNORECASE)


def is_stop(text: str) -> bool:
    """Only the bare command counts: "stop the nightly job" is a task for the model."""
    return _STOP.fullmatch(text.strip()) is not None


def clip(text: str, limit: int) -> str:
    """Keep `limit` characters, and mark the cut."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[cut: {len(text) - limit:,} more characters, past the limit of {limit:,}]"


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or retitle its window."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def digest(data: str | bytes) -> str:
    """Part of the stored format: both stores look things up by it."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:32]


def spell_duration(length: timedelta) -> str:
    seconds = round(length.total_seconds())
    count, unit = next((seconds // size, unit) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"{count} {unit}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)
