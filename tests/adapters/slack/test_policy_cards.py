"""What limits, stages, halts, undos and the order of calls add to a card."""

from sayso import Agent, Approval, Limit, ToolError, tool
from sayso.core.approvals.requests import Action, Policy
from sayso.core.events import ApprovalAsked
from sayso.core.people import Person
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import gateway_thread
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import CHANNEL, Conversation, brain


async def test_a_card_says_which_limit_asked_and_that_a_hard_one_refused(start, slack):
    limits = [Limit(10, of="amount", per="1d"), Limit(30, of="amount", per="1d", hard=True)]
    bot = await start(when=False, limits=limits)
    first, second = [await (await Conversation.start(slack, "a $20 coupon")).card() for _ in range(2)]
    assert "limit of 10 in amount per day" in first.shown
    for card in (first, second):
        await slack.click("ULEAD", card, "Approve")
        await bot.settle()
    assert second.shown.startswith("⚠️ Did not run: Give a coupon")
    assert "limit of 30 in amount per day" in second.shown


async def test_each_stage_says_where_it_stands(start, slack):
    bot = await start(by=["ULEAD"], then=[Approval(by=["ULEAD2"], editable=["amount"])])
    talk = await Conversation.start(slack, "a $20 coupon")
    first = await talk.card()
    assert all(words in first.shown for words in ("Stage 1 of 2", "It will also need ULEAD2."))
    await slack.click("ULEAD", first, "Approve")
    await bot.settle()
    second = await talk.card()
    assert first.shown.startswith("▫️ Stage 1 approved: Give a coupon")
    assert all(words in second.shown for words in ("Stage 2 of 2", "Already approved by Lead."))
    await slack.click("ULEAD2", second, "Edit")
    assert await slack.submit("ULEAD2", amount="90")
    await bot.settle()
    again = await talk.card()
    assert "Approval starts again from the first stage" in second.shown
    assert all(words in again.shown for words in ("Stage 1 of 2", "20 → 90", "Edited by Second lead."))
    assert "Already approved" not in again.shown


async def test_a_card_says_what_it_waits_for_and_why_it_was_skipped(start, slack, model):
    @tool(title="Back up {table}")
    def backup(table: str) -> None: ...

    @tool
    def drop(table: str) -> None: ...

    calls = [Call("backup", table="orders"), Call("drop", table="orders")]
    model.brain = lambda seen: calls if len(seen) == 2 else brain(seen)
    bot = await start(Agent("dba", tools=[backup, drop], stop_on_failure=True))
    talk = await Conversation.start(slack, "clean up")
    await bot.settle()
    first, second = talk.posts
    assert "It runs after" not in first.shown
    assert "It runs after: Back up orders. It is skipped if backup does not succeed." in second.shown
    await slack.click("UASK", second, "Approve")
    await slack.click("UASK", first, "Reject")
    assert await slack.submit("UASK")
    await bot.settle()
    assert second.shown.startswith("⚠️ Did not run: Drop")
    assert ("because backup did not succeed" in second.shown, "It runs after" in second.shown) == (
        True,
        False,
    )


async def test_an_approved_card_says_that_a_halt_holds_it(start, slack):
    bot = await start()
    card = await (await Conversation.start(slack, "a $20 coupon")).card()
    policy = Policy(by=("ULEAD",), post_to=CHANNEL)
    asked = ApprovalAsked(author=Person(id="api"), request="r1", action=Action(tool="Deploy"), policy=policy)
    await bot.runtime.receive(gateway_thread("r1"), asked)
    await bot.settle()
    cards = [card, next(post for post in slack.messages(CHANNEL) if "Deploy" in post.shown)]
    await halting.halt(bot.runtime, ADMIN, "An incident.", settle=0)
    for each in cards:
        await slack.click("ULEAD", each, "Approve")
    await bot.settle()
    assert [(each.shown[:7], each.buttons) for each in cards] == [("⏳ Held:", [])] * 2
    assert all("Approved by Lead. All actions are halted" in each.shown for each in cards)
    await halting.lift(bot.runtime, ADMIN)
    await bot.settle(60)
    await bot.settle()
    assert [each.shown[:11] for each in cards] == ["✅ Approved:"] * 2


async def test_an_undo_is_offered_and_its_card_follows_it(start, slack):
    undone = []
    bot = await start(shop(undo=lambda amount: undone.append(amount)))
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    assert "It can be undone afterwards." in card.shown
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    for answer, words in (
        ("Reject", "not undone: that was rejected by Lead."),
        ("Approve", "as Requester asked"),
    ):
        await slack.click("UASK", card, "Undo")
        await bot.settle()
        assert ("Requester has asked to undo it" in card.shown, card.buttons) == (True, [])
        await slack.click("ULEAD", await talk.card(), answer)
        if answer == "Reject":
            assert await slack.submit("ULEAD")
        await bot.settle()
        assert words in card.shown
    assert (card.shown.splitlines()[0], card.buttons, undone) == ("▫️ Undone: Give a coupon", [], [20])


async def test_a_receipt_says_when_its_undo_is_due_and_can_run_it_early(start, slack):
    undone = []
    bot = await start(shop(undo=lambda amount: undone.append(amount), undo_after="2h"))
    receipt = await (await Conversation.start(slack, "a $5 coupon")).card("Undo now")
    assert receipt.shown.startswith(
        "✅ Done: Give a coupon\ncoupon\nIt ran without asking.\n⏱️ It will be undone"
    )
    await slack.click("UASK", receipt, "Undo now")
    await bot.settle()
    assert (receipt.shown[:10], "will be" in receipt.shown, undone) == ("▫️ Undone:", False, [5])


async def test_a_timed_undo_that_fails_says_so_on_both_cards(start, slack):
    def take_back():
        raise ToolError("It is spent.")

    bot = await start(shop(undo=take_back, undo_after="2h", title="Give ${amount:g}"))
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    assert "It will be undone after 2 hours." in card.shown
    await slack.click("ULEAD", card, "Approve")
    await bot.settle(7201)
    failed = await talk.card("Run again")
    await bot.settle()
    assert failed.shown.startswith("⚠️ Undo failed: Give $20\n")
    assert card.shown.startswith("⚠️ Not undone: Give $20\n")
    assert ("may or may not" in failed.shown, "timed undo failed: It is spent." in card.shown) == (
        False,
        True,
    )
