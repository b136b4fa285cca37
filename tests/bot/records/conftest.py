import asyncio
import json
import logging
import os
import re
import sys
from contextlib import AsyncExitStack

import pytest
from typer.testing import CliRunner

from sayso.adapters.cli.main import app
from sayso.adapters.sandbox import SlackStandIn
from sayso.errors import SetupError
from tests.support.live import live
from tests.support.model_server import Call, ModelServer
from tests.support.shop import shop
from tests.support.workspace import Conversation, brain, furnish


def obedient(messages):
    """Also makes any call that a message spells out, as `do tool {"json": "arguments"}`."""
    order = messages[-1].role == "user" and re.search(r"\bdo (\w+) (\{.*\})", messages[-1].text)
    return Call(order[1], **json.loads(order[2])) if order else brain(messages)


class Site:
    """A running bot, and an operator whose commands have its store but no model and no channel."""

    def __init__(self, slack, model, folder):
        self.slack, self.model, self.folder = slack, model, folder
        self.env = {"SAYSO_DATA": str(folder / "data")}
        self.given = []
        self.running = AsyncExitStack()

    def shop(self, **options):
        return shop(lambda amount: self.given.append(amount) or f"gave {amount:g}", **options)

    async def start(self, agent=None, **environment):
        await self.running.aclose()
        self.env |= environment
        running = live(agent or self.shop(), self.slack, self.model, self.folder, **self.env)
        self.bot = await self.running.enter_async_context(running)
        self.store = self.bot.runtime.store

    async def ask(self, text, **options):
        talk = await Conversation.start(self.slack, text, **options)
        await self.bot.settle()
        return talk

    async def click(self, talk, by="ULEAD", label="Approve"):
        await self.slack.click(by, await talk.card(label), label)
        await self.bot.settle()

    async def invoke(self, *words, **environment):
        env = self.env | environment
        return await asyncio.to_thread(CliRunner().invoke, app, list(map(str, words)), env=env)

    async def run(self, *words, **environment):
        result = await self.invoke(*words, **environment)
        if result.exception:
            raise result.exception
        await self.bot.settle()
        return result.stdout

    async def json(self, *words, **environment):
        return json.loads(await self.run(*words, "--json", **environment))

    async def refusal(self, *words, **environment):
        with pytest.raises(SetupError) as error:
            await self.run(*words, **environment)
        return str(error.value)

    async def open_request(self):
        (request,) = await self.json("requests", "list")
        return f"{request['id']}.{request['revision']}"


@pytest.fixture
async def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # Loading an app adds to it.
    monkeypatch.setattr(logging.root, "handlers", [])  # A command replaces them.
    for name in [name for name in os.environ if name.startswith(("SAYSO_", "REDIS_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(obedient) as model:
        furnish(slack)
        site = Site(slack, model, tmp_path)
        async with site.running:
            yield site
