"""What one approval conversation in Slack costs the store itself.

Postgres's CPU is that of all its processes, with a vacuum and a checkpoint. SQLite's is that of its thread.
Redis's write-ahead log is its append-only file.
"""

from benchmarks.meters import cpu_seconds, main_thread_seconds, server_cpu_seconds
from benchmarks.results import Cell, Result
from benchmarks.suite import STORES, Site, Suite, together
from benchmarks.workspace import Workspace, deployed

AT_ONCE = 1, 32
_WARM_UP = 200
"""Enough for the first pages of every table, which are stored only once."""


async def sizing(suite: Suite) -> Result:
    cpu = [f"{whose} CPU, {count} at once, ms" for count in AT_ONCE for whose in ("Sayso's", "Store's")]
    result = Result(columns=[*cpu, "Stored, kB", "Write-ahead log, kB"])
    for store in STORES:
        with result.attempt(store), suite.site_on(store) as site:
            async with deployed(store, site, "all") as workspace:
                result.lines[store] = await _measure(workspace, suite.sizes.sized)
    return result


async def _measure(workspace: Workspace, count: int) -> list[Cell]:
    site, cells = workspace.site, []
    await _converse(workspace, min(count, _WARM_UP), max(AT_ONCE))
    stored, logged, counts = site.stored_megabytes(), _logged_bytes(site), (count // 5, count)
    for conversations, at_once in zip(counts, AT_ONCE, strict=True):
        before = _clocks(workspace)
        await _converse(workspace, conversations, at_once)
        cells += [
            (now - was) * 1000 / conversations for was, now in zip(before, _clocks(workspace), strict=True)
        ]
    grown = (site.stored_megabytes() - stored) * 1000 / sum(counts)
    return [*cells, grown, logged and (_logged_bytes(site) - logged) / 1000 / sum(counts)]


async def _converse(workspace: Workspace, count: int, at_once: int) -> None:
    async def keep_conversing() -> None:
        for _ in left:
            await workspace.click(await workspace.open_approval())

    left = iter(range(count))
    await together(keep_conversing() for _ in range(at_once))
    if workspace.site.postgres:  # Work that it would otherwise do later.
        workspace.site.postgres.sql("VACUUM; CHECKPOINT")


def _clocks(workspace: Workspace) -> tuple[float, float]:
    """The CPU time of Sayso, and of the store. SQLite has a thread of its own in Sayso's process."""
    pid = workspace.processes[0].pid
    if servers := workspace.site.server_pids:
        return cpu_seconds(pid), server_cpu_seconds(*servers)
    return main_thread_seconds(pid), cpu_seconds(pid) - main_thread_seconds(pid)


def _logged_bytes(site: Site) -> int | None:
    """The length of Postgres's WAL, or of Redis's append-only file. SQLite writes over its own."""
    if site.postgres:
        return int(site.postgres.sql("SELECT pg_current_wal_lsn() - '0/0'"))
    return site.redis.client.info("persistence")["aof_current_size"] if site.redis else None
