"""The sign-in page, signing in with the admin token, signing out, and what every way to sign in shares."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import TOKENS, authenticate
from sayso.adapters.http.console.forms import read_form
from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.sessions import COOKIE, LASTS, Sessions
from sayso.adapters.http.console.templates import html
from sayso.adapters.http.console.urls import ROOT, redirect
from sayso.adapters.http.console.visitors import Route, Visitor, recognise
from sayso.core.addresses import SLACK
from sayso.core.people import Person
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

if TYPE_CHECKING:
    from sayso.adapters.slack.adapter import SlackAdapter

OTHER_PAGES = web.AppKey("other_pages", list[str])
"""The path prefixes of pages outside the console to which a sign-in may lead."""
_OUR_PAGE = re.compile(rf"{ROOT}([/?].*)?")
_PLAIN_PATH = re.compile(r"/[!-\[\]-~]{0,1000}")
"""It has no backslash, which browsers read as a slash, and fits in a cookie."""


def slack_of(runtime: Runtime) -> "SlackAdapter | None":
    return cast("SlackAdapter | None", runtime.adapters.get(SLACK))


class SignIn:
    def __init__(self, runtime: Runtime, settings: Settings, frame: Frame) -> None:
        self._runtime, self._settings, self._frame = runtime, settings, frame
        self._sessions = Sessions(runtime, settings)

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/sign-in", self._with_token, None),
            Route("POST", "/sign-out", self._sign_out, "approver"),
        ]

    async def visitor(self, request: web.Request) -> Visitor | None:
        """Return who is asking. A session comes first, so no limit on wrong tokens can lock it out."""
        if session := await self._sessions.of(request):
            fresh = request.method == "POST"
            return await recognise(self._runtime, self._settings, session.person, session.groups, fresh=fresh)
        return Visitor(ADMIN, "operator") if await authenticate(request, ADMIN) else None

    def destination(self, request: web.Request, then: str) -> str:
        """Return the page to go to after signing in: `then`, if that is one of ours."""
        is_ours = _OUR_PAGE.fullmatch(then) or then.startswith(tuple(request.app.get(OTHER_PAGES, ())))
        return then if is_ours and _PLAIN_PATH.fullmatch(then) else ROOT

    def page(self, *, then: str, problem: str = "", status: int = 401, **values: object) -> web.Response:
        template = self._frame.templates.get_template("sign_in.jinja")
        page = template.render(values, then=then, problem=problem, settings=self._settings)
        return html(page, status=status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else None)

    async def admit(
        self, request: web.Request, person: Person, then: str, *, groups: Sequence[str] = ()
    ) -> web.Response:
        """Begin a session for someone who has shown who they are, in place of any that this browser had."""
        visitor = await recognise(self._runtime, self._settings, person, groups, fresh=True)
        if visitor is None:
            return self.page(then=then, problem="That Slack account has been deactivated.", status=403)
        await self._sessions.end(request)
        response = redirect(then)
        response.set_cookie(
            COOKIE,
            await self._sessions.begin(person, groups=groups, aliases=sorted(visitor.person.names)),
            max_age=int(LASTS.total_seconds()),
            httponly=True,
            samesite="Lax",
            # Behind a proxy that ends TLS, the request itself does not say.
            secure=request.headers.get("Origin", self._settings.server_url).startswith("https:"),
        )
        return response

    async def _with_token(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        then = self.destination(request, form.get("then", ""))
        if await request.app[TOKENS].owner(request, form.get("token", "")) != ADMIN:
            return self.page(then=then, problem="That is not the admin token.")
        return await self.admit(request, ADMIN, then)

    async def _sign_out(self, request: web.Request) -> web.Response:
        await self._sessions.end(request)
        response = redirect(ROOT)
        response.del_cookie(COOKIE)
        return response
