"""An MCP server to which an operator signs in once, for the bot."""

from collections.abc import Collection
from contextlib import suppress

import anyio
from mcp.client.oauth import OAuthError

from sayso.runtime.oauth.accounts import SHARED
from sayso.runtime.oauth.client import OAuth
from sayso.store.protocol import StoreUnavailable
from sayso.tools.context import ToolError
from sayso.tools.mcp.bearer import Bearer
from sayso.tools.mcp.connection import Connection
from sayso.tools.mcp.server import Server

POLL = 1.0
"""Seconds between looks at the store, while nobody has signed in."""


class SharedServer(Server):
    def __init__(self, oauth: OAuth, taken: Collection[str]) -> None:
        super().__init__(oauth.accounts.server, taken)
        self._accounts, self._user = oauth.accounts, oauth.user(SHARED)
        self._auth = Bearer(self._user, self._credentials, self._ask_operator)
        self._asked = ""

    async def _connect_and_serve(self) -> str:
        while await self._is_signed_out():
            await self._ask_operator()
            self._tried.set()
            await anyio.sleep(POLL)
        return await super()._connect_and_serve()

    async def _healthy_connection(self) -> Connection:
        if (self._connection is None or self._connection.suspect) and await self._is_signed_out():
            raise ToolError(await self._ask_operator())
        return await super()._healthy_connection()

    async def _is_signed_out(self) -> bool:
        with suppress(OAuthError):  # The store is down, which the next request reports.
            return (await self._user.status()).state != "authorized"
        return False

    async def _ask_operator(self, scopes: tuple[str, ...] = ()) -> str:
        """Show operators the link, in the log and the console. Return what anyone else may be told."""
        with suppress(StoreUnavailable):
            account = await self._accounts.open(None)
            if scopes or self._asked != account.ticket:
                self._asked = account.ticket
                await self._accounts.note_refusal(SHARED, scopes)
                self._warn(f"an operator must sign in for the bot, at {self._accounts.link(SHARED)}")
        return f"An operator must sign in to {self._options.name} in the console, so the call was not made."
