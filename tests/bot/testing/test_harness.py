from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, computed_field

from sayso import Agent, Approval, Context, Happened, NotHappened, tool
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, WITHDRAW, shop


def test_a_script_that_runs_out_says_so():
    with Harness(shop(), script=[LOOKUP]) as h, pytest.raises(AssertionError, match="no line 2"):
        h.say("look")


def test_approving_nothing_says_what_was_said_instead():
    with Harness(shop(), script=["Hello."]) as h:
        h.say("hi")
        with pytest.raises(AssertionError, match="Hello"):
            h.approve()


async def test_it_works_in_an_async_test():
    with Harness(shop(), script=[SMALL, "Done."]) as h:
        h.say("5 please")
        assert h.ran == [SMALL]


class Speed(Enum):
    FAST = "fast"


@dataclass
class Box:
    sizes: set[int]
    packed: datetime


class Payee(BaseModel):
    name: str = Field(alias="called", serialization_alias="known_as")
    key: UUID = Field(default_factory=uuid4)
    boxes: dict[date, Box] = Field(exclude=True)

    @computed_field
    def initial(self) -> str:
        return self.name[0]


def test_a_call_and_an_edit_take_the_values_that_the_tool_does():
    @tool(approval=Approval(editable=["amount"]))
    def pay(amount: Decimal, speed: Speed, to: Payee) -> None: ...

    payee = Payee(called="Acme", boxes={date(2030, 1, 2): Box({1, 2}, datetime(2030, 1, 1, tzinfo=UTC))})
    others = {"speed": Speed.FAST, "to": payee}
    with Harness(
        Agent("a", tools=[pay]), script=[Call("pay", amount=Decimal("19.90"), **others), "Paid."]
    ) as h:
        h.say("pay")
        assert h.request.arguments["amount"] == "19.90"
        h.edit({"amount": Decimal("0.10")})
        h.approve()
        assert h.ran == [Call("pay", amount=Decimal("0.10"), **others)]


def approved(h):
    h.say("20 please")
    h.say("is it late?")
    h.approve(by=LEAD)
    assert h.reply == "Done."


def withdrawn(h):
    h.say("20 please")
    h.say("cancel that")
    assert h.request is None


@pytest.mark.parametrize(
    ("scenario", "script"),
    [(approved, [[LOOKUP, BIG, SMALL], "Yes.", "Done."]), (withdrawn, [BIG, WITHDRAW, "Cancelled."])],
)
def test_the_core_survives_a_crash_at_every_boundary(scenario, script):
    assert crash_drill(shop(), scenario, script=script) > 30


def payer(*, forgetful=False, **options):
    ledger = []

    @tool(approval=False, **options)
    def pay(ctx: Context) -> None:
        if forgetful or ctx.idempotency_key not in ledger:
            ledger.append(ctx.idempotency_key)

    def scenario(h):
        ledger.clear()
        h.say("pay")
        return ["payment"] * len(ledger)

    return lambda: crash_drill(Agent("a", tools=[pay]), scenario, script=[Call("pay"), "Paid."])


def test_the_drill_passes_a_tool_that_really_is_idempotent():
    assert payer(idempotent=True)() > 10


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"idempotent": True}, "before tool_finished: repeated effect 'payment'"),
        ({"reconcile": lambda: NotHappened()}, "before tool_finished: repeated effect 'payment'"),
        ({"reconcile": lambda: Happened()}, "after tool_started: lost effect 'payment'"),
    ],
)
def test_the_drill_catches_a_false_promise(options, finding):
    with pytest.raises(AssertionError, match=finding):
        payer(forgetful=True, **options)()
