"""Work with people's time zones: what their clock shows, and which moment they mean."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from sayso.core.context.local_time import LocalTime
from sayso.core.context.state import Result
from sayso.core.context.transcript import entries, last_time
from sayso.core.thread import Thread

_STALE_AFTER_A_CALL = timedelta(minutes=1)
_STALE = timedelta(minutes=15)
"""Longer, so that the tries during a model's outage do not each add a line."""


def local_time(at: datetime, *zones: str) -> LocalTime:
    """Return a moment in the first of these zones that is known, or else in UTC."""
    zone = next(filter(_rules, zones), "")
    # By way of its text, which fixes the offset, as reading it from the log would.
    shown = at.astimezone(_rules(zone) or UTC).isoformat(timespec="seconds")
    return LocalTime(at=datetime.fromisoformat(shown), zone=zone)


def time_to_tell(thread: Thread, now: datetime) -> LocalTime | None:
    """Return the present time, unless the latest that the model would read is still good."""
    shown = entries(thread)
    told, present = last_time(shown), local_time(now, thread.context.timezone)
    has_result = any(isinstance(entry, Result) for entry in shown[len(thread.context.history) :])
    is_fresh = told and present.at - told.at < (_STALE_AFTER_A_CALL if has_result else _STALE)
    return None if is_fresh else present


def moment(text: str, zone: str) -> datetime:
    """Read an ISO date and time, which is in `zone` unless it has an offset.

    A time that the clocks skip is moved on by as much as they are. Of one that they repeat, the first counts.
    """
    try:
        at = datetime.fromisoformat(text.strip())
        return at.replace(tzinfo=at.tzinfo or _rules(zone) or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f'{text!r} is not a date and time: write it like "2030-01-31 09:00".') from None


def _rules(zone: str) -> tzinfo | None:
    with suppress(ValueError, LookupError, OSError):
        if zone.startswith(("+", "-")):
            return datetime.strptime(zone, "%z").tzinfo
        return ZoneInfo(zone) if zone else None
    return None
