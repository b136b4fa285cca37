"""Stored data that cannot be read, and how a reader of many threads goes on without it.

There are three causes, and each is an `UnreadableEvent`: damage, a key that this process lacks, and an event
from a newer release. None of them is an outage, so waiting does not help.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sayso.core.events import UnreadableEvent

Skipped = dict[str, UnreadableEvent]
"""Errors by the name that `sayso threads forget` takes: a thread's id, a shelf's or a shared value's."""

_skipped: ContextVar[Skipped | None] = ContextVar("skipped", default=None)


class Damaged(UnreadableEvent):
    """A stored record is corrupt: no release and no key can read it."""

    def __init__(
        self, what: str, fault: str, otherwise: str = "erase it with `sayso threads forget`"
    ) -> None:
        super().__init__(f"{what} is damaged ({fault}): restore it from a backup, or {otherwise}.")


class MissingKey(UnreadableEvent):
    """A record needs a key that this process lacks. It may be whole, so it is never erased as damaged."""


@contextmanager
def collecting_skipped() -> Iterator[Skipped]:
    """Collect what `skippable` skips inside, at any depth. The caller must report it."""
    skipped: Skipped = {}
    token = _skipped.set(skipped)
    try:
        yield skipped
    finally:
        _skipped.reset(token)


@contextmanager
def skippable(name: str) -> Iterator[None]:
    """Leave the block, and go on after it, if it meets something unreadable."""
    try:
        yield
    except UnreadableEvent as error:
        skip(name, error)


def skip(name: str, error: UnreadableEvent) -> None:
    """Record an error for `collecting_skipped`. Outside that, log damage, and raise what can be cured."""
    if (skipped := _skipped.get()) is not None:
        skipped.setdefault(name, error)
    elif isinstance(error, Damaged):
        logging.getLogger("sayso").warning("%s: skipped. %s", name, error)
    else:
        raise error
