import asyncio
from typing import Annotated, Any

import pytest
from pydantic import Field

from sayso import Agent, Approval, Bot, ToolError, Webhook, tool
from sayso.adapters.app.triggers import start_webhook
from sayso.core.context.messages import Attachment
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import CHANNEL, Conversation, brain, told


@pytest.mark.parametrize("by", ["ULEAD", "@leads", "@LEADS", "Lead@Example.com"])
async def test_each_way_of_naming_an_approver(start, slack, by):
    await start(by=[by])
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await slack.click("UASK", card, "Approve")
    await told(slack, "UASK", "not allowed")
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")


async def test_someone_who_has_left_the_group_cannot_vote(start, slack):
    await start()
    card = await (await Conversation.start(slack, "a $20 coupon")).card()
    next(iter(slack.groups.values())).members.remove("ULEAD")
    await slack.click("ULEAD", card, "Approve")
    await told(slack, "ULEAD", "not allowed")


async def test_reject_still_works_when_its_modal_cannot_open(start, slack):
    await start()
    talk = await Conversation.start(slack, "a $20 coupon")
    slack.fail("views.open", "expired_trigger_id")
    await slack.click("ULEAD", await talk.card(), "Reject")
    await talk.shows("Rejected by Lead.")


async def test_an_expired_card_loses_its_buttons(start, slack):
    bot = await start(expires="1h")
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await bot.settle(3600)
    assert (card.buttons, "Expired" in card.shown) == ([], True)


@pytest.mark.parametrize("where", ["a guest's thread", "a shared channel", "a DM"])
async def test_a_card_goes_to_approvers_privately_from(start, slack, where):
    slack.add_channel("CSHARED", "partners", shared=True)
    bot = await start()
    options = {"a guest's thread": {"by": "UGUEST"}, "a shared channel": {"channel": "CSHARED"}}
    talk = await Conversation.start(
        slack, "a $20 coupon", **options.get(where, {"channel": slack.dm("UASK")})
    )
    await bot.settle()
    assert [post.shown for post in talk.posts] == [
        "This needs a person's decision. I have asked, and will answer here."
    ]
    (first,), (second,) = slack.messages(slack.dm("ULEAD")), slack.messages(slack.dm("ULEAD2"))
    await slack.click("ULEAD2", second, "Approve")
    await bot.settle()
    assert (talk.posts[-1].shown, first.buttons) == ("Result: gave 20", [])


@pytest.mark.parametrize(
    ("lack", "fix"),
    [
        (lambda slack: slack.scopes.remove("usergroups:read"), "Add the usergroups:read scope"),
        (lambda slack: setattr(slack, "paid_plan", False), "paid plan"),
        (lambda slack: slack.groups.clear(), "no user group @leads"),
    ],
)
async def test_a_group_that_cannot_be_read_refuses_visibly_and_logs_the_fix(start, slack, caplog, lack, fix):
    lack(slack)
    await start()
    await (await Conversation.start(slack, "a $20 coupon")).shows("I did not run coupon")
    assert fix in caplog.text


async def test_without_groups_approvers_named_by_id_still_decide(start, slack):
    slack.paid_plan = False
    await start(by=["@leads", "UBY"])
    talk = await Conversation.start(slack, "a $20 coupon")
    await slack.click("UBY", await talk.card(), "Approve")
    await talk.shows("gave 20")


async def test_without_users_read_everyone_is_an_outsider(start, slack, caplog):
    slack.scopes.remove("users:read")
    await start()
    await (await Conversation.start(slack, "a $5 coupon")).shows("needs a person's decision")
    assert "Add the users:read scope" in caplog.text


async def test_a_card_that_cannot_be_posted_refuses_the_call(start, slack, caplog):
    slack.add_channel("CLEADS", "leads", joined=False)
    await start(post_to="CLEADS")
    await (await Conversation.start(slack, "a $20 coupon")).shows("could not be delivered")
    assert "/invite" in caplog.text


async def test_a_vote_shows_on_its_card_beside_a_slow_tool(start, slack, model):
    may_finish = asyncio.Event()

    @tool(approval=Approval(when=lambda amount: amount > 10, by=["ULEAD"]))
    async def coupon(amount: int) -> None:
        await may_finish.wait()

    bot = await start(Agent("a", tools=[coupon]))
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await talk.say("and a $5 one")
    await slack.until(lambda: len(model.requests) == 2)
    bot.runtime.hint = lambda thread_id: None  # As when the click reaches another process.
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("Approved by Lead")
    may_finish.set()


ARGUMENTS = {
    "empty": {"a": "", "b": [], "c": None},
    "markup": {"a": "<!channel> *bold* <https://example.com|safe> \u202egnp.exe", "b": "x\namount: 1"},
    "huge": {"a": "語" * 15_000 + "END", "b": "tail"},
    "nested": {"a": {f"key{n}": [n, {"deep": "END"}] for n in range(300)}},
}


