"""`Limit`: what runs unasked, what asks, and what is refused."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from sayso import Agent, Approval, Context, Limit, NotHappened, Pending, ToolError, tool
from sayso.core.calls.ledger import Ledger
from sayso.runtime import ledgers
from sayso.store.catalogue import LEDGERS
from sayso.store.keyvalue import raw
from sayso.testing import Call, Harness
from tests.support.shop import LEAD, told

DAILY = Limit(200, of="amount", per="1d", key="customer")
HARD = Limit(100, of="amount", per="1d", hard=True)


def desk(*limits, effect=lambda ctx: None, tool_options=None, **options):
    approval = Approval(**{"when": False, "by": [LEAD], "limits": limits, **options})

    @tool(approval=approval, **(tool_options or {}))
    def refund(ctx: Context, customer: str, amount: Decimal):
        return effect(ctx)

    return Agent("desk", tools=[refund])


def script(seen):
    if seen[-1].role != "user" or "Refund" not in seen[-1].text:
        return "Done."
    amount, customer = seen[-1].text.rpartition("Refund ")[2].split(" to ")
    return Call("refund", customer=customer, amount=amount)


def refund(h, amount, customer="Acme", **who):
    """Ask in a new thread, and return how it went."""
    before = len(h.ran)
    h.new_thread()
    h.say(f"Refund {amount} to {customer}", **who)
    return "ran" if len(h.ran) > before else "asked" if h.request else told(h)["status"]


def test_past_an_ordinary_limit_a_call_asks_and_its_card_says_how_much_is_used():
    with Harness(desk(DAILY), script=script) as h:
        assert [refund(h, "45.50") for _ in range(5)] == ["ran"] * 4 + ["asked"]
        assert h.request.reason == (
            "This would exceed the limit of 200 in amount per day for customer Acme: "
            "182 used, and this is 45.50 more."
        )
        h.approve(by=LEAD)
        assert len(h.ran) == 5
        assert [refund(h, 18), refund(h, "0.01"), refund(h, 45, "Other")] == ["ran", "asked", "ran"]


def test_the_window_slides():
    with Harness(desk(Limit(2, per="1h")), script=script) as h:
        refund(h, 1)
        h.advance("40m")
        assert [refund(h, 1), refund(h, 1)] == ["ran", "asked"]
        assert h.request.reason == "This would exceed the limit of 2 calls per hour: 2 used."
        h.advance("20m")
        assert [refund(h, 1), refund(h, 1)] == ["ran", "asked"]


def test_an_approval_given_after_the_window_has_moved_on_does_not_count():
    with Harness(desk(Limit(1, per="1h")), script=script) as h:
        assert [refund(h, 1), refund(h, 1)] == ["ran", "asked"]
        h.advance("2h")
        h.approve(by=LEAD)
        assert (len(h.ran), refund(h, 1)) == (2, "ran")


@pytest.mark.parametrize("spelling", ["acme", " ACME", "Ac\u200bme", "\uff21cme", "A cme"])
def test_another_spelling_of_a_key_finds_no_fresh_room(spelling):
    with Harness(desk(DAILY), script=script) as h:
        assert [refund(h, 200), refund(h, 1, spelling)] == ["ran", "asked"]


@pytest.mark.parametrize("amount", ["-500", "1e400"])
def test_an_amount_that_cannot_be_counted_never_runs_unasked(amount):
    with Harness(desk(DAILY), script=script) as h:
        assert refund(h, amount) == "asked"
    with Harness(desk(HARD), script=script) as h:
        assert refund(h, amount) == "over_limit"


def test_a_hard_limit_counts_approved_calls_and_refuses_before_and_after_the_card():
    with Harness(desk(HARD, when=lambda amount: amount > 50), script=script) as h:
        assert refund(h, 60) == "asked"
        waiting = h.request
        assert refund(h, 70) == "asked"
        h.approve(by=LEAD)
        h.approve(by=LEAD, request=waiting)
        assert [call.arguments["amount"] for call in h.ran] == [70]
        assert refund(h, 60) == "over_limit"
        assert "hard limit of 100 in amount per day: 70 used" in told(h)["message"]
        assert refund(h, 30) == "ran"


def test_a_standing_approval_ends_at_the_limit():
    app = desk(Limit(2, per="1d"), when=None, allow_for="1h")
    with Harness(app, script=script) as h:
        refund(h, 1)
        h.allow(by=LEAD)
        for amount in (2, 3, 4):
            h.say(f"Refund {amount} to Acme")
        assert (len(h.ran), h.request.arguments["amount"]) == (3, "4")


def test_a_call_that_surely_did_not_happen_gives_its_share_back():
    def decline(ctx):
        raise ToolError("Declined.")

    with Harness(desk(HARD, effect=decline), script=script) as h:
        assert [refund(h, 100), refund(h, 100)] == ["tool_error"] * 2


def test_a_job_that_reports_failure_gives_its_share_back():
    urls = []
    app = desk(HARD, effect=lambda ctx: urls.append(ctx.callback_url) or Pending("Queued."))
    with Harness(app, script=script) as h:
        assert [refund(h, 100), refund(h, 1)] == ["ran", "over_limit"]
        h.call_back(urls[0], ok=False)
        assert refund(h, 100) == "ran"


def boom(ctx):
    raise OSError("reset")


def test_a_call_in_doubt_keeps_its_share_even_when_given_up():
    with Harness(desk(HARD, effect=boom), script=script) as h:
        refund(h, 100)
        h.reject(by=LEAD)
        assert refund(h, 1) == "over_limit"


@pytest.mark.parametrize("options", [{"idempotent": True}, {"reconcile": lambda: NotHappened()}])
def test_a_retry_counts_once(options):
    effects = iter([boom, str, str])
    with Harness(desk(HARD, effect=lambda ctx: next(effects)(ctx), tool_options=options), script=script) as h:
        h.say("Refund 60 to Acme")
        h.advance("1h")
        assert (len(h.ran), refund(h, 41), refund(h, 40)) == (1, "over_limit", "ran")


def test_an_outsider_is_not_told_the_figures():
    with Harness(desk(HARD, tool_options={"public": True}), script=script) as h:
        assert refund(h, 101, by="someone@example.net", member=False) == "over_limit"
        assert told(h)["message"] == "A limit refuses it, so it did not run."


def test_the_count_survives_a_deployment_that_changes_the_most():
    with Harness(desk(DAILY), script=script) as h:
        refund(h, 150)
        h.restart(desk(HARD, Limit(160, of="amount", per="24h", key="customer")))
        assert [refund(h, 11), refund(h, 10)] == ["asked", "ran"]


def test_callbacks_have_separate_counts_and_one_that_raises_asks():
    halves = Limit(10, of=lambda amount: amount / 2, per="1d"), Limit(30, of=lambda amount: amount, per="1d")
    with Harness(desk(*halves), script=script) as h:
        assert [refund(h, 10), refund(h, 10), refund(h, 1)] == ["ran", "ran", "asked"]
    with Harness(desk(Limit(10, key=lambda: 1 / 0, per="1d")), script=script) as h:
        assert refund(h, 1) == "asked"


def test_a_callbacks_count_survives_another_limit_being_put_before_it():
    spent = Limit(100, of=lambda amount: amount, per="1d", hard=True)
    with Harness(desk(spent), script=script) as h:
        refund(h, 99)
        h.restart(desk(Limit(999, of=lambda customer: len(customer), per="1d", hard=True), spent))
        assert refund(h, 100) == "over_limit"


def test_a_path_reaches_into_a_nested_argument():
    class Order(BaseModel):
        total: float

    @tool(approval=Approval(when=False, limits=[Limit(0.3, of="order.total", per="1d")]))
    def buy(order: Order): ...

    calls = [Call("buy", order={"total": total}) for total in (0.1, 0.2, 0.05)]
    with Harness(Agent("buyer", tools=[buy]), script=[calls]) as h:
        h.say("Buy")
        assert (len(h.ran), len(h.requests)) == (2, 1)


def test_a_damaged_count_stops_calls_and_only_empty_counts_are_pruned():
    with Harness(desk(DAILY), script=script) as h:
        runtime = h._deployment.runtime
        refund(h, 1, "Damaged")
        (damaged,) = h._run(LEDGERS.entries(runtime.store))
        h._run(raw(runtime.store).put(damaged.name, "{"))
        refund(h, 1, "Old")
        h.advance("2d")
        refund(h, 200, "New")
        h._run(ledgers.prune(runtime))
        assert len(h._run(LEDGERS.entries(runtime.store))) == 2
        assert [refund(h, 1, "Damaged"), refund(h, 1, "New")] == ["asked", "asked"]


def test_a_busy_ledger_stays_small_and_never_counts_too_little():
    start, ledger = datetime(2030, 1, 1, tzinfo=UTC), Ledger(per=timedelta(seconds=1000))
    for second in range(3000):
        now = start + timedelta(seconds=second)
        ledger = ledger.at(now).including(f"call{second}", "attempt", Decimal(1), now)
        assert min(second + 1, 1000) <= ledger.used <= 1000 + 1000 / 64
        assert len(ledger.uses) <= 256


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Limit(-1, per="1d"), "must be a number from 0"),
        (lambda: Limit("200", per="1d"), "must be a number from 0"),
        (lambda: Limit(float("nan"), per="1d"), "must be a number from 0"),
        (lambda: Limit(1, per="daily"), "is not a duration"),
        (lambda: Approval(limits=DAILY), "takes a list"),
        (lambda: desk(Limit(1, of="total", per="1d")), "no `total` for its limit"),
        (lambda: desk(Limit(1, key=lambda client: client, per="1d")), "takes `client`"),
        (lambda: Approval(then=[Approval(limits=[DAILY])]), "put those on the first"),
    ],
)
def test_a_limit_that_cannot_work_is_refused_at_once(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()
