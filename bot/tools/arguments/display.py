"""Work out what a card shows for validated arguments.

A card shows what the tool receives. So it is drawn from the values themselves, and not from pydantic's dump
of them, in which a field can be excluded or rewritten by a serialiser. What the dump does not show may be one
of the app's secrets, so it is redacted, or masked if its class keeps it out of its `repr` as well.
A value that the input itself gave is never masked, and a mask is refused as a masked field's input.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, Self

from pydantic import RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from sayso.core.approvals.requests import same_json
from sayso.core.text import clip
from sayso.tools.fields import SEQUENCES, SETS, Entry, entries_of, has_fields
from sayso.tools.secrecy import MASK, is_mask, is_reference

MAX_DEPTH = 64
MOST_PROBLEMS = 5
_PATH_CHARS = 200
ABSENT = object()
"""Stands for a value that the input or the dump does not have."""
UNKNOWN = object()
"""Stands for the input of values that were not validated from any."""


class InvalidArguments(Exception):
    """A tool cannot take these arguments. The message is for the model, and `fields` for a form."""

    def __init__(self, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = fields or {}

    @classmethod
    def at(cls, problems: Sequence[tuple[Sequence[str | int], str]]) -> Self:
        """Describe the first few problems, each given with the path of the value that has it."""

        def described(path: Sequence[str | int], why: str) -> str:
            return f"{clip('.'.join(map(str, path)), _PATH_CHARS) or 'arguments'}: {why}"

        fields = {
            str(path[0]): described(path, why) if path[1:] else why
            for path, why in reversed(problems)
            if path
        }
        return cls("; ".join(described(*problem) for problem in problems[:MOST_PROBLEMS]), fields)


class Shown(NamedTuple):
    """A node in the tree of arguments: one value, with its input, its dump and what the card shows."""

    entry: Entry
    written: Any
    """What the input has for this value."""
    dumped: Any
    """Pydantic's JSON for this value."""
    plain: Any = None
    """The JSON that the card shows."""
    parts: "dict[Any, Shown] | None" = None
    masked: bool = False
    """Whether `plain` only stands for the value, and so must never be taken for it."""
    is_link: bool = False
    """Whether the value is an object that is shown elsewhere on the card."""

    @property
    def value(self) -> Any:
        return self.entry.value

    def walk(self) -> "Iterator[Shown]":
        yield self
        for part in (self.parts or {}).values():
            yield from part.walk()

    def masks(self) -> "list[Shown]":
        return [part for part in self.walk() if part.masked]


def show(value: Any, written: Any, dumped: Any, redact: Callable[[str], str]) -> Shown:
    """Build the tree of what a card shows for a value, given its input and pydantic's dump of it."""
    return _Renderer(redact).show(Shown(Entry("", "", value), written, dumped), ())


