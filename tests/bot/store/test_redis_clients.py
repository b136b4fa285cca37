import asyncio
import subprocess

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import connect_redis
from sayso.errors import SetupError
from sayso.store.protocol import StoreUnavailable
from sayso.store.redis import RedisStore
from tests.bot.store.test_contract import T, at, event
from tests.chaos.topologies import Cluster
from tests.support.programs import free_port, require


async def refusal(url):
    with pytest.raises(SetupError) as refused:
        async with connect_redis(Settings.read({}).model_copy(update={"redis_url": url})):
            pass
    return str(refused.value)


async def test_busy_callers_take_turns_with_the_others(redis_server):
    store, served = RedisStore(f"{redis_server.url}?max_connections=1"), []

    async def caller(name):
        for _ in range(3):
            await store.length(T)
            served.append(name)

    await asyncio.gather(*map(caller, "abc"))
    assert "".join(served) == "abcabcabc"
    await store.close()


async def test_the_primary_is_found_through_whichever_sentinel_answers(redis_server, tmp_path):
    port, config = free_port(), tmp_path / "sentinel.conf"
    redis_server.client.execute_command("ACL SETUSER bot on >p@ss allkeys allcommands")
    config.write_text(
        f"bind 127.0.0.1\nport {port}\nrequirepass hunter2\n"
        f"sentinel monitor main 127.0.0.1 {redis_server.port} 1\n"
    )
    url = f"redis+sentinel://bot:p%40ss@127.0.0.1:{free_port()},127.0.0.1:{port}"
    command = [require("redis-server"), config, "--sentinel"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sentinel:
        try:
            assert any(b"+monitor" in line for line in sentinel.stdout)
            store = RedisStore(f"{url}/main/3?sentinel_password=hunter2")
            assert await store.append(T, [event("a")]) == "written"
            assert list(redis_server.client.info("keyspace")) == ["db3"]
            assert "bot" in {client["user"] for client in redis_server.client.client_list()}
            await store.close()

            unknown = await refusal(f"{url}/other?sentinel_password=hunter2")
            assert ("'other'" in unknown, "hunter2" in unknown) == (True, False)
            assert "host:port/NAME" in await refusal(url)
            assert "redis+sentinel://" in await refusal(f"redis://:hunter2@127.0.0.1:{port}")
        finally:
            sentinel.kill()


async def test_a_cluster_is_one_store_and_as_safe_as_its_least_safe_node(tmp_path):
    threads = [f"{T}{number}" for number in range(200)]
    with Cluster(tmp_path) as cluster:
        await cluster.start()
        store, careful = RedisStore(f"{cluster.url}?max_connections=2"), RedisStore(cluster.url, replicas=1)
        assert set(await asyncio.gather(*(store.append(t, [event("a")]) for t in threads))) == {"written"}
        assert all(node.client.dbsize() for node in cluster.servers)
        assert {thread for thread, _ in await store.due(at(0), limit=999)} == set(threads)
        await asyncio.gather(*(store.put(thread, "text", key="file") for thread in threads[:20]))
        assert len(await store.buckets("shelf:")) == 20
        with pytest.raises(StoreUnavailable, match="0 replicas"):
            await careful.put("a mail's link", "to its thread")

        cluster.servers[-1].client.config_set("maxmemory-policy", "allkeys-lru")
        assert (await store.info())["maxmemory_policy"] == "allkeys-lru"
        assert "redis+cluster://" in await refusal(cluster.servers[0].url)
        assert "database 0" in await refusal(f"{cluster.url}/1")
        await store.close()
        await careful.close()
    assert "check REDIS_URL" in await refusal(cluster.url)
