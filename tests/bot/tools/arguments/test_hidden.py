"""What pydantic's dump leaves out: the input's share is shown, the app's is not, and one approval will do."""

import dataclasses
import json
from typing import Annotated, Any
from uuid import UUID, uuid4

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, model_validator

from sayso import Approval, Pipeline, tool
from tests.bot.tools.arguments.test_card import asked

VAULT, TOKEN = "kept-in-the-vault", "kept-in-the-environment"
Hidden = Annotated[str, Field(exclude=True, repr=False)]
clock = [0]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", TOKEN)


def taking(kind, received):
    @tool(approval=Approval(editable=["value", "note"]))
    def act(value: kind, note: str = "") -> None:
        received.append(value)

    return act


@pydantic.dataclasses.dataclass
class Checked:
    key: str = Field(default_factory=lambda: VAULT, exclude=True, repr=False)


@dataclasses.dataclass
class Standard:
    key: Hidden = VAULT


class Filled(BaseModel):
    key: str | None = Field(None, exclude=True, repr=False)

    @model_validator(mode="after")
    def fill(self):
        self.key = VAULT
        return self


class Account(BaseModel):
    name: str
    key: Hidden
    headers: dict[str, str] = Field(exclude=True)


Found = Annotated[str, AfterValidator(lambda name: Account(name=name, key=VAULT, headers={"a": TOKEN}))]


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        (Checked, {}),
        (Standard, {}),
        (Filled, {}),
        (Filled, {"key": None}),
        (Filled, {"key": "production"}),
        (Found, "main"),
    ],
)
def test_the_apps_own_key_reaches_the_tool_and_nothing_else(kind, written):
    received = []
    with asked(taking(kind, received), value=written) as h:
        h.edit({"note": "a"})
        h.approve()
        assert [value.key for value in received] == [VAULT]
        assert "kept-in" not in str((h.events, h.seen))


class Money:
    def __init__(self, cents):
        self.cents = cents


class Quiet(BaseModel):
    amount: int = Field(0, exclude=True, repr=False, validation_alias="sum")


class Moved(BaseModel):
    amount: int = Field(exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def rename(cls, given):
        return {"amount": given["dollars"]}


class Wrapped(BaseModel):
    amount: Annotated[int, AfterValidator(Money), Field(exclude=True)]


Joined = Annotated[
    list[int],
    AfterValidator(lambda amounts: list(map(Money, amounts))),
    PlainSerializer(lambda amounts: "+".join(str(each.cents) for each in amounts)),
]


@pytest.mark.parametrize(
    ("kind", "written", "shown"),
    [
        (Quiet, {"sum": 900}, {"amount": 900}),
        (Standard, {"key": "typed"}, {"key": "typed"}),
        (Moved, {"dollars": 900}, {"amount": '********** from {"dollars": 900}'}),
        (Wrapped, {"amount": 900}, {"amount": "<Money> from 900"}),
        (Joined, [900, 5], "900+5"),
    ],
)
def test_what_the_input_gave_is_on_the_card(kind, written, shown):
    received = []
    with asked(taking(kind, received), value=written) as h:
        assert h.request.arguments["value"] == shown
        h.approve()
        assert len(received) == 1


def test_an_edit_cannot_copy_a_mask_into_the_call():
    with asked(taking(Standard, []), value={}) as h:
        h.edit({"value": h.request.arguments["value"]})
        assert "mask" in h.reply


class Options(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    key: Hidden = VAULT


def test_no_stage_of_a_pipeline_gets_a_mask():
    received = []

    def stage(
        usual: Annotated[Options, Field(default_factory=Options)],
        special: Annotated[Options, Field(default_factory=lambda: Options(key="other"))],
        key: Hidden = VAULT,
        token: Annotated[str, Field(exclude=True)] = TOKEN,
    ) -> None:
        received.append((usual.id, usual.key, special.key, key, token))

    first = tool(approval=False)(stage)
    stage.__name__ = "second"
    with asked(Pipeline("both", stages=[first, tool(stage)])) as h:
        h.approve()
    assert received == [(received[0][0], VAULT, "other", VAULT, TOKEN)] * 2


@dataclasses.dataclass
class Stamped:
    at: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.at = clock[0]


class Expiring(BaseModel):
    at: int = Field(0, exclude=True)

    @model_validator(mode="after")
    def stamp(self):
        self.at = clock[0] + 3600
        return self


class Delayed(BaseModel):
    at: Annotated[int, AfterValidator(lambda seconds: 1_900_000_000 + clock[0] + seconds)]


@pytest.mark.parametrize(("kind", "written"), [(Stamped, {}), (Expiring, {}), (Delayed, {"at": 60})])
def test_a_reading_of_the_clock_is_the_one_that_was_approved(kind, written):
    received = []
    with asked(taking(kind, received), value=written) as h:
        shown = h.request.arguments["value"]["at"]
        clock[0] += 5
        h.approve()
        assert [value.at for value in received] == [shown]


def test_a_status_that_a_validator_fills_in_brings_a_new_card_when_it_changes():
    status = "open"

    class Invoice(BaseModel):
        status: str = ""

        @model_validator(mode="after")
        def look_up(self):
            self.status = status
            return self

    with asked(taking(Invoice, []), value={}) as h:
        status = "paid"
        h.approve()
        assert (h.ran, h.request.arguments["value"]) == ([], {"status": "paid"})


class Order(BaseModel):
    id: UUID = Field(default_factory=uuid4, validation_alias="number")
    key: Hidden = VAULT

    def model_post_init(self, _):
        self._reference = str(self.id)


@dataclasses.dataclass
class Upload(Stamped):
    id: UUID = dataclasses.field(default_factory=uuid4)

    def __post_init__(self):
        super().__post_init__()
        self._reference = str(self.id)


@pytest.mark.parametrize("kind", [Order, Upload])
def test_state_that_is_derived_from_a_generated_id_fits_the_card(kind):
    received = []
    with asked(taking(list[kind], received), value=[{}, {}]) as h:
        shown = [each["id"] for each in h.request.arguments["value"]]
        clock[0] += 5
        h.approve()
    assert [each._reference for each in received[0]] == shown
    assert not any(getattr(each, "model_fields_set", ()) for each in received[0])


@pytest.mark.parametrize("in_repr", [False, True])
def test_a_reference_back_to_the_parent_is_not_followed(in_repr):
    class Node(BaseModel):
        id: UUID = Field(default_factory=uuid4)
        at: int = 0
        children: list["Node"] = []
        parent: Any = Field(None, exclude=True, repr=in_repr)

        @model_validator(mode="after")
        def adopt(self):
            self.at = clock[0] + 1
            for child in self.children:
                child.parent = self
            return self

    received = []
    with asked(taking(Node, received), value={"children": [{}, {}]}) as h:
        shown = h.request.arguments["value"]
        clock[0] += 5
        h.approve()
    (root,) = received
    assert all(child.parent is root for child in root.children)
    assert (str(root.id), root.at, json.dumps(shown).count(shown["id"])) == (shown["id"], shown["at"], 1)
