import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from sayso.adapters.sandbox.slack.stand_in import SlackStandIn
from tests.support.forking import warm
from tests.support.model_server import Call, ModelServer


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # Loading an app adds to it.


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        yield slack


@pytest.fixture
async def model():
    async with ModelServer(lambda messages: Call("probe", word="ready")) as server:
        yield server


@pytest.fixture
def environment(slack, model):
    """Settings that work."""
    return {
        "SLACK_API_URL": slack.api_url,
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": model.api_key,
        "PORT": "0",
    }


class Command:
    """The installed `sayso`, with none of the developer's own settings."""

    @asynccontextmanager
    async def started(self, *arguments, **environment):
        process = await asyncio.create_subprocess_exec(
            warm() / "sayso",
            *arguments,
            env={"PATH": os.environ["PATH"], **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()

    async def __call__(self, *arguments, **environment):
        async with self.started(*arguments, **environment) as process:
            out, err = await process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, out.decode(), err.decode())


@pytest.fixture
def sayso():
    return Command()
