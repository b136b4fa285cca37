"""A copy of an app that can have no effect."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sayso.adapters.app.config.reading import read_text
from sayso.adapters.cli.evaluation.cases import Case
from sayso.adapters.cli.evaluation.judging import fits
from sayso.agent import Agent, Bot
from sayso.core import record
from sayso.errors import SetupError
from sayso.prompts.library import Prompts
from sayso.tools.context import ToolError
from sayso.tools.hooks import Hooks
from sayso.tools.tool import Tool


def disarmed(bot: Bot, prompt: Path | None = None) -> Bot:
    """Without hooks, lifespan, triggers or `allow`. `prompt` is for the default agent."""
    copies: dict[str, Agent] = {}

    def copy(item: Any) -> Any:
        if not isinstance(item, Agent):
            return item
        if item.name not in copies:
            # Not `dataclasses.replace`, which cannot make a pipeline.
            copies[item.name] = record.replace(
                item,
                tools=[*map(copy, item.tools)],
                handoffs=[*map(copy, item.handoffs)],
                hooks=Hooks(),
                allow=(),
            )
            if prompt and item is bot.agent:
                copies[item.name] = _reworded(copies[item.name], prompt)
        return copies[item.name]

    return Bot(copy(bot.agent), routes={place: copy(agent) for place, agent in bot.routes.items()})


def _reworded(agent: Agent, prompt: Path) -> Agent:
    try:
        return replace(agent, prompts=prompt) if prompt.is_dir() else replace(agent, prompt=read_text(prompt))
    except ValueError as error:
        raise SetupError(str(error)) from None


class Props:
    """Takes the place of every tool's code for one run of a case. The gates stay as they are."""

    def __init__(self, case: Case, render: Prompts) -> None:
        self._render = render
        self._results = case.results
        self._expected = list(case.calls or ())

    def __call__(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        async def function(**values: Any) -> Any:
            values.pop(tool.parameters.context_name or "", None)
            return self._result(tool, tool.parameters.plain(values))

        return replace(tool, function=function, check=None, preview=None, reconcile=None)

    def _result(self, tool: Tool[..., Any], arguments: dict[str, Any]) -> Any:
        for index, call in enumerate(self._expected):
            if call.tool == tool.name and fits(call.arguments, arguments):
                # To the back, so that the same call again gets the next result for it.
                self._expected.append(self._expected.pop(index))
                if call.error is not None:
                    raise ToolError(call.error)
                return self._results.get(tool.name) if call.result is None else call.result
        if tool.read_only and tool.name not in self._results:
            raise ToolError(self._render("no_result"))
        return self._results.get(tool.name)
