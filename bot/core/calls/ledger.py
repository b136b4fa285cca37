"""A limit's ledger: what the calls in its window have used. It is stored beside the logs."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby

from pydantic import Field

from sayso.core.record import Record, replace

_MOST_ENTRIES = 256
_SLICES = 64


class Use(Record):
    at: datetime
    amount: Decimal
    attempts: tuple[str, ...] = ()
    """The attempts that may have happened. A call counts once, however many it takes."""


class Ledger(Record):
    per: timedelta
    uses: dict[str, Use] = Field(default_factory=dict)
    """By call."""

    def at(self, now: datetime) -> "Ledger":
        """Return the ledger without what has left the window."""
        return replace(self, uses={call: use for call, use in self.uses.items() if now - use.at < self.per})

    @property
    def used(self) -> Decimal:
        return sum((use.amount for use in self.uses.values()), Decimal())

    def fits(self, call: str, amount: Decimal, most: Decimal) -> bool:
        return call in self.uses or self.used + amount <= most

    def including(self, call: str, attempt: str, amount: Decimal, now: datetime) -> "Ledger":
        old = self.uses.get(call, Use(at=now, amount=amount))
        use = Use(at=max(now, old.at), amount=amount, attempts=tuple(dict.fromkeys((*old.attempts, attempt))))
        return replace(self, uses={**self.uses, call: use})._bounded()

    def without(self, attempt: str) -> "Ledger":
        """Take back what an attempt used, unless another attempt at the same call may have happened."""
        uses = {
            call: replace(use, attempts=tuple(each for each in use.attempts if each != attempt))
            for call, use in self.uses.items()
            if use.attempts != (attempt,)
        }
        return replace(self, uses=uses)

    def _bounded(self) -> "Ledger":
        """Merge old uses that are close in time. A sum takes its latest time, which is the safe error."""
        if len(self.uses) <= _MOST_ENTRIES:
            return self
        by_age = sorted(self.uses.items(), key=lambda entry: entry[1].at)
        old, recent = [use for _, use in by_age[:-_SLICES]], by_age[-_SLICES:]
        width = self.per.total_seconds() / _SLICES
        slices = (list(uses) for _, uses in groupby(old, key=lambda use: use.at.timestamp() // width))
        merged = (Use(at=uses[-1].at, amount=sum((use.amount for use in uses), Decimal())) for uses in slices)
        return replace(self, uses={f"sum{index}": use for index, use in enumerate(merged)} | dict(recent))
