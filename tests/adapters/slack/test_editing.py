"""The Edit form holds a call's input, and the card what the tool receives."""

import json
from typing import Annotated
from uuid import UUID, uuid4

from pydantic import AfterValidator, BaseModel, Field

from sayso import Agent, Approval, tool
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
    assert all(words in card.shown for words in ("amount: 2500\n", payee["key"]))
    await edit(amount="30")
    assert (await edit(payee=json.dumps(payee | {"called": "Acme Ltd"})))["amount"] == "30"
    await slack.click("ULEAD", card, "Approve")
    await talk.shows(f"paid 3000 to Acme Ltd {payee['key']} False late")
