"""What every store must do."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.store.redis.connection import shard_of

T = "slack:C{1}:1.5"
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
DAY = timedelta(days=1)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def event(name, seconds=0):
    return MessageReceived(id=name, at=at(seconds), author=Person(id="U1"), text=f"{name} ✓\0")


async def due(store, seconds):
    return [thread_id for thread_id, _ in await store.due(at(seconds), limit=100)]


async def test_events_come_back_whole_and_in_order(store):
    assert await store.append(T, [event("a"), event("b")]) == "written"
    assert await store.append(T, [event("c")]) == "written"
    expected = [event(name).model_copy(update={"seq": seq}) for seq, name in enumerate("abc", 1)]
    assert await store.read(T) == expected
    assert await store.read(T, after=2) == expected[2:]
    assert (await store.length(T), await store.length("a:b:c"), await store.read("a:b:c")) == (3, 0, [])


async def test_a_repeated_id_is_a_duplicate_even_with_a_stale_expectation(store):
    await store.append(T, [event("a")], expect=0)
    assert await store.append(T, [event("a")], expect=0) == "duplicate"
    assert await store.append("a:b:c", [event("a")]) == "written"
    assert await store.length(T) == 1


async def test_a_conflict_writes_nothing(store):
    await store.append(T, [event("a")])
    assert await store.append(T, [event("b"), event("c")], expect=0) == "conflict"
    assert await store.append(T, [event("b")], expect=1) == "written"
    assert await store.length(T) == 2


async def test_one_of_many_simultaneous_claims_wins(store):
    answers = await asyncio.gather(*(store.append(T, [event(str(n))], expect=0) for n in range(40)))
    assert sorted(answers) == ["conflict"] * 39 + ["written"]


async def test_an_append_brings_a_waiting_thread_forward(store):
    await store.append(T, [event("a")])
    await store.lease(T, "w", now=at(0), until=at(15))
    await store.release(T, "w", seen=1, wake_at=at(1000))
    assert (await due(store, 999), await due(store, 1000)) == ([], [T])
    await store.append(T, [event("b", 20)])
    assert await due(store, 20) == [T]


async def test_a_thread_is_released_only_at_the_event_that_was_read(store):
    await store.append(T, [event("a")])
    await store.lease(T, "w", now=at(0), until=at(15))
    await store.append(T, [event("b", 1)])
    assert await due(store, 2) == []
    assert not await store.release(T, "w", seen=1, wake_at=None)
    assert await store.release(T, "w", seen=2, wake_at=None)
    assert await due(store, 10**6) == []


async def test_a_lease_excludes_others_until_it_runs_out(store):
    assert await store.lease(T, "w", now=at(0), until=at(15)) == "refused"
    await store.append(T, [event("a")])
    assert await store.lease(T, "w", now=at(0), until=at(15)) == "taken"
    assert await store.lease(T, "w", now=at(5), until=at(20)) == "renewed"
    assert await store.lease(T, "x", now=at(19), until=at(34)) == "refused"
    assert await due(store, 20) == [T]
    assert await store.lease(T, "x", now=at(20), until=at(35)) == "inherited"
    await store.release(T, "w", seen=None, wake_at=None)
    assert await due(store, 35) == [T], "the old owner's release must change nothing"


async def test_threads_are_listed_by_age(store):
    ids = [f"slack:C1:{n}" for n in range(40)]
    for seconds, thread_id in enumerate(ids):
        await store.append(thread_id, [event("a", seconds)])
    assert await store.threads(limit=5) == ids[:-6:-1]
    assert [thread_id for thread_id, _ in await store.due(at(100), limit=5)] == ids[:5]


async def test_an_entry_is_counted_once(store):
    for entry in ("a", "a", "b"):
        totals = await store.count("day", entry, {"all": 0.1, entry: 1e-7}, keep=timedelta(days=1))
    assert totals == pytest.approx([0.2, 1e-7])
    assert await store.totals("day", ["all", "a", "c"]) == pytest.approx([0.2, 1e-7, 0])
    assert await store.totals("other day", ["all"]) == [0]


async def test_values(store):
    await store.put("k", "old")
    await store.put("k", "né")
    assert (await store.get("k"), await store.get("other")) == ("né", None)


async def test_a_job_that_is_held_for_no_time_is_left_free(store):
    turns = [("asker", 0), ("a", 60), ("asker", 0), ("a", 0), ("b", 60)]
    held = [await store.hold("job", owner, seconds=seconds) for owner, seconds in turns]
    assert held == [True, True, False, True, True]


async def test_a_job_has_one_holder_until_it_lapses(store):
    assert [await store.hold("job", owner, seconds=60) for owner in "aab"] == [True, True, False]
    await store.hold("job", "a", seconds=0.001)
    async with asyncio.timeout(10):
        while not await store.hold("job", "b", seconds=60):
            pass
    assert not await store.hold("job", "a", seconds=60)


async def test_a_log_is_read_in_pages(store):
    await store.append(T, [event(name) for name in "abcd"])
    assert [(found.seq, found.id) for found in await store.read(T, after=1, limit=2)] == [(2, "b"), (3, "c")]
    assert await store.read(T, limit=0) == []


@pytest.mark.parametrize("oldest_first", [False, True])
async def test_pages_neither_skip_nor_repeat_among_equal_times(store, oldest_first):
    times = {f"slack:é{{:{n}": at([0.000001, 0.1, -2e9][n % 3]) for n in range(40)}
    for thread_id, time in times.items():
        await store.append(thread_id, [event("a", 5)])
        await store.append(thread_id, [event("b").model_copy(update={"at": time})])
        await store.label(thread_id, ["open"], at=time)
    rows = [(thread_id, time.timestamp()) for thread_id, time in times.items()]
    for page in (store.written, partial(store.labelled, "open")):
        found = await page(limit=7, oldest_first=oldest_first)
        while more := await page(limit=7, after=found[-1], oldest_first=oldest_first):
            found += more
        assert found == sorted(rows, key=lambda row: row[::-1], reverse=not oldest_first)


@pytest.mark.parametrize("oldest_first", [False, True])
async def test_threads_are_paged_by_several_labels(store, oldest_first):
    # They are in one of Redis's shards, so that its script takes several rounds.
    names = [name for n in range(8000) if shard_of(name := f"a:é#:{n}") == shard_of(T)][:450]
    factors = {"all": 1, "even": 2, "rare:7": 7}
    await asyncio.gather(
        *(
            store.label(name, [label for label, factor in factors.items() if n % factor == 0], at=at(n % 3))
            for n, name in enumerate(names)
        )
    )
    page, found = partial(store.labelled, *factors, limit=5, oldest_first=oldest_first), []
    while more := await page(after=found[-1] if found else None):
        assert len(more) <= 5
        found += more
    rows = [(name, at(n % 3).timestamp()) for n, name in enumerate(names) if n % 14 == 0]
    assert found == sorted(rows, key=lambda row: row[::-1], reverse=not oldest_first)
    assert len(await store.labelled("all", "even", limit=999)) == 225
    assert await store.labelled("all", "none", "even", limit=5) == []


async def test_labels_are_replaced_together(store):
    await store.label(T, ["status:waiting", "awaits:@sre", "awaits:@sre"], at=at(0))
    await store.label("a:b:c", ["awaits:@sre-leads"], at=at(0))
    await store.label(T, ["status:done", "awaits:@sre"], at=at(1))
    assert await store.labelled("awaits:@sre", limit=9) == [(T, at(1).timestamp())]
    assert [await store.count_labelled(f"status:{name}") for name in ("waiting", "done", "")] == [0, 1, 0]
    await store.label(T, [], at=at(2))
    assert await store.count_labelled("status:done") == 0


async def test_a_worker_that_has_lost_its_lease_changes_no_label(store):
    await store.append(T, [event("a")])
    await store.lease(T, "stalled", now=at(0), until=at(15))
    await store.lease(T, "next", now=at(15), until=at(30))
    for owner, label in [("next", "held"), ("stalled", "stale")]:
        await store.label(T, [label], at=at(15), owner=owner)
    await store.release(T, "next", seen=1, wake_at=None)
    await store.label(T, ["stale"], at=at(16), owner="stalled")
    assert [await store.count_labelled(label) for label in ("held", "stale")] == [1, 0]


async def test_shelves(store):
    for shelf in ("memory:person:U1", "memory:person:*", "memory:team", T):
        await store.put(shelf, "né\n\0", key="tea\n")
    await store.put(T, "", key="empty")
    await store.put("memory:person:U1", None, key="tea\n")
    assert await store.shelf(T) == {"empty": "", "tea\n": "né\n\0"}
    assert (await store.get(T, key="empty"), await store.get(T, key="other"), await store.get(T)) == (
        "",
        None,
        None,
    )
    assert await store.shelves("memory:person:") == ["memory:person:*"]
    assert await store.shelves("mem") == ["memory:person:*", "memory:team"]


async def test_values_are_listed_and_deleted(store):
    for key in ("cron:a", "cron:b", "cron:[c]", "other"):
        await store.put(key, "aes1:")
    await store.put("cron:a", None)
    assert (await store.keys("cron:"), await store.keys("cron:[")) == (
        ["cron:[c]", "cron:b"],
        ["cron:[c]"],
    )
    assert (await store.get("cron:a"), await store.get("other")) == (None, "aes1:")


async def test_erasing_removes_one_thread_from_everywhere(store):
    for thread_id in (T, "a:b:c"):
        await store.append(thread_id, [event("a")])
        await store.label(thread_id, ["open"], at=at(0))
        await store.put(thread_id, "text", key="file")
    assert await store.erase(T, expect=1, keep=DAY)
    assert (await store.read(T), await store.length(T), await store.shelves("")) == ([], 0, ["a:b:c"])
    assert await store.threads(limit=9) == await due(store, 0) == ["a:b:c"]
    assert await store.count_labelled("open") == 1


async def test_a_thread_that_moved_on_or_is_held_is_not_erased(store):
    await store.append(T, [event("a"), event("b")])
    assert not await store.erase(T, expect=1, keep=DAY)
    now = datetime.now(UTC)
    await store.lease(T, "w", now=now, until=now + DAY)
    assert not await store.erase(T, expect=None, keep=DAY)
    assert await store.length(T) == 2
    await store.lease(T, "w", now=now, until=now - DAY)
    assert await store.erase(T, expect=None, keep=DAY), "a dead worker must not stand in the way"


async def test_a_tombstone_drops_redeliveries_but_not_new_events(store):
    await store.append(T, [event("a"), event("b")])
    await store.erase(T, expect=None, keep=DAY)
    assert (await store.append(T, [event("b")]), await store.threads(limit=9)) == ("duplicate", [])
    assert await store.append(T, [event("c")], expect=0) == "written"
    assert [found.seq for found in await store.read(T)] == [1]
    await store.erase(T, expect=1, keep=DAY)
    assert [await store.append(T, [event(name)]) for name in "ac"] == ["duplicate"] * 2


async def test_a_tombstone_lapses(store):
    await store.append(T, [event("a")])
    await store.erase(T, expect=None, keep=timedelta(milliseconds=1))
    async with asyncio.timeout(10):
        while await store.append(T, [event("a")]) == "duplicate":
            pass
    assert await store.length(T) == 1


async def test_each_id_of_a_long_log_is_known_even_after_it_is_erased(store):
    log = [event(str(n)) for n in range(800)]
    await store.append(T, log)
    for _ in range(2):
        assert set(await asyncio.gather(*(store.append(T, [each]) for each in log))) == {"duplicate"}
        await store.erase(T, expect=None, keep=DAY)
    assert await store.append(T, [event("800")]) == "written"
