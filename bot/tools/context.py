"""The `Context` that a tool is given, and the special values that a tool may return or raise."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar  # `typing` has defaults only from Python 3.13.

from sayso.core.people import Person
from sayso.tools.durations import Duration, duration

Deps = TypeVar("Deps", covariant=True, default=Any)


@dataclass(frozen=True, kw_only=True)
class Context(Generic[Deps]):
    """What a tool or callback with a `ctx` parameter is told. None of it comes from the model.

    Write `Context[Shop]` to tell a type checker that `deps` is a `Shop`.
    """

    requester: Person
    approvers: tuple[Person, ...]
    """The people who approved this call. Empty if it needed nobody, or has not been approved yet."""
    thread_id: str
    idempotency_key: str
    """A key that is the same on every attempt at this call. Pass it to any API that takes one."""
    deps: Deps = None  # type: ignore[assignment]
    """What the bot's `lifespan` yielded."""
    callback_url: str = field(default="", repr=False)
    """Where a job that this tool starts can post its result, once. See `Pending`."""
    progress: Callable[[str], None] = field(default=lambda text: None, repr=False)
    """Says how a slow tool is getting on, where the channel can show it. It never waits."""


@dataclass(frozen=True)
class File:
    """A file to send with the answer. A tool may return one, or a list with some in it."""

    name: str
    content: bytes | str = field(repr=False)


@dataclass(frozen=True)
class Pending:
    """Returned by a tool whose work goes on elsewhere, to report to `ctx.callback_url` before it expires."""

    text: str = ""
    _: KW_ONLY
    expires: Duration = "1h"

    def __post_init__(self) -> None:
        duration(self.expires)


class ToolError(Exception):
    """Raise this when the action surely did not happen. The model reads the message."""


@dataclass(frozen=True)
class Happened:
    """Returned by `reconcile` if the interrupted action took effect, with its result."""

    result: Any = None


@dataclass(frozen=True)
class NotHappened:
    """Returned by `reconcile` if the interrupted action surely had no effect, so it may run again."""
