"""Whether an approved action happens twice: after a kill, and after a double click.

The tool writes a line to a file, and the lines beyond the first are counted. For the kill, it then sends its
own process SIGKILL. A new process carries on: by itself for Sayso and DBOS, from the checkpoint for
LangGraph, and from the saved pause for the rest.
"""

from contextlib import suppress

from benchmarks import job
from benchmarks.contestants.protocol import WAITING
from benchmarks.frameworks import Framework, frameworks, names, running
from benchmarks.results import Cell, Failed, Result, Target
from benchmarks.suite import Site, Suite

_SHORT_LEASE = {"SAYSO_LEASE": "2"}


async def effects(suite: Suite) -> Result:
    result = Result(columns=["After a kill", "It then", "Two clicks at once", "A click after the end"])
    for framework in frameworks(suite):
        with result.attempt(framework.name), suite.site_on(framework.store) as site:
            result.lines[framework.name] = await _provoke(framework, site)
    goals = {0: "after a kill", 2: "after two clicks at once", 3: "after a late second click"}
    result.targets = [
        Target.at_most(f"Repeated effects {when}: 0", 0, result.column(column, names("sayso")))
        for column, when in goals.items()
    ]
    return result


async def _provoke(framework: Framework, site: Site) -> list[Cell]:
    def repeats(order: str) -> int:
        if not (given := job.given(site.folder, order)):
            raise site.failure(f"The coupon for order {order} was never given.")
        return len(given) - 1

    async with running(framework, site, **_SHORT_LEASE) as ask:
        for order in ("together", "late", job.FATAL_ORDER):
            await ask("start", order, job.coupon(order))
        await ask("approve_twice_at_once", "together")
        await ask("approve", "late")
        await ask("approve", "late")
        with suppress(Failed):
            await ask("approve", job.FATAL_ORDER)
    async with running(framework, site, **_SHORT_LEASE) as ask:
        outcome = await ask("recover", job.FATAL_ORDER)
    ending = "asks a person" if outcome == WAITING else "answers" if job.ANSWER in outcome else outcome
    return [repeats(job.FATAL_ORDER), ending, repeats("together"), repeats("late")]
