"""Sign in by a one-time link in a Slack DM. It is spent by its page's button, and not by being opened."""

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console.forms import read_form
from sayso.adapters.http.console.sign_in import SignIn
from sayso.adapters.http.console.urls import ROOT
from sayso.adapters.http.console.visitors import Route
from sayso.adapters.http.throttle import Throttle
from sayso.adapters.slack.sign_in_links import SignInLinks
from sayso.core.addresses import is_email
from sayso.runtime.runtime import Runtime

_LONGEST_ADDRESS = 254
_DEAD = "That link has been used, or has expired: ask for another."


class LinkSignIn:
    def __init__(self, runtime: Runtime, settings: Settings, sign_in: SignIn, links: SignInLinks) -> None:
        self._runtime, self._sign_in, self._links = runtime, sign_in, links
        # Each address costs a call to Slack, whose rate limit approvals need too.
        self._throttle = Throttle(runtime, settings, "requests for a link")

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/sign-in/ask", self._ask, None),
            Route("GET", "/sign-in/link", self._open, None),
            Route("POST", "/sign-in/link", self._use, None),
        ]

    async def _ask(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        then, address = self._sign_in.destination(request, form.get("then", "")), form.get("address", "")
        if not (is_email(address) and address.isprintable() and len(address) <= _LONGEST_ADDRESS):
            problem = "Give the email address of your Slack account."
            return self._sign_in.page(then=then, problem=problem, status=400)
        await self._throttle.check(request, counting=address.lower())
        # In the background, so that neither the answer nor its timing says who exists.
        self._runtime.host.background.start(self._links.send_to_address(address.lower(), then))
        return self._sign_in.page(then=then, status=200, asked=address)

    async def _open(self, request: web.Request) -> web.Response:
        key = request.query.get("key", "")
        if link := await self._links.find(key):
            return self._sign_in.page(then=link.then, status=200, link=link, key=key)
        return self._sign_in.page(then=ROOT, problem=_DEAD)

    async def _use(self, request: web.Request) -> web.Response:
        if link := await self._links.use((await read_form(request)).get("key", "")):
            return await self._sign_in.admit(request, link.person, link.then)
        return self._sign_in.page(then=ROOT, problem=_DEAD)
