"""The Edit form holds a call's input until it is accepted, and the card what the tool receives."""

import asyncio
import json
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

from sayso import Agent, Approval, ToolError, tool
from sayso.adapters.slack import interactions
from tests.support.model_server import Call
from tests.support.workspace import Conversation, brain


class Payee(BaseModel):
    name: str = Field(validation_alias="called")
    phone: str | None = None
    key: UUID = Field(default_factory=uuid4)


@tool(approval=Approval(by=["ULEAD"], editable=["amount", "payee", "note"]))
def pay(amount: Annotated[int, AfterValidator(lambda n: n * 100)], payee: Payee, note: str = "") -> str:
    return f"paid {amount} to {payee.name} {payee.key} {'phone' in payee.model_fields_set} {note}"


async def test_each_edit_changes_only_what_was_typed(start, slack, model):
    call = Call("pay", amount=25, payee={"called": "Acme"})
    model.brain = lambda seen: call if len(seen) == 2 else brain(seen)
    bot = await start(Agent("a", tools=[pay]))
    talk = await Conversation.start(slack, "pay them")
    card = await talk.card()

    async def edit(**typed):
        await slack.click("ULEAD", card, "Edit")
        inputs = (block for block in slack.modal("ULEAD").blocks if block["type"] == "input")
        form = {block["block_id"]: block["element"].get("initial_value") for block in inputs}
        assert await slack.submit("ULEAD", **typed)
        await bot.settle()
        return form

    form = await edit(note="late")
    payee = json.loads(form["payee"])
    assert (form["amount"], payee.keys()) == ("25", {"called", "key"})
    assert all(words in card.shown for words in ("Amount: 2500  ←", payee["key"]))
    await edit(amount="30")
    assert (await edit(payee=json.dumps(payee | {"called": "Acme Ltd"})))["amount"] == "30"
    await slack.click("ULEAD", card, "Approve")
    await talk.shows(f"paid 3000 to Acme Ltd {payee['key']} False late")


@pytest.fixture
async def refunding(start, slack, model):
    """A card for a refund whose check refuses over 100, and waits while `free` is clear."""
    free = asyncio.Event()
    free.set()

    async def at_most_100(amount):
        await free.wait()
        if amount > 100:
            raise ToolError("The amount is more than was paid.")

    @tool(check=at_most_100, approval=Approval(by=["ULEAD"], editable=["note", "amount"]))
    def refund(note: str, amount: Decimal) -> str:
        return f"refunded {amount}"

    model.brain = lambda seen: Call("refund", note="late", amount="45.00") if len(seen) == 2 else brain(seen)
    bot = await start(Agent("a", tools=[refund]))
    talk = await Conversation.start(slack, "refund them")
    await bot.settle()
    yield talk, await talk.card(), free
    free.set()


def held(modal):
    return [block["element"].get("initial_value") for block in modal.blocks if block["type"] == "input"]


@pytest.mark.parametrize("from_home", [False, True])
async def test_what_the_check_refuses_stays_in_the_form(refunding, slack, from_home):
    talk, card, _ = refunding
    if from_home:
        await slack.open_home("ULEAD")
    await slack.click("ULEAD", await slack.until(lambda: slack.home("ULEAD")) if from_home else card, "Edit")
    assert held(slack.modal("ULEAD")) == ["late", "45.00"]
    for typed, why in [("$40", 'without "$"'), ("1,000", "two ways"), ("1 000", "more than was paid")] * 2:
        assert not await slack.submit("ULEAD", note="very late", amount=typed)
        ((field, reason),) = slack.modal("ULEAD").errors.items()
        assert (field, why in reason) == ("amount", True)
    assert await slack.submit("ULEAD", amount="40,10")
    assert slack.modal("ULEAD") is None
    await slack.until(lambda: "40.10" in card.shown)
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("refunded 40.10")


async def test_a_slow_check_brings_the_form_back_as_it_was_typed(refunding, slack, monkeypatch):
    _, card, free = refunding
    monkeypatch.setattr(interactions, "_CHECK_SECONDS", 0)
    monkeypatch.setattr(interactions, "_ACK_SECONDS", 0)

    async def submit(then, **typed):
        free.clear()
        assert await slack.submit("ULEAD", **typed)
        assert "Checking your edit" in slack.modal("ULEAD").shown
        free.set()
        await slack.until(lambda: then in slack.modal("ULEAD").shown)

    await slack.click("ULEAD", card, "Edit")
    await submit("more than was paid", note="very late", amount="500")
    assert held(slack.modal("ULEAD")) == ["very late", "500"]
    await submit("Saved", amount="50")
    await slack.until(lambda: "very late" in card.shown)
