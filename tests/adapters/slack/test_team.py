import json
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from sayso import Agent, Approval, Bot, tool
from sayso.adapters.slack.manifest import SCOPES
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import CHANNEL, Conversation, brain, told


async def test_the_card_shows_who_has_voted_and_who_is_awaited(start, slack):
    await start(quorum=2)
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("1 of 2 approvals. Approved by Lead. Waiting for 1 more.")
    await slack.click("ULEAD2", card, "Approve")
    await talk.shows("Approved by Lead and Second lead. Done.")


async def test_one_person_named_twice_cannot_make_a_quorum(start, slack):
    await start(by=["ULEAD", "lead@example.com"], quorum=2)
    await (await Conversation.start(slack, "a $20 coupon")).shows("only 1 can be reached")


async def test_an_approver_who_cannot_see_the_channel_gets_a_dm(start, slack):
    slack.add_channel("CSECRET", "secret", private=True, members=["UASK", "ULEAD"])
    bot = await start()
    talk = await Conversation.start(slack, "a $20 coupon", channel="CSECRET")
    await bot.settle()
    assert (len(talk.posts), slack.messages(slack.dm("ULEAD"))) == (1, [])
    await slack.click("ULEAD2", slack.messages(slack.dm("ULEAD2"))[0], "Approve")
    await talk.shows("gave 20")


async def test_a_reminder_mentions_the_awaited_under_the_card_and_escalation_sends_a_dm(start, slack):
    slack.add_channel("CLEADS", "leads")
    bot = await start(
        by=["ULEAD", "ULEAD2"], quorum=2, post_to="#leads", remind="1h", escalate=("90m", ["UBY"])
    )
    talk = await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    (card,) = slack.messages("CLEADS")
    await slack.click("ULEAD", card, "Approve")
    await bot.settle(3600)
    assert list(slack.messages("CLEADS", card.ts)[-1].pings) == ["<@ULEAD2>"]
    await bot.settle(1800)
    assert "<@UBY>" in card.shown
    await slack.click("UBY", slack.messages(slack.dm("UBY"))[0], "Approve")
    await talk.shows("gave 20")


class Speed(Enum):
    FAST = "fast"
    SLOW = "slow"


class Address(BaseModel):
    city: str


@tool(approval=Approval(by=["ULEAD"], editable=["boxes", "speed", "gift", "on", "to", "note", "size"]))
def ship(
    order: str,
    boxes: Annotated[int, Field(gt=0)],
    speed: Speed,
    gift: bool,
    on: date,
    to: Address,
    note: str | None = None,
    size: Literal[1, 2] = 1,
) -> str:
    return f"{order} {boxes} {speed.value} {gift} {on} {to.city} {note} {size}"


async def test_edit_opens_a_form_made_from_the_types_with_errors_at_the_field(start, slack, model):
    call = Call("ship", order="A1", boxes=1, speed="slow", gift=False, on="2030-01-01", to={"city": "Oslo"})
    model.brain = lambda seen: call if len(seen) == 2 else brain(seen)
    bot = await start(Agent("a", tools=[ship]))
    talk = await Conversation.start(slack, "ship it")
    card = await talk.card()
    await slack.click("ULEAD", card, "Edit")
    modal = slack.modal("ULEAD")
    kinds = {
        block["block_id"]: block["element"]["type"] for block in modal.blocks if block["type"] == "input"
    }
    assert "order" not in kinds
    assert [name for name, kind in kinds.items() if kind == "static_select"] == ["speed", "gift", "size"]

    assert not await slack.submit("ULEAD", boxes="0", on="tomorrow", to="{")
    assert (modal.errors.keys(), "greater than 0" in modal.errors["boxes"]) == ({"boxes", "on", "to"}, True)
    assert await slack.submit("ULEAD", boxes="3", speed="fast", gift="Yes", to='{"city": "Rome"}', note="007")
    await bot.settle()
    assert all(words in card.shown for words in ("Boxes: 3", "Boxes: 1 → 3", "Edited by Lead"))
    assert "on, before" not in card.shown
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("A1 3 fast True 2030-01-01 Rome 007 1")


@pytest.mark.parametrize(
    "value", ["", None, [], "x" * 5000, {"a": [{"b": "<!channel>"}]}, "<!here>\n*b*"], ids=range(6)
)
async def test_the_edit_form_is_valid_for_any_value(start, slack, model, value):
    @tool(approval=Approval(by=["ULEAD"], editable=["a", "b"]), preview=lambda a: a)
    def act(a: Any, b: str = "") -> None: ...

    model.brain = lambda seen: Call("act", a=value)
    bot = await start(Agent("a", tools=[act]))
    card = await (await Conversation.start(slack, "go")).card()
    await slack.click("ULEAD", card, "Edit")
    assert await slack.submit("ULEAD", b="new")
    await bot.settle()
    assert ("B: new" in card.shown, "✏️ A" in card.shown) == (True, False)


