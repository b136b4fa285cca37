"""Let a few small writes into a store that is full."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAY_OVERFILL = ContextVar("may_overfill", default=False)


@contextmanager
def even_if_full() -> Iterator[None]:
    """Have a full Redis take the values written here. An erasure is recorded before it has made room."""
    token = MAY_OVERFILL.set(True)
    try:
        yield
    finally:
        MAY_OVERFILL.reset(token)
