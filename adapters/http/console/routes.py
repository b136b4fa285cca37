"""The console's routes. Only signing in and the static files are open to someone without the admin token."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import token_owner
from sayso.adapters.http.console import access, forms
from sayso.adapters.http.console.access import ROOT
from sayso.adapters.http.console.pages import Pages, explain_unreadable, redirect, url_of
from sayso.adapters.http.console.templates import static_files
from sayso.adapters.http.server import Http
from sayso.core.events import UnreadableEvent
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable


@asynccontextmanager
async def console(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http and settings.admin_token:
        http.app.add_routes(Console(runtime, settings).routes())
    elif http:
        http.app.router.add_route("*", ROOT + "{rest:(/.*)?}", _closed)
    yield


async def _closed(request: web.Request) -> web.Response:
    raise web.HTTPUnauthorized(
        text="The console is closed: set SAYSO_ADMIN_TOKEN to open it.",
        headers={"WWW-Authenticate": "Bearer"},
    )


_THREAD = "/threads/{id:[^/]+}"
_OUR_PAGE = re.compile(rf"{ROOT}([/?][!-~]*)?")


class Console:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._runtime = runtime
        self._settings = settings
        self._pages = Pages(runtime)

    def routes(self) -> list[web.RouteDef]:
        pages = self._pages
        actions = (forms.decide, forms.pause, forms.resume, forms.cancel, forms.fork)
        for_anyone: list[tuple[str, str, Handler]] = [
            ("GET", "/static/{name}", static_files()),
            ("POST", "/sign-in", self._sign_in),
        ]
        for_the_admin: list[tuple[str, str, Handler]] = [
            ("GET", "", pages.requests),
            ("GET", "/", pages.requests),
            ("GET", "/sign-in", pages.requests),
            ("GET", "/threads", pages.threads),
            ("GET", "/find", pages.find),
            ("GET", "/spend", pages.spend),
            ("GET", _THREAD, pages.thread),
            *(("POST", f"{_THREAD}/{action.__name__}", self._form_handler(action)) for action in actions),
            ("POST", "/sign-out", self._sign_out),
        ]
        guarded = [(method, path, self._admin_only(handler)) for method, path, handler in for_the_admin]
        return [
            web.route(method, ROOT + path, self._with_headers(handler))
            for method, path, handler in (*for_anyone, *guarded)
        ]

    def _admin_only(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            if access.is_admin(request, self._settings, self._runtime.now()):
                return await handler(request)
            if request.method == "POST":
                return self._pages.sign_in(
                    then=_return_url(request), problem="Nothing was done: sign in first."
                )
            return self._pages.sign_in(then=request.raw_path)

        return handle

    def _with_headers(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            response = await self._answer(request, handler)
            response.headers.update(access.HEADERS)
            return response

        return handle

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.method == "POST" and access.is_cross_site(request, self._settings):
                raise web.HTTPForbidden(text="The console takes forms only from its own pages.")
            return await handler(request)
        except web.HTTPClientError as error:
            status, problem = error.status, error.text or error.reason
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
        return self._pages.problem(status, problem, back=_return_url(request))

    def _form_handler(self, action: Callable[[Runtime, str, forms.Form], Awaitable[str]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = await forms.read(request)
            return redirect(url_of(await action(self._runtime, request.match_info["id"], form)))

        return handle

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await forms.read(request)
        then = form["then"] if _OUR_PAGE.fullmatch(form.get("then", "")) else ROOT
        if token_owner(form.get("token", ""), self._settings) != ADMIN:
            return self._pages.sign_in(then=then, problem="That is not the admin token.")
        response = redirect(then)
        access.sign_in(request, response, self._settings, self._runtime.now())
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = redirect(ROOT)
        access.sign_out(response)
        return response


def _return_url(request: web.Request) -> str:
    """The page that a form came from."""
    thread_id = request.match_info.get("id")
    return url_of(thread_id) if thread_id and request.method == "POST" else ROOT
