"""What limits, stages, halts and the order of calls add to a card."""

from sayso import Agent, Approval, Limit, tool
from sayso.adapters.http.api.gateway import gateway_thread
from sayso.core.approvals.requests import Action, Policy
from sayso.core.events import ApprovalAsked
from sayso.core.people import Person
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from tests.support.model_server import Call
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
