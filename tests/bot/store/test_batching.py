"""Who goes first when a store is busy."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from sayso.core.events import MessageReceived, ModelStarted
from sayso.core.people import Person
from sayso.runtime.journal import Lease
from sayso.runtime.worker import Worker
from sayso.store.batching import BATCH_SIZE, BATCH_SIZE_WITH_URGENT, Batcher, store_priority
from sayso.store.protocol import StoreUnavailable
from sayso.testing.channel import THREAD
from tests.bot.runtime.test_worker import ask, runtime_on


class Clock:
    """Time passes only in a batch, and the process is busy for all of it unless it is `idle`."""

    now = busy = batch_seconds = 0.0
    idle = False

    def monotonic(self):
        return self.now

    def process_time(self):
        return self.busy

    def tick(self):
        self.now += self.batch_seconds
        self.busy += 0 if self.idle else self.batch_seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr("sayso.store.batching.time", clock := Clock())
    return clock


def echoing(clock, seen):
    async def run(jobs):
        seen.append(list(jobs))
        await asyncio.sleep(0)
        clock.tick()
        if "down" in jobs:
            raise StoreUnavailable("down")
        return [ValueError(job) if job == "bad" else job for job in jobs]

    return Batcher(run)


def submit_as(priority, batches, job):
    with store_priority(priority):
        return batches.submit(job)


async def batches_for(clock, **counts):
    seen = []
    batches, jobs = echoing(clock, seen), [name for name, count in counts.items() for _ in range(count)]
    assert await asyncio.gather(*(submit_as(job, batches, job) for job in jobs)) == jobs
    return [Counter(batch) for batch in seen]


async def test_what_is_urgent_goes_first_then_work_in_hand_and_last_new_work(clock):
    assert await batches_for(
        clock, new_work=BATCH_SIZE, work=BATCH_SIZE_WITH_URGENT + BATCH_SIZE + 1, urgent=50
    ) == [
        {"urgent": 50, "work": BATCH_SIZE_WITH_URGENT},
        {"work": BATCH_SIZE},
        {"work": 1, "new_work": BATCH_SIZE - 1},
        {"new_work": 1},
    ]


async def test_a_busy_process_keeps_neither_work_in_hand_nor_new_work_waiting_for_long(clock):
    clock.batch_seconds = 0.2
    assert await batches_for(clock, new_work=3, work=500) == [
        {"work": BATCH_SIZE},
        {"work": BATCH_SIZE, "new_work": 1},
        {"work": 500 - 2 * BATCH_SIZE, "new_work": 1},
        {"new_work": 1},
    ]


async def test_a_distant_store_gets_larger_batches(clock):
    clock.batch_seconds, clock.idle = 1 / 32, True
    first, second, *_ = await batches_for(clock, new_work=500)
    assert (first.total(), second.total()) == (BATCH_SIZE, BATCH_SIZE + 63)


async def test_one_asker_who_fails_or_leaves_spoils_no_other(clock):
    batches = echoing(clock, [])
    bad, gone, good = map(batches.submit, ["bad", "gone", "good"])
    gone.cancel()
    assert await good == "good"
    with pytest.raises(ValueError, match="bad"):
        await bad


async def test_an_outage_is_told_to_the_whole_queue_at_once(clock):
    seen = []
    batches = echoing(clock, seen)
    replies = [submit_as("work", batches, "down") for _ in range(5 * BATCH_SIZE)]
    failures = await asyncio.gather(*replies, return_exceptions=True)
    assert ({type(failure) for failure in failures}, len(seen)) == ({StoreUnavailable}, 1)
    assert await batches.submit("up") == "up"


async def test_a_message_is_stored_ahead_of_a_backlog_which_is_worked_off_in_order(store):
    runtime, threads = runtime_on(store, []), [f"test:chat:{n}" for n in range(4 * BATCH_SIZE)]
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
