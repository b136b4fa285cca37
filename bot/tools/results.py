"""Turn whatever a tool returned into text for the model.

Lazy values, such as generators and cursors, are run. Only as much is kept as can be stored, and nothing is
shown that a value's class hides. `ResultReader` walks the value, and `_Unpacker` opens each object on the
way.
"""

import asyncio
import dataclasses
import inspect
import io
import re
import sqlite3
from collections import UserString, abc
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from enum import Enum
from functools import partial
from secrets import token_hex
from types import SimpleNamespace
from typing import Any, NamedTuple

from pydantic import BaseModel, SecretStr, TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from sayso.tools.context import File, Pending, ToolError
from sayso.tools.fields import SEQUENCES, has_fields, stored_fields, with_parts
from sayso.tools.jobs import Report
from sayso.tools.secrecy import MASK, names_a_secret, new_reference, redact_json

_MAX_DEPTH = 100
_VALUES_PER_PAUSE = 1_000
_ASYNC_WORK = (abc.Coroutine, AsyncIterator, Future, asyncio.Future)
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>;,])")
_SCALARS = {str, int, float, bool, type(None)}
_COLLECTIONS = (Mapping, Iterator, abc.Set, abc.MappingView, abc.Sequence)

_Pausable = Generator[None, None, Any]
"""Work that pauses now and then, so that it can share the event loop, and returns its result."""


class Rendered(str):
    """The text for an MCP result. It carries that result, which the proxy passes on whole."""

    whole: dict[str, Any]


def whole_result(value: object, redact: Callable[[str], str]) -> dict[str, Any] | None:
    """Return the MCP result behind a tool's text or its error, redacted, if there is one."""
    text = value.args[0] if isinstance(value, Exception) and value.args else value
    if not isinstance(text, Rendered):
        return None
    kept = {k: text.whole[k] for k in ("structuredContent", "isError") if text.whole.get(k) is not None}
    blocks = redact_json(text.whole.get("content", []), redact)
    return {"content": blocks} | {name: redact_json(part, redact) for name, part in kept.items()}


class Result(NamedTuple):
    """A tool's return value as text, with the files and secrets that were found in it."""

    text: str
    """The text, which is not yet redacted."""
    is_whole: bool = True
    files: abc.Sequence[File] = ()
    secrets: Mapping[str, str] = {}
    """The value of each reference in the text."""


