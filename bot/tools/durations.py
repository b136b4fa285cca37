"""Durations as people write them in a policy."""

import re
from datetime import timedelta

Duration = str | timedelta

_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) *([smhdw]) *")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
LONGEST = timedelta(days=3650)


def duration(value: Duration) -> timedelta:
    """Parse a duration such as "45s", "90m", "1h30m", "7d" or "2w"."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else 0.0
    if isinstance(value, str) and not _DURATION_PART.sub("", text := value.strip().lower()):
        parts = _DURATION_PART.findall(text)
        seconds = sum(float(count) * timedelta(**{_UNITS[unit]: 1}).total_seconds() for count, unit in parts)
    if not 0.001 <= seconds <= LONGEST.total_seconds():
        raise ValueError(
            f'{value!r} is not a duration of up to ten years: write it like "90m", "12h" or "7d".'
        )
    return timedelta(seconds=seconds)
