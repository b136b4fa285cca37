"""Who goes first when a store is busy."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from sayso.core.events import MessageReceived, ModelStarted
from sayso.core.people import Person
from sayso.runtime.lease import Lease
from sayso.runtime.worker import Worker
from sayso.store.batches import ROOM, ROOM_BESIDE_URGENT, Batches, ranked
from sayso.store.protocol import StoreUnavailable
from sayso.testing.channel import THREAD
from tests.runtime.test_workers import ask, runtime_on


def echoing(seen):
    async def run(jobs):
        seen.append(list(jobs))
        await asyncio.sleep(0)
        if "down" in jobs:
            raise StoreUnavailable("down")
        return [ValueError(job) if job == "bad" else job for job in jobs]

    return Batches(run)


def ask_as(rank, batches, job):
    with ranked(rank):
        return batches.ask(job)


async def test_what_is_urgent_goes_first_and_then_the_lowest_ranks():
    seen = []
    batches, ranks = echoing(seen), range(1, 2 * ROOM)
    replies = [ask_as(rank, batches, rank) for rank in reversed(ranks)]
    assert await asyncio.gather(*(batches.ask("urgent") for _ in range(50))) == ["urgent"] * 50
    assert await asyncio.gather(*replies) == list(reversed(ranks))
    assert seen[0] == ["urgent"] * 50 + list(ranks[:ROOM_BESIDE_URGENT])
    assert seen[1] == list(ranks[ROOM_BESIDE_URGENT:][:ROOM])


async def test_one_asker_who_fails_or_leaves_spoils_no_other():
    batches = echoing([])
    bad, gone, good = map(batches.ask, ["bad", "gone", "good"])
    gone.cancel()
    assert await good == "good"
    with pytest.raises(ValueError, match="bad"):
        await bad


async def test_an_outage_is_told_to_the_whole_queue_at_once():
    seen = []
    batches = echoing(seen)
    replies = [ask_as(1, batches, "down") for _ in range(5 * ROOM)]
    failures = await asyncio.gather(*replies, return_exceptions=True)
    assert ({type(failure) for failure in failures}, len(seen)) == ({StoreUnavailable}, 1)
    assert await batches.ask("up") == "up"


async def test_a_message_is_stored_ahead_of_a_backlog_which_is_worked_off_in_order(store):
    runtime, threads = runtime_on(store, []), [f"test:chat:{n}" for n in range(4 * ROOM)]
    worker = Worker(runtime)
    for thread_id in threads:
        await runtime.receive(thread_id, MessageReceived(author=Person(id=thread_id), text="Hello"))
    for thread_id in threads:
        worker.offer(thread_id)
    await ask(runtime)
    assert threads[-1] in dict(await store.due(runtime.now(), limit=999))
    await worker.idle()
    first, last = await store.read(threads[0]), await store.read(threads[-1])
    assert first[-1].at < next(event.at for event in last if isinstance(event, ModelStarted))


async def test_a_lease_that_waited_long_for_its_turn_is_renewed_at_once(store, monkeypatch):
    runtime, times, lease = runtime_on(store, []), [datetime.now(UTC)], store.lease
    runtime.now = lambda: times[-1]
    await ask(runtime)

    async def slow(*arguments, **options):
        times.append(times[0] + timedelta(seconds=runtime.limits.lease))
        return await lease(*arguments, **options)

    monkeypatch.setattr(store, "lease", slow)
    assert await Lease(runtime, THREAD.id).take() == "taken"
    assert await Lease(runtime, THREAD.id).take() == "refused"