async def test_allow_and_revoke(start, slack):
    bot = await start(allow_for="1h")
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await slack.click("ULEAD", card, "Allow for 1 hour")
    await talk.shows("gave 20")
    await talk.say("and $30")
    await talk.shows("gave 30")
    await slack.click("ULEAD2", card, "Revoke")
    await talk.say("and $40")
    await bot.settle()
    assert ("Amount: 40" in (await talk.card()).shown, card.buttons) == (True, [])


async def test_a_question_under_a_card_is_answered_there_with_read_only_tools(start, slack, model):
    slack.add_channel("CLEADS", "leads", private=True)
    bot = await start(post_to="#leads")
    talk = await Conversation.start(slack, "a $20 coupon", by="UASK")
    await bot.settle()
    (card,) = slack.messages("CLEADS")
    model.brain = lambda seen: (
        [Call("lookup", order="A1"), Call("coupon", amount=5)]
        if seen[-1].role == "user"
        else str([m.text for m in seen[1:]])
    )
    side = Conversation(slack, card)
    await side.say("is this a fraudster?", by="ULEAD")
    answer = await side.shows("read_only")
    assert all(words in answer.shown for words in ("a $20 coupon", "amount: 20", '"late":true'))
    model.brain = brain
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
    assert b"fraudster" not in model.requests[-1]


@pytest.mark.parametrize("how", ["a button", "the modal", "a reply under the card"])
async def test_a_question_is_answered_by(start, slack, model, how):
    options = {"choices": ["Refund", "Replace"]} if how == "a button" else {}
    question = Call("ask_human", question="What now? <!channel>", context="It broke.", to="ULEAD", **options)
    model.brain = lambda seen: question if len(seen) == 2 else brain(seen)
    bot = await start(shop(agent={"may_ask": ["ULEAD"]}))
    talk = await Conversation.start(slack, "help", by="UGUEST")
    await bot.settle()
    (card,) = slack.messages(slack.dm("ULEAD"))
    assert all(words in card.shown for words in ("What now?", "It broke.", "passed on to an outsider"))
    if how == "a reply under the card":
        shared = {"files": [slack.add_file("a", b"a")], "forwards": [talk.root]}
        await slack.announce(slack.post("ULEAD", card.channel, "Replace", thread_ts=card.ts, **shared))
        await talk.shows("Replace (attached files not read: 2,")
    else:
        await slack.click("ULEAD", card, "Replace" if options else "Answer")
        assert options or await slack.submit("ULEAD", answer="Replace")
    await talk.shows("Result: Replace")


async def test_only_whoever_was_asked_answers(start, slack, model):
    model.brain = lambda seen: (
        Call("ask_human", question="Sure?", kind="yes_no") if len(seen) == 2 else brain(seen)
    )
    await start()
    talk = await Conversation.start(slack, "go")
    card = await talk.card("Yes")
    await slack.click("UBY", card, "Yes")
    await told(slack, "UBY", "not allowed")
    await slack.click("UASK", card, "No")
    await talk.shows("Result: No")


async def test_routes_and_allow_know_channels_by_name(start, slack, model):
    slack.add_channel("COPS", "ops")
    ops = Agent("ops", prompt="You run ops.", model="other-model", allow=["@leads"])
    await start(Bot(Agent("plain", allow=["#support"]), routes={"#ops": ops}))
    await (await Conversation.start(slack, "hi", channel=CHANNEL)).shows("You said")
    await (await Conversation.start(slack, "hi", channel=slack.dm("UASK"))).shows("not set up")
    await (await Conversation.start(slack, "hi", channel="COPS")).shows("not set up")
    await (await Conversation.start(slack, "hi", channel="COPS", by="ULEAD")).shows("You said")
    assert [json.loads(body)["model"] for body in model.requests] == ["gpt-6.1-terra", "other-model"]


async def test_with_the_manifests_scopes_a_card_in_a_group_message_reaches_its_approvers(start, slack):
    slack.scopes = set(SCOPES)
    bot = await start()
    await Conversation.start(slack, "a $20 coupon", channel=slack.dm("UASK", "UBY"))
    await bot.settle()
    assert [card.buttons for card in slack.messages(slack.dm("ULEAD"))] == [["Approve", "Reject"]]
