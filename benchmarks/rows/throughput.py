"""How many conversations a second one process holds on Postgres, beside the peers that are made for it.

Each contestant has a database of its own on one server, with `synchronous_commit` on. LangGraph and DBOS have
pools of 20 connections. Each is judged at its best concurrency, by the median of its turns.
"""

from collections import defaultdict
from contextlib import AsyncExitStack

from benchmarks.frameworks import Ask, Framework, running
from benchmarks.results import Result, Target, medians
from benchmarks.suite import Site, Suite

AT_ONCE = 8, 32
_TURNS = 3
_SAYSO = Framework("Sayso, Postgres", "sayso", "with_sayso")
_PEERS = [
    Framework("LangGraph", "peer", "with_langgraph"),
    Framework("LangGraph, DeltaChannel", "peer", "with_langgraph deltas"),
    Framework("Pydantic AI, DBOS", "peer", "with_dbos"),
    Framework("DBOS, bare openai SDK", "peer", "with_bare_dbos"),
]


async def throughput(suite: Suite) -> Result:
    rates = [f"{count} at once" for count in AT_ONCE]
    result = Result(columns=[*rates, "Best", "Its process CPU, ms", "Postgres's CPU, ms"])
    turns: dict[tuple[str, int], list[list[float]]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        site, ready = stack.enter_context(suite.site_on("Postgres")), {}
        for number, framework in enumerate([_SAYSO] if suite.profiles else [_SAYSO, *_PEERS]):
            with result.attempt(framework.name):
                ready[framework.name] = await _started(stack, framework, site, f"bench_{number}")
        for at_once in AT_ONCE * _TURNS:
            for name, ask in ready.items():
                with result.attempt(name):
                    turns[name, at_once].append(await ask("rate", suite.sizes.rate_seconds, at_once))
    for name in (name for name in ready if name not in result.failures):
        found = [medians(turns[name, at_once]) for at_once in AT_ONCE]
        result.lines[name] = [*(rate for rate, *_ in found), *max(found)]
    [own], peers = (
        result.column(len(AT_ONCE), [it.name for it in side]).values() for side in ([_SAYSO], _PEERS)
    )
    ratio = own / max(peers) if own and all(peers) else None
    goal = "Conversations a second: at least 3 times the better of LangGraph and DBOS"
    result.targets = [Target.at_least(goal, 3, {_SAYSO.name: ratio})]
    return result


async def _started(stack: AsyncExitStack, framework: Framework, site: Site, database: str) -> Ask:
    """Each has a database of its own on the one server, and is warmed up."""
    site.postgres.sql(f"CREATE DATABASE {database}")
    url = f"postgresql{site.postgres.url.removeprefix('postgres').removesuffix('postgres')}{database}"
    ask = await stack.enter_async_context(
        running(framework, site, SAYSO_DATABASE_URL=url, BENCH_POSTGRES_URL=url)
    )
    await ask("rate", 0.5, max(AT_ONCE))
    return ask
