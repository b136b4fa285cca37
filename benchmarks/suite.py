"""What the rows share: their sizes, the model server, and a fresh folder and store for each measurement."""

import asyncio
import re
import signal
import sqlite3
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import job
from benchmarks.results import Failed
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "build" / "bench"

STORES = "Redis", "Postgres", "SQLite"

_STOP_SECONDS = 20
_NO_LIMITS = dict.fromkeys(
    (
        "SAYSO_STEPS",
        "SAYSO_USD",
        "SAYSO_USD_PER_DAY",
        "SAYSO_MESSAGES_PER_MINUTE",
        "SAYSO_CONTEXT_TOKENS",
        "SAYSO_TOOL_TIMEOUT",
    ),
    "10000000",
)


@dataclass(frozen=True)
class Sizes:
    repeats: int = 5
    conversation_turns: int = 15
    conversations: int = 30
    steps: int = 400
    bursts: int = 3
    load_seconds: int = 4
    clicks: int = 20
    approvals: tuple[int, int] = (1_000, 100_000)
    idle_seconds: int = 10
    at_once: int = 500
    crowd: int = 50_000
    pages: int = 10_000
    runs: tuple[int, ...] = (100, 1_000, 10_000)
    cycle: int = 102
    rate_seconds: int = 3
    sized: int = 1_000


QUICK = Sizes(
    repeats=2,
    conversation_turns=2,
    conversations=20,
    bursts=1,
    steps=40,
    load_seconds=1,
    clicks=5,
    approvals=(100, 1_000),
    idle_seconds=2,
    at_once=100,
    crowd=500,
    pages=300,
    runs=(10, 30),
    cycle=18,
    rate_seconds=1,
    sized=40,
)


@dataclass(frozen=True)
class Site:
    """A folder, and the store that the processes in it use."""

    folder: Path
    env: dict[str, str]
    redis: RedisServer | None
    postgres: PostgresServer | None
    profiles: Path | None

    @property
    def log(self) -> str:
        """Everything that the site's processes have written to standard error."""
        return (self.folder / "log").read_text()

    @property
    def server_pids(self) -> list[int]:
        """The store's server, if it has one."""
        if self.postgres:
            return [self.postgres.process.pid]
        return [self.redis.client.info()["process_id"]] if self.redis else []

    def stored_megabytes(self) -> float:
        """SQLite's pages in use, Postgres's tables and indexes, or the memory that Redis's keys take."""
        if self.postgres:
            tables = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            return float(self.postgres.sql(f"VACUUM; {tables}") or 0) / 1e6
        if self.redis:
            client = self.redis.client
            return sum(client.memory_usage(key, samples=0) or 0 for key in client.scan_iter()) / 1e6
        return sum(map(_bytes_in_use, self.folder.rglob("*.db"))) / 1e6

    def whole_megabytes(self) -> float:
        """Measure a large store, where Redis's own overhead is negligible and a scan would be slow."""
        return self.redis.client.info()["used_memory"] / 1e6 if self.redis else self.stored_megabytes()

    @asynccontextmanager
    async def process(self, name: str, *command: str | Path, **env: str) -> AsyncIterator[Process]:
        """Run a command here. It inherits nothing from the environment: no key, proxy or tracing."""
        if self.profiles:
            stem = "-".join(re.findall(r"\w+", name.lower()))
            env["BENCH_PROFILE"] = str(self.profiles / f"{stem}.prof")
        with (self.folder / "log").open("a") as log:
            process = await asyncio.create_subprocess_exec(
                *command, cwd=self.folder, env=self.env | env, stdin=PIPE, stdout=PIPE, stderr=log
            )
        try:
            yield process
        finally:
            await _stop(process)

    def begin_profile(self, process: Process) -> None:
        if self.profiles:
            process.send_signal(signal.SIGUSR1)

    def failure(self, what: str) -> Failed:
        last = self.log.strip().splitlines()[-1:]
        return Failed(" ".join([what, *(f"Its log ends: {line[:200]}" for line in last)]))


@dataclass(frozen=True)
class Suite:
    """The settings of one run of the benchmarks."""

    sizes: Sizes
    model_url: str
    profiles: Path | None = None
    """With this, only Sayso runs, under the profiler."""

    def site_on(self, store: str) -> AbstractContextManager[Site]:
        return self.site(redis=store == "Redis", postgres=store == "Postgres")

    @contextmanager
    def site(self, *, redis: bool, postgres: bool = False) -> Iterator[Site]:
        with ExitStack() as stack:
            # Not in the system's temporary folder, which may be in memory.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=OUTPUT)))
            (folder / "log").touch()
            env = {
                "PYTHONPATH": str(ROOT),
                "OPENAI_BASE_URL": self.model_url,
                "OPENAI_API_KEY": "none",
                "SAYSO_MODEL": job.MODEL,
                "SAYSO_DATA": str(folder / "data"),
                **_NO_LIMITS,
            }
            server = stack.enter_context(RedisServer(folder / "redis")) if redis else None
            if server:
                env["REDIS_URL"] = server.url
            database = stack.enter_context(PostgresServer()) if postgres else None
            if database:
                env["SAYSO_DATABASE_URL"] = database.url
            yield Site(folder, env, server, database, self.profiles)


@asynccontextmanager
async def open_suite(sizes: Sizes) -> AsyncIterator[Suite]:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    command = sys.executable, "-m", "benchmarks.model_server"
    server = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdin=PIPE, stdout=PIPE)
    try:
        yield Suite(sizes, (await server.stdout.readline()).decode().strip())
    finally:
        await _stop(server)


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `gather`, but a failure ends the rest, which would otherwise load the next measurement."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _stop(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.terminate()
    process.stdin.close()
    try:
        await asyncio.wait_for(process.wait(), _STOP_SECONDS)
    except TimeoutError:
        pass
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def _bytes_in_use(path: Path) -> int:
    with closing(sqlite3.connect(path)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size
