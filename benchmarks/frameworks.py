"""The frameworks that are compared, and how the benchmark talks to each framework's process."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks import peers
from benchmarks.results import Failed
from benchmarks.suite import Site, Suite

Ask = Callable[..., Awaitable[Any]]
"""Runs a command of `benchmarks.contestants.__main__`, by its name."""

_COMMAND_SECONDS = 600
_EXIT_SECONDS = 5


@dataclass(frozen=True)
class Framework:
    name: str
    side: Literal["sayso", "peer", "floor"]
    arguments: str
    store: str = "SQLite"


FRAMEWORKS = [
    Framework("Sayso, Redis", "sayso", "with_sayso", "Redis"),
    Framework("Sayso, Postgres", "sayso", "with_sayso", "Postgres"),
    Framework("Sayso, SQLite", "sayso", "with_sayso"),
    Framework("LangGraph", "peer", "with_langgraph"),
    Framework("LangGraph, DeltaChannel", "peer", "with_langgraph deltas"),
    Framework("Pydantic AI", "peer", "with_pydantic_ai"),
    Framework("Pydantic AI, DBOS", "peer", "with_dbos"),
    Framework("OpenAI Agents SDK", "peer", "with_agents_sdk"),
    Framework("Bare openai SDK", "floor", "bare_sdk"),
]


def names(side: str) -> list[str]:
    return [framework.name for framework in FRAMEWORKS if framework.side == side]


def frameworks(suite: Suite) -> list[Framework]:
    return [framework for framework in FRAMEWORKS if framework.side == "sayso" or not suite.profiles]


@asynccontextmanager
async def running(framework: Framework, site: Site, **env: str) -> AsyncIterator[Ask]:
    python, quiet = (sys.executable, {}) if framework.side == "sayso" else (peers.PYTHON, peers.SILENCE)
    if framework.side != "sayso" and not peers.PYTHON.exists():
        raise Failed("It is not installed.")
    command = python, "-m", "benchmarks.contestants", *framework.arguments.split()
    env["BENCH_SERVER_PID"] = " ".join(map(str, site.server_pids))
    async with site.process(framework.name, *command, **quiet, **env) as process:

        async def answer() -> Any:
            with suppress(TimeoutError):
                if line := await asyncio.wait_for(process.stdout.readline(), _COMMAND_SECONDS):
                    return json.loads(line)
            raise site.failure("It gave no answer.")

        async def ask(*command: object) -> Any:
            process.stdin.write(json.dumps(command).encode() + b"\n")
            return await answer()

        await answer()
        site.begin_profile(process)
        yield ask
        process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _EXIT_SECONDS)
