"""Read what a user's function returned: run what is lazy in it, and keep only as much as can be stored."""

import asyncio
import inspect
import sqlite3
from collections.abc import AsyncIterable, Collection, Coroutine, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from enum import Enum
from typing import Any, NamedTuple

from pydantic import SecretStr
from pydantic_core import to_json

from sayso.tools.context import File, Pending, ToolError
from sayso.tools.opening import WORK, Attributes, Opener, describe_handle
from sayso.tools.secrecy import MASK, names_a_secret, new_reference

_DEEPEST = 100
_VALUES_PER_TURN = 1_000

Steps = Generator[None, None, Any]
"""Work that pauses now and then, so that it can share the event loop, and returns its result."""


class Result(NamedTuple):
    text: str
    """Not yet redacted."""
    is_whole: bool = True
    files: Sequence[File] = ()
    secrets: Mapping[str, str] = {}
    """The value of each reference in the text."""


class Reader:
    """Makes a `Result` of one return value. It raises only if work in that value fails or is unfinished.

    Args:
        chars: How much text is wanted. It keeps at least that much, and stops soon after.
        exhaust: Run each generator to its end even so, since a side effect may be done in it.
        refer: Give a `SecretStr` a reference, and not asterisks.
    """

    def __init__(self, chars: int, *, exhaust: bool = False, refer: bool = True) -> None:
        self._room, self._exhaust, self._refer = chars, exhaust, refer
        self._patience = chars
        """How many more values to search for files and generators, once there is no room."""
        self._seen = 0
        self._is_whole = True
        self._has_yielded = False
        self._files: list[File] = []
        self._secrets: dict[str, str] = {}
        self._within: set[int] = set()
        self._opener = Opener(chars)
        self._is_held = False
        """It is reading an object's attributes, which are the app's state and no part of the call's work."""

    def read(self, value: Any) -> Any:
        """A `Result`, or the `Pending` that it was given."""
        steps = self._result(value)
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value

    async def read_in_loop(self, value: Any) -> Any:
        if not isinstance(value, AsyncIterable) or describe_handle(value):
            return await _in_turns(self._result(value))
        items: list[Any] = []
        iterator = aiter(value)
        try:
            async for item in iterator:
                self._has_yielded = True
                if not await _in_turns(self._add(items, item, lazy=True, top=True)):
                    break
        except ToolError as error:
            raise self._too_late(error) from error.__cause__
        finally:
            if inspect.isasyncgen(iterator):
                await iterator.aclose()
        return self._finished(items)

    def _result(self, value: Any) -> Steps:
        if isinstance(value, Result | Pending):
            return value
        if value is None or isinstance(value, str):
            return Result(value or "")
        try:
            return self._finished(
                (yield from self._plain([value] if isinstance(value, File) else value, top=True))
            )
        except ToolError as error:
            raise self._too_late(error) from error.__cause__

    def _too_late(self, error: ToolError) -> Exception:
        """Once a side effect has yielded something, it is no longer sure that nothing happened."""
        return (
            RuntimeError(f"It stopped part of the way: {error}")
            if self._exhaust and self._has_yielded
            else error
        )

    def _finished(self, plain: Any) -> Result:
        text = "\n".join(map(_line, plain)) if self._files else _json(plain)
        return Result(text, self._is_whole, self._files, self._secrets)

    def _plain(self, value: Any, *, top: bool = False) -> Steps:
        """The value as data that `to_json` can write. Each part is charged no more than its length there."""
        self._seen += 1
        if self._seen % _VALUES_PER_TURN == 0:
            yield
        value = self._opener.original(value)
        if value is None or isinstance(value, str | int | float | bytes | bytearray | Enum | SecretStr):
            return self._leaf(value)
        if isinstance(value, WORK) and not (self._is_held or describe_handle(value)):
            return (yield from self._plain(_outcome(value)))
        if id(value) in self._within or len(self._within) >= _DEEPEST:
            return self._leaf("...")
        self._within.add(id(value))
        was_held = self._is_held
        try:
            opened = self._opener.open(value, is_held=was_held)
            self._is_held |= isinstance(opened, Attributes)
            if isinstance(opened, Mapping):
                return (yield from self._table(opened))
            if isinstance(opened, Iterable) and not isinstance(opened, str):
                return (yield from self._list(opened, top=top))
            return self._leaf(opened)
        finally:
            self._within.discard(id(value))
            self._is_held = was_held

    def _leaf(self, value: Any) -> Any:
        if isinstance(value, SecretStr):
            secret, value = value.get_secret_value(), new_reference() if self._refer else str(value)
            if self._refer and self._room > 0:
                self._secrets[value] = secret
        if isinstance(value, bytes | bytearray):
            # UTF-8 takes up to four bytes for a character.
            value = value[: 4 * max(self._room, 0) + 4].decode(errors="backslashreplace")
        if type(value) is not str and not (isinstance(value, str) and len(value) > self._room):
            self._room -= 1
            return value
        kept = value[: max(self._room, 0)]
        self._room -= len(kept) + 1
        self._is_whole &= len(kept) == len(value)
        return kept

    def _table(self, table: Mapping[Any, Any]) -> Steps:
        kept = {}
        for key, item in table.items():
            if self._room > 0:
                self._room -= 2
                key = self._opener.original(key)
                if self._is_held and isinstance(key, str) and names_a_secret(key):
                    item = item if isinstance(item, bool | None) else MASK
                key = self._leaf(key) if isinstance(key, str) else key
                kept[key] = yield from self._plain(item)
            elif not (yield from self._skip(item, lazy=False)):
                break
        return kept

    def _list(self, items: Iterable[Any], *, top: bool) -> Steps:
        kept: list[Any] = []
        lazy, iterator = not isinstance(items, Collection), iter(items)
        try:
            for item in iterator:
                self._has_yielded |= lazy
                if not (yield from self._add(kept, item, lazy=lazy, top=top)):
                    break
        except sqlite3.ProgrammingError:  # Its only way to say that it is closed.
            if kept or not isinstance(items, sqlite3.Cursor):
                raise
            return self._leaf("<closed Cursor>")
        finally:
            if inspect.isgenerator(iterator):
                iterator.close()
        return kept

    def _add(self, kept: list[Any], item: Any, *, lazy: bool, top: bool) -> Steps:
        """False if the rest need not be read."""
        if top and isinstance(item, File):
            self._files.append(item)
        elif self._room > 0:
            self._room -= len(kept) > 0
            kept.append((yield from self._plain(item)))
        else:
            return (yield from self._skip(item, lazy=lazy))
        return True

    def _skip(self, item: Any, *, lazy: bool) -> Steps:
        """Leave out an item for which there is no room. False if the rest need not be read."""
        self._is_whole = False
        self._patience -= 1
        if self._exhaust and not self._is_held:
            yield from self._plain(item)
        return self._exhaust if lazy else self._patience > 0


async def _in_turns(steps: Steps) -> Any:
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            await asyncio.sleep(0)


def _outcome(work: Any) -> Any:
    """What came of asynchronous work inside a result. Nothing waits for it there."""
    if isinstance(work, Future | asyncio.Future) and work.done():
        return work.result()
    if isinstance(work, Coroutine):
        work.close()
    name = getattr(work, "__qualname__", type(work).__name__)
    raise TypeError(f"The result holds unfinished work, {name}: await it in the tool.")


def _line(plain: Any) -> str:
    return plain if isinstance(plain, str) else "" if plain is None else _json(plain)


def _json(plain: Any) -> str:
    try:
        return to_json(plain, fallback=str).decode()
    except Exception:  # Such as at a lone surrogate.
        return ascii(plain)
