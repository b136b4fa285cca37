"""A key inside an argument is read or refused, and never dropped in silence."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, Field, RootModel, model_validator
from typing_extensions import TypedDict

from sayso import Agent, Approval, Pipeline, tool
from sayso.testing import Call, Harness
from sayso.tools.arguments.parameters import InvalidArguments


class Item(BaseModel, frozen=True):
    name: str
    count: int = 1
    key: UUID = Field(default_factory=uuid4)


@dataclass
class Box:
    name: str


class Label(TypedDict):
    name: str


class Gift(BaseModel):
    kind: Literal["gift"]
    inside: list[Item | Box]


class Parcel(BaseModel):
    box: Box | None = None
    labels: dict[int, Label] = {}


class Open(BaseModel, extra="allow"):
    item: Item | None = None


class Aliased(BaseModel):
    name: str = Field("", validation_alias=AliasChoices("called", "title", AliasPath("names", "first")))


class ByName(BaseModel, populate_by_name=True):
    name: str = Field("", alias="called")


class Split(BaseModel):
    first: str

    @model_validator(mode="before")
    @classmethod
    def split(cls, given):
        return given | {"first": given["full"].split()[0], "looked_up": True}


def validate(hint, value, **options):
    def take(it): ...

    take.__annotations__["it"] = hint
    return tool(take).parameters.validate(json.dumps({"it": value}), **options)


ODD, FINE = {"name": "a", "colour": "red"}, {"name": "b", "count": 1}


@pytest.mark.parametrize(
    ("hint", "value", "path"),
    [
        (Item, ODD, "colour"),
        (Parcel, {"box": ODD}, "box.colour"),
        (Item | None, FINE | {"extras": {"wrap": True}}, "extras"),
        (list[Item], [FINE, ODD], "1.colour"),
        (tuple[int, Item], [1, ODD], "1.colour"),
        (frozenset[Item], [ODD], "0.colour"),
        (Parcel, {"labels": {"7": ODD}}, "labels.7.colour"),
        (Box | Gift, {"kind": "gift", "inside": [FINE, ODD]}, "inside.1.colour"),
        (RootModel[list[Box]], [ODD], "0.colour"),
        (Open, {"any": 1, "item": ODD}, "item.colour"),
        (Aliased, {"name": "a"}, "name"),
        (Aliased, {"names": {"first": "a", "last": "b"}}, "names.last"),
        (Split, {"full": "A B", "colour": "red"}, "colour"),
        (Annotated[Item, AfterValidator(lambda item: item.name)], ODD, "colour"),
    ],
)
def test_a_key_that_nothing_reads_is_refused_by_its_path(hint, value, path):
    with pytest.raises(InvalidArguments) as refusal:
        validate(hint, value)
    assert str(refusal.value) == refusal.value.fields["it"] == f"it.{path}: there is no such field"


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (dict[str, Any], {"a": ODD}),
        (Open, ODD),
        (Aliased, {"title": ""}),
        (ByName, {"name": ""}),
        (Split, {"full": "A B"}),
        (frozenset[Item], [FINE, {"name": "c"}]),
        (Annotated[list[Item], AfterValidator(lambda items: items[:1])], [FINE, FINE]),
        (Annotated[dict[str, int], AfterValidator(lambda d: {k.upper(): d[k] for k in d})], {"a": 1}),
    ],
)
def test_a_key_that_something_reads_is_taken(hint, value):
    assert list(validate(hint, value).values) == ["it"]


@pytest.mark.parametrize("hint", [Box, Label, list[Box] | Label])
def test_pydantic_itself_refuses_one_in_a_dataclass_or_a_typed_dict_that_no_model_holds(hint):
    with pytest.raises(InvalidArguments, match="colour"):
        validate(hint, ODD)


def test_a_request_from_before_stands_until_it_is_edited():
    recorded = {"it": {"box": {"name": "a"}, "labels": {}}}
    assert validate(Parcel, {"box": ODD}, recorded=recorded).plain == recorded
    with pytest.raises(InvalidArguments, match=r"it\.box\.colour"):
        validate(Parcel, {"box": ODD}, recorded=recorded, edited=["it"])


@tool(approval=Approval())
def pack(box: Item) -> None: ...


def test_the_model_is_told_and_nobody_is_asked():
    with Harness(Agent("a", tools=[pack]), script=[Call("pack", box=ODD), "Oh."]) as h:
        h.say("pack it")
        assert (h.request, "box.colour: there is no such field" in h.seen[-1].text) == (None, True)


def test_a_stage_takes_what_it_needs_from_an_earlier_result():
    @tool(read_only=True)
    def box() -> dict:
        return ODD

    with Harness(Agent("a", tools=[Pipeline("ship", stages=[box, pack])]), script=[Call("ship")]) as h:
        h.say("ship it")
        assert h.request.arguments["box"]["name"] == "a"
