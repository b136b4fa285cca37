"""Describe what each caller may do, and check that somebody can decide what it asks."""

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, failed, ok, warning
from sayso.callers import Caller
from sayso.core.text import listed

_SHORTEST_TOKEN = 24


async def callers(app: LoadedApp, settings: Settings) -> Findings:
    for caller in app.bot.callers:
        if uses := uses_of(caller):
            yield ok(f"{caller.name} may {listed(uses)}.")
        else:
            yield warning(f"{caller.name} may do nothing: give it `policies`, `agents` or `proxy`.")
        if settings.is_own_token(caller.token):
            yield failed(f"{caller.name} has one of the server's own tokens: give it another.")
        elif len(caller.token) < _SHORTEST_TOKEN:
            yield warning(
                f"The token of {caller.name} is short: use {_SHORTEST_TOKEN} random characters or more."
            )
    if app.bot.callers and settings.api_token:
        yield warning(
            "Whoever has SAYSO_API_TOKEN can name their own approvers: unset it if nothing needs it."
        )
    unnamed = [
        tool.name
        for agent, tools in app.tools.items()
        if agent not in app.bot.own_agents
        for tool in tools
        if tool.approval
        and any(stage.by is None and stage.when is not False for stage in tool.approval.stages)
    ]
    if unnamed and not settings.approvers:
        yield failed(
            f"A program cannot approve its own call: give {listed(unnamed)} a `by`, or set SAYSO_APPROVERS."
        )


def uses_of(caller: Caller) -> list[str]:
    return [
        *(f"ask under {name}" for name in caller.policies),
        *(f"start threads with {name}" for name in caller.agent_names),
        *(f"use the tools of {server.name}" for server in caller.proxy),
    ]
