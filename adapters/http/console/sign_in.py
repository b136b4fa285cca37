"""Signing in to the console, and out of it."""

import hmac
import re
from datetime import datetime, timedelta

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import authenticate, token_owner
from sayso.adapters.http.console.forms import read_form
from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.templates import html
from sayso.adapters.http.console.urls import ROOT, redirect
from sayso.adapters.http.console.visitors import Route, Visitor
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

COOKIE = "sayso_console"
_SIGNED_IN_FOR = timedelta(hours=12)
_OUR_PAGE = re.compile(rf"{ROOT}([/?][!-~]*)?")


class SignIn:
    def __init__(self, runtime: Runtime, settings: Settings, frame: Frame) -> None:
        self._runtime, self._settings, self._frame = runtime, settings, frame

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/sign-in", self._sign_in, None),
            Route("POST", "/sign-out", self._sign_out, "approver"),
        ]

    async def visitor(self, request: web.Request) -> Visitor | None:
        return Visitor(ADMIN, "operator") if _is_admin(request, self._settings, self._runtime.now()) else None

    def page(self, *, then: str, problem: str = "") -> web.Response:
        page = self._frame.templates.get_template("sign_in.jinja").render(then=then, problem=problem)
        return html(page, status=401, headers={"WWW-Authenticate": "Bearer"})

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        then = form["then"] if _OUR_PAGE.fullmatch(form.get("then", "")) else ROOT
        if token_owner(form.get("token", ""), self._settings) != ADMIN:
            return self.page(then=then, problem="That is not the admin token.")
        response = redirect(then)
        # The cookie is a signed expiry, so every web process accepts it, and a new token ends all sign-ins.
        until = b"%d" % (self._runtime.now() + _SIGNED_IN_FOR).timestamp()
        response.set_cookie(
            COOKIE,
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
        response.del_cookie(COOKIE, path=ROOT)
        return response


def _is_admin(request: web.Request, settings: Settings, now: datetime) -> bool:
    if authenticate(request, settings) == ADMIN:
        return True
    cookie = request.cookies.get(COOKIE, "").encode(errors="replace")
    until = cookie.partition(b".")[0]
    return hmac.compare_digest(cookie, _signed(until, settings)) and now.timestamp() < int(until)


def _signed(until: bytes, settings: Settings) -> bytes:
    assert settings.admin_token, "Anyone could sign with an empty key."
    signature = hmac.digest(settings.admin_token.encode(), b"console until " + until, "sha256")
    return until + b"." + signature.hex().encode()
