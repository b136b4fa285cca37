"""Warn where a stranger's words could steer a call, because the app has left something undeclared."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, warning
from sayso.agent import Agent
from sayso.core.text import listed
from sayso.tools.mcp import MCP
from sayso.tools.mcp.dialects import Schema
from sayso.tools.mcp.schema import BrokenSchema, simplified
from sayso.tools.tool import Tool

_URL_FORMATS = ("uri", "uri-reference", "uri-template", "iri", "iri-reference", "url")
_URL_NAME = re.compile(r"(^|_)(ur[il]|href|link|endpoint|webhook|web_?site|web_?page)s?(_list|_?\d+)?$")
_MOST_NAMED = 3


async def untrusted_text(app: LoadedApp, settings: Settings) -> Findings:
    agents = app.bot.agents.values()
    teams = [_team(app, agent) for agent in agents]
    said = set()
    for agent in agents:
        beside = {other.name: other for team in teams if agent.name in team for other in team.values()}
        unasked = list(dict.fromkeys(name for other in beside.values() for name in _unasked(app, other)))
        for problem in _problems(agent, app.tools[agent.name], unasked, is_declared=app.bot.has_untrusted):
            if problem not in said:
                said.add(problem)
                yield warning(problem)


def _team(app: LoadedApp, agent: Agent) -> dict[str, Agent]:
    """Return an agent and all that it can reach by tasks and handoffs, since text travels among them."""
    team, waiting = {}, [agent]
    for each in waiting:
        if each.name not in team:
            team[each.name] = each
            waiting += [*each.helpers, *(app.bot.agents[name] for name in each.handoff_names)]
    return team


def _unasked(app: LoadedApp, agent: Agent) -> Iterator[str]:
    """Name the agent's actions that can run with no card."""
    for tool in app.tools[agent.name]:
        if not (tool.read_only or _always_asks(tool)):
            yield tool.name
    if agent.memory:
        yield "remember"


def _problems(
    agent: Agent, tools: Sequence[Tool[..., Any]], unasked: Sequence[str], *, is_declared: bool
) -> Iterator[str]:
    more = [f"{len(unasked) - _MOST_NAMED} more"] if len(unasked) > _MOST_NAMED else []
    steered = f"could steer {listed([*unasked[:_MOST_NAMED], *more])}, which can run unasked"
    servers = {server.name: server for server in agent.toolsets if isinstance(server, MCP)}
    unmarked = [name for name, server in servers.items() if not (server.untrusted or server.trusted)]
    for name in unmarked if unasked else ():
        yield (
            f"The MCP server {name} declares nothing untrusted, so a stranger's words in its results "
            f'{steered}. Give it untrusted = ["*"], and list in `trusted` the tools whose results no '
            'stranger can write. If that is all of them, trusted = ["*"] says so.'
        )
    for tool in tools:
        if not (urls := _url_parameters(tool)):
            continue
        server, _, own_name = ("", "", "") if tool in agent.functions else tool.name.partition("__")
        if unasked and not tool.untrusted and server not in unmarked:
            remedy = f"Make {server}'s `untrusted` cover {own_name}" if server else "Set untrusted=True"
            yield f"{tool.name} takes a URL, and a stranger's words from that address {steered}. {remedy}."
        free = [url for url in urls if not any(f"{url}.".startswith(f"{each}.") for each in tool.targets)]
        if free and (unasked or is_declared) and _may_escape(tool):
            names = ", ".join(f'"{name}"' for name in (*tool.targets, *free))
            remedy = f"In {server}'s `targets`, give {own_name} " if server else "Set targets="
            yield (
                f"{tool.name} takes a URL that is not among its targets, so a stranger's words could have it "
                f"send the thread's data to their address. {remedy}[{names}]."
            )


def _may_escape(tool: Tool[..., Any]) -> bool:
    """Whether it can run with no card after untrusted text. A side effect with no targets then asks."""
    return (tool.read_only or bool(tool.targets)) and not _always_asks(tool)


def _always_asks(tool: Tool[..., Any]) -> bool:
    stages = tool.approval.stages if tool.approval else ()
    return any(stage.when is None and not stage.allow_for for stage in stages)


def _url_parameters(tool: Tool[..., Any]) -> list[str]:
    """Return the paths of the arguments that hold a URL, going by their formats and their names."""
    schema = tool.spec.parameters
    with suppress(BrokenSchema):  # A Python tool's schema can be over the limits for a server's.
        schema = simplified(schema)
    return list(dict.fromkeys(_urls_in(schema, ())))


def _urls_in(schema: Schema, path: tuple[str, ...]) -> Iterator[str]:
    inner = [*schema.get("anyOf", ()), *schema.get("allOf", ()), *filter(None, [schema.get("items")])]
    for part in inner:
        yield from _urls_in(part, path)
    for name, part in schema.get("properties", {}).items():
        yield from _urls_in(part, (*path, name))
    is_free_text = "string" in schema.get("type", "" if inner else "string") and not (
        schema.keys() & {"enum", "const"}
    )
    if path and is_free_text and (schema.get("format") in _URL_FORMATS or _is_url_name(path[-1])):
        yield ".".join(path)


def _is_url_name(name: str) -> bool:
    return bool(_URL_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()))
