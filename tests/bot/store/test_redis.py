import asyncio

import pytest

from sayso.store.damage import Damaged
from sayso.store.protocol import StoreUnavailable
from sayso.store.redis import RedisStore
from tests.bot.store.test_contract import DAY, T, at, event
from tests.support.redis_server import RedisServer


async def test_it_outlasts_a_restart_which_forgets_the_scripts(redis_server):
    store = RedisStore(redis_server.url + "?protocol=3&legacy_responses=false")
    await store.append(T, [event("a")])
    redis_server.kill()
    with pytest.raises(StoreUnavailable):
        await store.append(T, [event("b")])
    redis_server.start()
    assert await store.append(T, [event("b")], expect=1) == "written"
    assert await store.due(at(0), limit=9) == [(T, at(0).timestamp())]
    await store.close()


@pytest.mark.parametrize(("length", "bytes_each"), [(24, 14), (100, 12), (500, 10), (2000, 30)])
async def test_the_ids_of_a_log_take_little_room(redis_server, length, bytes_each):
    store, client = RedisStore(redis_server.url), redis_server.client
    await store.append(T, [event(str(n)) for n in range(length)])
    used = sum(client.memory_usage(key, samples=0) for key in client.scan_iter("*ids:*"))
    assert 0 < used <= length * bytes_each
    await store.close()


async def test_the_entries_of_a_tally_take_little_room(redis_server):
    store, client = RedisStore(redis_server.url), redis_server.client
    for n in range(100):
        await store.count("day", str(n), {"all": 1}, keep=DAY)
    [entries] = client.keys("*:tallied:*")
    assert client.memory_usage(entries, samples=0) <= 100 * 12
    await store.close()


async def test_a_full_redis_refuses_the_whole_write(redis_server):
    store = RedisStore(redis_server.url)
    redis_server.client.config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="memory"):
        await store.append(T, [event("a")])
    assert redis_server.client.keys() == []
    await store.close()


async def test_a_threads_keys_share_a_cluster_slot(redis_server):
    store = RedisStore(redis_server.url)
    await store.append(T, [event("a")])
    await store.lease(T, "w", now=at(0), until=at(1))
    await store.label(T, ["open"], at=at(0))
    await store.put(T, "text", key="file")
    assert len({key.partition(b"}")[0] for key in redis_server.client.keys("*")}) == 1
    await store.close()


async def test_a_write_counts_only_once_the_replicas_have_it(redis_server, tmp_path):
    redis_server.client.config_set("repl-diskless-sync-delay", 0)
    store = RedisStore(redis_server.url, replicas=1)
    with pytest.raises(StoreUnavailable, match="0 replicas"):
        await store.append(T, [event("a")])
    with pytest.raises(StoreUnavailable, match="0 replicas"):
        await store.read(T)
    with RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(redis_server.port)) as replica:
        assert redis_server.client.wait(1, 4000) == 1
        assert await store.append(T, [event("a")]) == "duplicate"
        assert await store.append(T, [event("b")]) == "written"
        assert [stored.id for stored in await store.read(T)] == ["a", "b"]
        assert replica.client.llen(replica.client.keys("*:log:*")[0]) == 2
        redis_server.client.config_set("maxmemory", 1)
        assert await store.erase(T, expect=len(await store.read(T)), keep=DAY)
    await store.close()


async def test_a_full_redis_keeps_a_threads_labels_and_can_still_erase_it(redis_server):
    store = RedisStore(redis_server.url)
    await store.append(T, [event("a")])
    await store.label(T, ["open"], at=at(0))
    redis_server.client.config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="memory"):
        await store.label(T, ["done"], at=at(1))
    assert await store.count_labelled("open") == 1
    assert await store.erase(T, expect=1, keep=DAY)
    assert await store.append(T, [event("a")]) == "duplicate"
    await store.close()


async def test_commands_at_once_share_a_round_trip_and_one_refusal_spoils_no_other(redis_server):
    store, client = RedisStore(redis_server.url), redis_server.client
    await store.append(T, [event("a")])
    client.set(client.keys("*:log:*")[0], "not a list")
    client.config_resetstat()
    threads = [T, *(f"a:b:{n}" for n in range(20))]
    spoilt, *rest = await asyncio.gather(
        *(store.append(t, [event("b")]) for t in threads), return_exceptions=True
    )
    assert (type(spoilt), set(rest)) == (Damaged, {"written"})
    assert client.info("stats")["total_reads_processed"] <= 4  # One asks which key is spoilt.
    await store.close()


async def test_a_reply_that_comes_too_late_is_not_taken_for_the_next_one(redis_server):
    store = RedisStore(f"{redis_server.url}?socket_timeout=0.2")
    await store.append(T, [event("a")])
    redis_server.client.client_pause(60_000, all=False)
    with pytest.raises(StoreUnavailable, match="did not answer in time"):
        await store.append(T, [event("b")], expect=0)
    redis_server.client.client_unpause()
    assert await store.length(T) == 1
    await store.close()
