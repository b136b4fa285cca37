"""A moment as someone's clock shows it."""

from datetime import datetime

from sayso.core.record import Record

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class LocalTime(Record):
    """The offset is stored, so a request is rebuilt the same after a zone's rules have changed."""

    at: datetime
    zone: str = ""
    """An IANA name, an offset such as "+1300", or empty for UTC."""

    def __str__(self) -> str:
        """Such as "Tuesday 2030-01-08 07:00 UTC+13:00, Pacific/Auckland". Old requests rely on this form."""
        clock = self.at.isoformat(" ", "minutes")
        offset = clock[16:] if self.at.utcoffset() else ""
        name = f", {self.zone}" if "/" in self.zone else ""
        return f"{_WEEKDAYS[self.at.weekday()]} {clock[:16]} UTC{offset}{name}"
