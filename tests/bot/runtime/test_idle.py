"""What an idle deployment asks of its store. The sweep is the clock: two of them stand for a second."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import dispatch
from sayso.core.people import Person
from sayso.runtime import halting, worker
from sayso.store.batching import Batcher
from sayso.store.redis import RedisStore, edges
from sayso.testing.channel import THREAD
from tests.bot.runtime.test_worker import ask, runtime_on
from tests.bot.store.test_contract import T, at, event
from tests.support.live import live
from tests.support.shop import shop

MOST_IN_A_SWEEP = 5 * worker.SWEEP_SECONDS


@asynccontextmanager
async def sweeping(runtime, monkeypatch):
    """Yield a function that lets a worker make so many sweeps, and finish what they start."""
    own, allowed, due = worker.Worker(runtime), asyncio.Queue(), runtime.store.due

    async def when_allowed(now, *, limit):
        await allowed.get()
        found = await due(runtime.now(), limit=limit)
        allowed.task_done()
        return found

    async def sweeps(count):
        for _ in range(count):
            allowed.put_nowait(None)
            await allowed.join()
            await own.idle()

    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0)
    monkeypatch.setattr(runtime.store, "due", when_allowed)
    task = asyncio.create_task(own.sweep_forever())
    try:
        yield sweeps
    finally:
        task.cancel()


async def test_an_idle_minute_takes_little_over_a_command_a_sweep_and_a_timer_fires_in_the_next(
    store, monkeypatch
):
    commands, submit = [], Batcher.submit
    runtime, later = runtime_on(store, []), datetime.now(UTC) + timedelta(days=1)
    await ask(runtime)
    await store.lease(THREAD.id, "other", now=later, until=later)
    await store.release(THREAD.id, "other", seen=None, wake_at=later)
    async with sweeping(runtime, monkeypatch) as sweeps:
        await sweeps(1)
        monkeypatch.setattr(Batcher, "submit", lambda self, job: commands.append(job) or submit(self, job))
        await sweeps(120)
        assert 120 <= len(commands) <= 160
        assert await store.length(THREAD.id) == 1
        runtime.now = lambda: later
        await sweeps(1)
    assert await store.length(THREAD.id) > 1


@pytest.mark.parametrize("held_by_the_dead", [False, True])
async def test_a_held_thread_goes_on_after_a_lift(store, monkeypatch, held_by_the_dead):
    given, operator = [], Person(id="U2")
    runtime = runtime_on(store, given)
    async with sweeping(runtime, monkeypatch) as sweeps:
        await sweeps(2)
        await halting.halt(runtime, operator, "a drill", settle=0)
        await ask(runtime)
        if held_by_the_dead:
            (dead := worker.Worker(runtime)).offer(THREAD.id)
            await dead.idle()
        await sweeps(5)
        assert given == []
        await halting.lift(runtime, operator)
        await sweeps(120 if held_by_the_dead else 2)
    assert given == [5]


async def test_what_another_process_writes_to_redis_is_seen_at_the_next_poll(redis_server, monkeypatch):
    ours, theirs, since = RedisStore(redis_server.url), RedisStore(redis_server.url), ("", at(0).timestamp())

    async def seen():
        return len(await ours.due(at(10), limit=9)), len(
            await ours.written(limit=9, after=since, oldest_first=True)
        )

    assert await seen() == (0, 0)
    await theirs.append(T, [event("a")])
    assert await seen() == (1, 1)
    for until, due in ((99, 0), (5, 1), (99, 0)):
        await theirs.lease(T, "w", now=at(0), until=at(until))
        assert await seen() == (due, 1)
    await theirs.release(T, "w", seen=None, wake_at=at(10))
    assert await seen() == (1, 1)
    await theirs.erase(T, expect=None, keep=timedelta(days=1))
    assert await seen() == (0, 0)

    redis_server.client.zadd("sayso:{s3}:due", {"an:earlier:release": 0})
    monkeypatch.setattr(edges, "_TRUSTED_SECONDS", 0)
    assert await seen() == (1, 0)
    await asyncio.gather(ours.close(), theirs.close())


async def test_a_web_and_a_worker_process_send_redis_under_five_commands_a_second(
    redis_server, slack, model, tmp_path
):
    """By the server's own count, which takes in Docket's commands and those inside scripts."""
    env, counts = {"REDIS_URL": redis_server.url}, []

    async with AsyncExitStack() as stack:
        web, working = [
            await stack.enter_async_context(live(shop(), slack, model, tmp_path, **env)) for _ in "ab"
        ]
        due = working.runtime.store.due

        async def counting(*arguments, **options):
            counts.append(redis_server.client.info("stats")["total_commands_processed"] - len(counts))
            return await due(*arguments, **options)

        working.runtime.store.due = counting
        await stack.enter_async_context(dispatch(web.runtime, Settings.read(env), None))
        await stack.enter_async_context(dispatch(working.runtime, Settings.read(env), working.worker))

        def has_settled():
            return len(counts) > 5 and all(b - a < MOST_IN_A_SWEEP for a, b in pairwise(counts[-6:]))

        await slack.until(lambda: has_settled() or len(counts) > 40, 120)
        assert has_settled(), counts