class ResultReader:
    """Makes a `Result` of one return value. It raises only if work in that value fails or is unfinished.

    Args:
        chars: How much text is wanted. It keeps at least that much, and stops soon after.
        exhaust: Run each generator to its end even so, since a side effect may be done in it.
        refer: Give a `SecretStr` a reference, and not asterisks.
    """

    def __init__(self, chars: int, *, exhaust: bool = False, refer: bool = True) -> None:
        self._room, self._exhaust, self._refer = chars, exhaust, refer
        self._search_left = chars
        """How many more values to search for files and generators, once there is no room."""
        self._seen = 0
        self._is_whole = True
        self._has_yielded = False
        self._files: list[File] = []
        self._secrets: dict[str, str] = {}
        self._within: set[int] = set()
        self._unpacker = _Unpacker(chars)
        self._in_attributes = False
        """True inside an object's attributes, which are the app's state and no part of the call's work."""

    def read(self, value: Any) -> Any:
        """Read a value in the calling thread. Return a `Result`, or the value itself if it is a `Pending`."""
        steps = self._result(value)
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value

    async def read_in_loop(self, value: Any) -> Any:
        """Read a value as `read` does, but sharing the event loop, and also if it is an async iterable."""
        if not isinstance(value, AsyncIterable) or _describe_handle(value):
            return await _run_pausable(self._result(value))
        items: list[Any] = []
        iterator = aiter(value)
        try:
            async for item in iterator:
                self._has_yielded = True
                if not await _run_pausable(self._add(items, item, lazy=True, top=True)):
                    break
        except ToolError as error:
            raise self._in_doubt_if_begun(error) from error.__cause__
        finally:
            if inspect.isasyncgen(iterator):
                await iterator.aclose()
        return self._finished(items)

    def _result(self, value: Any) -> _Pausable:
        if isinstance(value, Result | Pending | Report):
            return value
        if value is None or isinstance(value, str):
            return Result("" if value is None else value)
        try:
            return self._finished(
                (yield from self._plain([value] if isinstance(value, File) else value, top=True))
            )
        except ToolError as error:
            raise self._in_doubt_if_begun(error) from error.__cause__

    def _in_doubt_if_begun(self, error: ToolError) -> Exception:
        """Turn a `ToolError` into a plain error once a side effect has yielded: it may have happened."""
        has_begun = self._exhaust and self._has_yielded
        return RuntimeError(f"It stopped part of the way: {error}") if has_begun else error

    def _finished(self, plain: Any) -> Result:
        text = "\n".join(map(_line, plain)) if self._files else _json(plain)
        return Result(text, self._is_whole, self._files, self._secrets)

    def _plain(self, value: Any, *, top: bool = False) -> _Pausable:
        """Turn a value into data that `to_json` can write, charging each part at most its length there."""
        self._seen += 1
        if self._seen % _VALUES_PER_PAUSE == 0:
            yield
        value = self._unpacker.original(value)
        if value is None or isinstance(value, str | int | float | bytes | bytearray | Enum | SecretStr):
            return self._leaf(value)
        if isinstance(value, _ASYNC_WORK) and not (self._in_attributes or _describe_handle(value)):
            return (yield from self._plain(_outcome(value)))
        if id(value) in self._within or len(self._within) >= _MAX_DEPTH:
            return self._leaf("...")
        self._within.add(id(value))
        was_in_attributes = self._in_attributes
        try:
            unpacked = self._unpacker.unpack(value, in_attributes=was_in_attributes)
            self._in_attributes |= isinstance(unpacked, _Attributes)
            if isinstance(unpacked, Mapping):
                return (yield from self._mapping(unpacked))
            if isinstance(unpacked, Iterable) and not isinstance(unpacked, str):
                return (yield from self._list(unpacked, top=top))
            return self._leaf(unpacked)
        finally:
            self._within.discard(id(value))
            self._in_attributes = was_in_attributes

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

    def _mapping(self, table: Mapping[Any, Any]) -> _Pausable:
        kept = {}
        for key, item in table.items():
            if self._room > 0:
                self._room -= 2
                key = self._unpacker.original(key)
                if self._in_attributes and isinstance(key, str) and names_a_secret(key):
                    item = item if isinstance(item, bool | None) else MASK
                key = self._leaf(key) if isinstance(key, str) else key
                kept[key] = yield from self._plain(item)
            elif not (yield from self._skip(item, lazy=False)):
                break
        return kept

    def _list(self, items: Iterable[Any], *, top: bool) -> _Pausable:
        kept: list[Any] = []
        lazy, iterator = not isinstance(items, abc.Collection), iter(items)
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

    def _add(self, kept: list[Any], item: Any, *, lazy: bool, top: bool) -> _Pausable:
        """Keep an item if there is room. Return False if the rest need not be read."""
        if top and isinstance(item, File):
            self._files.append(item)
        elif self._room > 0:
            self._room -= len(kept) > 0
            kept.append((yield from self._plain(item)))
        else:
            return (yield from self._skip(item, lazy=lazy))
        return True

    def _skip(self, item: Any, *, lazy: bool) -> _Pausable:
        """Leave out an item for which there is no room. Return False if the rest need not be read."""
        self._is_whole = False
        self._search_left -= 1
        if self._exhaust and not self._in_attributes:
            yield from self._plain(item)
        return self._exhaust if lazy else self._search_left > 0


async def _run_pausable(steps: _Pausable) -> Any:
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            await asyncio.sleep(0)


def _outcome(work: Any) -> Any:
    """Return the result of finished async work inside a return value. Unfinished work is an error."""
    if isinstance(work, Future | asyncio.Future) and work.done():
        return work.result()
    if isinstance(work, abc.Coroutine):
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


class _Attributes(dict[str, Any]):
    """The public attributes of an ordinary object."""


