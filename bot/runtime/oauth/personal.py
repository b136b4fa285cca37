"""An MCP server to which each person signs in.

Each call has a connection of its own, so none is kept for a person, and no two people ever share a session.
The list of tools is kept in the store, for a server may give it only to someone who has signed in.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import anyio
import httpx2
from mcp import types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from sayso.channels.protocol import ChannelError
from sayso.core.people import Person
from sayso.core.text import clip, digest
from sayso.prompts.library import Prompts, shipped
from sayso.runtime.oauth.client import OAuth
from sayso.store.catalogue import MCP_TOOLS, ListedTool, ListedTools
from sayso.store.damage import Damaged
from sayso.store.protocol import StoreUnavailable
from sayso.tools.context import ToolError
from sayso.tools.mcp.bearer import Bearer
from sayso.tools.mcp.catalog import Catalog
from sayso.tools.mcp.connection import MAX_LISTED, Connection, Credentials, ServerError, explain, over_http
from sayso.tools.mcp.server import LATE_ANSWER, PATIENCE, log
from sayso.tools.sign_in import ACTING_FOR, SignInRequired
from sayso.tools.tool import Tool, tool

MOST_CONNECTIONS = 64
POLL = 5.0
"""Seconds between looks at the stored list, which another worker may have changed."""
_DAYS_UNSEEN = 7
"""How long a tool stays once lists lack it. One person may see tools that another does not."""
_SECONDS_FOR_GOODBYE = 1


class PersonalServer:
    def __init__(self, oauth: OAuth, taken: Collection[str]) -> None:
        self._oauth, self._accounts, self._options = oauth, oauth.accounts, oauth.accounts.server
        self.name = self._options.name
        self._warn_once = lru_cache(maxsize=10_000)(self._warn)
        self._catalog = Catalog(self._options, frozenset(taken), self._call, self._warn_once, sign_in=self)
        self._stored = MCP_TOOLS.at(digest(f"{self.name} {self._options.url}"))
        self._listed: list[str] = []
        self._loading = asyncio.Lock()
        self._connections = asyncio.Semaphore(MOST_CONNECTIONS)
        self._connect_tool = self._as_tool()
        self.tools: Sequence[Tool[..., Any]] | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        await self._load()
        if not self._listed:
            with suppress(ToolError):  # Some servers list their tools to anyone.
                await self._connected(Credentials(self._options), None, _nothing)
        polling = asyncio.create_task(self._poll())
        try:
            yield self
        finally:
            polling.cancel()
            await asyncio.wait([polling])

    async def require(self, person: Person) -> None:
        await self._require(person, Credentials(self._options))

    async def _require(self, person: Person, credentials: Credentials) -> str:
        """Refresh a person's token if that is due, and return their ticket."""
        try:
            ticket = (await self._accounts.open(person)).ticket
            await self._oauth.user(self._accounts.key_for(person)).get_access_token()
        except AuthorizationRequiredError:
            raise SignInRequired(self.name, ticket) from None
        except (OAuthError, StoreUnavailable) as error:
            why = f"The token for {self.name} could not be had: {credentials.hide(str(error))}"
            raise ChannelError("not_sent", why) from None
        return ticket

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        options = self._options
        seconds = options.timeout + (0 if options.is_read_only(name) else LATE_ANSWER)
        return await self._as_person(
            lambda connection: connection.call(
                name, arguments, atomic=options.is_atomic(name), seconds=seconds
            )
        )

    def _as_tool(self) -> Tool[..., Any]:
        """Return the tool by which a model has someone sign in, to learn what the server offers them."""
        render = Prompts(shipped())

        async def connect() -> str:
            await self._as_person(_nothing)
            names = [each.name for each in self.tools or () if each is not self._connect_tool]
            return render("connect", server=self.name, tools=names)

        made = tool(read_only=True, timeout=self._options.timeout)(connect)
        about = {
            "name": f"{self.name}__connect",
            "description": render("connect", server=self.name, tools=None),
        }
        return replace(made, spec=made.spec.model_copy(update=about), sign_in=self)

    async def _as_person(self, work: Callable[[Connection], Awaitable[str]]) -> str:
        if (person := ACTING_FOR.get()) is None:
            raise ToolError(f"{self.name} acts as a person, so it cannot be called directly.")
        key, credentials = self._accounts.key_for(person), Credentials(self._options)
        try:
            ticket = await self._require(person, credentials)
        except ChannelError as error:
            raise ToolError(str(error)) from None
        required, is_refused = SignInRequired(self.name, ticket), False

        async def on_refused(scopes: tuple[str, ...]) -> str:
            nonlocal is_refused
            with suppress(StoreUnavailable):
                await self._accounts.note_refusal(key, scopes)
            is_refused = True
            return str(required)

        try:
            return await self._connected(
                credentials, Bearer(self._oauth.user(key), credentials, on_refused), work
            )
        except ToolError as error:
            if is_refused and str(required) in str(error):
                raise required from None
            raise

    async def _connected(
        self, credentials: Credentials, auth: httpx2.Auth | None, work: Callable[[Connection], Awaitable[str]]
    ) -> str:
        """Connect, store the list of tools, and do the work. Any failure before that is a `ToolError`."""
        options, unsent = self._options, f"so the call to {self.name} was not sent"
        outcome: str | Exception = ToolError(f"The server is not answering, {unsent}.")
        connection = Connection(over_http(options.url or "", options, auth), credentials, self._warn_once)
        has_begun = False
        try:
            with anyio.move_on_after(options.timeout / 2 if auth else PATIENCE) as scope:
                async with self._connections:
                    with credentials.hidden_from_sdk_logs():
                        async with connection.client:
                            await self._keep(await connection.list_tools())
                            await anyio.lowlevel.checkpoint()
                            scope.deadline, has_begun = math.inf, True
                            outcome = ServerError("The connection was lost.")
                            try:
                                outcome = await work(connection)
                            except (ToolError, ServerError) as error:
                                outcome = error
                            scope.deadline = anyio.current_time() + _SECONDS_FOR_GOODBYE
        except Exception as error:
            if not has_begun:
                outcome = ToolError(f"Connecting failed, {unsent}: {credentials.hide(explain(error))}")
        if isinstance(outcome, Exception):
            raise outcome  # Out here, so that no traceback can reach the original and its secrets.
        return outcome

    async def _keep(self, listed: Sequence[types.Tool]) -> None:
        today = int(time.time() // 86_400)
        seen = {
            each.name: ListedTool(entry=each.model_dump_json(by_alias=True, exclude_none=True), day=today)
            for each in listed
        }

        def merged(old: ListedTools | None) -> ListedTools:
            recent = {
                n: each for n, each in (old.tools if old else {}).items() if each.day > today - _DAYS_UNSEEN
            }
            tools = recent | seen
            return ListedTools(tools=dict(sorted((tools if len(tools) <= MAX_LISTED else seen).items())))

        await self._stored.update(self._accounts.store, merged)
        await self._load()

    async def _load(self) -> None:
        async with self._loading:
            stored = None
            try:
                stored = await self._stored.get(self._accounts.store)
            except StoreUnavailable:
                return
            except Damaged as error:
                self._warn_once(f"{error} Its tools will be listed again at the next call.")
            listed = [each.entry for each in stored.tools.values()] if stored else []
            if listed == self._listed and self.tools is not None:
                return
            entries = list(map(types.Tool.model_validate_json, listed))
            tools = await asyncio.to_thread(self._catalog.tools, entries) if entries else ()
            is_taken = any(each.name == self._connect_tool.name for each in tools)
            self.tools, self._listed = tools if is_taken else (self._connect_tool, *tools), listed

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL if self._listed else POLL / 5)
            await self._load()

    def _warn(self, problem: str) -> None:
        log.warning("MCP %s: %s", self.name, clip(problem, 1_500))


async def _nothing(connection: Connection) -> str:
    return ""
