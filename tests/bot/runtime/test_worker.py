"""Several workers on one real store."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sayso import Agent, Bot, tool
from sayso.core import events
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.models.protocol import Reply
from sayso.runtime.journal import Journal
from sayso.runtime.limits import Limits
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store import redis
from sayso.store.protocol import StoreUnavailable
from sayso.store.threads import current
from sayso.testing.channel import THREAD, Channel
from sayso.testing.script import Call, ScriptedModel
from tests.support.shop import SMALL, shop


def runtime_on(store, given):
    return Runtime(
        bot=Bot(shop(given.append)),
        model_for=lambda agent: ScriptedModel(lambda seen: SMALL if len(seen) == 1 else "Done.", None),
        store=store,
        limits=Limits(),
        redact=str,
        adapters={"test": Channel()},
    )


async def ask(runtime, thread_id=THREAD.id):
    await runtime.receive(thread_id, MessageReceived(author=Person(id="U1", is_member=True), text="5 please"))


async def test_claims_hold_even_when_every_worker_believes_it_has_the_lease(store, monkeypatch):
    async def always(*arguments, **options):
        return "taken"

    monkeypatch.setattr(store, "lease", always)
    given = []
    runtimes = [runtime_on(store, given) for _ in range(4)]
    workers = [Worker(runtime) for runtime in runtimes]
    await ask(runtimes[0])
    for worker in workers:
        worker.offer(THREAD.id)
    await asyncio.gather(*(worker.idle() for worker in workers))
    assert given == [5]


async def test_lost_replies_from_the_store_repeat_nothing(store, monkeypatch):
    append, heard = store.append, set()

    async def lossy(thread_id, events, **options):
        answer = await append(thread_id, events, **options)
        if events[0].id not in heard:
            heard.add(events[0].id)
            raise StoreUnavailable("The reply was lost.")
        return answer

    given = []
    runtime = runtime_on(store, given)
    await ask(runtime)
    monkeypatch.setattr(store, "append", lossy)
    monkeypatch.setattr("sayso.runtime.runtime._STORE_RETRY_SECONDS", 0)
    worker = Worker(runtime)
    await worker.sweep()
    await worker.idle()
    assert (given, (await current(store, THREAD.id)).status, await store.length(THREAD.id)) == (
        [5],
        "done",
        10,
    )


async def test_a_thread_from_a_newer_release_is_postponed_and_the_others_go_on(store, monkeypatch, caplog):
    given = []
    runtime = runtime_on(store, given)
    with monkeypatch.context() as newer:
        newer.setattr("sayso.store.backend.dump", lambda event: events.dump(event).replace('"v":1', '"v":2'))
        await ask(runtime, "test:chat:newer")
    await ask(runtime)
    worker = Worker(runtime)
    await worker.sweep()
    await worker.idle()
    ((thread_id, due),) = await store.due(datetime.now(UTC) + timedelta(days=1), limit=9)
    assert (given, thread_id, await store.length(thread_id)) == ([5], "test:chat:newer", 1)
    assert due > (await current(store, THREAD.id)).at.timestamp()
    assert "postponed for 1 s. This release cannot read event 1" in caplog.text


async def test_a_log_that_has_lost_its_end_is_folded_again(redis_server, caplog):
    store, given = redis.RedisStore(redis_server.url), []
    runtime = runtime_on(store, given)

    async def forgetful(post):
        redis_server.client.ltrim(redis_server.client.keys("*:log:*")[0], 0, 1)
        return ""

    runtime.adapters["test"].send = forgetful
    await ask(runtime)
    worker = Worker(runtime)
    await worker.sweep()
    await worker.idle()
    assert "lost the end of this log" in caplog.text
    assert (await current(store, THREAD.id)).model_is_due
    await store.close()


async def test_a_claim_that_has_been_overtaken_is_not_acted_on(store, monkeypatch):
    append, given = store.append, []
    runtime = runtime_on(store, given)

    async def stalling(thread_id, written, **options):
        answer = await append(thread_id, written, **options)
        if isinstance(written[0], events.ToolStarted):
            await append(thread_id, [runtime.stamp(events.WorkerLost())])
        return answer

    await ask(runtime)
    monkeypatch.setattr(store, "append", stalling)
    worker = Worker(runtime)
    await worker.sweep()
    await worker.idle()
    assert (given, (await current(store, THREAD.id)).approvals.open) == ([], ())


async def test_a_lease_that_lapsed_in_a_store_outage_is_left_to_its_holder_for_a_while(store):
    runtime, start = runtime_on(store, []), datetime.now(UTC)
    await ask(runtime)
    await store.lease(THREAD.id, "holder", now=start, until=start)
    runtime.store_failed_at = start
    runtime.now = lambda: start + timedelta(seconds=1)
    assert await Journal(runtime, THREAD.id).lease.take() == "refused"
    runtime.now = lambda: start + timedelta(seconds=runtime.limits.lease)
    assert await Journal(runtime, THREAD.id).lease.take() == "inherited"


async def test_a_read_that_blocks_its_process_past_the_lease_counts_when_it_returns(store):
    starts, clock = [], [datetime.now(UTC)]

    @tool(read_only=True)
    async def report() -> str:
        """While it blocks, the lease runs out, and another worker takes the call over and starts it."""
        starts.append(clock[0])
        clock[0] += timedelta(seconds=60)
        (call,) = (await current(store, THREAD.id)).calls.open
        await runtime.record(THREAD.id, events.WorkerLost(), call.attempt.model_copy(update={"id": ""}))
        return "ready"

    runtime = replace(
        runtime_on(store, []),
        bot=Bot(Agent("a", tools=[report])),
        model_for=lambda agent: ScriptedModel(
            lambda seen: Call("report") if len(seen) == 1 else seen[-1].text.splitlines()[-1], None
        ),
        now=lambda: clock[0],
    )
    await ask(runtime)
    worker = Worker(runtime)
    await worker.sweep()
    await worker.idle()
    assert (len(starts), (await current(store, THREAD.id)).runs.current.answer) == (1, "ready")


@pytest.mark.parametrize(("crashes", "at_once"), [(2, 20), (3, 8), (4, 1)])
async def test_threads_that_were_there_at_crashes_still_run_side_by_side(store, crashes, at_once):
    runtime, answer, asking = runtime_on(store, []), asyncio.Event(), []

    async def slow(request):
        asking.append(request)
        await answer.wait()
        return Reply(text="Done.")

    runtime.agent("shop").model.reply = slow
    names = [f"test:chat:{number}" for number in range(20)]
    for name in names:
        await ask(runtime, name)
        admitted = events.Admitted(of=1, person=Person(id="U1", is_member=True))
        await runtime.record(name, admitted, *[events.WorkerLost()] * crashes)
    worker = Worker(runtime)
    await worker.sweep()
    while len(asking) < at_once or len(worker._visits) > at_once:
        await asyncio.sleep(0.01)
    assert len(asking) == at_once
    answer.set()
    await worker.idle()
    while await worker.sweep():
        await worker.idle()
    assert {(await current(store, name)).status for name in names} == {"done"}


async def test_a_worker_that_stops_waits_for_a_side_effect_that_is_past_its_timeout(store):
    finish = asyncio.Event()

    @tool(approval=False, timeout=0.01)
    async def coupon(amount: float) -> str:
        await finish.wait()
        return "given"

    runtime = replace(runtime_on(store, []), bot=Bot(Agent("a", tools=[coupon])))
    start = datetime.now(UTC)
    runtime.now = lambda: start  # Or a slow claim would use up the timeout.
    await ask(runtime)
    worker = Worker(runtime)
    await worker.sweep()
    await worker.idle()
    assert (await current(store, THREAD.id)).approvals.open[0].request.kind == "doubt"
    stopping = asyncio.create_task(worker.drain())
    await asyncio.wait([stopping], timeout=0.05)
    assert not stopping.done()
    finish.set()
    await stopping
    assert [call.outcome.text for call in (await current(store, THREAD.id)).calls.by_id.values()] == ["given"]
