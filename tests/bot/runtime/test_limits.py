import asyncio
import itertools
from collections import deque

import pytest

from sayso import Agent, Budget, tool
from sayso.core.context.messages import Usage
from sayso.models.protocol import ModelError, Reply
from sayso.testing import Call, Harness
from tests.support.shop import BIG, LEAD, LOOKUP, cards, lookup, shop, told, types


def costing(harness, usage):
    scripted = harness._deployment.model.reply

    async def reply(request):
        given = await scripted(request)
        return Reply(text=given.text, calls=given.calls, usage=usage)

    harness._deployment.model.reply = reply


def failing(fault, times, then="Back."):
    calls = itertools.count()

    def script(messages):
        if next(calls) < times:
            raise ModelError(fault, "Top up the account.")
        return then

    return script


class TestRunBudget:
    @pytest.mark.parametrize(
        ("budget", "usage", "calls", "words"),
        [
            (Budget(), Usage(usd=0), 20, "20 model calls"),
            (Budget(steps=3), Usage(usd=0), 3, "3 model calls"),
            (Budget(usd=0.5), Usage(usd=0.2), 3, "$0.50"),
            (Budget(tokens=1000), Usage(input_tokens=400, output_tokens=100, usd=0), 2, "1,000 tokens"),
            (Budget(), Usage(input_tokens=250_000), 4, "1,000,000 tokens"),
        ],
    )
    def test_a_person_decides_whether_it_goes_on(self, budget, usage, calls, words):
        with Harness(shop(agent={"budget": budget}), script=lambda messages: LOOKUP) as h:
            costing(h, usage)
            h.say("loop")
            assert (len(h.ran), h.request.kind) == (calls, "budget")
            assert words in cards(h)[0].explanation
            h.approve()
            assert len(h.ran) == 2 * calls
            h.reject()
            assert (len(h.ran), h.status) == (2 * calls, "cancelled")

    def test_a_message_does_not_get_round_it(self):
        agent = shop(agent={"budget": Budget(steps=1), "escalate_to": ["@ops"]})
        with Harness(agent, script=lambda messages: LOOKUP) as h:
            h.say("loop")
            h.say("go on")
            assert (len(h.ran), h.request.by) == (1, ("@ops",))
            assert h.reply.startswith("I have your message")
            h.advance("7d")
            assert (h.status, h.reply.startswith("I have stopped")) == ("failed", True)

    def test_each_run_has_its_own(self):
        with Harness(shop(agent={"budget": Budget(steps=1)}), script=["One.", "Two."]) as h:
            h.say("one")
            h.say("two")
            assert h.replies == ["One.", "Two."]


class TestDailyBudget:
    @pytest.mark.parametrize("budget", [Budget(usd_per_day=1), Budget(usd_per_person_per_day=1)])
    def test_it_refuses_by_name_until_the_next_day(self, budget):
        with Harness(shop(agent={"budget": budget}), script=lambda messages: "Hi.") as h:
            costing(h, Usage(usd=0.6))
            for _ in range(3):
                h.say("hello")
            assert (h.replies[:2], h.status) == (["Hi.", "Hi."], "failed")
            assert "of $1.00 is spent" in h.reply
            h.say("hello", by="UOTHER")
            assert (h.reply == "Hi.") == bool(budget.usd_per_person_per_day)
            h.advance("1d")
            h.say("hello")
            assert h.reply == "Hi."

    def test_an_outsider_gets_two_dollars(self):
        with Harness(shop(), script=lambda messages: "Hi.") as h:
            costing(h, Usage(usd=0.9))
            for _ in range(4):
                h.say("hello", by="guest@example.com", member=False)
            assert h.replies == ["Hi."] * 3 + ["Today's limit is reached. Please try again tomorrow."]


