import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sayso import ToolError
from sayso.adapters.app.telemetry.observer import Observer
from sayso.runtime import halting, operations
from sayso.runtime.direct import ADMIN
from tests.support.model_server import Call
from tests.support.operated import AS_ADMIN, NOT_AS_ADMIN, operated
from tests.support.shop import shop


async def scrape(bot):
    """Each sample's value, by its name and its labels' values."""
    families = text_string_to_metric_families((await bot.call("GET", "/metrics")).said)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def at_most_five(amount):
    if amount > 5:
        raise ToolError("Too much.")
    return "given"


async def test_calls_spend_and_threads_are_counted(tmp_path):
    async with operated(shop(at_most_five), tmp_path) as bot:
        bot.model.usage = (1000, 100)
        threads = [await bot.thread(await bot.ask(f"give ${amount}")) for amount in (5, 6, 20)]
        found = await scrape(bot)

    spent = sum(thread.runs.spend.usd for thread in threads)
    assert spent > 0
    expected = {
        ("sayso_store_up",): 1,
        ("sayso_open_requests",): 1,
        ("sayso_oldest_due_seconds",): 0,
        ("sayso_threads", "done"): 2,
        ("sayso_threads", "awaiting_human"): 1,
        ("sayso_threads", "failed"): 0,
        ("sayso_model_calls_total", "gpt-4o", "ok"): 5,
        ("sayso_model_seconds_count", "gpt-4o"): 5,
        ("sayso_model_tokens_total", "input", "gpt-4o"): 5000,
        ("sayso_model_tokens_total", "output", "gpt-4o"): 500,
        ("sayso_tool_calls_total", "ok", "coupon"): 1,
        ("sayso_tool_calls_total", "tool_error", "coupon"): 1,
        ("sayso_tool_seconds_count", "coupon"): 2,
        ("sayso_spend_usd_total", "gpt-4o"): pytest.approx(spent),
        ("sayso_spend_today_usd",): pytest.approx(spent),
    }
    assert {key: found.get(key) for key in expected} == expected


async def test_a_halt_and_the_threads_that_it_holds_are_shown(tmp_path):
    async def gauges():
        await bot.settle()
        found = await scrape(bot)
        return found["sayso_halted",], found["sayso_held_threads",]

    async with operated(shop(), tmp_path) as bot:
        await halting.halt(bot.runtime, ADMIN, "An incident", settle=0)
        await bot.ask("give $5")
        assert await gauges() == (1, 1)
        await halting.lift(bot.runtime, ADMIN)
        assert await gauges() == (0, 0)


async def test_the_oldest_due_thread_ages_until_a_worker_takes_it(tmp_path):
    async with operated(shop(), tmp_path) as bot:
        bot.runtime.hint = lambda thread_id: None
        await bot.ask("hello", settle=False)
        bot.runtime.stopping = True
        await bot.settle(600)
        assert 600 <= (await scrape(bot))["sayso_oldest_due_seconds",] < 780

        bot.runtime.stopping = False
        await bot.settle()
        assert (await scrape(bot))["sayso_oldest_due_seconds",] == 0


async def test_calls_side_by_side_count_once_each_and_an_invented_tool_is_no_label(tmp_path):
    def brain(messages):
        calls = [Call("lookup", order="A1"), Call("lookup", order="A2"), Call("invented")]
        return "Done" if messages[-1].role == "tool" else calls

    async with operated(shop(), tmp_path, brain=brain) as bot:
        await bot.ask("look")
        found = await scrape(bot)
    calls = {key[1:]: value for key, value in found.items() if key[0] == "sayso_tool_calls_total"}
    assert calls == {("ok", "lookup"): 2}


async def test_a_failed_call_and_its_fallback_are_counted_by_model(tmp_path):
    async with operated(shop(), tmp_path, SAYSO_FALLBACK_MODEL="spare") as bot:
        bot.model.fail(503, "Overloaded")
        await bot.ask("hello")
        await bot.settle(5)
        found = await scrape(bot)
    assert found["sayso_model_calls_total", "gpt-4o", "outage"] == 1
    assert found["sayso_steps_total", "outage", "model"] == 1
    assert found["sayso_model_calls_total", "spare", "ok"] == 1


async def test_a_model_call_that_is_stopped_counts_as_cancelled(tmp_path):
    thinking = asyncio.Event()

    async def brain(messages):
        thinking.set()
        await asyncio.Future()

    async with operated(shop(), tmp_path, brain=brain) as bot:
        thread_id = await bot.ask("hello", settle=False)
        await thinking.wait()
        await operations.cancel(bot.runtime, thread_id, ADMIN)
        await bot.settle()
        assert (await scrape(bot))["sayso_model_calls_total", "gpt-4o", "cancelled"] == 1


async def test_a_scrape_says_that_the_store_is_down(tmp_path, redis_server):
    async with operated(shop(), tmp_path, REDIS_URL=redis_server.url) as bot:
        await bot.ask("hello")
        assert (await scrape(bot))["sayso_threads", "done"] == 1
        redis_server.kill()
        found = await scrape(bot)
    assert (found["sayso_store_up",], found["sayso_model_calls_total", "gpt-4o", "ok"]) == (0, 1)
    assert ("sayso_threads", "done") not in found


async def test_only_the_admin_token_opens_the_metrics(tmp_path):
    async with operated(shop(), tmp_path) as bot:
        for headers in NOT_AS_ADMIN:
            assert (await bot.call("GET", "/metrics", headers=headers)).status == 401


async def test_with_nothing_set_up_the_metrics_are_closed_and_no_step_is_observed(tmp_path):
    async with operated(shop(), tmp_path, SAYSO_ADMIN_TOKEN="") as bot:
        for headers in (AS_ADMIN, {"Authorization": "Bearer "}):
            assert (await bot.call("GET", "/metrics", headers=headers)).status == 401
        assert not isinstance(bot.runtime.observe, Observer)
