"""Put the console's routes on the server, each behind the check of who is asking."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console.frame import Frame, explain_unreadable
from sayso.adapters.http.console.halt import Halts
from sayso.adapters.http.console.reports import Reports
from sayso.adapters.http.console.requests import Requests
from sayso.adapters.http.console.search import Search
from sayso.adapters.http.console.sessions import COOKIE
from sayso.adapters.http.console.sign_in import OTHER_PAGES, SignIn, slack_of
from sayso.adapters.http.console.spend import Spend
from sayso.adapters.http.console.templates import browser_headers, static_files
from sayso.adapters.http.console.threads import Threads
from sayso.adapters.http.console.urls import ROOT, url_of
from sayso.adapters.http.console.visitors import VISITOR, Role, Route
from sayso.adapters.http.console.votes import Votes
from sayso.adapters.http.server import Http
from sayso.core.events import UnreadableEvent
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable

_HEADERS = browser_headers("form-action 'self'")


@asynccontextmanager
async def console(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http and settings.has_console:
        http.app[CONSOLE] = Console(runtime, settings)
        http.app.add_routes(http.app[CONSOLE].routes())
    elif http:
        http.app.router.add_route("*", ROOT + "{rest:(/.*)?}", _closed)
    yield


def add_page(
    app: web.Application, method: str, path: str, handler: Handler, needs: Role = "approver"
) -> None:
    """Add a route outside the console for those who are signed in. Its handler can call `visitor_of`.

    Anyone else is asked to sign in, and then comes back to it.
    """

    async def guarded(request: web.Request) -> web.StreamResponse:
        if CONSOLE not in app:
            return await _closed(request)
        return await app[CONSOLE].handle(Route(method, path, handler, needs), request)

    start = path.partition("{")[0]
    assert start.strip("/"), "A sign-in could then lead to any path, such as //example.com."
    app.setdefault(OTHER_PAGES, []).append(start)
    app.add_routes([web.route(method, path, guarded)])


async def _closed(request: web.Request) -> web.Response:
    raise web.HTTPUnauthorized(
        text="The console is closed: set SAYSO_ADMIN_TOKEN to open it, or SAYSO_OIDC_ISSUER, or, "
        "with Slack, SAYSO_PUBLIC_URL and SAYSO_OPERATORS.",
        headers={"WWW-Authenticate": "Bearer"},
    )


class Console:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._settings, self._frame = settings, Frame(runtime)
        self._sign_in = SignIn(runtime, settings, self._frame)
        self.table = [Route("GET", "/static/{name}", static_files(), None), *self._sign_in.routes()]
        # Each way to sign in is imported only if it is on.
        if settings.uses_oidc:
            from sayso.adapters.http.console.sign_in_oidc import OidcSignIn

            self.table += OidcSignIn(runtime, settings, self._sign_in).routes()
        elif (slack := slack_of(runtime)) and slack.links:
            from sayso.adapters.http.console.sign_in_link import LinkSignIn

            self.table += LinkSignIn(runtime, settings, self._sign_in, slack.links).routes()
        for section in (Requests, Votes, Search, Threads, Spend, Reports):
            self.table += section(runtime, self._frame).routes()
        self.table += Halts(runtime, settings, self._frame).routes()

    def routes(self) -> list[web.RouteDef]:
        return [web.route(each.method, ROOT + each.path, partial(self.handle, each)) for each in self.table]

    async def handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        response = await self._answer(request, route)
        response.headers.update(_HEADERS)
        return response

    async def _answer(self, request: web.Request, route: Route) -> web.StreamResponse:
        """Check who is asking and from where, run the handler, and turn any refusal into a page."""
        try:
            if request.method == "POST" and _is_cross_site(request, self._settings):
                raise web.HTTPForbidden(text="The console takes forms only from its own pages.")
            if route.needs is None:
                return await route.handler(request)
            if visitor := await self._sign_in.visitor(request):
                if not visitor.has(route.needs):
                    raise web.HTTPForbidden(text=f"That takes the role of {route.needs}.")
                request[VISITOR] = visitor
                return await route.handler(request)
            if request.method != "POST":
                return self._sign_in.page(then=request.raw_path)
            return self._sign_in.page(then=_return_url(request), problem="Nothing was done: sign in first.")
        except web.HTTPClientError as error:
            is_bad_filter = (request.method, route.needs, error.status) == ("GET", "auditor", 400)
            back = request.rel_url.raw_path.removesuffix(".csv") if is_bad_filter else _return_url(request)
            response = self._frame.problem(error.status, error.text or error.reason, back=back)
            if wait := error.headers.get("Retry-After"):
                response.headers["Retry-After"] = wait
            return response
        except (KeyError, IndexError):  # These are bugs.
            raise
        except LookupError as error:
            status, problem = 404, str(error)
        except Illegal as error:
            status, problem = 409, str(error)
        except UnreadableEvent as error:
            status, problem = 409, f"This thread cannot be read. {explain_unreadable(error)}"
        except StoreUnavailable:
            status, problem = 503, "The store is not answering. Once it is back, check what was done."
        return self._frame.problem(status, problem, back=_return_url(request))


CONSOLE = web.AppKey("console", Console)


def _return_url(request: web.Request) -> str:
    """Return the URL of the page that a form came from."""
    # Whoever votes may have no right to the thread's page.
    thread_id = None if request.path.endswith("/decide") else request.match_info.get("id")
    return url_of(thread_id) if thread_id and request.method == "POST" else ROOT


def _is_cross_site(request: web.Request, settings: Settings) -> bool:
    """Whether a form came from another site. SameSite is not enough: it ignores the port and subdomain."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    if origin := request.headers.get("Origin"):  # Over plain HTTP, browsers send only this.
        ours = (request.host, urlsplit(settings.public_url or "").netloc)
        return origin.partition("://")[2] not in filter(None, ours)
    return COOKIE in request.cookies
