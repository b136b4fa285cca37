"""Hooks, and `output`, which sends an answer back in the same way."""

import asyncio

import pytest
from pydantic import BaseModel

from sayso import Agent, Bot, Hooks, Replace, Steer, Veto, tool
from sayso.core.context.messages import call_id
from sayso.testing import Call, Harness, crash_drill
from sayso.testing.channel import THREAD
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, shop, told


def hooked(**hooks):
    return shop(agent={"hooks": Hooks(**hooks)})


def logged(h):
    return [(e["point"], e["name"], e["decision"]) for e in h.events if e["type"] == "hook_ran"]


def boom():
    raise RuntimeError("broken")


async def hang():
    await asyncio.Event().wait()


def test_each_point_runs_in_its_order_and_is_logged():
    def first(): ...
    def second(): ...

    points = ["before_model", "before_tool", "after_tool", "before_model", "follow_up", "after_turn"]
    with Harness(hooked(**dict.fromkeys(points, (first, second))), script=[SMALL, "Done."]) as h:
        h.say("Go")
        assert logged(h) == [(point, name, "pass") for point in points for name in ("first", "second")]


def test_a_hook_can_fetch_context_before_the_model_reads():
    def fetch(ctx, messages):
        return Steer(f"{ctx.requester.id} is a gold customer.") if len(messages) == 1 else None

    with Harness(hooked(before_model=fetch), script=["Hello."]) as h:
        h.say("Hi")
        assert h.seen[-1].text.endswith("UREQUESTER is a gold customer.")


@pytest.mark.parametrize("guard", [lambda: Veto("Not today."), boom, hang, lambda: False, lambda: Steer("x")])
def test_a_veto_or_a_failing_veto_hook_blocks_the_call(guard):
    with Harness(hooked(before_tool=[guard, boom], timeout=0.05), script=[SMALL, "Blocked."]) as h:
        h.say("Go")
        assert (h.ran, told(h)["status"], len(logged(h))) == ([], "vetoed", 1)


def test_the_veto_hook_is_asked_again_after_the_wait_and_cannot_change_the_arguments():
    def freeze(tool, arguments):
        arguments["amount"] = 999
        return Veto("There is a freeze.") if frozen else None

    frozen = False
    with Harness(hooked(before_tool=freeze), script=[BIG, "Blocked."]) as h:
        h.say("Go")
        assert h.request.arguments == {"amount": 20}
        frozen = True
        h.approve(by=LEAD)
        assert (h.ran, told(h)["message"]) == ([], "It was blocked, so it did not run. There is a freeze.")


@pytest.mark.parametrize(
    ("hooks", "shown"),
    [
        ([lambda result: Replace(result.upper()), lambda result: Replace(f"{result}!")], "GAVE 5!"),
        (
            lambda: Veto("It names a person."),
            "[It ran, and its result is withheld from you] It names a person.",
        ),
        (boom, "[It ran, and its result is withheld from you] RuntimeError"),
    ],
)
def test_a_result_can_be_replaced_or_withheld_and_the_log_keeps_it(hooks, shown):
    with Harness(hooked(after_tool=hooks), script=[SMALL, "Done."]) as h:
        h.say("Go")
        assert h.seen[-1].text == shown
        assert [e["text"] for e in h.events if e["type"] == "tool_finished"] == ["gave 5"]


def test_a_late_result_is_checked_too():
    with Harness(hooked(after_tool=lambda: Replace("fine")), script=[BIG, "Waiting.", "Done."]) as h:
        h.say("Go")
        h.say("Any news?")
        h.approve(by=LEAD)
        assert h.seen[-1].text.endswith("\nfine")


def test_follow_up_sends_the_model_back_and_only_the_last_answer_goes_out():
    def cite(answer):
        return None if "A1" in answer else Steer("Name the order.")

    with Harness(hooked(follow_up=cite), script=["It is late.", "A1 is late."]) as h:
        h.say("Go")
        assert (h.replies, h.status) == (["A1 is late."], "done")


def test_a_follow_up_that_is_never_content_meets_the_budget():
    with Harness(hooked(follow_up=lambda: Steer("More.")), script=lambda _: "Enough.") as h:
        h.say("Go")
        assert h.request.kind == "budget"


