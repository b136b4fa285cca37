"""The console's routes, its sign-in, and what its buttons do.

Only signing in and the static files are open to someone without the admin token.
"""

import hashlib
import hmac
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import authenticate, token_owner
from sayso.adapters.http.console.pages import ROOT, Pages, explain_unreadable, redirect, url_of, whole_number
from sayso.adapters.http.console.templates import static_files
from sayso.adapters.http.server import Http
from sayso.core.events import UnreadableEvent
from sayso.core.text import digest
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_COOKIE = "sayso_console"
_SIGNED_IN_FOR = timedelta(hours=12)
_THREAD = "/threads/{id:[^/]+}"
_OUR_PAGE = re.compile(rf"{ROOT}([/?][!-~]*)?")

Form = Mapping[str, str]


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


class Console:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._runtime = runtime
        self._settings = settings
        self._pages = Pages(runtime)

    def routes(self) -> list[web.RouteDef]:
        pages = self._pages
        actions = (decide, pause, resume, cancel, fork)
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
            if is_admin(request, self._settings, self._runtime.now()):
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
            response.headers.update(HEADERS)
            return response

        return handle

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.method == "POST" and is_cross_site(request, self._settings):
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

    def _form_handler(self, action: Callable[[Runtime, str, Form], Awaitable[str]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = await read_form(request)
            return redirect(url_of(await action(self._runtime, request.match_info["id"], form)))

        return handle

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        then = form["then"] if _OUR_PAGE.fullmatch(form.get("then", "")) else ROOT
        if token_owner(form.get("token", ""), self._settings) != ADMIN:
            return self._pages.sign_in(then=then, problem="That is not the admin token.")
        response = redirect(then)
        sign_in(request, response, self._settings, self._runtime.now())
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = redirect(ROOT)
        sign_out(response)
        return response


def _return_url(request: web.Request) -> str:
    """The page that a form came from."""
    thread_id = request.match_info.get("id")
    return url_of(thread_id) if thread_id and request.method == "POST" else ROOT


def is_admin(request: web.Request, settings: Settings, now: datetime) -> bool:
    if authenticate(request, settings) == ADMIN:
        return True
    cookie = request.cookies.get(_COOKIE, "").encode(errors="replace")
    until = cookie.partition(b".")[0]
    return hmac.compare_digest(cookie, _signed(until, settings)) and now.timestamp() < int(until)


def sign_in(request: web.Request, response: web.StreamResponse, settings: Settings, now: datetime) -> None:
    """The cookie is a signed expiry, so every web process accepts it, and a new token ends all sign-ins."""
    until = b"%d" % (now + _SIGNED_IN_FOR).timestamp()
    response.set_cookie(
        _COOKIE,
        _signed(until, settings).decode(),
        path=ROOT,
        max_age=int(_SIGNED_IN_FOR.total_seconds()),
        httponly=True,
        samesite="Lax",
        # Behind a proxy that ends TLS, the browser's word is all there is to go by.
        secure=request.headers.get("Origin", "").startswith("https:"),
    )


def sign_out(response: web.StreamResponse) -> None:
    response.del_cookie(_COOKIE, path=ROOT)


def _signed(until: bytes, settings: Settings) -> bytes:
    assert settings.admin_token, "Anyone could sign with an empty key."
    signature = hmac.new(settings.admin_token.encode(), b"console until " + until, hashlib.sha256)
    return until + b"." + signature.hexdigest().encode()


def is_cross_site(request: web.Request, settings: Settings) -> bool:
    """SameSite is not enough: another port or subdomain counts as the same site."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    if origin := request.headers.get("Origin"):  # Over plain HTTP, browsers send only this.
        ours = (request.host, urlsplit(settings.public_url or "").netloc)
        return origin.partition("://")[2] not in filter(None, ours)
    return _COOKIE in request.cookies


async def read_form(request: web.Request) -> Form:
    try:
        fields = (await request.post()).items()
    except web.HTTPRequestEntityTooLarge as error:
        error.text = (
            f"The form is larger than SAYSO_HTTP_BODY_BYTES ({request.client_max_size:,}): write less."
        )
        raise
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form cannot be read: send it URL-encoded, in UTF-8.") from None
    return {name: value.replace("\r\n", "\n").strip() for name, value in fields if isinstance(value, str)}


async def pause(runtime: Runtime, thread_id: str, form: Form) -> str:
    await operations.pause(runtime, thread_id, ADMIN, form.get("reason", ""))
    return thread_id


async def resume(runtime: Runtime, thread_id: str, form: Form) -> str:
    await operations.resume(runtime, thread_id, ADMIN)
    return thread_id


async def cancel(runtime: Runtime, thread_id: str, form: Form) -> str:
    await operations.cancel(runtime, thread_id, ADMIN)
    return thread_id


async def fork(runtime: Runtime, thread_id: str, form: Form) -> str:
    at = whole_number(form["at"], "the last event to copy") if form.get("at") else None
    # The page's name for the copy, so that a double click makes one.
    name = digest(f"{thread_id} {at} {form['name']}")[:16] if form.get("name") else ""
    return await operations.fork(runtime, thread_id, ADMIN, at=at, name=name)


async def decide(runtime: Runtime, thread_id: str, form: Form) -> str:
    """The form names the revision that was on the screen, so nothing newer is approved unseen."""
    key = form.get("request", ""), whole_number(form.get("revision", ""), "the revision")
    asked = (await operations.existing(runtime.store, thread_id)).approvals.requests.get(key)
    choices = {str(index): button for index, button in enumerate(asked.request.choices)} if asked else {}
    if (choice := choices.get(form.get("choice", ""))) is None:
        raise LookupError("This thread has no such request, or the request has no such button.")
    await operations.decide(runtime, thread_id, *key, choice.decision, choice.text or form.get("text", ""))
    return thread_id
