"""The card is the call: a tool receives what its approver saw."""

from datetime import date, timedelta
from functools import cached_property, partial, update_wrapper, wraps
from typing import Annotated, Any
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, computed_field

from sayso import Agent, Approval, Pipeline, tool
from sayso.testing import Call, Harness

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


def asked(act, **arguments):
    h = Harness(Agent("a", tools=[act]), script=[Call(act.name, **arguments), "Done."])
    h.say("Go")
    return h


def test_a_field_that_pydantic_excludes_is_on_the_card():
    class Payment(BaseModel):
        to: str
        amount: float = Field(0, exclude=True)

    @tool
    def pay(payment: Payment) -> float:
        return payment.amount

    with asked(pay, payment={"to": "Acme", "amount": 900}) as h:
        assert h.request.arguments == {"payment": {"to": "Acme", "amount": 900}}
        h.approve()
        assert h.seen[-1].text == "900.0"


def test_an_excluded_default_that_is_a_secret_stays_out_of_the_log(monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "from-the-environment-1")

    class Payment(BaseModel):
        token: str = Field("from-the-environment-1", exclude=True)
        pin: str = Field("from-the-code-2", exclude=True, repr=False)

    @tool
    def pay(payment: Payment) -> None: ...

    with asked(pay, payment={}) as h:
        h.approve()
        assert h.ran == [Call("pay", payment=Payment())]
        assert "from-the" not in str(h.events)


def test_an_extra_field_cannot_cover_up_a_real_one():
    class Payment(BaseModel, extra="allow"):
        amount: int = Field(validation_alias="sum", serialization_alias="total")

        @computed_field
        def fee(self) -> int:
            return self.amount // 100

    @tool
    def pay(payment: Payment) -> None: ...

    with asked(pay, payment={"sum": 900, "total": 1}) as h:
        assert h.request.arguments == {"payment": {"total": 900, "total'": 1, "fee": 9}}


@pytest.mark.parametrize("kind", [property, cached_property])
def test_a_computed_field_that_is_never_the_same_does_not_keep_asking(kind):
    class Note(BaseModel):
        text: str

        @computed_field
        @kind
        def trace(self) -> str:
            return uuid4().hex

    @tool
    def post(note: Note) -> None: ...

    with asked(post, note={"text": "hi"}) as h:
        assert h.request.arguments == {"note": {"text": "hi"}}
        h.approve()
        assert len(h.ran) == 1


def test_an_object_that_a_validator_makes_is_shown_by_its_text_or_refused():
    @tool
    def count(numbers: Annotated[int, AfterValidator(lambda n: range(n) if n else object())]) -> None: ...

    with asked(count, numbers=3) as h:
        assert h.request.arguments == {"numbers": "range(0, 3)"}
    with asked(count, numbers=0) as h:
        assert (h.requests, "cannot show" in h.seen[-1].text) == ([], True)


@tool(approval=Approval(editable=["amount", "note"]))
def refund(amount: Cents, note: str = "") -> int:
    return amount


@pytest.mark.parametrize(
    ("edits", "cents"),
    [
        ([{"note": "a"}], 2500),
        ([{"note": "a"}, {"note": "b"}], 2500),
        ([{"amount": 25, "note": "a"}], 2500),
        ([{"amount": 30}, {"note": "a"}], 3000),
    ],
)
def test_a_validator_is_applied_once_however_often_the_call_is_edited(edits, cents):
    with asked(refund, amount=25) as h:
        for changes in edits:
            h.edit(changes)
        assert h.request.arguments["amount"] == cents
        h.approve()
        assert [call.arguments["amount"] for call in h.ran] == [cents]


@pytest.mark.parametrize("same", [25, "25"])
def test_an_edit_that_comes_to_the_same_call_is_turned_away(same):
    with asked(refund, amount=25) as h:
        h.edit({"amount": same})
        assert "the same arguments" in h.reply


def test_each_stage_of_a_pipeline_applies_its_validator_once():
    @tool(approval=False)
    def book(amount: Cents) -> None: ...

    with asked(Pipeline("claim", stages=[refund, book]), amount=25) as h:
        h.edit({"note": "a"})
        h.approve()
        assert [call.arguments["amount"] for call in h.ran] == [2500, 2500]


class Order(BaseModel):
    item: str = Field(validation_alias="sku")
    key: UUID = Field(default_factory=uuid4)


@tool
def order(order: Order) -> str:
    return str(order.key)


def test_one_approval_runs_a_call_with_an_alias_and_a_generated_default():
    with asked(order, order={"sku": "A1"}) as h:
        key = h.request.arguments["order"]["key"]
        h.restart()
        h.approve()
        assert (h.seen[-1].text, h.requests) == (key, [])


