"""Validated arguments as a card shows them, and the way back from a card to the values.

A card shows what the tool receives. So it is drawn from the values themselves, and not from pydantic's dump
of them, in which a field can be excluded or rewritten by a serialiser.
"""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import to_jsonable_python

from sayso.core.requests import same_json
from sayso.tools.secrecy import is_reference

MAX_DEPTH = 64
MASK = str(SecretStr("any"))
_SETS = (set, frozenset)
_SEQUENCES = (list, tuple, deque, *_SETS)
_LEFT_OUT = object()


class InvalidArguments(Exception):
    """The message is for the model, and `fields` for a form."""

    def __init__(self, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = fields or {}


class Changed(Exception):
    """A value is not what its card showed, and a generated default does not account for that."""


class Member(NamedTuple):
    """A field of a model or a dataclass, or an item of a collection."""

    key: Any
    """Its attribute, key or index."""
    label: str
    value: Any
    generated: bool = False
    """It comes from a `default_factory`."""
    defaulted: bool = False
    annotation: Any = None
    computed: bool = False
    in_repr: bool = True


class Shown(NamedTuple):
    """A value beside its JSON, and the same for each of its parts, by label or position."""

    member: Member
    plain: Any
    parts: "dict[Any, Shown] | None" = None
    masked: bool = False

    @property
    def value(self) -> Any:
        return self.member.value


def show(member: Member, dumped: Any, redact: Callable[[str], str], depth: int = 0) -> Shown:
    """`dumped` is pydantic's JSON for the value. It stands in for a type that has no JSON of its own.

    `redact` is for a default that the dump leaves out or rewrites, since that may be an API key.
    """
    value = member.value
    check_value(value, depth)
    members = _members(value)
    if members is None:
        plain = _leaf(value, dumped)
        hidden = redact(plain) if member.defaulted and isinstance(plain, str) and plain != dumped else plain
        return Shown(member, hidden, masked=hidden != plain)
    if isinstance(value, RootModel):
        root = show(members[0]._replace(defaulted=member.defaulted), dumped, redact, depth)
        return Shown(member, root.plain, {"root": root})
    is_list = isinstance(value, _SEQUENCES)
    within = (
        dict(enumerate(dumped)) if isinstance(dumped, list) else dumped if isinstance(dumped, dict) else {}
    )
    parts: dict[Any, Shown] = {}
    for part in members:
        label = part.key if is_list else part.label
        while label in parts:  # Or an extra field could cover up a real one of the same name.
            label += "'"
        part = part._replace(defaulted=True) if member.defaulted else part
        parts[label] = _show_part(part, within.get(label, _LEFT_OUT), redact, depth + 1)
    if isinstance(value, _SETS):
        parts = dict(enumerate(sorted(parts.values(), key=lambda part: _order(part.plain))))
    plains = {label: part.plain for label, part in parts.items()}
    return Shown(member, list(plains.values()) if is_list else plains, parts)


def _show_part(member: Member, dumped: Any, redact: Callable[[str], str], depth: int) -> Shown:
    if dumped is not _LEFT_OUT or not member.defaulted:
        return show(member, dumped, redact, depth)
    # The app's own excluded default, such as a client. It need not be fit to show.
    with suppress(InvalidArguments):
        if member.in_repr:
            return show(member, dumped, redact, depth)
    return Shown(member, MASK, masked=True)


def check_value(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidArguments(f"The arguments are nested deeper than the limit of {MAX_DEPTH}.")
    # NaN is not above any threshold, so it would slip past `when=lambda amount: amount > 10`.
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidArguments("Numbers must be finite.")


def _members(value: Any) -> list[Member] | None:
    if value is None or isinstance(value, str | int | float):
        return None
    if isinstance(value, BaseModel):
        return list(_fields(value))
    if isinstance(value, Mapping):
        return [Member(key, _label(key), item) for key, item in value.items()]
    if isinstance(value, _SEQUENCES):
        return [Member(index, "", item) for index, item in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return list(_dataclass_fields(value))
    return None


def _fields(model: BaseModel) -> Iterator[Member]:
    given = model.model_fields_set
    for name, field in type(model).model_fields.items():
        if name in vars(model):
            yield Member(
                name,
                field.serialization_alias or name,
                vars(model)[name],
                generated=name not in given and field.default_factory is not None,
                defaulted=name not in given,
                annotation=field.annotation,
                in_repr=field.repr,
            )
    yield from (Member(name, name, item) for name, item in (model.model_extra or {}).items())
    for name, computed in type(model).model_computed_fields.items():
        # One that comes out differently each time is no part of the call, and no approval could cover it.
        first, second = (getattr(_with(model, {}), name) for _ in range(2))
        if repr(first) == repr(second):
            yield Member(name, computed.alias or name, getattr(model, name), computed=True)


def _dataclass_fields(value: Any) -> Iterator[Member]:
    """A dataclass does not record which of its fields were given."""
    known = getattr(value, "__pydantic_fields__", {})
    for field in dataclasses.fields(value):
        if hasattr(value, field.name):
            info = known.get(field.name)
            generated = field.default_factory is not dataclasses.MISSING or bool(
                info and info.default_factory
            )
            yield Member(
                field.name,
                (info and info.serialization_alias) or field.name,
                getattr(value, field.name),
                generated=generated,
                defaulted=not field.init,
                annotation=field.type,
                in_repr=field.repr,
            )


def _label(key: Any) -> str:
    label: str = next(iter(to_jsonable_python({key: None}, fallback=str)))
    return label


def _leaf(value: Any, dumped: Any) -> Any:
    if isinstance(value, SecretStr) and is_reference(value.get_secret_value()):
        return value.get_secret_value()
    if isinstance(value, SecretStr | SecretBytes | Secret):
        return str(value)
    with suppress(ValueError):
        return to_jsonable_python(value)
    if dumped is not _LEFT_OUT:
        return dumped
    with suppress(InvalidArguments):
        return own_text(value)
    return f"<{type(value).__name__}>"


def own_text(value: Any) -> str:
    """For an object that a validator made, and that has no JSON."""
    if " at 0x" in (text := str(value)):
        raise InvalidArguments(f"A card cannot show the type {type(value).__name__}: give it a `__str__`.")
    return text


def _order(plain: Any) -> tuple[float, str]:
    return (plain, "") if isinstance(plain, int | float) else (math.inf, json.dumps(plain, sort_keys=True))


def restore(now: Shown, card: Any, twin: Any, *, free: bool = False) -> Any:
    """A copy of the value, with the generated parts that the card showed.

    A part is generated if it comes from a `default_factory`, or differs in `twin`, which is the JSON of a
    second validation of the same input. With `free`, any part may be put back. Raises `Changed`.
    """
    value, parts = now.value, now.parts
    if same_json(now.plain, card):
        return value
    free = free or now.member.generated
    if isinstance(value, RootModel):
        assert parts is not None
        return _with(value, {"root": restore(parts["root"], card, twin, free=free)})
    if parts is None or not _same_shape(now.plain, card):
        if now.masked or (not free and same_json(now.plain, twin)):
            raise Changed
        return _read(now.member, card)
    if isinstance(value, _SETS):
        return type(value)(_paired(list(parts.values()), card, free=free or not same_json(now.plain, twin)))
    twin = twin if _same_shape(now.plain, twin) else now.plain
    restored = {
        part.member.key: restore(part, card[label], twin[label], free=free)
        for label, part in parts.items()
        if not part.member.computed
    }
    return _with(value, restored)


def _same_shape(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return isinstance(other, dict) and one.keys() == other.keys()
    return isinstance(other, list) and len(one) == len(other)


def _paired(items: list[Shown], card: list[Any], *, free: bool) -> Iterator[Any]:
    """A set's items have no order, so each on the card is paired with one that can become it."""
    for wanted in sorted(card, key=_order):
        for index, item in enumerate(items):
            with suppress(Changed):
                yield restore(item, wanted, item.plain, free=free and item.parts is None)
                del items[index]
                break
        else:
            if not free:
                raise Changed
            yield restore(item := items.pop(0), wanted, item.plain, free=True)


def _with(value: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(value, _SEQUENCES):
        return getattr(value, "_make", type(value))(parts.values())
    changed = copy(value)
    if isinstance(value, BaseModel):
        extra = changed.model_extra or {}
        for name in type(value).model_computed_fields:
            vars(changed).pop(name, None)  # Its cached value.
        for name, part in parts.items():
            (extra if name in extra else vars(changed))[name] = part
    elif isinstance(value, dict):
        dict.update(changed, parts)
    elif isinstance(value, Mapping):
        raise Changed
    else:
        for name, part in parts.items():
            object.__setattr__(changed, name, part)
    return changed


def _read(member: Member, plain: Any) -> Any:
    """A value of the same type from its JSON. The caller checks that it shows as that JSON again."""
    kind = type(member.value)
    exact = member.value is not None and not isinstance(member.value, (Mapping, *_SEQUENCES))
    for candidate in (kind if exact else None, member.annotation, kind):
        with suppress(Exception):
            if candidate is not None:
                return _adapter(candidate).validate_json(json.dumps(plain))
    with suppress(Exception):
        return kind(plain)  # Such as an ObjectId, which pydantic does not know.
    raise Changed


_adapter: Callable[[Any], TypeAdapter[Any]] = lru_cache(TypeAdapter)


def unchanged(now: Shown, card: Any) -> bool:
    """Whether the card shows this value, with a set's items in any order."""
    if now.parts and isinstance(now.value, RootModel):
        return unchanged(now.parts["root"], card)
    if now.parts is None or not _same_shape(now.plain, card):
        return same_json(now.plain, card)
    card = sorted(card, key=_order) if isinstance(now.value, _SETS) else card
    return all(unchanged(part, card[label]) for label, part in now.parts.items())