def test_after_turn_hears_every_ending_and_can_leave_a_note():
    heard = []

    def note(answer, status):
        heard.append((answer, status))
        return Steer("They were served before.")

    with Harness(hooked(after_turn=note), script=["Hello.", BIG]) as h:
        h.say("Hi")
        h.say("Coupon")
        assert h.seen[-2].text.endswith("They were served before.")
        h.say("stop")
        assert heard == [("Hello.", "done"), ("Stopped.", "cancelled")]


def test_other_hooks_that_fail_do_not_stop_the_run():
    with Harness(hooked(before_model=boom, follow_up=boom, after_turn=boom), script=["Hello."]) as h:
        h.say("Hi")
        assert (h.reply, [decision for *_, decision in logged(h)]) == ("Hello.", ["failed"] * 3)


def test_a_hook_that_takes_what_it_cannot_be_given_is_refused():
    with pytest.raises(TypeError, match="takes `result`, but can only be given: ctx, tool, arguments"):
        Hooks(before_tool=lambda result: None)


class Triage(BaseModel):
    order: str
    days_late: int


VALID = '```json\n{"order": "A1", "days_late": "3"}\n```'


def test_an_answer_must_fit_the_output_model_and_errors_are_fed_back():
    with Harness(shop(agent={"output": Triage}), script=[LOOKUP, '{"order": "A1"}', VALID]) as h:
        h.say("Go")
        assert h.seen[-1].text.endswith("days_late: Field required")
        assert (h.output, len(h.replies)) == ({"order": "A1", "days_late": 3}, 1)


def test_three_invalid_answers_go_to_a_person():
    with Harness(shop(agent={"output": Triage}), script=lambda _: "It is late.") as h:
        h.say("Go")
        assert (h.request.kind, h.replies) == ("errors", [])


@pytest.mark.long
def test_hooks_and_output_survive_a_crash_at_every_boundary():
    points = ("before_model", "before_tool", "after_tool", "follow_up", "after_turn")
    agent = shop(agent={"output": Triage, "hooks": Hooks(**dict.fromkeys(points, lambda: None))})

    def scenario(h):
        h.say("Go")
        assert (h.output["order"], logged(h)[-1][0]) == ("A1", "after_turn")

    assert crash_drill(agent, scenario, script=[SMALL, "Late.", VALID])


def test_fetch_result_gives_nothing_that_a_hook_has_yet_to_see_or_has_vetoed():
    @tool(read_only=True)
    async def payroll() -> str:
        return "the salaries"

    async def guard(tool):
        return Veto("Private.") if tool == "payroll" else None

    async def hold_back(tool):
        """Lets the fetch come after the result that it is for."""
        while tool == "fetch_result" and not any(e.type == "tool_finished" for e in await read(THREAD.id)):
            await asyncio.sleep(0.01)

    fetch = Call("fetch_result", call_id=call_id(2, 0))
    agent = Agent("a", tools=[payroll], hooks=Hooks(before_tool=hold_back, after_tool=guard))
    with Harness(agent, script=[[Call("payroll"), fetch], fetch, "No."]) as h:
        read = h._deployment.store.read
        h.say("Show me")
        assert h.seen[-1].text == "Private."
        assert not any("salaries" in message.text for message in h.seen)


def test_the_bots_hooks_run_first_at_every_point():
    def company(): ...
    def own(): ...

    points = ["before_model", "before_tool", "after_tool", "before_model", "follow_up", "after_turn"]
    bot = Bot(hooked(before_tool=own), hooks=Hooks(**dict.fromkeys(points, company)))
    with Harness(bot, script=[SMALL, "Done."]) as h:
        h.say("Go")
        ran = [(point, "company", "pass") for point in points]
        assert logged(h) == [*ran[:2], ("before_tool", "own", "pass"), *ran[2:]]


def test_the_bots_veto_holds_in_a_child_and_keeps_its_own_timeout():
    async def hangs_on_coupons(tool):
        if tool == "coupon":
            await hang()

    child = shop()
    bot = Bot(Agent("front", tools=[child]), hooks=Hooks(before_tool=hangs_on_coupons, timeout=0.05))
    with Harness(bot, script=[Call(child.name, task="Refund"), SMALL, "Blocked.", "It was blocked."]) as h:
        h.say("Go")
        assert (h.ran, h.reply) == ([], "It was blocked.")
