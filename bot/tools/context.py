"""The `Context` that a tool is given, and the special values that a tool may return or raise."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, overload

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
    """Whose message started the run. If an outsider has written during the run, it is that outsider."""
    approvers: tuple[Person, ...]
    """The people who approved this call. Empty if it needed nobody, or has not been approved yet."""
    thread_id: str
    idempotency_key: str
    """A key that is the same on every attempt at this call. Pass it to any API that takes one."""
    deps: Deps = None  # type: ignore[assignment]
    """What the bot's `lifespan` yielded."""
    files: Sequence["File"] = field(default=(), repr=False)
    """What people had shared in the thread when the call was made, oldest first, with the bytes as sent.

    A `def` loads only the files that it opens. An `async def` that takes `ctx` loads them all.
    """
    callback_url: str = field(default="", repr=False)
    """Where a job that this tool starts can post its result, once. See `Pending`."""
    progress: Callable[[str], None] = field(default=lambda text: None, repr=False)
    """Says how a slow tool is getting on, where the channel can show it. It never waits."""


@dataclass(frozen=True)
class File:
    """A file that someone shared, or one to send with the answer, which a tool returns alone or in a list."""

    name: str
    content: bytes | str = field(repr=False)


class LazyFiles(Sequence[File]):
    """A thread's files, each loaded when it is first used.

    Only a function that runs in a thread of its own can wait for that. Call `load_all` before any other.
    """

    def __init__(
        self, files: Sequence[tuple[str, str]], load: Callable[[str], Coroutine[Any, Any, bytes | None]]
    ) -> None:
        """`files` has each one's name, and the key to give to `load`."""
        self._files, self._load = files, load
        self._loaded: dict[str, bytes | None] = {}
        self._loop, self._loops_thread = asyncio.get_running_loop(), threading.get_ident()
        self.was_opened = False

    async def load_all(self) -> None:
        for _, key in self._files:
            self._loaded[key] = await self._load(key)

    def __len__(self) -> int:
        return len(self._files)

    @overload
    def __getitem__(self, index: int) -> File: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[File]: ...
    def __getitem__(self, index: int | slice) -> File | Sequence[File]:
        if isinstance(index, slice):
            return tuple(self[each] for each in range(len(self))[index])
        name, key = self._files[index]
        if key not in self._loaded:
            if threading.get_ident() == self._loops_thread:
                raise RuntimeError("Read ctx.files in the function that is given ctx, before it returns.")
            self._loaded[key] = asyncio.run_coroutine_threadsafe(self._load(key), self._loop).result()
        if (content := self._loaded[key]) is None:
            raise LookupError(f"The stored copy of {name} is damaged or gone: share the file again.")
        self.was_opened = True
        return File(name, content)

    def __deepcopy__(self, memo: object) -> "LazyFiles":
        return self


@dataclass(frozen=True)
class Pending:
    """Returned by a tool whose work goes on elsewhere, to report to `ctx.callback_url` before it expires.

    The thread shows `text` meanwhile. After `expires`, a side effect is in doubt, and a read times out.
    """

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
