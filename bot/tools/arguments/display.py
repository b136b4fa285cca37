"""Validated arguments as a card shows them.

A card shows what the tool receives. So it is drawn from the values themselves, and not from pydantic's dump
of them, in which a field can be excluded or rewritten by a serialiser. What the dump does not show may be
one of the app's secrets, so it is redacted, or masked if its class keeps it out of its `repr` as well.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from pydantic import RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from sayso.core.approvals.requests import same_json
from sayso.tools.fields import SEQUENCES, SETS, Member, has_fields, members_of
from sayso.tools.secrecy import MASK, is_mask, is_reference

MAX_DEPTH = 64
ABSENT = object()
"""In place of a value that the input or the dump does not have."""
UNKNOWN = object()
"""In place of the input, for values that were not validated from one."""


class InvalidArguments(Exception):
    """The message is for the model, and `fields` for a form."""

    def __init__(self, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = fields or {}


class Shown(NamedTuple):
    """A value beside its JSON, and the same for each of its parts, by label or position."""

    member: Member
    written: Any
    """What the input has for it."""
    dumped: Any
    """Pydantic's JSON for it."""
    plain: Any = None
    parts: "dict[Any, Shown] | None" = None
    masked: bool = False
    """`plain` only stands for the value, and must never be taken for it."""
    is_link: bool = False
    """It leads to an object that is shown elsewhere."""

    @property
    def value(self) -> Any:
        return self.member.value

    def walk(self) -> "Iterator[Shown]":
        yield self
        for part in (self.parts or {}).values():
            yield from part.walk()

    def masks(self) -> "list[Shown]":
        return [part for part in self.walk() if part.masked]


def show(value: Any, written: Any, dumped: Any, redact: Callable[[str], str]) -> Shown:
    return _Drawing(redact).show(Shown(Member("", "", value), written, dumped), ())


