"""The pages on which a person, or an operator for the bot, signs in to an MCP server."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.routes import add_page
from sayso.adapters.http.console.sessions import COOKIE
from sayso.adapters.http.console.templates import html
from sayso.adapters.http.console.visitors import visitor_of
from sayso.adapters.http.server import Http
from sayso.core.people import Person
from sayso.core.text import digest
from sayso.runtime.oauth.accounts import ROOT, SHARED, Accounts, servers_of
from sayso.runtime.runtime import Runtime, log
from sayso.tools.mcp import MCP

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthError

    from sayso.runtime.oauth.client import OAuth


def missing_settings(server: MCP, settings: Settings) -> Iterator[str]:
    """Yield what keeps people from signing in to a server, each with its remedy."""
    has_names = settings.uses_oidc or settings.sends_sign_in_links
    if server.auth == "person" and not has_names:
        yield (
            f"Nobody can open a link to sign in to {server.name}, for the console cannot tell who they are: "
            "set SAYSO_OIDC_ISSUER or, with Slack, SAYSO_PUBLIC_URL and SAYSO_OPERATORS."
        )
    if server.auth == "shared" and not (settings.admin_token or (has_names and settings.operators)):
        yield (
            f"No operator can sign in to {server.name}: set SAYSO_ADMIN_TOKEN, or SAYSO_OPERATORS and "
            "a way to sign in to the console."
        )
    if not settings.public_url:
        yield f"Links to sign in to {server.name} lead to {settings.server_url}: set SAYSO_PUBLIC_URL."


@asynccontextmanager
async def mcp_sign_in(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http and (servers := servers_of(runtime.bot)):
        for problem in (each for server in servers.values() for each in missing_settings(server, settings)):
            log.warning("%s", problem)
        pages = McpSignIn(runtime, servers)
        add_page(http.app, "GET", ROOT + "/{server}/{key}", pages.start)
        add_page(http.app, "GET", ROOT + "/{server}/{issuer}/callback", pages.finish)
    yield


class McpSignIn:
    def __init__(self, runtime: Runtime, servers: dict[str, MCP]) -> None:
        from sayso.runtime.oauth.client import OAuth  # The SDK takes about a second to import.

        self._runtime, self._frame = runtime, Frame(runtime)
        self._clients = {
            name: OAuth(Accounts(server, runtime.store, runtime.public_url))
            for name, server in servers.items()
        }

    async def start(self, request: web.Request) -> web.Response:
        """Begin the flow. The page has a link, for a browser blocks a redirect after the sign-in form."""
        from mcp.client.oauth import OAuthError

        oauth, key = self._client(request), request.match_info["key"]
        accounts, person = oauth.accounts, visitor_of(request).person
        if key not in _keys_of(request, accounts):
            raise web.HTTPForbidden(
                text=f"This link is for someone else, and you are signed in as {person.label}."
            )
        account = await (accounts.open(None) if key == SHARED else accounts.get(key))
        if account is None:
            raise web.HTTPNotFound(text="This link no longer works. Ask again, and you will get a new one.")
        try:
            flow = await oauth.user(key).start_authorization(
                session_id=_session(request), additional_scopes=account.scopes
            )
        except OAuthError as error:
            return self._failed(accounts.server, error)
        return self._page(request, accounts.server, url=flow.url)

    async def finish(self, request: web.Request) -> web.Response:
        from mcp.client.oauth import OAuthError

        oauth = self._client(request)
        accounts, url = oauth.accounts, self._runtime.public_url.rstrip("/") + request.raw_path
        for key in _keys_of(request, accounts):
            try:
                await oauth.app.finish_authorization(
                    url, user_id=accounts.id_of(key), session_id=_session(request)
                )
            except OAuthError as error:
                if error.reason == "wrong_user":
                    continue
                return self._failed(accounts.server, error)
            await accounts.note_sign_in(key, self._runtime.now())
            log.info("%s has signed in to MCP %s.", visitor_of(request).person.label, accounts.server.name)
            return self._page(request, accounts.server, url="")
        raise web.HTTPForbidden(text="Someone else began this sign-in, so nothing has changed.")

    def _client(self, request: web.Request) -> "OAuth":
        if (found := self._clients.get(request.match_info["server"])) is None:
            raise web.HTTPNotFound(text="The bot no longer signs in to that server.")
        return found

    def _page(self, request: web.Request, server: MCP, *, url: str) -> web.Response:
        template, person = self._frame.templates.get_template("connect.jinja"), visitor_of(request).person
        return html(
            template.render(server=server.name, shared=server.auth == "shared", url=url, person=person)
        )

    def _failed(self, server: MCP, error: "OAuthError") -> web.Response:
        why = explain(server, error)
        log.warning("A sign-in to MCP %s failed. %s", server.name, why)
        status = 403 if error.reason in ("access_denied", "wrong_session", "unknown_state") else 502
        return self._frame.problem(
            status, f"Signing in to {server.name} failed. {why} To start over, open the link again."
        )


def explain(server: MCP, error: "OAuthError") -> str:
    from mcp.client.oauth import PreRegistrationRequiredError

    from sayso.tools.mcp.connection import Credentials

    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"Register the bot with {error.issuer}, with the redirect URL {error.redirect_uri}. "
            f"Then give MCP {server.name} its `issuer`, `client_id` and `client_secret`."
        )
    why = "Access was declined" if error.reason == "access_denied" else Credentials(server).hide(str(error))
    return f"{why.rstrip('.')}."


def _keys_of(request: web.Request, accounts: Accounts) -> list[str]:
    """Return the keys of the accounts that the visitor may sign in to."""
    visitor = visitor_of(request)
    if accounts.server.auth == "person":
        return [accounts.key_for(Person(id=name, email=name)) for name in sorted(visitor.person.names)]
    if not visitor.has("operator"):
        raise web.HTTPForbidden(text="Only an operator can sign in for the bot.")
    return [SHARED]


def _session(request: web.Request) -> str:
    return digest(ascii((visitor_of(request).person.id, request.cookies.get(COOKIE))))