def test_a_generated_default_does_not_make_a_repeat_look_new():
    again = Call("order", order={"sku": "A1"})
    with Harness(Agent("a", tools=[order]), script=[again, again, "It still waits."]) as h:
        h.say("Order it")
        h.say("Did you?")
        assert len(h.requests) == 1


def test_a_value_that_depends_on_the_day_is_the_one_that_was_approved():
    today = date(2030, 1, 7)

    def read(day):
        return today + timedelta(days=1) if day == "tomorrow" else day

    @tool
    def ship(on: Annotated[date, BeforeValidator(read)]) -> None: ...

    with asked(ship, on="tomorrow") as h:
        today += timedelta(days=3)
        h.approve()
        assert h.ran == [Call("ship", on=date(2030, 1, 8))]


def test_a_validator_that_a_deployment_changed_brings_a_new_card():
    def release(factor):
        @tool
        def pay(amount: Annotated[int, AfterValidator(lambda n: n * factor)]) -> None: ...

        return pay

    with asked(release(100), amount=25) as h:
        h.restart(Agent("a", tools=[release(1000)]))
        h.approve()
        assert (h.ran, h.request.arguments["amount"]) == ([], 25_000)


class Patch(BaseModel):
    name: str | None = None
    phone: str | None = None


@tool(approval=Approval(editable=["patch", "reason"]))
def update(patch: Patch, reason: str) -> dict[str, Any]:
    return patch.model_dump(exclude_unset=True)


@pytest.mark.parametrize(
    ("changes", "saved"),
    [
        ({"reason": "typo"}, '{"name":"Acme"}'),
        ({"patch": {"name": "Acme Ltd"}}, '{"name":"Acme Ltd"}'),
        ({"patch": {"name": "Acme", "phone": None}}, '{"name":"Acme","phone":null}'),
    ],
)
def test_a_field_that_nobody_set_stays_unset_through_an_edit(changes, saved):
    with asked(update, patch={"name": "Acme"}, reason="asked") as h:
        h.edit(changes)
        h.approve()
        assert h.seen[-1].text.endswith(saved)


def send(text: str, tenant: str) -> str:
    """Send a message."""
    return tenant


async def send_async(text: str, tenant: str) -> str:
    return tenant


def named(function):
    function.__name__ = "send"
    return function


def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    "function",
    [
        named(partial(send, tenant="north")),
        update_wrapper(partial(send, tenant="north"), send),
        named(partial(named(partial(send, tenant="east")), tenant="north")),
        logged(named(partial(send, tenant="north"))),
        named(partial(logged(send), tenant="north")),
        named(partial(send_async, tenant="north")),
        logged(named(partial(send_async, tenant="north"))),
    ],
    ids=[
        "named",
        "update_wrapper",
        "twice",
        "decorated",
        "of a decorated function",
        "async",
        "async, decorated",
    ],
)
def test_the_model_cannot_set_what_a_partial_has_bound(function):
    bound = tool(preview=lambda tenant: f"For {tenant}.")(function)
    assert list(bound.spec.parameters["properties"]) == ["text"]
    script = [Call("send", text="hi", tenant="south"), Call("send", text="hi"), "Done."]
    with Harness(Agent("a", tools=[bound]), script=script) as h:
        h.say("Go")
        assert "tenant" in h.seen[-1].text
        assert (h.request.arguments, h.request.preview) == ({"text": "hi"}, "For north.")
        h.approve()
        assert h.seen[-1].text == "north"


def test_an_approval_lapses_when_a_bound_value_changes():
    with asked(tool(named(partial(send, tenant="north"))), text="hi") as h:
        h.restart(Agent("a", tools=[tool(named(partial(send, tenant="south")))]))
        h.approve()
        assert (h.ran, len(h.requests)) == ([], 1)


def test_a_bound_secret_is_neither_shown_nor_echoed():
    def sign(text: str, key: SecretStr) -> str:
        return key.get_secret_value()

    with asked(tool(named(partial(sign, key=SecretStr("bound-key-1")))), text="hi") as h:
        h.approve()
        assert h.seen[-1].text == "[secret]"
        assert "bound-key" not in str(h.events)


@tool(approval=Approval(editable=["value"]))
def configure(value: Any) -> None: ...


@pytest.mark.parametrize(("one", "other"), [(1, True), ([0], [False]), ({"on": True}, {"on": 1})])
def test_true_is_not_one(one, other):
    calls = [Call("configure", value=one), Call("configure", value=other)]
    assert calls[0] != calls[1]
    with Harness(Agent("a", tools=[configure]), script=[calls[0], calls[1], "Done."]) as h:
        h.say("Set it")
        h.say("And the other")
        assert len(h.requests) == 2
    with asked(configure, value=one) as h:
        h.edit({"value": other})
        h.approve()
        assert h.ran == calls[1:]
