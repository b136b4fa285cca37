import asyncio

import pytest

from sayso import Agent, Context, Happened, NotHappened, ToolError, tool
from sayso.testing import Call, Harness
from tests.support.shop import LEAD, SMALL, cards, shop, told


class Flaky:
    """An effect that raises on its first attempts."""

    def __init__(self, failures=1, error=ConnectionError("reset")):  # noqa: B008
        self.failures, self.error, self.attempts = failures, error, 0

    def __call__(self, amount):
        self.attempts += 1
        if self.attempts <= self.failures:
            raise self.error
        return "gave it"


def test_a_tool_error_is_no_doubt():
    with Harness(shop(Flaky(error=ToolError("No such order."))), script=[SMALL, "Sorry."]) as h:
        h.say("5 please")
        assert (cards(h), h.reply) == ([], "Sorry.")
        assert told(h).keys() == {"status", "tool", "message", "retryable", "suggestion"}


def test_any_other_exception_asks_the_calls_approvers_at_once():
    effect = Flaky()
    with Harness(shop(effect), script=[SMALL, "Done."]) as h:
        h.say("5 please")
        assert (h.request.kind, h.request.by) == ("doubt", (LEAD,))
        assert [button.label for button in cards(h)[0].buttons] == ["It happened", "Run again", "Give up"]
        h.confirm(by=LEAD)
        assert (effect.attempts, told(h)["status"], h.reply) == (1, "confirmed", "Done.")


def test_run_again_waits_out_the_old_attempts_timeout():
    effect = Flaky()
    with Harness(shop(effect, timeout=60), script=[SMALL, "Done."]) as h:
        h.say("5 please")
        h.approve(by=LEAD)
        h.advance("59s")
        assert effect.attempts == 1
        h.advance("1s")
        assert (effect.attempts, h.reply) == (2, "Done.")


def test_an_identical_call_joins_the_doubtful_one_and_needs_a_person_after_give_up():
    effect = Flaky()
    with Harness(shop(effect), script=[SMALL, SMALL, "Checking.", SMALL, "Done."]) as h:
        h.say("5 please")
        h.say("try again")
        assert (effect.attempts, told(h)["status"]) == (1, "duplicate")
        h.reject(by=LEAD)
        assert (effect.attempts, h.request.kind) == (1, "approval")
        h.approve(by=LEAD)
        assert effect.attempts == 1, "the old attempt may still be running"
        h.advance("2m")
        assert (effect.attempts, h.reply) == (2, "Done.")


def test_an_idempotent_tool_runs_again_with_the_same_key():
    keys = []

    @tool(approval=False, idempotent=True, timeout=30, check=lambda: not keys)
    def pay(ctx: Context) -> None:
        keys.append(ctx.idempotency_key)
        if len(keys) == 1:
            raise TimeoutError

    with Harness(Agent("a", tools=[pay]), script=[Call("pay"), "Paid."]) as h:
        h.say("pay")
        assert (len(keys), h.status) == (1, "awaiting_tool")
        assert "was interrupted" in h.reply
        h.advance("30s")
        assert (keys, h.reply, cards(h)) == ([keys[0]] * 2, "Paid.", [])


def test_an_idempotent_tool_that_keeps_failing_goes_to_a_person():
    effect = Flaky(failures=99)
    with Harness(shop(effect, idempotent=True), script=[SMALL]) as h:
        h.say("5 please")
        h.advance("1d")
        assert (effect.attempts, h.request.kind) == (3, "doubt")


@pytest.mark.parametrize(
    ("reconcile", "attempts", "last"),
    [
        (lambda amount: Happened(f"found {amount:g}"), 1, "found 5"),
        (lambda: NotHappened(), 2, "gave it"),
        (lambda: None, 1, None),
        (lambda: False, 1, None),
        (lambda: 1 / 0, 1, None),
    ],
)
def test_reconcile_is_asked_after_the_timeout(reconcile, attempts, last):
    effect = Flaky()
    with Harness(shop(effect, reconcile=reconcile), script=[SMALL, "Done."]) as h:
        h.say("5 please")
        h.advance("119s")
        assert (effect.attempts, h.status) == (1, "awaiting_tool")
        h.advance("1s")
        assert effect.attempts == attempts
        assert h.seen[-1].text.splitlines()[-1] == last if last else h.request.kind == "doubt"


def test_a_timed_out_effect_is_not_cancelled_and_its_late_outcome_closes_the_card():
    may_finish = asyncio.Event()

    @tool(approval=False, timeout=0.01)
    async def slow() -> str:
        await may_finish.wait()
        return "made it"

    async def finish():
        may_finish.set()
        await asyncio.wait(h._deployment._process.runtime.background)
        await h._deployment.settle()

    with Harness(Agent("a", tools=[slow]), script=[Call("slow"), "Done."]) as h:
        h.say("go")
        assert "did not finish within 0.01 s" in cards(h)[0].explanation
        h._run(finish())
        assert (h.request, h.seen[-1].text, cards(h)[0].outcome) == (None, "made it", "Settled. Done.")


@pytest.mark.parametrize("end", [lambda h: h.say("stop"), lambda h: h.advance("7d")], ids=["stop", "expiry"])
def test_a_doubt_is_never_reported_as_not_having_run(end):
    with Harness(shop(Flaky()), script=[SMALL, "Please check."]) as h:
        h.say("5 please")
        end(h)
        assert any("may or may not have happened" in reply for reply in h.replies)
        assert h.request is None


def test_a_read_only_tool_just_fails():
    @tool(read_only=True, timeout=0.01)
    async def hang() -> None:
        await asyncio.Future()

    @tool(read_only=True)
    def broken() -> None:
        raise KeyError("price")

    with Harness(Agent("a", tools=[hang, broken]), script=[[Call("hang"), Call("broken")], "Sorry."]) as h:
        h.say("go")
        assert '"timeout"' in h.seen[-2].text
        assert (told(h)["message"], cards(h)) == ("KeyError: 'price'", [])


def test_a_retry_that_fails_cleanly_does_not_settle_the_first_attempt():
    errors = [ToolError("Could not connect.")] * 2 + [ConnectionError()]

    def effect(amount):
        raise errors.pop()

    with Harness(shop(effect, idempotent=True), script=[SMALL]) as h:
        h.say("5 please")
        h.advance("1h")
        assert (h.request.kind, "Could not connect" in cards(h)[0].explanation) == ("doubt", True)


def test_not_happened_is_not_believed_of_an_attempt_that_is_still_running():
    @tool(approval=False, timeout=0.01, reconcile=lambda: NotHappened())
    async def slow() -> None:
        await asyncio.Future()

    with Harness(Agent("a", tools=[slow]), script=[Call("slow")]) as h:
        h.say("go")
        h.advance("1h")
        assert (h.request.kind, [event["type"] for event in h.events].count("tool_started")) == ("doubt", 1)


def test_no_id_or_key_recurs_when_a_log_starts_over():
    seen = set()

    @tool
    def pay(ctx: Context) -> None:
        seen.add(ctx.idempotency_key)

    for _ in range(2):
        with Harness(Agent("a", tools=[pay]), script=[Call("pay"), "Paid."]) as h:
            h.say("pay")
            seen.add(h.request._request.id)
            h.approve()
    assert len(seen) == 4
