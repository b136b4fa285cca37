"""What a conversation and a long thread cost, beside the peers.

Each contestant has a process of its own, and they take turns. CPU is the user and system time of all its
threads, SQLite's included, and each figure is the median of its turns after a warm-up. Sayso streams each
reply and the peers do not, which is the default of each. Sayso's limits on steps, spend and context are
lifted, so it too sends the whole history.

The long thread is timed over its last steps, so Sayso's compression at the run's end is not timed. What is
stored is the growth in SQLite's pages in use, in Postgres's vacuumed tables and indexes, or in the memory of
Redis's keys.
"""

from collections import defaultdict
from contextlib import AsyncExitStack

from benchmarks.frameworks import Ask, frameworks, names, running
from benchmarks.results import Result, Target, medians, spread
from benchmarks.suite import Site, Suite

AT_ONCE = 10
STEPS_A_TURN = 8


async def conversation(suite: Suite) -> Result:
    result = Result(columns=["Process CPU, ms", "Range", "Store's CPU, ms"])
    repeats: dict[str, list[list[float]]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        for name, _, ask in (await _started(suite, stack, result)) * (1 + suite.sizes.conversation_turns):
            with result.attempt(name):
                repeats[name].append(await ask("approvals", suite.sizes.conversations, AT_ONCE))
    # The first turn was the warm-up.
    result.lines = {
        name: _cpu(figures[1:]) for name, figures in repeats.items() if name not in result.failures
    }
    goal = "CPU for an approval conversation: at most 0.5 times the best peer's on Redis, and 0.6 elsewhere"
    ratios = _against_the_best_peer(result, 0)
    result.targets = [Target.at_most(goal, dict.fromkeys(ratios, 0.6) | {"Sayso, Redis": 0.5}, ratios)]
    return result


async def history(suite: Suite) -> Result:
    steps = suite.sizes.steps
    stored = [f"Stored at {count} steps, MB" for count in (steps // 2, steps)]
    result = Result(columns=["Process CPU, ms", "Range", "Store's CPU, ms", *stored])
    repeats: dict[str, list[list[float]]] = defaultdict(list)
    sizes: dict[str, list[float]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        ready = await _started(suite, stack, result)
        # The first run is a warm-up, which also makes tables and whatever else is stored only once.
        for count, turns in ((5, 0), (steps // 2, 0), (steps, suite.sizes.repeats)):
            before = {}
            for name, site, ask in ready:
                with result.attempt(name):
                    before[name] = site.stored_megabytes()
                    await ask("begin_survey", count)
                    await ask("advance", count - 1 - turns * STEPS_A_TURN)
            for name, _, ask in ready * turns:
                with result.attempt(name):
                    repeats[name].append(await ask("advance", STEPS_A_TURN))
            for name, site, ask in ready:
                with result.attempt(name):
                    await ask("end_survey")
                    sizes[name].append(site.stored_megabytes() - before[name])
    result.lines = {
        name: [*_cpu(figures), *sizes[name][1:]]
        for name, figures in repeats.items()
        if name not in result.failures
    }
    growth = {
        name: size and size / result.lines[name][3] for name, size in result.column(4, names("sayso")).items()
    }
    result.targets = [
        Target.at_most(
            f"CPU for a step at {steps} steps: at most 0.15 times the best peer's",
            0.15,
            _against_the_best_peer(result, 0),
        ),
        Target.under(
            f"Stored at {steps} steps: below 1 times the best peer's",
            1,
            _against_the_best_peer(result, 4),
        ),
        Target.at_most("Stored for twice the steps: at most 2.2 times as much", 2.2, growth),
    ]
    return result


async def _started(suite: Suite, stack: AsyncExitStack, result: Result) -> list[tuple[str, Site, Ask]]:
    ready = []
    for framework in frameworks(suite):
        with result.attempt(framework.name):
            site = stack.enter_context(suite.site_on(framework.store))
            ready.append((framework.name, site, await stack.enter_async_context(running(framework, site))))
    return ready


def _cpu(repeats: list[list[float]]) -> list[float | str | None]:
    own, *server = medians(repeats)
    return [own, spread([figures[0] for figures in repeats]), *(server or [None])]


def _against_the_best_peer(result: Result, column: int) -> dict[str, float | None]:
    best = min(filter(None, result.column(column, names("peer")).values()), default=None)
    return {name: own and best and own / best for name, own in result.column(column, names("sayso")).items()}
