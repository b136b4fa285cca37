"""Check that each model calls a tool. It is offered a probe, and never the app's own."""

import asyncio
from contextlib import suppress
from functools import partial

from sayso.adapters.app.models import in_use, require_models
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok
from sayso.core.context.messages import Message, Setup
from sayso.models.endpoint import Endpoint
from sayso.models.formats import encode
from sayso.models.protocol import ModelClient, ModelError, Reply, Request
from sayso.prompts.library import Prompts, shipped
from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.arguments.stringified import mended
from sayso.tools.tool import tool


@tool(read_only=True)
def probe(word: str) -> None: ...


async def model(app: LoadedApp, settings: Settings) -> Findings:
    if not app.bot.needs_model:
        return
    require_models(app.bot, settings)
    for finding in await asyncio.gather(*map(_probe_model, in_use(app.bot, settings))):
        yield finding


async def _probe_model(asked: Endpoint) -> Finding:
    if not asked.is_set_up:
        return failed(f"{asked.name} has no key: set {asked.names.key}.")
    try:
        reply = await _reply(asked)
    except ModelError as error:
        return failed(f"{asked.name}: {error}")
    finally:
        await asked.close()
    for name, arguments in reply.calls:
        with suppress(InvalidArguments):
            if name == probe.name:
                probe.parameters.validate(mended(arguments, probe.parameters.schema))
                return ok(f"{asked.name} called a tool, over the {asked.api} API.")
    if reply.call_as_text:
        return failed(f"{asked.name} wrote its tool call as text: set up its server to parse tool calls.")
    choice = asked.names.model if asked.names.model.startswith("SAYSO_") else "model="
    return failed(f"{asked.name} answered without a valid tool call: choose a {choice} that can make one.")


async def _reply(asked: ModelClient) -> Reply:
    """Ask again after each quirk that the endpoint teaches, as a worker does."""
    while True:
        try:
            return await asked.reply(_request(asked))
        except ModelError as error:
            if not error.quirk:
                raise


def _request(asked: ModelClient) -> Request:
    words = partial(Prompts(shipped()), "doctor_probe")
    spec = probe.spec.model_copy(update={"description": words(part="tool")})
    setup = Setup(
        model=asked.name, api=asked.api, dialect=asked.dialect, system=words(part="system"), tools=(spec,)
    )
    messages = [Message(role="user", text=words(part="message"))]
    return Request(setup=setup, messages=messages, body=encode(setup, messages))