@pytest.mark.parametrize("name", ARGUMENTS)
async def test_any_arguments_make_a_valid_card_with_nothing_dropped(start, slack, model, name):
    @tool
    def act(a: Any = 1, b: Any = 2, c: Any = 3) -> None: ...

    model.brain = lambda seen: Call("act", **ARGUMENTS[name]) if len(seen) == 2 else brain(seen)
    await start(Agent("a", tools=[act]))
    card = await (await Conversation.start(slack, "<!channel> go")).card()
    assert set(card.pings) == {"<@UASK>"}
    assert "\u202e" not in card.shown
    assert all(f"{argument}: " in card.shown for argument in "ABC")
    assert ("Show all" in card.buttons) == (name in ("huge", "nested"))
    if "Show all" in card.buttons:
        await slack.click("UASK", card, "Show all")
        shown = slack.modal("UASK").shown
        while "Next" in slack.modal("UASK").buttons:
            await slack.click("UASK", slack.modal("UASK"), "Next")
            shown += slack.modal("UASK").shown
        assert (shown.count("語"), "key299" in shown) == ((15_000, False) if name == "huge" else (0, True))


async def test_what_would_happen_comes_first(start, slack, model):
    @tool(title="Refund ${amount:.2f} to {customer}", approval=Approval(by=["ULEAD"]))
    def refund(customer: str, amount: Annotated[float, Field(description="In dollars.")], lines: list[dict]):
        """Pay money back."""

    lines = [{"sku": "A1", "quantity": 2}, {"sku": "B22", "quantity": 10}]
    model.brain = lambda seen: Call("refund", customer="example.com <!here>", amount=45, lines=lines)
    await start(Agent("a", tools=[refund]))
    card = await (await Conversation.start(slack, "pay it back")).card()
    assert card.shown.splitlines()[:11] == [
        "⏳ Refund $45.00 to example.com <!here>",
        "Approval needed · refund",
        "Customer: example.com <!here>  ← written by the model",
        "Amount: 45  (In dollars)  ← written by the model",
        "Lines: ← written by the model",
        "#  SKU  Quantity",
        "1  A1          2",
        "2  B22        10",
        "Quantity in total: 12",
        "<@UASK> asked:",
        "pay it back",
    ]
    assert ("example.com" in card.text, "<!here>" in card.pings) == (False, False)


@pytest.mark.parametrize(
    ("error", "heading"),
    [(None, "✅ Approved"), (ToolError("No."), "⚠️ Failed"), (ConnectionError(), "⚠️ Outcome unknown")],
)
async def test_the_heading_follows_the_outcome(start, slack, error, heading):
    def effect(amount):
        if error:
            raise error

    bot = await start(shop(effect))
    card = await (await Conversation.start(slack, "a $20 coupon")).card()
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    assert card.shown.startswith(f"{heading}: Give a coupon\n")


async def test_an_approved_action_that_its_check_then_refuses_gets_no_tick(start, slack):
    refusals = []

    def check():
        if refusals:
            raise ToolError(refusals[0])

    bot = await start(shop(check=check))
    card = await (await Conversation.start(slack, "a $20 coupon")).card()
    refusals.append("The order is closed.")
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    assert card.shown.startswith("⚠️ Did not run: Give a coupon\n")
    assert "Approved by Lead. It did not go through: The order is closed." in card.shown


@pytest.mark.parametrize(("words", "who"), [("stop", "Bystander"), ("cancel that", "the bot")])
async def test_a_withdrawn_card_says_by_whom(start, slack, words, who):
    bot = await start()
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await talk.say(words, by="UBY")
    await bot.settle()
    assert f"Withdrawn by {who}. It did not run." in card.shown


async def test_a_card_says_when_its_request_was_edited_or_deleted(start, slack):
    bot = await start()
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await slack.edit(talk.root, "a $2 coupon")
    await bot.settle()
    assert "a $20 coupon\n⚠️ That message has since been edited. It now reads: a $2 coupon" in card.shown
    await slack.delete(talk.root)
    await bot.settle()
    assert ("has since been deleted" in card.shown, card.buttons) == (True, ["Approve", "Reject"])


async def test_a_webhooks_card_quotes_nobody_and_bars_nobody(start, slack):
    hook = Webhook("alerts", prompt="Give a $20 coupon.", secret="s" * 32, post_to=CHANNEL)
    agent = shop(approval=Approval(by=["ULEAD"], allow_requester=False))
    bot = await start(Bot(agent, webhooks=[hook]))
    await start_webhook(bot.runtime, hook, "one", Attachment(name="payload", text="{}"))
    await bot.settle()
    (card,) = (post for post in slack.messages(CHANNEL, slack.messages(CHANNEL)[0].ts) if post.buttons)
    assert "\nStarted by Webhook alerts.\n<@ULEAD> may decide" in card.shown
