"""Cap how many messages a channel sends in an hour, a day or a month. That ends a loop with another bot."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from typing import Literal, NamedTuple

from sayso.channels.host import Host
from sayso.channels.protocol import ChannelError

Span = Literal["an hour", "a day", "a month"]

_WINDOWS: dict[Span, tuple[str, timedelta]] = {
    "an hour": ("%Y%m%d%H", timedelta(days=1)),
    "a day": ("%Y%m%d", timedelta(days=1)),
    "a month": ("%Y%m", timedelta(days=31)),
}
"""The time format that names a span's window in the store, and how long its counts are kept."""


class Cap(NamedTuple):
    span: Span
    name: str
    """Whom or what it counts for, in words for the error."""
    most: int


class Counters(NamedTuple):
    """A channel's counters, which all processes share. Each starts again with its next hour, day or month."""

    host: Host
    kind: str
    """What is counted, such as "mails"."""

    async def add(self, span: Span, name: str, entry: str) -> float:
        """Add one to a counter, unless this `entry` has been counted before, and return its total."""
        (total,) = await self.host.store.count(self._window(span), entry, {name: 1}, keep=_WINDOWS[span][1])
        return total

    async def total(self, span: Span, name: str) -> float:
        (total,) = await self.host.store.totals(self._window(span), [name])
        return total

    async def enforce(
        self, caps: Iterable[Cap], keys: Callable[[str], tuple[str, str]], setting: str
    ) -> None:
        """Count a message against each cap, and refuse it at the first that it is over.

        Args:
            caps: The narrowest first, so that what one refuses uses up nothing of the wider ones.
            keys: Given a cap's name, returns the counter's name and the message's entry in it.
            setting: The one that raises the caps.
        """
        for span, name, most in caps:
            if await self.host.retry_store(partial(self.add, span, *keys(name))) > most:
                problem = f"That is over {most} {self.kind} {span} for {name}"
                raise ChannelError("refused", f"{problem}: raise {setting} if this is no loop.")

    def _window(self, span: Span) -> str:
        return f"{self.kind}:{self.host.now():{_WINDOWS[span][0]}}"
