from contextlib import AsyncExitStack

import aiohttp
import pytest

from sayso.adapters.http.api.routes import document
from tests.support.api_client import TOKENS, ApiClient
from tests.support.live import live
from tests.support.shop import shop


@pytest.fixture
async def start(slack, model, tmp_path):
    """Start a bot, or start it again. It comes with a client for each token: `program` and `admin`."""
    async with aiohttp.ClientSession() as session, AsyncExitStack() as stack:

        async def start(agent=None, **environment):
            await stack.aclose()
            running = live(agent or shop(), slack, model, tmp_path, **TOKENS | environment)
            bot = await stack.enter_async_context(running)
            stack.callback(setattr, bot.runtime, "stopping", True)
            bot.stop = stack.aclose
            bot.program = ApiClient(session, bot.url, TOKENS["SAYSO_API_TOKEN"], await document())
            bot.admin = bot.program.holding(TOKENS["SAYSO_ADMIN_TOKEN"])
            return bot

        yield start