class _Unread:
    """Keeps an iterator from pydantic, which would drain it. A field's own serialiser can still read it."""

    def __init__(self, iterator: Iterator[Any], serialised: Iterator[Any]) -> None:
        self._iterator, self.serialised = iterator, serialised

    def __iter__(self) -> Iterator[Any]:
        return self._iterator


class _Unpacker:
    """Opens one level of an object, without showing what its class hides.

    Pydantic writes a model's JSON, with a marker for each value that is left to the reader.

    Args:
        search_limit: How many values of a model to search for iterators and secrets.
    """

    def __init__(self, search_limit: int) -> None:
        self._search_limit = self._left = search_limit
        self._has_secret = False
        self._prefix = token_hex(8)
        self._marked: dict[str, Any] = {}

    def original(self, value: Any) -> Any:
        """Return the value that a marker stands for, and any other value unchanged."""
        return self._marked.get(value, value) if type(value) is str and len(value) < 40 else value

    def unpack(self, value: Any, *, in_attributes: bool) -> Any:
        """Return a mapping, an iterable or a single value. This never raises, as the action has happened.

        Args:
            in_attributes: The value is in an object's attributes, so reading it must change nothing.
        """
        if isinstance(value, dict | list | tuple):
            return value
        try:
            if not has_fields(value):
                return _describe_handle(value) or _values(value, in_attributes=in_attributes)
            if in_attributes and _has_own_text(value):
                return _text(value)
            if serializer := getattr(value, "__pydantic_serializer__", None):
                return self._dump(serializer.to_python, value, in_attributes=in_attributes)
            return {
                field.name: getattr(value, field.name) if field.repr or not in_attributes else MASK
                for field in dataclasses.fields(value)
            }
        except Exception:
            with suppress(Exception):
                return _MEMORY_ADDRESS.sub("", repr(value))
            return f"<{type(value).__name__}>"

    def _dump(self, dump: Any, value: Any, *, in_attributes: bool = False) -> Any:
        self._left, self._has_secret = self._search_limit, False
        value, has_secret = self._guarded(value, in_attributes, ()), self._has_secret
        plain = dump(value, mode="json", by_alias=True, warnings=False, fallback=self._mark)
        with suppress(Exception):
            if has_secret:
                return _with_secrets(plain, dump(value, by_alias=True, warnings=False))
        return plain

    def _mark(self, value: Any) -> str:
        marker = f"{self._prefix}:{len(self._marked)}"
        self._marked[marker] = value.serialised if isinstance(value, _Unread) else value
        return marker

    def _guarded(
        self, value: Any, in_attributes: bool, above: tuple[int, ...], annotation: Any = None
    ) -> Any:
        """Return the value, or a copy of it in which pydantic can drain no iterator."""
        self._left -= 1
        if value is None or isinstance(value, str | int | float) or id(value) in above:
            return value
        self._has_secret |= isinstance(value, SecretStr)
        if isinstance(value, Iterator):
            is_typed = annotation not in (None, Any) and not _describe_handle(value)
            return _Unread(value, self._serialised(value, annotation) if is_typed else value)
        if not in_attributes and (self._left < 0 or _is_flat(value)):
            return value
        guard = partial(self._guarded, in_attributes=in_attributes, above=(*above, id(value)))
        if has_fields(value):
            before, after = {}, {}
            for key, _, item, field, *_ in stored_fields(value):
                is_hidden = in_attributes and field and not field.repr
                before[key] = item
                after[key] = MASK if is_hidden else guard(item, annotation=field and field.annotation)
        elif isinstance(value, (dict, *SEQUENCES)):
            before = value if isinstance(value, dict) else dict(enumerate(value))
            after = {key: guard(item) for key, item in before.items()}
        else:
            return value
        return value if all(after[key] is before[key] for key in after) else with_parts(value, after)

    def _serialised(self, items: Iterator[Any], annotation: Any) -> Iterator[Any]:
        """Serialise each item as the field's type says, since that may mask or omit something."""
        try:
            dump = TypeAdapter(annotation).dump_python
        except Exception:
            return items

        def one(item: Any) -> Any:
            with suppress(Exception):
                return self._dump(lambda one, **options: next(iter(dump(iter([one]), **options))), item)
            return f"<{type(item).__name__}>"

        return items if isinstance(items, sqlite3.Cursor) else map(one, items)


