"""A compressed log is smaller, and in every other way the same."""

import pytest

from sayso.core.events import UnreadableEvent, WorkerLost
from sayso.runtime.operations import write_thread
from sayso.runtime.worker import Worker
from sayso.store.backend import CHUNK_SIZE
from sayso.store.protocol import StoreUnavailable
from sayso.store.threads import current
from sayso.testing.channel import THREAD
from tests.bot.runtime.test_worker import ask, runtime_on
from tests.bot.store.test_contract import DAY, T, event

LENGTH = 2 * CHUNK_SIZE + 5


@pytest.fixture
async def log(store):
    await store.append(T, [event(f"line\n{n}\u2028") for n in range(LENGTH)])
    return await store.read(T)


async def size(store, thread_id=T):
    return sum(map(len, await store.records(thread_id, 0, None)))


async def test_every_part_of_it_reads_the_same(store, log):
    before = await size(store)
    for _ in range(2):
        await store.compress(T)
    assert await size(store) < before / 3
    edges = [0, 1, CHUNK_SIZE - 1, CHUNK_SIZE, CHUNK_SIZE + 1, 2 * CHUNK_SIZE, LENGTH - 1, LENGTH, LENGTH + 1]
    for after in edges:
        for limit in (None, *edges):
            assert await store.read(T, after=after, limit=limit) == log[after:][:limit]


async def test_it_keeps_its_length_and_its_ids(store, log):
    await store.compress(T)
    assert await store.append(T, [log[3]]) == "duplicate"
    assert await store.append(T, [event("next")], expect=LENGTH) == "written"
    assert await store.erase(T, expect=LENGTH + 1, keep=DAY)
    assert await store.append(T, [log[3]]) == "duplicate"


async def test_compressing_does_not_bring_back_what_is_erased_beside_it(store, log, monkeypatch):
    swap_records, newer = store.swap_records, [event(f"newer {n}") for n in range(CHUNK_SIZE)]

    async def erased_first(*swap):
        if await store.erase(T, expect=LENGTH, keep=DAY):
            await store.append(T, newer)
        return await swap_records(*swap)

    monkeypatch.setattr(store, "swap_records", erased_first)
    await store.compress(T)
    assert [found.id for found in await store.read(T)] == [each.id for each in newer]


async def test_a_damaged_chunk_says_so(store, log):
    await store.compress(T)
    [packed] = await store.records(T, CHUNK_SIZE - 1, 1)
    await store.swap_records(T, CHUNK_SIZE - 1, [packed], [packed[:-8]])
    with pytest.raises(UnreadableEvent, match="restore it from a backup"):
        await store.read(T)


async def test_a_worker_compresses_a_long_thread_and_makes_up_for_a_failure(store, monkeypatch):
    async def down(thread_id):
        raise StoreUnavailable("full")

    async def talk_past(length):
        while await store.length(THREAD.id) < length:
            await ask(runtime)
            await worker.sweep()
            await worker.idle()
        return (await store.records(THREAD.id, 0, None)).count("")

    runtime = runtime_on(store, [])
    worker = Worker(runtime)
    with monkeypatch.context() as failing:
        failing.setattr(store, "compress", down)
        assert await talk_past(CHUNK_SIZE) == 0
    assert await talk_past(2 * CHUNK_SIZE) == 2 * (CHUNK_SIZE - 1)
    assert (await current(store, THREAD.id)).status == "done"


async def test_an_imported_or_forked_log_is_compressed_though_no_worker_comes(store):
    log = [WorkerLost(id=str(n)) for n in range(LENGTH)]
    assert await write_thread(store, THREAD.id, log, {}) == "written"
    assert (await store.records(THREAD.id, 0, None)).count("") == 2 * (CHUNK_SIZE - 1)
    assert [found.id for found in await store.read(THREAD.id)] == [each.id for each in log]
