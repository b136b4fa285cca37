"""Take a value apart and copy it: the fields of a model or a dataclass, and the items of a collection.

Cards and results both walk values this way, since pydantic's dump can omit or rewrite a field.
"""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple, get_type_hints

from pydantic import AliasChoices, AliasPath, BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

SETS = (set, frozenset)
SEQUENCES = (list, tuple, deque, *SETS)


class Entry(NamedTuple):
    """One field of an object, or one item of a collection."""

    key: Any
    """The attribute, key or index that holds the value."""
    label: str
    value: Any
    field: FieldInfo | None = None
    generated: bool = False
    """Whether the value comes from a `default_factory`."""
    computed: bool = False

    @property
    def paths(self) -> list[list[Any]]:
        """The paths at which the input may have this entry. The first is the one to write to."""
        if self.field is None:
            return [] if self.computed else [[self.label]]
        alias = self.field.validation_alias or self.field.alias or self.key
        choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
        return [each.path if isinstance(each, AliasPath) else [each] for each in (*choices, self.key)]

    @property
    def is_default(self) -> bool:
        with suppress(Exception):
            default = self.field.default if self.field else ...
            return type(default) is type(self.value) and bool(default == self.value)
        return False


def has_fields(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def entries_of(value: Any) -> list[Entry] | None:
    """Return a value's fields or items, or None if it has no parts."""
    if value is None or isinstance(value, str | int | float):
        return None
    if isinstance(value, Mapping) and not isinstance(value, BaseModel):
        return [Entry(key, _label(key), item) for key, item in value.items()]
    if has_fields(value):
        return [*stored_fields(value), *_computed_fields(value)]
    if isinstance(value, SEQUENCES):
        return [Entry(index, "", item) for index, item in enumerate(value)]
    return None


def stored_fields(value: Any) -> Iterator[Entry]:
    is_model = isinstance(value, BaseModel)
    # A dataclass does not record which of its fields were given.
    given = value.model_fields_set if is_model else ()
    for name, field in (type(value).model_fields if is_model else _dataclass_fields(value.__class__)).items():
        if name in vars(value) if is_model else hasattr(value, name):
            held = vars(value)[name] if is_model else getattr(value, name)
            generated = name not in given and field.default_factory is not None
            yield Entry(name, field.serialization_alias or name, held, field, generated)
    if is_model:
        yield from (Entry(name, name, item) for name, item in (value.model_extra or {}).items())


def _computed_fields(value: Any) -> Iterator[Entry]:
    for name, computed in getattr(type(value), "model_computed_fields", {}).items():
        # One that comes out differently each time is no part of the call, and no approval could cover it.
        first, second = (getattr(with_parts(value, {}), name) for _ in range(2))
        if repr(first) == repr(second):
            yield Entry(name, computed.alias or name, getattr(value, name), computed=True)


@lru_cache
def _dataclass_fields(kind: Any) -> dict[str, FieldInfo]:
    """Describe a dataclass's fields as pydantic does, which keeps that only for its own dataclasses."""
    known, hints, found = vars(kind).get("__pydantic_fields__", {}), {}, {}
    with suppress(Exception):
        hints = get_type_hints(kind, include_extras=True)
    for field in dataclasses.fields(kind):
        default: Any = field.default if isinstance(field.default, FieldInfo) else field
        hint = hints.get(field.name, field.type)
        info = copy(known.get(field.name) or FieldInfo.from_annotated_attribute(hint, default))
        # Pydantic lets the dataclass's default for `repr` override what the annotation says.
        info.repr &= field.repr and FieldInfo.from_annotation(hint).repr
        info.init = field.init
        found[field.name] = info
    return found


def _label(key: Any) -> str:
    label: str = next(iter(to_jsonable_python({key: None}, fallback=str)))
    return label


def with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """Copy a value with some parts replaced, by key, running no validator. A sequence needs all its parts."""
    if isinstance(value, SEQUENCES):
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
    else:
        for name, part in parts.items():
            object.__setattr__(changed, name, part)
    return changed
