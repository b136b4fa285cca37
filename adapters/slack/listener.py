"""Receive Slack's deliveries, by HTTP or Socket Mode. Only what has been stored is acknowledged."""

import asyncio
import logging
import os
import random
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError

from sayso.adapters.slack import events, halts, interactions
from sayso.adapters.slack.api import TIMEOUT_SECONDS, Json, SlackApi, SlackError
from sayso.adapters.slack.home import Home
from sayso.adapters.slack.sign_in_links import SEND_LINK
from sayso.channels.host import Host, log
from sayso.core.backoff import backoff, spread
from sayso.store.protocol import StoreUnavailable

_ANY = re.compile(".*")
_HALTING = re.compile(f"^({halts.HALT}|{halts.LIFT})$")
_PING_SECONDS = 3
_CHECK_SECONDS = 0.5
_CHECKS_UNTIL_DEAD = 4
"""Enough for the SDK to follow one of Slack's routine refreshes by itself."""


def build_app(host: Host, api: SlackApi, home: Home, *, signing_secret: str | None) -> AsyncApp:
    async def authorize() -> AuthorizeResult:
        # Bolt's own would call Slack, and acknowledge the event unread if that failed.
        return AuthorizeResult(enterprise_id=None, team_id=None, bot_token=api.client.token)

    with _hidden("SLACK_BOT_TOKEN", "SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET"):
        app = AsyncApp(
            name="sayso",
            logger=logging.getLogger("slack_bolt"),
            authorize=authorize,
            signing_secret=signing_secret,
            request_verification_enabled=signing_secret is not None,
            process_before_response=True,
            raise_error_for_unhandled_request=True,
            ignoring_self_events_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )

    @app.event(_ANY)
    async def event(body: Json) -> None:
        if body["event"].get("type") == "app_home_opened":
            home.opened(body["event"])
        else:
            await events.on_event(host, api, body)

    @app.block_action(interactions.FEEDBACK)
    async def rate(body: Json, ack: AsyncAck) -> None:
        await interactions.on_feedback(host, body)
        await ack()

    @app.block_action(_HALTING)
    async def ask_to_halt(body: Json, ack: AsyncAck) -> None:
        await interactions.on_halt_click(api, body)
        await ack()

    @app.view(_HALTING)
    async def halt(body: Json, ack: AsyncAck) -> None:
        await ack(**await interactions.on_halt_submit(home, body))

    @app.block_action(SEND_LINK)
    async def send_link(body: Json, ack: AsyncAck) -> None:
        home.send_link(body["user"]["id"])
        await ack()

    @app.block_action(_ANY)
    async def click(body: Json, ack: AsyncAck) -> None:
        await interactions.on_click(host, api, home, body)
        await ack()

    @app.view(_ANY)
    async def submit(body: Json, ack: AsyncAck) -> None:
        await ack(**await interactions.on_submit(host, api, home, body))

    @app.error
    async def failed(error: Exception) -> BoltResponse:
        if isinstance(error, BoltUnhandledRequestError):
            # Slack counts anything unacknowledged as a failure, and in the end suspends the app.
            return BoltResponse(status=200, body="")
        cause = None if isinstance(error, StoreUnavailable) else error
        log.error("Not acknowledging a Slack delivery, which could not be stored: %s", error, exc_info=cause)
        return BoltResponse(status=500, body="")

    return app


@contextmanager
def _hidden(*names: str) -> Iterator[None]:
    """Hide environment variables from Bolt. The client id and secret would switch it to an OAuth flow."""
    saved = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)


async def dispatch(app: AsyncApp, request: web.Request) -> web.Response:
    """Answer a signed HTTP request from Slack."""
    try:
        return await to_aiohttp_response(await app.async_dispatch(await to_bolt_request(request)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return web.Response(status=400, text="This is not a Slack payload.")


class Socket:
    """A Socket Mode connection. A dead one is rebuilt, because the SDK's reconnection can stall."""

    def __init__(self, app: AsyncApp, api: SlackApi, app_token: str) -> None:
        self._app = app
        self._api = api
        self._app_token = app_token
        self._url: str | None = None
        self.connected = False

    async def check_token(self) -> None:
        self._url = (await self._api.call("apps.connections.open", token=self._app_token))["url"]

    async def keep_alive(self) -> None:
        failures = count()
        while True:
            try:
                await self._connect_until_dead()
                failures = count()
                log.warning("The Slack socket is dead; opening another.")
                # Every process may have lost its own, and they must not all come back together.
                await asyncio.sleep(random.uniform(0, _CHECK_SECONDS))
            except (SlackError, TimeoutError) as error:
                delay = spread(
                    getattr(error, "retry_after", 0), backoff(next(failures)), secrets.token_hex(4)
                )
                log.warning("No Slack socket; trying again in %g s. %s", delay, error)
                await asyncio.sleep(delay)

    async def _connect_until_dead(self) -> None:
        if self._url is None:
            await self.check_token()
        handler = AsyncSocketModeHandler(
            self._app, self._app_token, web_client=self._api.client, ping_interval=_PING_SECONDS
        )
        client: Any = handler.client  # Its methods are untyped.
        client.wss_uri, self._url = self._url, None
        client.proxy = self._api.client.proxy
        client.default_auto_reconnect_enabled = False
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await client.connect()
            misses = 0
            while misses < _CHECKS_UNTIL_DEAD:
                self.connected = await client.is_connected()
                misses = 0 if self.connected else misses + 1
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            self.connected = False
            with suppress(TimeoutError):
                async with asyncio.timeout(1):  # A dead peer never answers the goodbye.
                    await client.disconnect()
            await client.close()
