"""What an idle web and worker process ask of their store, by the server's own count.

Redis's count includes the commands inside scripts. On a Redis Cluster, each sweep would take 16.
"""

import asyncio
import random
import re
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks.results import Result, Target
from benchmarks.suite import Site, Suite
from benchmarks.workspace import deployed
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from tests.support.postgres_server import PgBouncer, PostgresServer

_SPANS = 6
"""In `idle_seconds`. That is a minute, in which each periodic job runs at least once."""
_TIMERS = 10


async def idle(suite: Suite) -> Result:
    result = Result(columns=["Commands a second", "Latest timer, ms"])

    async def line(name: str, *, redis: bool, pooled: bool = False, signed: bool = False) -> None:
        with result.attempt(name), suite.site(redis=redis) as site, ExitStack() as stack:
            commands = partial(_redis_commands, site)
            if not redis:
                server = stack.enter_context(PostgresServer(log_statement="all"))
                site.env["SAYSO_DATABASE_URL"] = (
                    stack.enter_context(PgBouncer(server)) if pooled else server
                ).url
                commands = partial(_postgres_statements, server)
            if signed:
                site.env["SAYSO_AUDIT_KEY"] = secrets.token_hex(32)
            result.lines[name] = await _measure(name, site, commands, _SPANS * suite.sizes.idle_seconds)

    await line("Redis", redis=True)
    await line("Redis, signing", redis=True, signed=True)
    await line("Postgres", redis=False)
    await line("PgBouncer, signing", redis=False, pooled=True, signed=True)
    result.targets = [
        Target.under("Idle: under 5 store commands a second", 5, result.column(0)),
        Target.at_most("Idle: timers within 1,000 ms", 1000, result.column(1)),
    ]
    return result


def _redis_commands(site: Site) -> int:
    return site.redis.client.info("stats")["total_commands_processed"]


def _postgres_statements(server: PostgresServer) -> int:
    return len(re.findall(r"LOG:  (?:statement|execute)", server.log))


async def _measure(name: str, site: Site, commands: Callable[[], int], seconds: int) -> list[float]:
    async with deployed(name, site, "web", "worker") as workspace:
        await workspace.open_approval()
        await workspace.approve(card := await workspace.open_approval())
        await asyncio.sleep(2)
        before = commands()
        await asyncio.sleep(seconds)
        rate = (commands() - before) / seconds
        return [rate, max([await _lateness(site, card.thread) for _ in range(_TIMERS)])]


async def _lateness(site: Site, thread_id: str) -> float:
    """Set a timer, as a worker that then dies. Return the milliseconds from then to the end of a visit."""
    async with open_store(Settings.read(site.env)) as store:
        now = datetime.now(UTC)
        wake_at = now + timedelta(seconds=random.uniform(0.1, 0.6))
        await store.lease(thread_id, "benchmark", now=now, until=wake_at)
        await store.release(thread_id, "benchmark", seen=None, wake_at=wake_at)
        while thread_id in dict(await store.due(wake_at + timedelta(minutes=1), limit=9)):
            await asyncio.sleep(0.01)
        return (time.time() - wake_at.timestamp()) * 1000
