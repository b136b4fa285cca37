"""The real runtime and channels inside the test's own process, with a clock that can be moved on."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

from sayso import Bot
from sayso.adapters.app.channels import channels_in
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import open_runtime, services
from sayso.adapters.http.server import Http
from sayso.runtime.worker import Worker
from tests.support.programs import free_port


class Live:
    def __init__(self, runtime, port):
        self.runtime, self.worker = runtime, Worker(runtime)
        self.url = f"http://127.0.0.1:{port}"
        self.ahead = timedelta()
        runtime.now = lambda: datetime.now(UTC) + self.ahead
        runtime.hint = self.worker.offer

    async def settle(self, seconds=0):
        """Move the clock on, and do all that is due."""
        await self.worker.idle()
        self.ahead += timedelta(seconds=seconds)
        while await self.worker.sweep():
            await self.worker.idle()


@asynccontextmanager
async def live(agent, slack, model, folder, *, socket=False, **environment):
    port = free_port()
    slack.request_url = f"http://127.0.0.1:{port}/slack/events"
    settings = Settings.read(
        {
            "SLACK_BOT_TOKEN": slack.bot_token,
            "SLACK_API_URL": slack.api_url,
            "SLACK_APP_TOKEN": slack.app_token if socket else "",
            "SLACK_SIGNING_SECRET": "" if socket else slack.signing_secret,
            "OPENAI_API_KEY": model.api_key,
            "OPENAI_BASE_URL": model.url,
            "SAYSO_DATA": str(folder),
            "PORT": str(port),
            **environment,
        }
    )
    async with AsyncExitStack() as stack:
        bot = agent if isinstance(agent, Bot) else Bot(agent)
        runtime = await stack.enter_async_context(open_runtime(bot, settings, serving=True))
        running = Live(runtime, port)
        http = running.http = Http(runtime, settings)
        for channel in (*channels_in(settings, listening=True, bot=bot), *services()):
            await stack.enter_async_context(channel(runtime, settings, http))
        stack.push_async_callback(lambda: asyncio.wait_for(running.worker.drain(), 10))
        await stack.enter_async_context(http.serving())
        yield running
