"""Parents, children and forks: what each has spent, and what each waits for."""

import re

import pytest

from sayso import Agent, Budget
from sayso.adapters.http.console.urls import url_of
from sayso.records.history import Period
from sayso.records.reports.usage import usage
from tests.support.model_server import Call
from tests.support.operated import AS_ADMIN, operated
from tests.support.shop import shop
from tests.support.workspace import brain as shop_brain


def desk():
    clerk = shop(agent={"description": "Gives coupons."})
    manager = Agent("manager", description="Has a clerk.", tools=[clerk])
    return Agent("desk", tools=[manager], context_tokens=4000, budget=Budget(usd=99))


def brain(messages):
    """`pass manager pass shop give $20` goes down to a grandchild."""
    if messages[-1].role == "user" and (order := re.search(r"pass (\w+) (.*)", messages[-1].text)):
        return Call(order[1], task=order[2])
    return shop_brain(messages)[:40] if "chat" in messages[-1].text else shop_brain(messages)


def dollars(pattern, page):
    return [float(amount) for amount in re.findall(pattern + r"\$(\d+\.\d+)", page)]


@pytest.mark.parametrize(("model", "each"), [("gpt-4o", 0.01), ("unpriced", 0.0037)])
async def test_every_model_call_is_counted_once_wherever_spend_is_shown(tmp_path, model, each):
    async with operated(desk(), tmp_path, brain=brain, SAYSO_MODEL=model) as bot:
        bot.model.usage = (3600, 100)
        finished = await bot.ask("pass manager pass shop give $5")
        stopped = await bot.ask("pass manager pass shop give $20")
        await bot.call("POST", f"{url_of(stopped)}/cancel")
        waiting = await bot.ask("pass manager pass shop give $30")
        for number in range(5):
            long = await bot.ask(f"chat {number} " + "word " * 700, thread="long")
        assert "summarised" in [event.type for event in await bot.store.read(long)]
        idle, resumed = [
            (await bot.call("POST", f"{url_of(id)}/fork")).headers["Location"] for id in (finished, waiting)
        ]
        await bot.call("POST", f"{resumed}/resume")
        await bot.settle()

        async def page(path):
            return (await bot.call("GET", path)).said

        totals = await usage(bot.store, Period(), lambda *_: None)
        calls = sum(total.calls for total in totals)
        assert calls == len(bot.model.requests)
        spent = pytest.approx(calls * each)
        assert dollars("Last 30 days</dt><dd>", await page("/console/spend")) == [spent]
        listed = await page("/console/threads")
        assert sum(dollars('"figure wide">', listed)) == spent
        tops = [*map(url_of, (finished, stopped, waiting, long)), idle, resumed]
        costs = [dollars('id="cost">', await page(path))[0] for path in tops]
        assert sum(costs) == spent
        assert [round(cost / each) for cost in (*costs[:3], *costs[4:])] == [6, 3, 3, 0, 1]
        assert dollars("(?:own cost is|2 children) ", await page(tops[0])) == [2 * each, 4 * each]
        assert ("(nominal)" in listed) == (model == "unpriced")
        assert ("chat 0" in listed, "chat 4" in listed) == (True, False)

        response = await bot.call("GET", "/v1/threads?limit=50", headers=AS_ADMIN)
        own = [thread["own_spend"] for thread in (await response.json())["threads"]]
        assert sum(spend["steps"] for spend in own) == calls
        assert sum(spend["usd"] for spend in own) == pytest.approx(sum(total.usd for total in totals))


async def test_a_list_says_that_a_parent_waits_and_a_damaged_child_does_not_hide_its_page(tmp_path):
    async with operated(desk(), tmp_path, brain=brain) as bot:
        parent = await bot.thread(await bot.ask("pass manager pass shop give $20"))
        listed = (await bot.call("GET", "/console/threads")).said
        assert sorted(re.findall(r"Waits for a request from (\w+)", listed)) == ["manager", "shop"]
        (child,) = parent.calls.children
        await bot.store.append_texts(child, [("bad", "{")], at=parent.at, expect=None)
        assert "cannot be read, and is left out" in (await bot.call("GET", url_of(parent.id))).said
