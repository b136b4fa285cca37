"""`Limit`: how much a tool may do within a period. `sayso.runtime.ledgers` keeps the count."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from sayso.tools.durations import Duration, duration

_LARGEST = 10**18
_SMALLEST = Decimal("1e-9")


@dataclass(frozen=True)
class Limit:
    """A cap on a tool's calls over a sliding window, across all threads and workers.

    A call counts from just before it starts, and only once however often it is retried. It never fits if its
    amount is negative or no number, or if a callback raises. Keys that differ only in case or spaces share a
    count. With over 256 calls in one window, old ones may count for a sixty-fourth of the window too long.

    A callback is known by its name, so if two limits have lambdas with the same parameters, keep their order.

    Args:
        most: The most that fits in one window.
        per: The window's length, such as "1d".
        of: What is added up: a parameter's name, or a callback. By default each call counts as 1.
        key: What has a count of its own, such as each customer. By default there is one count in all.
        hard: Counts every call, and refuses those past the limit. An ordinary limit counts the calls that
            ran unasked or on a standing approval, and past it a call asks.
    """

    most: int | float | Decimal
    _: KW_ONLY
    per: Duration
    of: str | Callable[..., Any] | None = None
    key: str | Callable[..., Any] | None = None
    hard: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.most, str) or as_amount(self.most) is None:
            raise ValueError(f"Limit({self.most!r}) must be a number from 0, such as Limit(200, per='1d').")
        duration(self.per)
        for name, given in (("of", self.of), ("key", self.key)):
            if not (given is None or callable(given) or (isinstance(given, str) and given)):
                raise TypeError(f"Limit({name}=) takes a parameter's name or a function, not {given!r}.")


def as_amount(value: object) -> Decimal | None:
    """Return a value as an exact amount, or None if it is none. A negative one would make room for others."""
    if isinstance(value, int | float | Decimal | str) and not isinstance(value, bool):
        with suppress(InvalidOperation, ValueError):
            if 0 <= (amount := Decimal(str(value))) < _LARGEST:
                return amount.quantize(_SMALLEST).normalize()
    return None
