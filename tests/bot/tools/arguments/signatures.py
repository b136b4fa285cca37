"""Random tool signatures. Each type knows, without asking Sayso, what a tool should get for an input."""

import dataclasses
import inspect
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from itertools import count
from random import Random
from typing import Annotated, Any, NamedTuple
from uuid import UUID, uuid4

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    SecretStr,
    create_model,
)

from sayso import Approval, tool

PASSWORD = "correct-horse-1"
_numbers = count(1)


class Generated:
    def __eq__(self, other):
        return True


class Kind(NamedTuple):
    annotation: Any
    draw: Callable[[Random], tuple[Any, Any]]
    """An input, and the JSON of what it becomes."""


class Slot(NamedTuple):
    """A parameter or a field."""

    kind: Kind
    name: str
    written: str
    shown: str
    options: dict[str, Any]

    @property
    def is_required(self):
        return not self.options.keys() & {"default", "default_factory"}

    @property
    def default(self):
        return Generated() if "default_factory" in self.options else self.options["default"]


def _simple(annotation, make, becomes=lambda value: value):
    return Kind(annotation, lambda random: ((value := make(random)), becomes(value)))


def _number(random):
    return random.randrange(1, 10**6)


def _word(random):
    return f"{random.choice(['word', 'é <b>', '漢', 'a&b'])}{_number(random)}"


def _day(random):
    return date.fromordinal(700_000 + _number(random)).isoformat()


LEAVES = [
    _simple(int, _number),
    _simple(str, _word),
    _simple(date, _day),
    _simple(Decimal, lambda random: f"{_number(random)}.50"),
    _simple(bool | int, lambda random: random.choice([0, 1, False, True])),
    _simple(set[str], lambda random: [f"{n}{_word(random)}" for n in (3, 1, 2)], sorted),
    _simple(Annotated[int, AfterValidator(lambda dollars: dollars * 100)], _number, lambda n: n * 100),
    _simple(Annotated[str, AfterValidator(lambda text: f"Re: {text}")], _word, lambda text: f"Re: {text}"),
    _simple(Annotated[list[str], BeforeValidator(lambda text: text.split("|"))], _word, lambda text: [text]),
    _simple(Annotated[int, PlainSerializer(lambda n: n // 100)], _number),
    _simple(Annotated[str, PlainSerializer(lambda text: "hidden")], _word),
    _simple(Annotated[str, AfterValidator(lambda text: f"{text}/{uuid4()}")], _word, lambda _: Generated()),
]
FACTORIES = [
    (_simple(UUID, lambda random: str(UUID(int=_number(random)))), uuid4),
    (LEAVES[0], lambda: next(_numbers)),
    (LEAVES[6], lambda: next(_numbers)),
    (_simple(list[int], lambda random: [_number(random)]), lambda: [next(_numbers)]),
]


def _kind(random, depth):
    shape = random.choice(["leaf", "leaf", "model", "model", "dataclass", "list", "dict", "root"])
    if shape == "leaf" or depth == 0:
        return random.choice(LEAVES)
    if shape in ("model", "dataclass"):
        slots = [_slot(random, f"f{n}", depth - 1, shape) for n in range(random.randint(1, 3))]
        return Kind((_model if shape == "model" else _dataclass)(random, slots), lambda r: draw(r, slots))
    item = _kind(random, depth - 1)
    if shape == "root":
        return Kind(create_model(f"Root{_number(random)}", __base__=RootModel[item.annotation]), item.draw)

    def several(random):
        both = zip(*(item.draw(random) for _ in range(random.randint(1, 2))), strict=True)
        return tuple(list(one) if shape == "list" else dict(zip("ab", one, strict=False)) for one in both)

    return Kind(list[item.annotation] if shape == "list" else dict[str, item.annotation], several)


def _slot(random, name, depth, within):
    kind, options, written, shown = _kind(random, depth), {}, name, name
    match random.randrange(4):
        case 0:
            kind, options = Kind(kind.annotation | None, kind.draw), {"default": None}
        case 1:
            kind, factory = random.choice(FACTORIES)
            options = {"default_factory": factory}
    match random.randrange(8) if within == "model" else None:
        case 0:
            options["alias"] = written = shown = name.upper()
        case 1:
            options["validation_alias"] = written = f"{name}_in"
        case 2:
            options["validation_alias"] = AliasChoices("unused", written := f"{name}_in")
        case 3:
            options["serialization_alias"] = shown = f"{name}_out"
        case 4:
            options["exclude"] = True
    return Slot(kind, name, written, shown, options)


def _model(random, slots):
    config = ConfigDict(extra=random.choice(["ignore", "forbid"]), frozen=random.random() < 0.3)
    fields = {slot.name: (slot.kind.annotation, Field(**slot.options)) for slot in slots}
    return create_model(f"Model{_number(random)}", __config__=config, **fields)


def _dataclass(random, slots):
    fields = [(slot.name, slot.kind.annotation, dataclasses.field(**slot.options)) for slot in slots]
    return dataclasses.make_dataclass(f"Data{_number(random)}", fields, kw_only=True)


def draw(random, slots):
    """An input for the slots, which leaves some defaults alone, and the JSON of what it becomes."""
    written, shown = {}, {}
    for slot in slots:
        if slot.is_required or random.random() < 0.4:
            written[slot.written], shown[slot.shown] = slot.kind.draw(random)
        else:
            shown[slot.shown] = slot.default
    return written, shown


def random_tool(random, received):
    """A tool that appends its arguments to `received`, and its parameters other than `password`."""
    slots = [_slot(random, f"p{n}", 2, "function") for n in range(random.randint(2, 3))]

    def act(password, **values):
        assert password.get_secret_value() == PASSWORD
        received.append(values)

    act.__signature__ = inspect.Signature(
        [inspect.Parameter("password", inspect.Parameter.KEYWORD_ONLY, annotation=SecretStr)]
        + [
            inspect.Parameter(
                slot.name,
                inspect.Parameter.KEYWORD_ONLY,
                annotation=slot.kind.annotation,
                default=inspect.Parameter.empty if slot.is_required else Field(**slot.options),
            )
            for slot in slots
        ]
    )
    return tool(approval=Approval(editable=[slot.name for slot in slots]))(act), slots


def as_json(value):
    """What the tool's own code finds in a value."""
    if isinstance(value, RootModel):
        return as_json(value.root)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        return {field.serialization_alias or name: as_json(getattr(value, name)) for name, field in fields}
    if dataclasses.is_dataclass(value):
        return as_json(vars(value))
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | set):
        return [as_json(item) for item in (sorted(value) if isinstance(value, set) else value)]
    return str(value) if isinstance(value, UUID | Decimal | date) else value


def fields_set(value):
    """Which fields count as given, in each model within a value."""
    if isinstance(value, BaseModel):
        return [value.model_fields_set, fields_set(vars(value))]
    if dataclasses.is_dataclass(value):
        return fields_set(vars(value))
    if isinstance(value, dict | list):
        return [fields_set(item) for item in (value.values() if isinstance(value, dict) else value)]
    return None
