"""Signing in to the console, and out of it."""

import re

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import authenticate, token_owner
from sayso.adapters.http.console.forms import read_form
from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.sessions import COOKIE, LASTS, Sessions
from sayso.adapters.http.console.templates import html
from sayso.adapters.http.console.urls import ROOT, redirect
from sayso.adapters.http.console.visitors import Route, Visitor, recognise
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

_OUR_PAGE = re.compile(rf"{ROOT}([/?][!-~]*)?")


class SignIn:
    def __init__(self, runtime: Runtime, settings: Settings, frame: Frame) -> None:
        self._runtime, self._settings, self._frame = runtime, settings, frame
        self._sessions = Sessions(runtime, settings)

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/sign-in", self._sign_in, None),
            Route("POST", "/sign-out", self._sign_out, "approver"),
        ]

    async def visitor(self, request: web.Request) -> Visitor | None:
        if session := await self._sessions.of(request):
            fresh = request.method == "POST"
            return await recognise(self._runtime, self._settings, session.person, session.groups, fresh=fresh)
        return Visitor(ADMIN, "operator") if authenticate(request, self._settings) == ADMIN else None

    def page(self, *, then: str, problem: str = "") -> web.Response:
        page = self._frame.templates.get_template("sign_in.jinja").render(then=then, problem=problem)
        return html(page, status=401, headers={"WWW-Authenticate": "Bearer"})

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        then = form["then"] if _OUR_PAGE.fullmatch(form.get("then", "")) else ROOT
        if token_owner(form.get("token", ""), self._settings) != ADMIN:
            return self.page(then=then, problem="That is not the admin token.")
        response = redirect(then)
        response.set_cookie(
            COOKIE,
            await self._sessions.begin(ADMIN),
            path=ROOT,
            max_age=int(LASTS.total_seconds()),
            httponly=True,
            samesite="Lax",
            # Behind a proxy that ends TLS, the browser's word is all there is to go by.
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        await self._sessions.end(request)
        response = redirect(ROOT)
        response.del_cookie(COOKIE, path=ROOT)
        return response
