"""Load the app as a worker would, with its toolsets' tools, and check its triggers and knowledge folders."""

import asyncio
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from sayso.adapters.app.channels import chat_adapters, uses_slack
from sayso.adapters.app.loading import default_app, default_bot, load_app
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import require_channel, triggers_of
from sayso.adapters.cli.doctor.findings import (
    DEADLINE_SECONDS,
    Finding,
    Findings,
    collect,
    failed,
    ok,
    skipped,
    warning,
)
from sayso.adapters.cli.doctor.lookup import look_up
from sayso.adapters.cli.output import counted
from sayso.agent import BUILT_IN, POLICIES, Agent, Bot, Gateway
from sayso.core.text import listed
from sayso.errors import SetupError
from sayso.tools.a2a import A2A
from sayso.tools.knowledge import Knowledge
from sayso.tools.mcp import MCP
from sayso.tools.tool import Tool, Toolset
from sayso.triggers import Schedule, Trigger, destination, firings

_FOLDER_SECONDS = DEADLINE_SECONDS - 5


@dataclass(frozen=True)
class LoadedApp:
    bot: Bot
    tools: dict[str, list[Tool[..., Any]]]
    """Each agent's tools, by the agent's name."""

    def owner(self, agent: str) -> str:
        """Say whose tools these are, as a reader would: an agent's name, "policy" or "proxy"."""
        return agent if agent in self.bot.own_agents else "policy" if agent == POLICIES else "proxy"

    @property
    def every_tool(self) -> list[Tool[..., Any]]:
        return list(dict.fromkeys(tool for tools in self.tools.values() for tool in tools))


async def load(source: str | None, *, seconds: float) -> tuple[LoadedApp, list[Finding]]:
    """Load the app and open its toolsets. If it fails to load, use the default bot, to check the rest."""
    bot, loading = _import(source)
    app = LoadedApp(bot, {name: agent.functions for name, agent in bot.agents.items()})
    openings = (
        _open_toolset(toolset, index, agent, app.tools[name])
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
        return default_bot(), failed(str(error))
    if source is None:
        return bot, warning("No app is named, so the bot has no tools: pass APP, or set SAYSO_APP.")
    if not (names := list(bot.own_agents)):
        return bot, ok(f"{source} defines a gateway with no agent, so it needs no model.")
    return bot, ok(f"{source} defines the {'agent' if len(names) == 1 else 'agents'} {listed(names)}.")


async def _open_toolset(toolset: Toolset, index: int, agent: Agent, found: list[Tool[..., Any]]) -> Findings:
    taken = {*BUILT_IN, *(tool.name for tool in agent.functions)}
    async with toolset.open(taken=taken) as supply:
        tools, problem = supply.tools, getattr(supply, "problem", "")
    found += tools or ()
    # Named by its place, since its own fields may hold credentials.
    name = f"The {type(toolset).__name__} at tools[{index}] of {agent.name}"
    if isinstance(agent, Gateway):
        name = f"The proxied server {toolset.name}"
    if isinstance(toolset, A2A):
        yield failed(problem) if problem else ok(f"The card of {toolset.name}, a remote agent, can be used.")
    elif tools is None:
        yield failed(f"{name} did not list its tools: check its server, and any warning above.")
    elif isinstance(toolset, MCP) and toolset.auth:
        yield skipped(f"{name} lists its tools only after a sign-in, so their rules are not checked.")
    elif not tools:
        yield warning(f"{name} gives no tools: check which of them it is set to include.")
    else:
        yield ok(f"{name} gives {listed([tool.name for tool in tools])}.")


async def triggers(app: LoadedApp, settings: Settings) -> Findings:
    adapters = [*chat_adapters(app.bot), *(["slack"] if uses_slack(app.bot, settings) else [])]
    channels = []
    for trigger in triggers_of(app.bot):
        try:
            require_channel(trigger, adapters)
        except SetupError as error:
            yield failed(str(error))
            continue
        yield ok(f"{_describe_trigger(trigger)}, and posts to {trigger.post_to or 'no channel'}.")
        if (place := destination(trigger)) and place.adapter == "slack":
            channels.append(place.channel)
    for entry in (await look_up(app.bot, settings, (), channels)).values():
        yield entry.finding


def _describe_trigger(trigger: Trigger) -> str:
    if isinstance(trigger, Schedule):
        at = next(firings(trigger, after=datetime.now(UTC))).astimezone(ZoneInfo(trigger.timezone))
        return f"{trigger.name} next fires on {at:%d %b at %H:%M %Z}"
    standing = "a member" if trigger.trusted else "an outsider"
    return f"{trigger.name} listens at /hooks/{trigger.name} as {standing}"


async def knowledge(app: LoadedApp, settings: Settings) -> Findings:
    for findings in await asyncio.gather(*(_read_folder(each, settings) for each in app.bot.knowledge)):
        for finding in findings:
            yield finding


async def _read_folder(options: Knowledge, settings: Settings) -> list[Finding]:
    from sayso.tools.knowledge.folder import IndexedFolder

    problems: list[str] = []
    async with IndexedFolder(options, settings, problems.append).running() as folder:
        is_whole = await folder.refresh(_FOLDER_SECONDS)
    count = len(folder.searched)
    files = f"{counted(count, 'file')} in {options.folder}"
    if not is_whole:
        summary = skipped(f"{options.name} read {files} in {_FOLDER_SECONDS:g} s. The rest are not checked.")
    elif count:
        summary = ok(f"{options.name} searches {files}.")
    else:
        summary = failed(f"{options.name} can read no file in {options.folder}: add or mend one.")
    return [summary, *map(warning, problems)]
