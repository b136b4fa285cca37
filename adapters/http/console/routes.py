"""The console's routes, its sign-in, and what its buttons do.

Only signing in and the static files are open to someone without the admin token.
"""

import hmac
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import authenticate, token_owner
from sayso.adapters.http.console.pages import ROOT, Pages, explain_unreadable, redirect, url_of, whole_number
from sayso.adapters.http.console.templates import browser_headers, static_files
from sayso.adapters.http.server import Http
from sayso.core.events import UnreadableEvent
from sayso.core.text import digest
from sayso.runtime import halting, operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable

_HEADERS = browser_headers("form-action 'self'")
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
        actions = ("decide", "undo", "pause", "resume", "cancel", "fork")
        return [
            self._route("GET", "/static/{name}", static_files(), is_open=True),
            self._route("POST", "/sign-in", self._sign_in, is_open=True),
            *(self._route("GET", path, pages.requests) for path in ("", "/", "/sign-in")),
            self._route("GET", "/threads", pages.threads),
            self._route("GET", "/find", pages.find),
            self._route("GET", "/spend", pages.spend),
            self._route("GET", "/halt", pages.halt),
            self._route("POST", "/halt", self._halt),
            self._route("POST", "/lift", self._lift),
            self._route("GET", _THREAD, pages.thread),
            *(self._route("POST", f"{_THREAD}/{name}", partial(self._act, name)) for name in actions),
            self._route("POST", "/sign-out", self._sign_out),
        ]

    def _route(self, method: str, path: str, handler: Handler, *, is_open: bool = False) -> web.RouteDef:
        """Make a route that only the administrator may use, unless it `is_open`."""

        async def handle(request: web.Request) -> web.StreamResponse:
            response = await self._answer(request, handler, is_open)
            response.headers.update(_HEADERS)
            return response

        return web.route(method, ROOT + path, handle)

    async def _answer(self, request: web.Request, handler: Handler, is_open: bool) -> web.StreamResponse:
        """Check who is asking and from where, run the handler, and turn any refusal into a page."""
        try:
            if request.method == "POST" and _is_cross_site(request, self._settings):
                raise web.HTTPForbidden(text="The console takes forms only from its own pages.")
            if is_open or _is_admin(request, self._settings, self._runtime.now()):
                return await handler(request)
            if request.method != "POST":
                return self._pages.sign_in(then=request.raw_path)
            return self._pages.sign_in(then=_return_url(request), problem="Nothing was done: sign in first.")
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

    async def _act(self, action: str, request: web.Request) -> web.Response:
        """Do what one of a thread's buttons says, as the administrator, and go to the resulting thread."""
        runtime, thread_id, form = self._runtime, request.match_info["id"], await _read_form(request)
        match action:
            case "decide":
                await _decide(runtime, thread_id, form)
            case "undo":
                await operations.undo(runtime, thread_id, ADMIN, form.get("call", ""))
            case "pause":
                await operations.pause(runtime, thread_id, ADMIN, form.get("reason", ""), via="console")
            case "resume":
                await operations.resume(runtime, thread_id, ADMIN, via="console")
            case "cancel":
                await operations.cancel(runtime, thread_id, ADMIN, via="console")
            case "fork":
                at = whole_number(form["at"], "the last event to copy") if form.get("at") else None
                # The page's name for the copy, so that a double click makes one.
                name = digest(f"{thread_id} {at} {form['name']}")[:16] if form.get("name") else ""
                thread_id = await operations.fork(runtime, thread_id, ADMIN, at=at, name=name, via="console")
        return redirect(url_of(thread_id))

    async def _halt(self, request: web.Request) -> web.Response:
        try:
            await halting.halt(
                self._runtime, ADMIN, (await _read_form(request)).get("reason", ""), via="console"
            )
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        return redirect(f"{ROOT}/halt")

    async def _lift(self, request: web.Request) -> web.Response:
        """Lift the halt that was on the screen, and not one that was ordered since."""
        form, halt = await _read_form(request), await halting.current(self._runtime)
        if halt and halt.id != form.get("halt"):
            raise Illegal(f"{halt.by.label} has ordered another halt since, so nothing has changed.")
        if halt:
            await halting.lift(self._runtime, ADMIN, via="console")
        return redirect(f"{ROOT}/halt")

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await _read_form(request)
        then = form["then"] if _OUR_PAGE.fullmatch(form.get("then", "")) else ROOT
        if token_owner(form.get("token", ""), self._settings) != ADMIN:
            return self._pages.sign_in(then=then, problem="That is not the admin token.")
        response = redirect(then)
        # The cookie is a signed expiry, so every web process accepts it, and a new token ends all sign-ins.
        until = b"%d" % (self._runtime.now() + _SIGNED_IN_FOR).timestamp()
        response.set_cookie(
            _COOKIE,
            _signed(until, self._settings).decode(),
            path=ROOT,
            max_age=int(_SIGNED_IN_FOR.total_seconds()),
            httponly=True,
            samesite="Lax",
            # Behind a proxy that ends TLS, the browser's word is all there is to go by.
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = redirect(ROOT)
        response.del_cookie(_COOKIE, path=ROOT)
        return response


def _return_url(request: web.Request) -> str:
    """Return the URL of the page that a form came from."""
    thread_id = request.match_info.get("id")
    return url_of(thread_id) if thread_id and request.method == "POST" else ROOT


def _is_admin(request: web.Request, settings: Settings, now: datetime) -> bool:
    if authenticate(request, settings) == ADMIN:
        return True
    cookie = request.cookies.get(_COOKIE, "").encode(errors="replace")
    until = cookie.partition(b".")[0]
    return hmac.compare_digest(cookie, _signed(until, settings)) and now.timestamp() < int(until)


def _signed(until: bytes, settings: Settings) -> bytes:
    assert settings.admin_token, "Anyone could sign with an empty key."
    signature = hmac.digest(settings.admin_token.encode(), b"console until " + until, "sha256")
    return until + b"." + signature.hex().encode()


def _is_cross_site(request: web.Request, settings: Settings) -> bool:
    """Whether a form came from another site. SameSite is not enough: it ignores the port and subdomain."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    if origin := request.headers.get("Origin"):  # Over plain HTTP, browsers send only this.
        ours = (request.host, urlsplit(settings.public_url or "").netloc)
        return origin.partition("://")[2] not in filter(None, ours)
    return _COOKIE in request.cookies


async def _read_form(request: web.Request) -> Form:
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


async def _decide(runtime: Runtime, thread_id: str, form: Form) -> None:
    """Record a vote on the revision that was on the screen, so that nothing newer is approved unseen."""
    key = form.get("request", ""), whole_number(form.get("revision", ""), "the revision")
    approvals = (await operations.existing(runtime.store, thread_id)).approvals
    asked = approvals.requests.get(key)
    choices = {str(index): button for index, button in enumerate(asked.request.choices)} if asked else {}
    if (choice := choices.get(form.get("choice", ""))) is None:
        raise LookupError("This thread has no such request, or the request has no such button.")
    text, shown = choice.text or form.get("text", ""), form.get("rows", "").split()
    if shown and shown != [row.request.id for row in approvals.rows(key)]:
        raise Illegal("Those are not the rows of that batch, so nothing has changed. Load the page again.")
    left_out = [row for row in shown if choice.decision == "approve" and f"row-{row}" not in form]
    if shown and left_out == shown:
        raise web.HTTPBadRequest(text="No row is ticked, so nothing has changed. Tick some, or reject all.")
    await operations.decide(
        runtime, thread_id, *key, choice.decision, text, whole_card=bool(shown), left_out=left_out
    )