class _Drawing:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._seen: dict[int, Any] = {}

    def show(self, blank: Shown, above: tuple[int, ...]) -> Shown:
        value = blank.value
        check_value(value, len(above))
        is_apps_own = blank.written is ABSENT and blank.dumped is ABSENT
        if id(value) in above or (is_apps_own and id(value) in self._seen):
            return blank._replace(plain="...", masked=True, is_link=True)
        members = members_of(value)
        if members is None:
            return self._leaf(blank)
        if has_fields(value):
            self._seen[id(value)] = value
        above = (*above, id(value))
        if isinstance(value, RootModel):
            root = self.show(blank._replace(member=members[0]), above)
            return blank._replace(plain=root.plain, parts={"root": root})
        parts = self._parts(blank, members, above)
        plains = {label: part.plain for label, part in parts.items()}
        is_serialised = not has_fields(value) and isinstance(blank.dumped, str | int | float)
        if is_serialised and any(part.masked for part in parts.values()):
            return blank._replace(plain=blank.dumped, masked=True)
        plain = list(plains.values()) if isinstance(value, SEQUENCES) else plains
        return blank._replace(plain=plain, parts=parts)

    def _parts(self, whole: Shown, members: list[Member], above: tuple[int, ...]) -> dict[Any, Shown]:
        is_list = isinstance(whole.value, SEQUENCES)
        parts: dict[Any, Shown] = {}
        for member in members:
            label = member.key if is_list else member.label
            dumped = _at(whole.dumped, [[label]])
            if dumped is ABSENT and isinstance(whole.value, Mapping):
                label = self._redact(label)
            while label in parts:  # Or an extra field could cover up a real one of the same name.
                label += "'"
            if whole.written is UNKNOWN:
                written = ABSENT if member.is_default or member.generated else UNKNOWN
            else:
                written = _at(whole.written, [[label]] if is_list else member.paths)
            parts[label] = self._part(Shown(member, written, dumped), above)
        if whole.written not in (ABSENT, UNKNOWN) and any(part.masked for part in parts.values()):
            parts = self._with_unread(whole.written, parts)
        if isinstance(whole.value, SETS):
            return dict(enumerate(sorted(parts.values(), key=lambda part: order(part.plain))))
        return parts

    def _part(self, blank: Shown, above: tuple[int, ...]) -> Shown:
        value, field, written = blank.value, blank.member.field, blank.written
        if field and blank.dumped is ABSENT and isinstance(written, str) and is_mask(written):
            why = "that is a card's mask, and not a value. Leave the field out, or give its value."
            raise InvalidArguments(f"{blank.member.label}: {why}")
        is_text = isinstance(value, str | bytes)
        if field and not field.repr and (blank.dumped is ABSENT or (is_text and value != blank.dumped)):
            if written is ABSENT or (written is None and value is not None):
                is_link = id(value) in above or id(value) in self._seen
                return blank._replace(plain=MASK, masked=True, is_link=is_link)
            # A validator may have looked up a key, or a record that holds one.
            is_record = not isinstance(written, dict | list) and members_of(value) is not None
            if written is not UNKNOWN and (is_record or (is_text and value != written)):
                return self._stand_in(blank, MASK, written)
        try:
            return self.show(blank, above)
        except InvalidArguments:
            if not (field and blank.written is ABSENT and blank.dumped is ABSENT):
                raise
            return blank._replace(plain=MASK, masked=True)  # The app's own need not be fit to show.

    def _leaf(self, blank: Shown) -> Shown:
        value = blank.value
        if isinstance(value, SecretStr) and is_reference(value.get_secret_value()):
            return blank._replace(plain=value.get_secret_value())
        if isinstance(value, SecretStr | SecretBytes | Secret):
            return blank._replace(plain=str(value), masked=True)
        plain = _json_of(value, blank.dumped)
        if plain is ABSENT:
            return self._stand_in(blank, f"<{type(value).__name__}>", blank.written)
        hidden = plain if same_json(plain, blank.dumped) else self._redacted(plain)
        return blank._replace(plain=hidden, masked=hidden != plain)

    def _redacted(self, plain: Any) -> Any:
        if isinstance(plain, dict):
            return {self._redact(key): self._redacted(item) for key, item in plain.items()}
        if isinstance(plain, list):
            return list(map(self._redacted, plain))
        return plain if (hidden := self._redact(str(plain))) == str(plain) else hidden

    def _stand_in(self, blank: Shown, text: str, source: Any) -> Shown:
        """Where a value cannot be shown, the input that it was made from is."""
        if source not in (ABSENT, UNKNOWN):
            text += f" from {self._redact(json.dumps(source, ensure_ascii=False))}"
        return blank._replace(plain=text, masked=True)

    def _with_unread(self, written: Any, parts: dict[Any, Shown]) -> dict[Any, Shown]:
        """Input that shows in no part may have been moved by a validator into one that is masked."""
        if isinstance(written, dict):
            read = {path[0] for part in parts.values() for path in part.member.paths}
            written = {key: item for key, item in written.items() if key not in read} or ABSENT
        elif any(same_json(part.plain, written) for part in parts.values()):
            return parts
        for label, part in parts.items():
            is_made = not (part.is_link or part.member.is_default or part.member.generated)
            if part.masked and is_made and part.written is ABSENT and part.dumped is ABSENT:
                return parts | {label: self._stand_in(part, str(part.plain), written)}
        return parts


def _at(plain: Any, paths: list[list[Any]]) -> Any:
    """What some JSON has at the first of the paths that it has."""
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
    """For an object that a validator made, and that has no JSON."""
    if " at 0x" in (text := str(value)):
        raise InvalidArguments(f"A card cannot show the type {type(value).__name__}: give it a `__str__`.")
    return text


def order(plain: Any) -> tuple[float, str]:
    return (plain, "") if isinstance(plain, int | float) else (math.inf, json.dumps(plain, sort_keys=True))
