"""Several workers on one real store."""

import asyncio
from datetime import UTC, datetime, timedelta

from sayso import Bot
from sayso.core import events
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.runtime.adapter import Sent
from sayso.runtime.journal import Journal
from sayso.runtime.limits import Limits
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store import redis
from sayso.store.protocol import StoreUnavailable
from sayso.store.reading import current
from sayso.testing.channel import THREAD, Channel
from sayso.testing.script import ScriptedModel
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
        newer.setattr("sayso.store.logs.dump", lambda event: events.dump(event).replace('"v":1', '"v":2'))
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

    async def forgetful(thread, delivery, content):
        redis_server.client.ltrim(redis_server.client.keys("*:log:*")[0], 0, 1)
        return Sent()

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
    assert (given, (await current(store, THREAD.id)).open_requests) == ([], ())


async def test_a_lease_that_lapsed_in_a_store_outage_is_left_to_its_holder_for_a_while(store):
    runtime, start = runtime_on(store, []), datetime.now(UTC)
    await ask(runtime)
    await store.lease(THREAD.id, "holder", now=start, until=start)
    runtime.store_failed_at = start
    runtime.now = lambda: start + timedelta(seconds=1)
    assert await Journal(runtime, THREAD.id).lease.take() == "refused"
    runtime.now = lambda: start + timedelta(seconds=runtime.limits.lease)
    assert await Journal(runtime, THREAD.id).lease.take() == "inherited"