class _Renderer:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._seen: dict[int, Any] = {}

    def show(self, node: Shown, above: tuple[int, ...]) -> Shown:
        value = node.value
        check_value(value, len(above))
        is_apps_own = node.written is ABSENT and node.dumped is ABSENT
        if id(value) in above or (is_apps_own and id(value) in self._seen):
            return node._replace(plain="...", masked=True, is_link=True)
        entries = entries_of(value)
        if entries is None:
            return self._leaf(node)
        if has_fields(value):
            self._seen[id(value)] = value
        above = (*above, id(value))
        if isinstance(value, RootModel):
            root = self.show(node._replace(entry=entries[0]), above)
            return node._replace(plain=root.plain, parts={"root": root})
        parts = self._parts(node, entries, above)
        plains = {label: part.plain for label, part in parts.items()}
        is_serialised = not has_fields(value) and isinstance(node.dumped, str | int | float)
        if is_serialised and any(part.masked for part in parts.values()):
            return node._replace(plain=node.dumped, masked=True)
        plain = list(plains.values()) if isinstance(value, SEQUENCES) else plains
        return node._replace(plain=plain, parts=parts)

    def _parts(self, whole: Shown, entries: list[Entry], above: tuple[int, ...]) -> dict[Any, Shown]:
        is_list = isinstance(whole.value, SEQUENCES)
        parts: dict[Any, Shown] = {}
        for entry in entries:
            label = entry.key if is_list else entry.label
            dumped = _at(whole.dumped, [[label]])
            if dumped is ABSENT and isinstance(whole.value, Mapping):
                label = self._redact(label)
            while label in parts:  # Or an extra field could cover up a real one of the same name.
                label += "'"
            if whole.written is UNKNOWN:
                written = ABSENT if entry.is_default or entry.generated else UNKNOWN
            else:
                written = _at(whole.written, [[label]] if is_list else entry.paths)
            parts[label] = self._part(Shown(entry, written, dumped), above)
        if whole.written not in (ABSENT, UNKNOWN) and any(part.masked for part in parts.values()):
            parts = self._with_unread(whole.written, parts)
        if isinstance(whole.value, SETS):
            return dict(enumerate(sorted(parts.values(), key=lambda part: sort_key(part.plain))))
        return parts

    def _part(self, node: Shown, above: tuple[int, ...]) -> Shown:
        value, field, written = node.value, node.entry.field, node.written
        if field and node.dumped is ABSENT and isinstance(written, str) and is_mask(written):
            why = "that is a card's mask, and not a value. Leave the field out, or give its value."
            raise InvalidArguments(f"{node.entry.label}: {why}")
        is_text = isinstance(value, str | bytes)
        if field and not field.repr and (node.dumped is ABSENT or (is_text and value != node.dumped)):
            if written is ABSENT or (written is None and value is not None):
                is_link = id(value) in above or id(value) in self._seen
                return node._replace(plain=MASK, masked=True, is_link=is_link)
            # A validator may have looked up a key, or a record that holds one.
            is_record = not isinstance(written, dict | list) and entries_of(value) is not None
            if written is not UNKNOWN and (is_record or (is_text and value != written)):
                return self._placeholder(node, MASK, written)
        try:
            return self.show(node, above)
        except InvalidArguments:
            if not (field and node.written is ABSENT and node.dumped is ABSENT):
                raise
            return node._replace(plain=MASK, masked=True)  # The app's own need not be fit to show.

    def _leaf(self, node: Shown) -> Shown:
        value = node.value
        if isinstance(value, SecretStr) and is_reference(value.get_secret_value()):
            return node._replace(plain=value.get_secret_value())
        if isinstance(value, SecretStr | SecretBytes | Secret):
            return node._replace(plain=str(value), masked=True)
        plain = _json_of(value, node.dumped)
        if plain is ABSENT:
            return self._placeholder(node, f"<{type(value).__name__}>", node.written)
        hidden = plain if same_json(plain, node.dumped) else self._redacted(plain)
        return node._replace(plain=hidden, masked=hidden != plain)

    def _redacted(self, plain: Any) -> Any:
        if isinstance(plain, dict):
            return {self._redact(key): self._redacted(item) for key, item in plain.items()}
        if isinstance(plain, list):
            return list(map(self._redacted, plain))
        return plain if (hidden := self._redact(str(plain))) == str(plain) else hidden

    def _placeholder(self, node: Shown, text: str, source: Any) -> Shown:
        """Show `text` in place of a value that cannot be shown, with the input that it was made from."""
        if source not in (ABSENT, UNKNOWN):
            text += f" from {self._redact(json.dumps(source, ensure_ascii=False))}"
        return node._replace(plain=text, masked=True)

    def _with_unread(self, written: Any, parts: dict[Any, Shown]) -> dict[Any, Shown]:
        """Show input that no part shows, since a validator may have moved it into a masked part."""
        if isinstance(written, dict):
            read = {path[0] for part in parts.values() for path in part.entry.paths}
            written = {key: item for key, item in written.items() if key not in read} or ABSENT
        elif any(same_json(part.plain, written) for part in parts.values()):
            return parts
        for label, part in parts.items():
            is_made = not (part.is_link or part.entry.is_default or part.entry.generated)
            if part.masked and is_made and part.written is ABSENT and part.dumped is ABSENT:
                return parts | {label: self._placeholder(part, str(part.plain), written)}
        return parts


def _at(plain: Any, paths: list[list[Any]]) -> Any:
    """Return the value at the first of the paths that exists in some JSON, or `ABSENT`."""
    for path in paths if isinstance(plain, dict | list) else ():
        with suppress(LookupError, TypeError):
            return reduce(getitem, path, plain)
    return ABSENT


def _json_of(value: Any, dumped: Any) -> Any:
    if not isinstance(value, Iterator):  # Which it would use up.
        with suppress(ValueError):
            return to_jsonable_python(value)
    if dumped is ABSENT:
        with suppress(InvalidArguments):
            return own_text(value)
    return dumped


def check_value(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidArguments(f"The arguments are nested deeper than the limit of {MAX_DEPTH}.")
    # NaN is not above any threshold, so it would slip past `when=lambda amount: amount > 10`.
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidArguments("Numbers must be finite.")


def own_text(value: Any) -> str:
    """Return the `str` of an object that a validator made and that has no JSON, unless that is useless."""
    if " at 0x" in (text := str(value)):
        raise InvalidArguments(f"A card cannot show the type {type(value).__name__}: give it a `__str__`.")
    return text


def sort_key(plain: Any) -> tuple[float, str]:
    return (plain, "") if isinstance(plain, int | float) else (math.inf, json.dumps(plain, sort_keys=True))
