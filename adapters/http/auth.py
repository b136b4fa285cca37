"""Find out whose token a request carries, and limit wrong ones. An unset token never matches."""

import hmac

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.throttle import Throttle
from sayso.core.people import Person
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

PROGRAM = Person(id="api", name="A program", is_member=True)
SCRAPER = Person(id="metrics")


class Tokens:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._tokens = (
            (ADMIN, settings.admin_token),
            (PROGRAM, settings.api_token),
            (SCRAPER, settings.metrics_token),
            *((caller.person, caller.token) for caller in runtime.bot.callers),
        )
        self._throttle = Throttle(runtime, settings, "wrong tokens")

    async def owner(self, request: web.Request, token: str) -> Person | None:
        """Return whose token this is.

        Raises `Throttled` for a client that has sent too many wrong ones. It does so for a right token too,
        or else the guessing could go on.
        """
        if not token:
            return None
        given, found = token.encode(errors="replace"), None
        for person, expected in self._tokens:
            if expected and hmac.compare_digest(given, expected.encode()):
                found = person
        await self._throttle.check(request, counting=None if found else token)
        return found


TOKENS = web.AppKey("tokens", Tokens)


async def authenticate(request: web.Request, *accepted: Person) -> Person | None:
    """Return the owner of the request's bearer token, if they are among the `accepted`."""
    owner = await request.app[TOKENS].owner(request, credential_of(request, "bearer"))
    return owner if owner in accepted else None


def credential_of(request: web.Request, scheme: str) -> str:
    """Return what the Authorization header gives under this scheme, or ""."""
    named, _, credential = request.headers.get("Authorization", "").partition(" ")
    return credential.strip() if named.lower() == scheme else ""
