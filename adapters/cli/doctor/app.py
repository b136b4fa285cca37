"""The app as a worker would have it: loaded, and with the tools that its toolsets supply."""

import asyncio
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from sayso.adapters.app.loading import assistant, default_app, load_app
from sayso.adapters.cli.doctor.findings import Finding, Findings, collect, failed, ok, warning
from sayso.agent import BUILT_IN, Agent, Bot
from sayso.core.text import listed
from sayso.errors import SetupError
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset


@dataclass(frozen=True)
class App:
    bot: Bot
    tools: dict[str, list[Tool[..., Any]]]
    """By the name of their agent."""

    @property
    def every_tool(self) -> list[Tool[..., Any]]:
        return list(dict.fromkeys(tool for tools in self.tools.values() for tool in tools))


async def load(source: str | None, *, seconds: float) -> tuple[App, list[Finding]]:
    """An app that does not load gives way to the plain assistant, so that the rest can still be checked."""
    bot, loading = _import(source)
    app = App(bot, {name: agent.functions for name, agent in bot.agents.items()})
    openings = (
        _open(toolset, index, agent, app.tools[name])
        for name, agent in bot.agents.items()
        for index, toolset in enumerate(agent.tools)
        if isinstance(toolset, Toolset)
    )
    opened = await asyncio.gather(*(collect(opening, seconds) for opening in openings))
    return app, [loading, *(finding for findings in opened for finding in findings)]


def _import(source: str | None) -> tuple[Bot, Finding]:
    source = source or default_app()
    try:
        with redirect_stdout(sys.stderr):  # Whatever the app prints is no part of the report.
            bot = load_app(source)
    except SetupError as error:
        return assistant(), failed(str(error))
    if source is None:
        return bot, warning("No app is named, so the bot has no tools: pass APP, or set SAYSO_APP.")
    names = list(bot.agents)
    return bot, ok(f"{source} defines the {'agent' if len(names) == 1 else 'agents'} {listed(names)}.")


async def _open(toolset: Toolset, index: int, agent: Agent, found: list[Tool[..., Any]]) -> Findings:
    taken = {*BUILT_IN, *(tool.name for tool in agent.functions)}
    async with toolset.open(taken=taken) as supply:
        tools = supply.tools
    found += tools or ()
    # Named by its place, since its own fields may hold credentials.
    name = f"The {type(toolset).__name__} at tools[{index}] of {agent.name}"
    if tools is None:
        yield failed(f"{name} did not list its tools: check its server, and any warning above.")
    elif not tools:
        yield warning(f"{name} gives no tools: check which of them it is set to include.")
    else:
        yield ok(f"{name} gives {listed([tool.name for tool in tools])}.")
