"""Run every case under each prompt."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from sayso.adapters.app.config.reading import Key, Mistake, suggestion
from sayso.adapters.app.endpoints import endpoint
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.evaluation.cases import Case, read_cases
from sayso.adapters.cli.evaluation.disarming import disarmed
from sayso.adapters.cli.evaluation.report import Score
from sayso.adapters.cli.evaluation.trial import Bench, Trial
from sayso.agent import BUILT_IN, Bot
from sayso.errors import SetupError
from sayso.runtime.resolved_agent import Resources, open_resources

_AT_ONCE = 4


async def evaluate(
    bot: Bot, settings: Settings, path: Path, *, against: Path | None, repeat: int
) -> list[Score]:
    cases, own = read_cases(path), disarmed(bot)
    variants = [("app", own), *([(str(against), disarmed(bot, against))] if against else [])]
    settings.require_model()
    async with AsyncExitStack() as stack:
        models = {name: endpoint(agent, settings) for name, agent in own.agents.items()}
        for model in models.values():
            stack.push_async_callback(model.close)
        bench = Bench(settings, models, await stack.enter_async_context(open_resources(own)))
        try:
            _check_names(cases, own, bench.resources)
        except Mistake as mistake:
            raise SetupError(mistake.told(path)) from None
        room = asyncio.Semaphore(_AT_ONCE)

        async def run(variant: Bot, case: Case) -> Trial:
            async with room:
                return await bench.run(variant, case)

        scores = []
        for name, variant in variants:
            runs = (asyncio.gather(*(run(variant, case) for _ in range(repeat))) for case in cases)
            scores.append(Score.of(name, cases, await asyncio.gather(*runs)))
        return scores


def _check_names(cases: Sequence[Case], bot: Bot, resources: Resources) -> None:
    """Before any money is spent."""
    tools = sorted({*BUILT_IN, *_tool_names(bot, resources)})
    agents = [name for name, agent in bot.agents.items() if agent.takes_messages]
    for index, case in enumerate(cases):
        if case.agent and case.agent not in agents:
            raise Mistake((index, "agent"), f"the app has no such agent. {suggestion(case.agent, agents)}")
        named: Mapping[Key, str] = {
            **{(index, "calls", n, "tool"): call.tool for n, call in enumerate(case.calls or ())},
            **{(index, "results", name): name for name in case.results},
        }
        for key, name in named.items():
            if name not in tools:
                raise Mistake(key, f"the app has no tool {name}. {suggestion(name, tools)}")


def _tool_names(bot: Bot, resources: Resources) -> list[str]:
    names = []
    for agent in bot.agents.values():
        names += agent.tool_names
        for toolset in agent.toolsets:
            if (listed := resources.supplies[id(toolset)].tools) is None:
                raise SetupError(f"{toolset.name} did not list its tools: check its server.")
            names += [tool.name for tool in listed]
    return names
