"""Start the Slack channel in one process."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager

import aiohttp

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.adapters.slack.adapter import NAME, SlackAdapter, named_channels
from sayso.adapters.slack.api import BAD_TOKEN, TIMEOUT_SECONDS, SlackApi, SlackError
from sayso.adapters.slack.bolt import build_app, http_endpoint
from sayso.adapters.slack.chores import Chores
from sayso.adapters.slack.directory import Directory
from sayso.adapters.slack.home import Home
from sayso.adapters.slack.socket import Socket
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime, log
from sayso.store.protocol import Store

_CHECK_SECONDS = 3
"""How long start-up waits for the app's channels to be found. The search then goes on beside it."""


@asynccontextmanager
async def connect(settings: Settings, store: Store | None = None) -> AsyncIterator[SlackApi]:
    assert settings.slack_bot_token is not None
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout) as session:
        yield SlackApi(session, token=settings.slack_bot_token, base_url=settings.slack_api_url, store=store)


@asynccontextmanager
async def slack(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    """Let the runtime send to Slack and, given `http`, listen to it."""
    async with connect(settings, runtime.store) as api, aclosing(Chores()) as chores:
        await _check(api.identity())
        directory = Directory(api, settings, runtime.store)
        checking = chores.start(directory.channels.check(named_channels(runtime.bot)))
        await asyncio.wait([checking], timeout=_CHECK_SECONDS)
        runtime.adapters[NAME] = SlackAdapter(
            runtime, api, directory, chores, streaming=settings.slack_streaming
        )
        if http:
            home = Home(runtime, api, directory, chores)
            app = build_app(runtime, api, home, signing_secret=settings.slack_signing_secret)
            if settings.slack_signing_secret:
                http.app.router.add_post("/slack/events", http_endpoint(app))
            if settings.slack_app_token:
                socket = Socket(app, api, settings.slack_app_token)
                await _check(socket.check_token())
                http.checks["slack"] = lambda: socket.connected
                http.listeners.append(socket.keep_alive)
        yield


async def _check(call: Awaitable[object]) -> None:
    """A wrong token stops start-up. An outage does not, since there may be work to resume."""
    try:
        await call
    except SlackError as error:
        if error.code in BAD_TOKEN or error.fault == "refused":
            raise SetupError(str(error)) from None
        log.warning("%s Starting anyway.", error)
