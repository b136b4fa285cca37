import pytest

from sayso import Agent, Budget, ToolError, tool
from sayso.core.text import digest
from sayso.models.protocol import ModelError
from sayso.runtime.request_builder import rebuild
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import BIG, LEAD, shop, types

WINDOW = 8000


@tool(read_only=True)
def page(number: int, chars: int = 600) -> str:
    if number < 0:
        raise ToolError("There is no such page.")
    return f"page {number} ".ljust(chars - 3, ".") + "end"


def reader(window=WINDOW):
    return Agent("reader", tools=[page, *shop().tools], context_tokens=window, budget=Budget(steps=10_000))


def sizes_of_requests(h, *, refuse_above=None):
    sizes, reply = [], h._deployment.model.reply

    async def measured(request):
        if refuse_above and request.tokens > refuse_above:
            raise ModelError("overflow", "The context is too long.")
        sizes.append(request.tokens)
        calls = [call.id for message in request.messages for call in message.calls]
        assert calls == [message.call_id for message in request.messages if message.role == "tool"]
        return await reply(request)

    h._deployment.model.reply = measured
    return sizes


def pages(total, *first):
    lines = iter([*first, *(Call("page", number=n) for n in range(total))])
    return lambda messages: next(lines, "Read.")


@pytest.mark.long
def test_two_thousand_steps_fit_a_small_window_and_the_goal_and_open_request_survive():
    script = pages(2000, BIG, "Rejected.", Call("coupon", amount=30))
    with Harness(reader(), script=script) as h:
        sizes = sizes_of_requests(h)
        h.say("A coupon")
        h.reject(by=LEAD, reason="Too much.")
        h.say("Thirty then, and read the handbook")
        h.say("Read on while we wait")
        assert (h.reply, len(h.ran), max(sizes) <= WINDOW * 0.75) == ("Read.", 2000, True)
        summary = h.seen[0].text
        assert "Thirty then, and read the handbook" in summary
        assert 'coupon {"amount": 20.0}: rejected by ULEAD Too much.' in summary
        assert 'coupon {"amount": 30}: awaiting_approval' in summary
        assert 0 < types(h).count("summarised") < 150
        h.approve(by=LEAD)
        assert h.seen[-1].text.endswith("gave 30")


def test_trimming_comes_first_drops_resolved_errors_and_leaves_results_to_fetch():
    def script(messages):
        if cut := [m for m in messages if "fetch_result with" in m.text and not fetched]:
            fetched.append(cut[0].call_id)
            return Call("fetch_result", call_id=cut[0].call_id, offset=3000)
        return "Read." if fetched else next(lines)

    fetched, lines = [], iter([Call("page", number=n, chars=3500) for n in range(-1, 20)])
    with Harness(reader(), script=script) as h:
        h.say("Read")
        assert ("trimmed" in types(h), "summarised" in types(h)) == (True, False)
        assert not any("no such page" in message.text for message in h.seen)
        assert h.seen[-1].text == "." * 497 + "end"
        assert len(next(e["text"] for e in h.events if e.get("status") == "ok")) == 3500


def test_every_request_can_be_rebuilt_summaries_too():
    with Harness(reader(3000), script=pages(25)) as h:
        h.say("Read")
        starts = [event for event in h.events if event["type"] == "model_started"]
        assert any(event["summarising"] for event in starts)
        for step, event in enumerate(starts, 1):
            body = h._loop.run_until_complete(rebuild(h._deployment.store, "test:chat:1", step))
            assert digest(body) == event["body"]


def test_an_overflow_teaches_the_thread_its_real_window():
    with Harness(reader(100_000), script=pages(120)) as h:
        sizes_of_requests(h, refuse_above=5000)
        h.say("Read")
        assert (h.replies, types(h).count("error")) == (["Read."], 1)


@pytest.mark.parametrize("text", ["word " * 19_000, "字" * 90_000])
def test_a_message_larger_than_the_window_is_cut_and_says_so(text):
    with Harness(reader(), script=["Long."]) as h:
        sizes = sizes_of_requests(h)
        h.say(text)
        assert (h.reply, sizes[0] < WINDOW, "[cut: " in h.seen[0].text) == ("Long.", True, True)


def test_an_overflow_that_nothing_cures_is_a_visible_failure():
    with Harness(reader(), script=[]) as h:
        sizes_of_requests(h, refuse_above=10)
        h.say("Hi")
        assert (h.status, "too long" in h.reply) == ("failed", True)


@pytest.mark.long
def test_compaction_survives_a_crash_at_every_boundary():
    def scenario(h):
        for word in ("one ", "two ", "six "):
            h.say(word * 700)
        assert "summarised" in types(h)

    assert crash_drill(Agent("a", context_tokens=2500), scenario, script=["Yes."] * 3)
