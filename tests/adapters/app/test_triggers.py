import asyncio
import json
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from sayso import Agent, Bot, Schedule
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import Scheduler
from sayso.adapters.app.wiring import open_runtime
from sayso.adapters.cli import schedules as commands
from sayso.errors import SetupError
from sayso.runtime.limits import Limits
from sayso.runtime.runtime import Runtime
from sayso.store.sqlite import SqliteStore
from tests.adapters.slack.conftest import start
from tests.support.shop import shop

__all__ = ["start"]

NINE = Schedule("report", cron="0 9 * * *", prompt="Report.")


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class Process:
    def __init__(self, store, schedule=NINE):
        bot = Bot(Agent("a"), schedules=[schedule])
        self.runtime = Runtime(bot=bot, model_for=None, store=store, limits=Limits(), redact=str)
        self.scheduler = Scheduler(self.runtime)

    async def tick(self, now):
        self.runtime.now = lambda: now
        await self.scheduler.tick()


async def fired(store):
    ids = await store.threads(limit=100)
    assert [await store.length(id) for id in ids] == [1] * len(ids)
    return sorted(id.removeprefix("api:schedules:report.") for id in ids)


@pytest.fixture
async def memory():
    store = await SqliteStore.open(None)
    yield store
    await store.close()


async def test_many_workers_fire_once_and_after_downtime_catch_up_once(store):
    async def all_tick(now):
        await asyncio.gather(*(each.tick(at(now) + timedelta(seconds=n)) for n, each in enumerate(workers)))
        return await fired(store)

    workers = [Process(store) for _ in range(4)]
    assert await all_tick("2030-01-07 09:30") == []
    assert await all_tick("2030-01-08 09:00") == ["20300108T0900Z"]
    workers = [Process(store) for _ in range(4)]
    assert await all_tick("2030-01-08 09:01") == ["20300108T0900Z"]
    assert await all_tick("2031-06-01 08:00") == ["20300108T0900Z", "20310531T0900Z"]


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", "2030-03-10", ["0700"]),  # 02:30 does not exist, so it fires at 03:00.
        ("30 1 * * *", "2030-11-03", ["0530"]),  # 01:30 comes twice.
        ("0 3 * * *", "2030-03-10", ["0700"]),
        ("0 3 * * *", "2030-11-03", ["0800"]),
        ("30 * * * *", "2030-03-10", ["0430", "0530", "0630", "0730", "0830"]),
        ("30 * * * *", "2030-11-03", ["0430", "0530", "0630", "0730", "0830"]),
    ],
)
@pytest.mark.parametrize("restarting", [False, True])
async def test_across_both_clock_changes(memory, cron, day, expected, restarting):
    schedule = replace(NINE, cron=cron, timezone="America/New_York")
    process = Process(memory, schedule)
    for minutes in range(0, 300, 10):
        process = Process(memory, schedule) if restarting else process
        await process.tick(at(f"{day} 04:00") + timedelta(minutes=minutes))
    assert [name[9:13] for name in await fired(memory)] == expected


@pytest.mark.parametrize("restarting", [False, True])
@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        (["2031-01-07 12:00", "2030-01-07 12:05", "2030-01-08 09:00"], ["20300108", "20310107"]),
        # The time came while the clock was away.
        (["2031-01-07 12:00", "2030-01-08 09:30"], ["20300108", "20310107"]),
        # What fired early does not fire again.
        (
            ["2030-01-08 12:00", "2030-01-07 12:05", "2030-01-08 09:00", "2030-01-09 09:00"],
            ["20300108", "20300109"],
        ),
        (["2029-01-07 12:00", "2030-01-07 12:05", "2030-01-08 09:00"], ["20300108"]),
    ],
)
async def test_a_clock_that_jumps_and_comes_back_silences_nothing(memory, ticks, expected, restarting):
    process = Process(memory)
    for now in ["2030-01-07 12:00", *ticks]:
        process = Process(memory) if restarting else process
        await process.tick(at(now))
    assert [name[:8] for name in await fired(memory)] == expected


@pytest.mark.parametrize(
    "stored",
    ['{"cron": "0 9 * * *", "timezone": "UTC", "at": "2031-01-07T09:00:00Z", "fired": true}', '{"cro'],
)
async def test_it_goes_on_from_a_mark_that_is_ahead_or_damaged(memory, stored):
    await memory.put("schedule:report", stored)
    for now in ("2030-01-07 12:00", "2030-01-08 09:00"):
        await Process(memory).tick(at(now))
    assert await fired(memory) == ["20300108T0900Z"]


async def test_new_times_do_not_fire_for_the_past(memory):
    await Process(memory).tick(at("2030-01-07 06:00"))
    earlier = Process(memory, replace(NINE, cron="0 7 * * *"))
    await earlier.tick(at("2030-01-07 08:00"))
    assert await fired(memory) == []
    await earlier.tick(at("2030-01-08 07:00"))
    assert await fired(memory) == ["20300108T0700Z"]


async def test_a_schedule_posts_in_slack_to_the_channels_agent_and_asks_for_approval(start, slack):
    schedule = replace(NINE, cron="* * * * *", prompt="Give a $20 coupon", post_to="#support")
    from_the_shop = Bot(Agent("front"), routes={"#support": shop()}, schedules=[schedule])
    bot = await start(from_the_shop)
    await Scheduler(bot.runtime).tick()
    await bot.settle(60)
    card = await slack.until(lambda: next((m for m in slack.messages("CSUPPORT") if m.buttons), None))
    assert slack.messages("CSUPPORT", card.thread_ts)[0].shown == "Schedule report is running."
    await slack.click("ULEAD", card, "Approve")
    await slack.until(lambda: [m for m in slack.messages("CSUPPORT", card.thread_ts) if "gave 20" in m.shown])


def test_the_commands_list_and_fire(tmp_path, monkeypatch):
    def sayso(*arguments):
        return CliRunner().invoke(commands.app, [*arguments, "team:bot", "--json"], catch_exceptions=False)

    async def in_the_store(work):
        async with open_runtime(bot, settings, working=False) as runtime:
            return await work(runtime.store)

    async def a_day_passes(store):
        for now in ("2020-01-07 12:00", "2020-01-08 12:00"):
            await Process(store, *bot.schedules).tick(at(now))

    bot = Bot(Agent("a"), schedules=[replace(NINE, timezone="Asia/Tokyo")])
    settings = Settings.read({"SAYSO_DATA": str(tmp_path / "data")})
    monkeypatch.setattr(commands, "configure", lambda: settings)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "team", SimpleNamespace(bot=bot))

    (row,) = json.loads(sayso("list").stdout)
    assert (row["next"][10:], row["last"]) == ("T09:00:00+09:00", None)
    with pytest.raises(SetupError, match="No bot has run"):
        sayso("run", "report")
    asyncio.run(in_the_store(a_day_passes))
    assert json.loads(sayso("list").stdout)[0]["last"] == "2020-01-08T09:00:00+09:00"
    with pytest.raises(SetupError, match="There is no schedule reprot: this app has report"):
        sayso("run", "reprot")
    thread_id = json.loads(sayso("run", "report").stdout)["id"]
    assert [event.text for event in asyncio.run(in_the_store(lambda store: store.read(thread_id)))] == [
        "Report."
    ]
