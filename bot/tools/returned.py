"""Read what a user's function returned: run what is lazy in it, and keep only as much as can be stored."""

import asyncio
import dataclasses
import inspect
import re
import sqlite3
from collections import UserString
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Collection,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    Sequence,
    Set,
)
from concurrent.futures import Future
from contextlib import closing, suppress
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple

from pydantic import BaseModel, SecretStr
from pydantic_core import to_json, to_jsonable_python

from sayso.tools.context import File, Pending, ToolError
from sayso.tools.secrecy import new_reference

_DEEPEST = 100
_VALUES_PER_TURN = 1_000
_WORK = (Coroutine, AsyncIterator, Future, asyncio.Future)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+[>;,]")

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

    def read(self, value: Any) -> Any:
        """A `Result`, or the `Pending` that it was given."""
        steps = self._result(value)
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value

    async def read_in_loop(self, value: Any) -> Any:
        if not isinstance(value, AsyncIterable):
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
        if value is None or isinstance(value, str | int | float | bytes | bytearray | Enum | SecretStr):
            return self._leaf(value)
        if isinstance(value, _WORK):
            return (yield from self._plain(_outcome(value)))
        if id(value) in self._within or len(self._within) >= _DEEPEST:
            return self._leaf("...")
        self._within.add(id(value))
        try:
            opened = self._opened(value)
            if isinstance(opened, Mapping):
                return (yield from self._table(opened))
            if isinstance(opened, Iterable) and not isinstance(opened, str):
                return (yield from self._list(opened, top=top))
            return self._leaf(opened)
        finally:
            self._within.discard(id(value))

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
        if self._exhaust:
            yield from self._plain(item)
        return self._exhaust if lazy else self._patience > 0

    def _opened(self, value: Any) -> Any:
        """One level of an object, as a mapping, an iterable or a single value."""
        if isinstance(value, dict | list | tuple):
            return value
        try:
            if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
                with suppress(AttributeError):  # Only pydantic's have a serialiser.
                    mode = "python" if _needs_reading(value, self._room) else "json"
                    dump: Callable[..., Any] = value.__pydantic_serializer__.to_python  # type: ignore[union-attr]
                    options = {"fallback": _values} if mode == "json" else {}
                    return dump(value, mode=mode, by_alias=mode == "json", warnings=False, **options)
            return _values(value)
        except Exception:  # By now the action has happened, whatever it returned.
            with suppress(Exception):
                return repr(value)
            return f"<{type(value).__name__}>"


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


def _needs_reading(model: Any, most: int) -> bool:
    """Whether it holds a secret or something lazy, which pydantic's JSON would mask or swallow."""
    waiting = [model]
    for value in islice(waiting, max(most, 1)):  # The list grows as it is read.
        if isinstance(value, (SecretStr, Iterator, *_WORK)):
            return True
        if isinstance(value, BaseModel):
            value = vars(value) | (value.model_extra or {})
        elif isinstance(value, SimpleNamespace):
            value = vars(value)
        elif dataclasses.is_dataclass(value):
            value = _values(value)
        if isinstance(value, dict | list | tuple):
            room = max(most - len(waiting), 0)
            waiting += islice(value.values() if isinstance(value, dict) else value, room)
    return False


def _values(value: Any) -> Any:
    """An object's own text if it has one, and otherwise what it holds."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, sqlite3.Row):
        columns: dict[str, Any] = {}
        for name, cell in zip(value.keys(), value, strict=True):
            while name in columns:  # A join can give two columns one name.
                name += "'"
            columns[name] = cell
        return columns
    if isinstance(value, Mapping | Iterator | Set | MappingView | Sequence) and not isinstance(
        value, UserString
    ):
        return value
    with suppress(ValueError):
        return to_jsonable_python(value)
    if not isinstance(value, SimpleNamespace) and not _ADDRESS.search(text := str(value)):
        return text
    if isinstance(value, Iterable):
        return iter(value)
    return _attributes(value) or f"<{kind.__name__}>"


def _attributes(value: Any) -> dict[str, Any]:
    """The public ones. Properties, which may do work, are read only if there is nothing else."""
    members = [(k, v) for base in type(value).__mro__[:-1] for k, v in vars(base).items()]
    stored = [*getattr(value, "__dict__", ()), *(k for k, v in members if inspect.ismemberdescriptor(v))]
    found = {}
    for names in (stored, [k for k, v in members if isinstance(v, property)]):
        for name in names:
            with suppress(Exception):
                if not name.startswith("_") and not inspect.isroutine(held := getattr(value, name)):
                    found[name] = held
        if found:
            break
    return found


def _line(plain: Any) -> str:
    return plain if isinstance(plain, str) else "" if plain is None else _json(plain)


def _json(plain: Any) -> str:
    try:
        return to_json(plain, fallback=str).decode()
    except Exception:  # Such as at a lone surrogate.
        return ascii(plain)