def _is_flat(value: Any) -> bool:
    """Whether a value is a model of scalars. This is a quick test for the commonest row of a long list."""
    return (
        isinstance(value, BaseModel)
        and not value.model_extra
        and _SCALARS.issuperset(map(type, vars(value).values()))
    )


def _with_secrets(plain: Any, dumped: Any) -> Any:
    """Put each `SecretStr` of a Python dump in place of its asterisks, so that it gets a reference."""
    if isinstance(dumped, SecretStr) and plain == MASK:
        return dumped
    if isinstance(plain, dict) and isinstance(dumped, dict) and len(plain) == len(dumped):
        return dict(zip(plain, map(_with_secrets, plain.values(), dumped.values()), strict=True))
    if isinstance(plain, list) and isinstance(dumped, SEQUENCES) and len(plain) == len(dumped):
        return list(map(_with_secrets, plain, dumped))
    return plain


def _describe_handle(value: Any) -> str | None:
    """Describe a file or a cursor that has nothing to read, and would raise at an attempt."""
    name = type(value).__name__
    with suppress(Exception):
        is_cursor = hasattr(type(value), "fetchone")
        is_handle = is_cursor or isinstance(value, Iterator | AsyncIterator) or hasattr(value, "readline")
        if is_handle and getattr(value, "closed", False) in (True, 1):
            return f"<closed {name}>"
        if isinstance(value, io.IOBase) and not value.readable():
            return f"<{name}>"
        # A named cursor has no description until it is read.
        if is_cursor and value.description is None and not getattr(value, "name", None):
            return f"<{name}, rows changed: {max(value.rowcount, 0)}>"
    return None


def _values(value: Any, *, in_attributes: bool) -> Any:
    """Return an object's own text if it has one, and otherwise what the object holds."""
    name = f"<{type(value).__name__}>"
    if isinstance(value, sqlite3.Row):
        columns: dict[str, Any] = {}
        for column, cell in zip(value.keys(), value, strict=True):
            while column in columns:  # A join can give two columns one name.
                column += "'"
            columns[column] = cell
        return columns
    if isinstance(value, (Iterator, *_ASYNC_WORK)) and in_attributes:
        return f"<{type(value).__name__}, not read>"
    if isinstance(value, _COLLECTIONS) and not isinstance(value, UserString):
        return name if in_attributes and not isinstance(value, SEQUENCES) else value
    with suppress(ValueError):
        return to_jsonable_python(value)
    if _has_own_text(value):
        return _text(value)
    if isinstance(value, Iterable) and not in_attributes:
        return iter(value)
    return _attributes(value, with_properties=not in_attributes) or name


def _has_own_text(value: Any) -> bool:
    """Whether a value's class defines how it is shown, and so also what stays hidden."""
    methods: tuple[Any, Any] = (type(value).__repr__, type(value).__str__)
    usual = (object, SimpleNamespace, BaseModel)
    is_generated = dataclasses.is_dataclass(value) and hasattr(methods[0], "__wrapped__")
    return not (
        (is_generated or any(methods[0] is kind.__repr__ for kind in usual))
        and any(methods[1] is kind.__str__ for kind in usual)
    )


def _text(value: Any) -> str:
    return _MEMORY_ADDRESS.sub("", str(value))


def _attributes(value: Any, *, with_properties: bool) -> _Attributes:
    """Return an object's public attributes. Properties may do work, so they are only a last resort."""
    members = [(k, v) for base in type(value).__mro__[:-1] for k, v in vars(base).items()]
    stored = [*getattr(value, "__dict__", ()), *(k for k, v in members if inspect.ismemberdescriptor(v))]
    found = _Attributes()
    for names in (stored, [k for k, v in members if with_properties and isinstance(v, property)]):
        for name in names:
            with suppress(Exception):
                if not name.startswith("_") and not inspect.isroutine(held := getattr(value, name)):
                    found[name] = held
        if found:
            break
    return found
