"""The way back from a card to its values, where validating the same input again gives other ones."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter

from sayso.core.approvals.requests import same_json
from sayso.tools.arguments.display import ABSENT, Shown, order
from sayso.tools.fields import SEQUENCES, SETS, Member, has_fields, with_parts

_TIME = re.compile(r"\d\d:\d\d|(?<!\d)[1-3]\d{9}(\d{3})?(?!\d)")
"""A time of day, or Unix time in seconds or milliseconds."""


class Changed(Exception):
    """A value is not what its card showed, and a generated default does not account for that."""


def restore(now: Shown, card: Any, twin: Any, *, free: bool = False) -> Any:
    """A copy of the value, with the generated parts that the card showed.

    A part is generated if it comes from a `default_factory`, or differs in `twin`, which is the JSON of a
    second validation of the same input. With `free`, any part may be put back. Raises `Changed`.
    """
    copies: dict[int, Any] = {}
    value = _restore(now, card, twin, free, copies)
    for whole in now.walk():
        for part in (whole.parts or {}).values():
            if part.masked and part.member.field and id(part.value) in copies:
                owner = copies.get(id(whole.value), whole.value)
                object.__setattr__(owner, part.member.key, copies[id(part.value)])
    return value


def _restore(now: Shown, card: Any, twin: Any, free: bool, copies: dict[int, Any]) -> Any:
    value, parts = now.value, now.parts
    if same_json(now.plain, card):
        return value
    free = free or now.member.generated
    if parts and isinstance(value, RootModel):
        return with_parts(value, {"root": _restore(parts["root"], card, twin, free, copies)})
    if parts is None or not _same_shape(now.plain, card):
        if now.masks() or (not free and same_json(now.plain, twin)):
            raise Changed
        return _read(now.member, card)
    if isinstance(value, SETS):
        return type(value)(_paired(list(parts.values()), card, free=free or not same_json(now.plain, twin)))
    if isinstance(value, Mapping) and not isinstance(value, dict):
        raise Changed
    twin = twin if _same_shape(now.plain, twin) else now.plain
    restored = {
        part.member.key: _restore(part, card[label], twin[label], free, copies)
        for label, part in parts.items()
        if not part.member.computed
    }
    copies[id(value)] = with_parts(value, restored)
    return copies[id(value)]


def with_clock(now: Shown, card: Any, twin: Any, *, is_filled: bool = False) -> Any:
    """The twin, made to differ wherever a clock may have been read. Both validations fall in one second.

    That is where only the digits have changed, in a time or in a field that the app's code filled in.
    """
    if now.member.is_default or same_json(now.plain, card):
        return twin
    if now.parts and isinstance(now.value, RootModel):
        return with_clock(now.parts["root"], card, twin)
    if now.parts is None:
        one, other = json.dumps(now.plain), json.dumps(card)
        has_ticked = re.sub(r"[\d.]+", "0", one) == re.sub(r"[\d.]+", "0", other)
        is_time = _TIME.search(one) and _TIME.search(other)
        # An earlier release showed the dump, which a serialiser may have put in other units.
        is_steady = same_json(now.dumped, card) or same_json(now.written, now.plain)
        return card if has_ticked and (is_filled or is_time) and not is_steady else twin
    if not (_same_shape(now.plain, card) and _same_shape(now.plain, twin)):
        return twin
    is_input = has_fields(now.value) and isinstance(now.written, dict)
    moved = {
        label: with_clock(part, card[label], twin[label], is_filled=is_input and part.written is ABSENT)
        for label, part in now.parts.items()
    }
    return moved if isinstance(twin, dict) else list(moved.values())


def with_generated(now: Shown, card: Any) -> Any:
    """Its input, with each part that it lacks and that came out differently than on the card.

    A mask is never written. It gives `ABSENT` if there was no input and nothing is to be written.
    """
    written: Any = now.written
    if same_json(now.plain, card):
        return written
    if now.parts and isinstance(now.value, RootModel):
        return with_generated(now.parts["root"], card)
    is_open = now.parts is not None and _same_shape(now.plain, card) and not isinstance(now.value, SETS)
    if written is ABSENT and not (is_open and has_fields(now.value)):
        return ABSENT if now.masks() else card
    if not (is_open and now.parts):
        return written
    if isinstance(card, list):
        is_aligned = _same_shape(card, written)
        return list(map(with_generated, now.parts.values(), card)) if is_aligned else written
    if written is not ABSENT and not isinstance(written, dict):
        return written
    filled = dict(written) if isinstance(written, dict) else {}
    for label, part in now.parts.items():
        names = [path[0] for path in part.member.paths if len(path) == 1]
        item = with_generated(part, card[label])
        # A model that a factory made may need, or have, more than its own defaults.
        if item is ABSENT and written is ABSENT and not (part.member.is_default or part.masks()):
            item = card[label]
        is_taken = names and not (part.member.field and part.member.field.init is False)
        if is_taken and item is not ABSENT:
            filled[next((name for name in names if name in filled), names[0])] = item
    return filled


def is_faithful(again: Shown, now: Shown, *, is_made: bool = True) -> bool:
    """Whether writing generated values into the input has left alone what a card cannot show.

    That is each part's type, and the masked parts of a default, which had no input to be made from again.
    """
    kind: Any = type(now.value)
    if type(again.value) is not kind:
        return False
    if now.masked and is_made and now.written is ABSENT and not (now.is_link or now.member.generated):
        with suppress(Exception):
            return kind.__eq__ is vars(object)["__eq__"] or bool(again.value == now.value)
        return False
    others = now.parts or {}
    return all(
        is_faithful(part, others[label], is_made=now.written is ABSENT)
        for label, part in (again.parts or {}).items()
        if label in others
    )


def keep_unset(again: Shown, now: Shown) -> None:
    """A generated value that was written into the input does not count as set."""
    if isinstance(again.value, BaseModel) and isinstance(now.value, BaseModel):
        object.__setattr__(again.value, "__pydantic_fields_set__", set(now.value.model_fields_set))
    for label, part in (again.parts or {}).items():
        if now.parts and label in now.parts and not isinstance(now.value, SETS):
            keep_unset(part, now.parts[label])


def _same_shape(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return isinstance(other, dict) and one.keys() == other.keys()
    return isinstance(other, list) and len(one) == len(other)


def _paired(items: list[Shown], card: list[Any], *, free: bool) -> Iterator[Any]:
    """A set's items have no order, so each on the card is paired with one that can become it."""
    for wanted in sorted(card, key=order):
        for index, item in enumerate(items):
            with suppress(Changed):
                yield restore(item, wanted, item.plain, free=free and item.parts is None)
                del items[index]
                break
        else:
            if not free:
                raise Changed
            yield restore(item := items.pop(0), wanted, item.plain, free=True)


def _read(member: Member, plain: Any) -> Any:
    """A value of the same type from its JSON. The caller checks that it shows as that JSON again."""
    kind = type(member.value)
    exact = member.value is not None and not isinstance(member.value, (Mapping, *SEQUENCES))
    for candidate in (kind if exact else None, member.field and member.field.annotation, kind):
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
    card = sorted(card, key=order) if isinstance(now.value, SETS) else card
    return all(unchanged(part, card[label]) for label, part in now.parts.items())
