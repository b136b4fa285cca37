"""Check that each model calls a tool. It is offered a probe, and never the app's own."""

import asyncio
from contextlib import suppress
from functools import partial

from sayso.adapters.app.models import endpoint
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok
from sayso.agent import Agent
from sayso.core.context.messages import Message, Setup
from sayso.models.formats import encode
from sayso.models.protocol import Model, ModelError, Request
from sayso.prompts.library import Prompts, shipped
from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.tool import tool


@tool(read_only=True)
def probe(word: str) -> None: ...


async def model(app: LoadedApp, settings: Settings) -> Findings:
    if not app.bot.needs_model:
        return
    settings.require_model()
    one_for_each_model = {agent.model: agent for agent in app.bot.own_agents.values()}.values()
    for finding in await asyncio.gather(*(_probe_model(agent, settings) for agent in one_for_each_model)):
        yield finding


async def _probe_model(agent: Agent, settings: Settings) -> Finding:
    asked = endpoint(agent, settings)
    try:
        reply = await asked.reply(_request(asked))
    except ModelError as error:
        return failed(f"{asked.name}: {error}")
    finally:
        await asked.close()
    for name, arguments in reply.calls:
        with suppress(InvalidArguments):
            if name == probe.name:
                probe.parameters.validate(arguments)
                return ok(f"{asked.name} called a tool, over the {asked.api} API.")
    choice = "model=" if agent.model else "SAYSO_MODEL"
    return failed(f"{asked.name} answered without a valid tool call: choose a {choice} that can make one.")


def _request(asked: Model) -> Request:
    words = partial(Prompts(shipped()), "doctor_probe")
    spec = probe.spec.model_copy(update={"description": words(part="tool")})
    setup = Setup(model=asked.name, api=asked.api, system=words(part="system"), tools=(spec,))
    messages = [Message(role="user", text=words(part="message"))]
    return Request(setup=setup, messages=messages, body=encode(setup, messages))
