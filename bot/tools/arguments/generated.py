"""Put back the generated values that a card showed, such as a new id or the current time.

A call's input is validated again just before it runs, and a `default_factory` or a validator may then give
other values than those that were approved. Throughout, `current` is the new validation, `card` is the JSON
that was shown, and `second` is the JSON of one more validation, which reveals the parts that vary by
themselves.

Private state that is derived from a generated field fits only if the field would take that value unchanged as
input, which one with `init=False` does not.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter

from sayso.core.approvals.requests import same_json
from sayso.tools.arguments.display import ABSENT, Shown, sort_key
from sayso.tools.fields import SEQUENCES, SETS, Entry, has_fields, with_parts

_TIME = re.compile(r"\d\d:\d\d|(?<!\d)[1-3]\d{9}(\d{3})?(?!\d)")
"""A time of day, or Unix time in seconds or milliseconds."""


class CardMismatch(Exception):
    """A value is not what its card showed, and a generated default does not account for that."""


def restore(current: Shown, card: Any, second: Any, *, force: bool = False) -> Any:
    """Return a copy of the value with the generated parts that the card showed, or raise `CardMismatch`.

    A part is generated if it comes from a `default_factory`, or differs in `second`. With `force`, any part
    may be put back.
    """
    copies: dict[int, Any] = {}
    value = _restore(current, card, second, force, copies)
    for whole in current.walk():
        for part in (whole.parts or {}).values():
            if part.masked and part.entry.field and id(part.value) in copies:
                owner = copies.get(id(whole.value), whole.value)
                object.__setattr__(owner, part.entry.key, copies[id(part.value)])
    return value


def _restore(current: Shown, card: Any, second: Any, force: bool, copies: dict[int, Any]) -> Any:
    value, parts = current.value, current.parts
    if same_json(current.plain, card):
        return value
    force = force or current.entry.generated
    if parts and isinstance(value, RootModel):
        return with_parts(value, {"root": _restore(parts["root"], card, second, force, copies)})
    if parts is None or not _same_shape(current.plain, card):
        if current.masks() or (not force and same_json(current.plain, second)):
            raise CardMismatch
        return _from_json(current.entry, card)
    if isinstance(value, SETS):
        return type(value)(
            _paired(list(parts.values()), card, force=force or not same_json(current.plain, second))
        )
    if isinstance(value, Mapping) and not isinstance(value, dict):
        raise CardMismatch
    second = second if _same_shape(current.plain, second) else current.plain
    restored = {
        part.entry.key: _restore(part, card[label], second[label], force, copies)
        for label, part in parts.items()
        if not part.entry.computed
    }
    copies[id(value)] = with_parts(value, restored)
    return copies[id(value)]


def with_clock(current: Shown, card: Any, second: Any, *, is_filled: bool = False) -> Any:
    """Return `second`, made to differ from `current` wherever a clock may have been read.

    Both validations fall in one second, so a clock would not show by itself. One is assumed where only digits
    differ from the card, in a time or in a field that the app's code filled in.
    """
    if current.entry.is_default or same_json(current.plain, card):
        return second
    if current.parts and isinstance(current.value, RootModel):
        return with_clock(current.parts["root"], card, second)
    if current.parts is None:
        one, other = json.dumps(current.plain), json.dumps(card)
        has_ticked = re.sub(r"[\d.]+", "0", one) == re.sub(r"[\d.]+", "0", other)
        is_time = _TIME.search(one) and _TIME.search(other)
        # An earlier release showed the dump, which a serialiser may have put in other units.
        is_steady = same_json(current.dumped, card) or same_json(current.written, current.plain)
        return card if has_ticked and (is_filled or is_time) and not is_steady else second
    if not (_same_shape(current.plain, card) and _same_shape(current.plain, second)):
        return second
    is_input = has_fields(current.value) and isinstance(current.written, dict)
    moved = {
        label: with_clock(part, card[label], second[label], is_filled=is_input and part.written is ABSENT)
        for label, part in current.parts.items()
    }
    return moved if isinstance(second, dict) else list(moved.values())


def with_generated(current: Shown, card: Any) -> Any:
    """Return a value's input, plus each part that the input lacks and that differs from the card.

    A mask is never written. The result is `ABSENT` if there was no input and nothing is to be written.
    """
    written: Any = current.written
    if same_json(current.plain, card):
        return written
    if current.parts and isinstance(current.value, RootModel):
        return with_generated(current.parts["root"], card)
    is_open = (
        current.parts is not None and _same_shape(current.plain, card) and not isinstance(current.value, SETS)
    )
    if written is ABSENT and not (is_open and has_fields(current.value)):
        return ABSENT if current.masks() else card
    if not (is_open and current.parts):
        return written
    if isinstance(card, list):
        is_aligned = _same_shape(card, written)
        return list(map(with_generated, current.parts.values(), card)) if is_aligned else written
    if written is not ABSENT and not isinstance(written, dict):
        return written
    filled = dict(written) if isinstance(written, dict) else {}
    for label, part in current.parts.items():
        names = [path[0] for path in part.entry.paths if len(path) == 1]
        item = with_generated(part, card[label])
        # A model that a factory made may need, or have, more than its own defaults.
        if item is ABSENT and written is ABSENT and not (part.entry.is_default or part.masks()):
            item = card[label]
        is_taken = names and not (part.entry.field and part.entry.field.init is False)
        if is_taken and item is not ABSENT:
            filled[next((name for name in names if name in filled), names[0])] = item
    return filled


def keeps_hidden_parts(again: Shown, current: Shown, *, is_made: bool = True) -> bool:
    """Whether writing generated values into the input has left alone what a card cannot show.

    That is each part's type, and the masked parts of a default, which had no input to be made from again.
    """
    kind: Any = type(current.value)
    if type(again.value) is not kind:
        return False
    if (
        current.masked
        and is_made
        and current.written is ABSENT
        and not (current.is_link or current.entry.generated)
    ):
        with suppress(Exception):
            return kind.__eq__ is vars(object)["__eq__"] or bool(again.value == current.value)
        return False
    others = current.parts or {}
    return all(
        keeps_hidden_parts(part, others[label], is_made=current.written is ABSENT)
        for label, part in (again.parts or {}).items()
        if label in others
    )


def keep_unset(again: Shown, current: Shown) -> None:
    """Mark as unset again the generated fields that were written into the input."""
    if isinstance(again.value, BaseModel) and isinstance(current.value, BaseModel):
        object.__setattr__(again.value, "__pydantic_fields_set__", set(current.value.model_fields_set))
    for label, part in (again.parts or {}).items():
        if current.parts and label in current.parts and not isinstance(current.value, SETS):
            keep_unset(part, current.parts[label])


def _same_shape(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return isinstance(other, dict) and one.keys() == other.keys()
    return isinstance(other, list) and len(one) == len(other)


def _paired(items: list[Shown], card: list[Any], *, force: bool) -> Iterator[Any]:
    """Pair each item on the card with an item of the set that can become it, since a set has no order."""
    for wanted in sorted(card, key=sort_key):
        for index, item in enumerate(items):
            with suppress(CardMismatch):
                yield restore(item, wanted, item.plain, force=force and item.parts is None)
                del items[index]
                break
        else:
            if not force:
                raise CardMismatch
            yield restore(item := items.pop(0), wanted, item.plain, force=True)


def _from_json(entry: Entry, plain: Any) -> Any:
    """Rebuild a value of the same type from JSON. The caller checks that it shows as that JSON again."""
    kind = type(entry.value)
    exact = entry.value is not None and not isinstance(entry.value, (Mapping, *SEQUENCES))
    for candidate in (kind if exact else None, entry.field and entry.field.annotation, kind):
        with suppress(Exception):
            if candidate is not None:
                return _adapter(candidate).validate_json(json.dumps(plain))
    with suppress(Exception):
        return kind(plain)  # Such as an ObjectId, which pydantic does not know.
    raise CardMismatch


_adapter: Callable[[Any], TypeAdapter[Any]] = lru_cache(TypeAdapter)


def matches_card(current: Shown, card: Any) -> bool:
    """Whether the card shows this value, with a set's items in any order."""
    if current.parts and isinstance(current.value, RootModel):
        return matches_card(current.parts["root"], card)
    if current.parts is None or not _same_shape(current.plain, card):
        return same_json(current.plain, card)
    card = sorted(card, key=sort_key) if isinstance(current.value, SETS) else card
    return all(matches_card(part, card[label]) for label, part in current.parts.items())
