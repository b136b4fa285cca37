"""Keep a Socket Mode connection alive. A dead one is rebuilt, for the SDK's reconnection can stall."""

import asyncio
import random
import secrets
from contextlib import suppress
from itertools import count
from typing import Any

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp

from sayso.adapters.slack.api import TIMEOUT_SECONDS, SlackApi, SlackError
from sayso.channels.host import log
from sayso.core.backoff import backoff, spread

_PING_SECONDS = 3
_CHECK_SECONDS = 0.5
_CHECKS_UNTIL_DEAD = 4
"""Enough for the SDK to follow one of Slack's routine refreshes by itself."""


class Socket:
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
