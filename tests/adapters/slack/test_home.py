from datetime import timedelta

import pytest

from sayso import Agent, Approval, tool
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from tests.support.model_server import Call
from tests.support.workspace import Conversation


async def home(slack, user, text="Waiting for you"):
    slack.homes.pop(user, None)
    assert await slack.open_home(user)
    return await shows(slack, user, text)


async def shows(slack, user, text):
    return await slack.until(lambda: (tab := slack.home(user)) and text in tab.shown and tab)


async def test_it_lists_only_what_i_may_decide(start, slack):
    slack.add_user("UMAIL", "By address", email="mail@example.com")
    slack.add_user("UID", "By id")
    bot = await start(by=["@leads", "mail@example.com", "UID", "UASK"], allow_requester=False)
    await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    for user in ("ULEAD", "UMAIL", "UID"):
        tab = await home(slack, user)
        assert ("Amount: 20" in tab.shown, tab.buttons) == (True, ["Approve", "Reject"])
    for user in ("UASK", "UBY", "UGUEST"):
        assert (await home(slack, user)).shown == "Waiting for you\nNothing is waiting for you."


async def test_its_buttons_and_modals_work_and_it_keeps_up(start, slack):
    bot = await start(editable=["amount"])
    talk = await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    stale = await home(slack, "ULEAD2")
    await slack.click("ULEAD", await home(slack, "ULEAD"), "Edit")
    assert await slack.submit("ULEAD", amount="15")
    await slack.click("ULEAD", await shows(slack, "ULEAD", "20 → 15"), "Approve")
    await talk.shows("gave 15")
    tab = await shows(slack, "ULEAD", "Approved by Lead")
    assert (tab.buttons, "Your recent decisions\ncoupon amount: 15" in tab.shown) == ([], True)

    await slack.click("ULEAD2", stale, "Approve")
    (refusal,) = await slack.until(lambda: slack.messages(slack.dm("ULEAD2")))
    assert "has changed since" in refusal.shown
    tab = await shows(slack, "ULEAD2", "Nothing is waiting")
    assert "has changed since" in tab.shown.splitlines()[0]
    assert "decisions" not in tab.shown
    assert "has changed since" not in (await home(slack, "ULEAD2")).shown


@pytest.mark.parametrize("erased", [False, True])
async def test_a_click_on_a_card_that_has_ended_is_explained(start, slack, erased):
    bot = await start(editable=["amount"])
    talk = await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    stale = await home(slack, "ULEAD2")
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    if erased:
        await bot.runtime.store.erase(talk.id, expect=None, keep=timedelta(days=1))
    await slack.click("ULEAD2", stale, "Edit")
    tab = await shows(slack, "ULEAD2", "no longer exists" if erased else "already approved by Lead")
    assert tab.buttons == []


async def test_a_vote_in_the_channel_moves_the_card_to_my_decisions(start, slack):
    bot = await start(quorum=2)
    talk = await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    await home(slack, "ULEAD", "Amount: 20")
    await slack.click("ULEAD", await talk.card(), "Approve")
    assert (await shows(slack, "ULEAD", "1 of 2 approvals")).buttons == []


async def test_many_huge_cards_fit(start, slack, model):
    @tool
    def publish(text: str) -> None:
        """Publish."""

    model.brain = lambda seen: [
        Call("publish", text=f"{number} <!here> " + "é" * 9000) for number in range(15)
    ]
    bot = await start(Agent("press", tools=[publish]))
    await Conversation.start(slack, "publish")
    await bot.settle()
    tab = await home(slack, "UASK", "more will appear")
    await slack.click("UASK", tab, "Show all")
    assert "Details" in slack.modal("UASK").shown


async def test_prompts_come_from_the_tools_and_a_guest_gets_none(start, slack):
    await start()
    for user in ("UGUEST", "UASK"):
        assert await slack.open_home(user, "messages")
    prompts = await slack.until(lambda: slack.prompts("UASK"))
    assert [prompt["title"] for prompt in prompts] == ["Find an order", "Give a coupon"]
    assert not slack.prompts("UGUEST")


async def test_an_approver_of_one_stage_is_not_offered_the_next(start, slack):
    bot = await start(then=[Approval(by=["@leads"])])
    talk = await Conversation.start(slack, "a $20 coupon")
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    assert (await home(slack, "ULEAD")).buttons == []
    assert (await home(slack, "ULEAD2")).buttons == ["Approve", "Reject"]


async def test_an_operator_halts_and_lifts_and_everyone_sees_it(start, slack):
    bot = await start(environment={"SAYSO_OPERATORS": "@leads"})
    await slack.click("ULEAD", await home(slack, "ULEAD"), "Halt all actions")
    assert not await slack.submit("ULEAD", reason="  ")
    assert await slack.submit("ULEAD", reason="Bad <!channel> prices")
    tab = await shows(slack, "ULEAD", "Actions are halted")
    talk = await Conversation.start(slack, "a $5 coupon")
    await talk.shows("Lead has halted all actions")

    member, guest = await home(slack, "UBY"), await home(slack, "UGUEST")
    assert ("Lead halted" in member.shown, "prices" in member.shown, member.buttons) == (True, True, [])
    assert ("halted" in guest.shown, "Lead" in guest.shown, "prices" in guest.shown) == (True, False, False)

    await slack.click("ULEAD", tab, "Lift the halt")
    assert await slack.submit("ULEAD")
    await shows(slack, "ULEAD", "Halt all actions")
    await bot.settle()
    await talk.shows("gave 5")


async def test_an_operator_can_be_named_by_their_domain(start, slack):
    await start(environment={"SAYSO_OPERATORS": "@example.com"})
    assert (await home(slack, "UBY")).buttons == []
    await slack.click("ULEAD", await home(slack, "ULEAD"), "Halt all actions")
    assert await slack.submit("ULEAD", reason="An incident")
    await shows(slack, "ULEAD", "Actions are halted")


async def test_a_stale_lift_changes_nothing_and_says_why(start, slack):
    runtime = (await start(environment={"SAYSO_OPERATORS": "@leads"})).runtime
    await halting.halt(runtime, ADMIN, "The first", settle=0)
    for user in ("ULEAD", "ULEAD2"):
        await slack.click(user, await home(slack, user), "Lift the halt")

    slack.add_group("leads", ["ULEAD"])
    assert await slack.submit("ULEAD2")
    await shows(slack, "ULEAD2", "Only those in SAYSO_OPERATORS")
    assert await halting.lift(runtime, ADMIN)

    second = await halting.halt(runtime, ADMIN, "The second", settle=0)
    assert await slack.submit("ULEAD")
    await shows(slack, "ULEAD", "this is a new one")
    assert await halting.current(runtime) == second


async def test_a_batch_is_one_card_and_then_one_decision(start, slack, model):
    model.brain = lambda seen: (
        [Call("coupon", amount=n) for n in range(20, 50)] if len(seen) == 2 else "Done."
    )
    bot = await start(batch=True)
    await Conversation.start(slack, "many coupons")
    await bot.settle()
    tab = await home(slack, "ULEAD")
    assert tab.buttons.count("Approve all") == 1
    await slack.click("ULEAD", tab, "Approve all")
    decided = (await shows(slack, "ULEAD", "Nothing is waiting")).shown
    assert (decided.count("by Lead"), "30 rows" in decided) == (1, True)