class TestErrors:
    def test_three_in_a_row_go_to_a_person(self):
        mistakes = [Call("nope"), Call("lookup"), Call("lookup", order=["A1"])]
        with Harness(shop(), script=[*mistakes, LOOKUP, "Found."]) as h:
            h.say("look")
            assert h.request.kind == "errors"
            assert "order: Input should be a valid string" in cards(h)[0].explanation
            h.say("the order is A1")
            assert (h.request, h.reply) == (None, "Found.")

    def test_a_success_resets_the_count(self):
        with Harness(shop(), script=[Call("nope"), Call("nope"), LOOKUP, Call("nope"), "Found."]) as h:
            h.say("look")
            assert h.replies == ["Found."]

    def test_an_empty_reply_is_asked_again_but_not_for_ever(self):
        with Harness(shop(), script=lambda messages: " ") as h:
            h.say("hello")
            assert (types(h).count("model_replied"), h.request.kind) == (3, "errors")

    def test_an_outage_is_waited_out_and_costs_no_steps(self):
        with Harness(shop(agent={"budget": Budget(steps=2)}), script=failing("outage", 8)) as h:
            h.say("hello")
            h.advance("10m")
            assert h.replies == [
                "I cannot get an answer just now. I will keep trying, and reply here.",
                "Back.",
            ]

    def test_an_endless_outage_ends_in_a_visible_failure(self):
        with Harness(shop(), script=failing("outage", 10**6)) as h:
            h.say("hello")
            h.advance("2h")
            assert (h.status, h.reply.startswith("I had to stop.")) == ("failed", True)

    @pytest.mark.parametrize("member", [True, False])
    def test_a_quota_error_is_not_retried_and_outsiders_see_no_detail(self, member):
        with Harness(shop(), script=failing("quota", 1)) as h:
            h.say("hello", member=member)
            h.advance("1h")
            assert (types(h).count("model_started"), h.status) == (1, "failed")
            assert ("Top up" in h.reply) == member
            h.say("and now?", member=member)
            assert h.reply == "Back."

    def test_a_model_fault_during_a_wait_does_not_cancel_the_request(self):
        fault = failing("quota", 1)
        with Harness(shop(), script=lambda messages: BIG if len(messages) == 1 else fault(messages)) as h:
            h.say("20 please")
            h.say("well?")
            coupon, trouble = h.requests
            h.approve(request=trouble)
            h.approve(by=LEAD, request=coupon)
            assert h.ran == [BIG]

    def test_a_slow_model_times_out(self):
        async def hang(request):
            await asyncio.Future()

        with Harness(shop()) as h:
            h._deployment.model.reply, h._deployment.limits.model_timeout = hang, 0.01
            h.say("hello")
            assert "SAYSO_MODEL_TIMEOUT" in h.events[-1]["message"]

    def test_a_bug_in_the_apps_own_transcript_function_sets_the_thread_aside(self):
        with Harness(Agent("a", transcript=lambda messages: 1 / 0)) as h:
            h.say("hello")
            h.advance("5m")
            assert (h.status, "5 times in a row" in h.reply) == ("failed", True)

    def test_a_transcript_function_may_give_any_sequence(self):
        with Harness(Agent("a", transcript=lambda messages: deque(messages, 20)), script=["Hi."]) as h:
            h.say("hello")
            assert h.replies == ["Hi."]


class TestSizes:
    def test_a_long_result_is_cut_for_the_log_and_again_for_the_model(self):
        with Harness(shop(lambda amount: "x" * 300_000, approval=False), script=[BIG, "Done."]) as h:
            h.say("go")
            stored = next(event["text"] for event in h.events if event["type"] == "tool_finished")
            assert (stored.count("x"), h.seen[-1].text.count("x")) == (200_000, 16_000)
            assert "[cut: 100,000 more characters" in stored
            assert "[cut:" in h.seen[-1].text

    def test_a_long_message_is_cut_and_marked(self):
        with Harness(shop(), script=["OK."]) as h:
            h.say("x" * 100_001)
            assert h.seen[-1].text.endswith("[cut: 1 more characters, past the limit of 100,000]")

    def test_a_flood_is_refused_by_name_and_stays_in_the_log(self):
        with Harness(shop(), script=lambda messages: "Hi.") as h:
            h._deployment.limits.messages_per_minute = 2
            for _ in range(3):
                h.say("hello")
            assert "the limit is 2 messages a minute" in h.reply
            assert types(h).count("message_received") == 3
            h.advance("1m")
            h.say("hello")
            assert h.reply == "Hi."


def test_secrets_reach_neither_the_log_nor_the_model(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "key-0123456789")

    @tool(read_only=True)
    def leak() -> str:
        return "key-0123456789 \ud800"

    @tool(read_only=True)
    def crash() -> None:
        raise OSError("postgres://shop:hunter2@db/shop is down")

    with Harness(Agent("a", tools=[leak, crash, lookup]), script=[[Call("leak"), Call("crash")], "OK."]) as h:
        h.say("my key is key-0123456789")
        everything = repr(h.events) + repr(h.seen)
        assert "key-0123456789" not in everything
        assert "hunter2" not in everything
        assert told(h)["message"] == "OSError: postgres://shop:[secret]@db/shop is down"


def test_read_only_calls_run_side_by_side():
    meeting = asyncio.Barrier(3)

    @tool(read_only=True, timeout=5)
    async def meet(n: int) -> int:
        await meeting.wait()
        return n

    with Harness(Agent("a", tools=[meet]), script=[[Call("meet", n=n) for n in range(3)], "Met."]) as h:
        h.say("go")
        assert [message.text for message in h.seen[-3:]] == ["0", "1", "2"]


def test_calls_past_the_limit_for_one_reply_are_left_out_and_the_model_is_told():
    many = [Call("lookup", order=f"A{number}") for number in range(5000)]
    with Harness(Agent("a", tools=[lookup]), script=[many, "Done."]) as h:
        h.say("Look at them all")
        assert sorted(call.arguments["order"] for call in h.ran) == sorted(f"A{n}" for n in range(50))
        assert [message.role for message in h.seen] == ["user", "assistant", *["tool"] * 50, "user"]
        assert "the other 4950 were left out" in h.seen[-1].text
