"""Find out whether a request carries the admin token or the API token. An unset token never matches."""

import hmac

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.core.people import Person
from sayso.runtime.direct import ADMIN

PROGRAM = Person(id="api", name="A program", is_member=True)


def token_owner(token: str, settings: Settings) -> Person | None:
    for person, expected in ((ADMIN, settings.admin_token), (PROGRAM, settings.api_token)):
        if expected and hmac.compare_digest(token.encode(errors="replace"), expected.encode()):
            return person
    return None


def authenticate(request: web.Request, settings: Settings) -> Person | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token_owner(token.strip(), settings) if scheme.lower() == "bearer" else None
