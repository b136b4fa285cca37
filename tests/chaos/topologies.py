"""The shapes of the store, in Redis and in Postgres. Each syncs every write to disk."""

import asyncio
import subprocess
from contextlib import ExitStack, suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.chaos.fleet import until
from tests.support.postgres_server import PgBouncer, PostgresServer
from tests.support.programs import free_port, require
from tests.support.redis_server import RedisServer

_DOWN_AFTER_MS = 2000
_OUTAGE_SECONDS = 2
_FULL_SECONDS = 5
_SLOTS = 16384


def _replication(server):
    return server.client.info("replication")


class Single(ExitStack):
    fails_over = False

    def __init__(self, folder):
        super().__init__()
        self._folder, self.servers = folder, []

    async def start(self):
        self.url = self._add().url

    @property
    def env(self):
        return {"REDIS_URL": self.url}

    def _add(self, *options):
        folder = self._folder / f"redis{len(self.servers)}"
        durable = ("--appendfsync", "always", "--repl-diskless-sync-delay", "0", "--logfile", "redis.log")
        server = self.enter_context(RedisServer(folder, *durable, *options))
        server.client.set_retry(Retry(NoBackoff(), 2))  # Sentinel cuts off a server's clients as it promotes.
        self.servers.append(server)
        return server

    def _primaries(self):
        return [server for server in self.servers if _replication(server)["role"] == "master"]

    async def _in_sync(self, primaries):
        def settled():
            with suppress(redis.RedisError):
                links = [_replication(server).get("master_link_status") for server in self.servers]
                return links.count(None) == primaries and "down" not in links

        await until(settled)

    async def fill(self, random):
        client = random.choice(self._primaries()).client
        client.config_set("maxmemory", 1)
        await asyncio.sleep(_FULL_SECONDS)
        client.config_set("maxmemory", 0)

    async def restart(self, random):
        server = random.choice(self.servers)
        server.kill()
        await asyncio.sleep(_OUTAGE_SECONDS)
        await asyncio.to_thread(server.start)

    async def fail_over(self, random, *, lag):
        """Kill a primary whose replicas have heard nothing for `lag` seconds, and bring it back as one."""
        primaries = self._primaries()
        primary = random.choice(primaries)
        heirs = [server for server in self.servers if _replication(server).get("master_port") == primary.port]
        if lag:
            for heir in heirs:
                heir.client.config_set("masterauth", "so that it cannot connect again")
            primary.client.client_kill_filter(_type="replica")
            await asyncio.sleep(lag)
        primary.kill()
        for heir in heirs:
            heir.client.config_set("masterauth", "")
        await until(lambda: any(_replication(heir)["role"] == "master" for heir in heirs))
        await asyncio.sleep(_OUTAGE_SECONDS)
        await asyncio.to_thread(primary.start)
        await self._in_sync(len(primaries))


class Sentinel(Single):
    """A primary, two replicas and three sentinels."""

    fails_over = True

    async def start(self):
        primary = self._add()
        for _ in range(2):
            self._add().client.replicaof("127.0.0.1", primary.port)
        await self._in_sync(1)
        ports = [self._watch(primary) for _ in range(3)]
        self.url = f"redis+sentinel://{','.join(f'127.0.0.1:{port}' for port in ports)}/sayso"
        for port in ports:
            await until(lambda port=port: _knows_everyone(port))

    def _watch(self, primary):
        port = free_port()
        config = self._folder / f"sentinel{port}.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\nlogfile {config.with_suffix('.log')}\n"
            f"sentinel monitor sayso 127.0.0.1 {primary.port} 2\n"
            f"sentinel down-after-milliseconds sayso {_DOWN_AFTER_MS}\n"
            f"sentinel failover-timeout sayso {3 * _DOWN_AFTER_MS}\n"
        )
        process = self.enter_context(subprocess.Popen([require("redis-server"), config, "--sentinel"]))
        self.callback(process.kill)
        return port


def _knows_everyone(port):
    with suppress(redis.ConnectionError), redis.Redis.from_url(f"redis://127.0.0.1:{port}") as sentinel:
        state = sentinel.sentinel_master("sayso")
        return (state["num-slaves"], state["num-other-sentinels"]) == (2, 2)


class Cluster(Single):
    """Three primaries."""

    async def start(self):
        nodes = [self._node() for _ in range(6 if self.fails_over else 3)]
        for number, node in enumerate(nodes[:3]):
            slots = number * _SLOTS // 3, (number + 1) * _SLOTS // 3 - 1
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
        for node in nodes[1:]:
            nodes[0].client.execute_command("CLUSTER MEET", "127.0.0.1", node.port, node.bus)
        await until(lambda: all(_sees(node, len(nodes)) for node in nodes))
        for primary, replica in zip(nodes, nodes[3:], strict=False):
            replica.client.cluster("REPLICATE", primary.client.cluster("MYID"))
        await self._in_sync(3)
        self.url = f"redis+cluster://127.0.0.1:{nodes[0].port}"

    def _node(self):
        bus, timeout = free_port(), str(_DOWN_AFTER_MS)
        node = self._add(
            "--cluster-enabled", "yes", "--cluster-port", str(bus), "--cluster-node-timeout", timeout
        )
        node.bus = bus
        return node


def _sees(node, count):
    peers = node.client.cluster("NODES").values()
    met = sum("handshake" not in peer["flags"] for peer in peers)
    return met == count and node.client.cluster("INFO")["cluster_state"] == "ok"


class ReplicatedCluster(Cluster):
    """Three primaries, with a replica each."""

    fails_over = True


class Postgres(ExitStack):
    fails_over = False

    def __init__(self, folder):
        super().__init__()

    async def start(self):
        self._server = self.enter_context(PostgresServer())
        self._servers = [self._server]

    @property
    def env(self):
        return {"SAYSO_DATABASE_URL": self._servers[-1].url}

    async def fill(self, random):
        """Refuse all writes, as hosted services do when the disk is nearly full."""
        for value, seconds in (("on", _FULL_SECONDS), ("off", 0)):
            change = f"ALTER SYSTEM SET default_transaction_read_only = {value}; SELECT pg_reload_conf()"
            await asyncio.to_thread(self._server.sql, change)
            await asyncio.sleep(seconds)

    async def restart(self, random):
        server = random.choice(self._servers)
        await asyncio.to_thread(server.kill)
        await asyncio.sleep(_OUTAGE_SECONDS)
        await asyncio.to_thread(server.start)


class PooledPostgres(Postgres):
    """Behind PgBouncer in transaction mode. An outage is of either."""

    async def start(self):
        await super().start()
        self._servers.append(self.enter_context(PgBouncer(self._server)))


TOPOLOGIES = {
    "single": Single,
    "sentinel": Sentinel,
    "cluster": Cluster,
    "cluster-failover": ReplicatedCluster,
    "postgres": Postgres,
    "pgbouncer": PooledPostgres,
}
