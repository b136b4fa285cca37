"""Sessions, which live in the store so that every process sees one begin and end."""

import hmac
import secrets
from collections.abc import Sequence
from datetime import timedelta

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.core.people import Person
from sayso.core.text import digest
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import SESSIONS, SIGN_IN_LINKS, Session, SignInLinksSent
from sayso.store.damage import Damaged
from sayso.store.index import Entry
from sayso.store.overfilling import even_if_full

COOKIE = "sayso_console"
LASTS = timedelta(hours=12)


class Sessions:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._runtime, self._settings = runtime, settings

    async def begin(self, person: Person, *, groups: Sequence[str] = (), aliases: Sequence[str] = ()) -> str:
        """Store a session, and return the value of its cookie."""
        token = secrets.token_urlsafe(32)
        session = Session(
            person=person,
            groups=tuple(groups),
            aliases=tuple(aliases),
            basis=self._basis(token, person),
            expires=self._runtime.now() + LASTS,
        )
        with even_if_full():  # That is when an operator most needs to get in.
            await _entry(token).put(self._runtime.store, session)
        return token

    async def of(self, request: web.Request) -> Session | None:
        """Return the session that the request's cookie stands for, if it still holds."""
        token = _token(request)
        try:
            session = await _entry(token).get(self._runtime.store) if token else None
        except Damaged:
            return None
        if session is None or session.expires <= self._runtime.now():
            return None
        return session if session.basis == self._basis(token, session.person) else None

    async def end(self, request: web.Request) -> None:
        if token := _token(request):
            await _entry(token).delete(self._runtime.store)

    def _basis(self, token: str, person: Person) -> str:
        # Keyed by the cookie, so that a copy of the store is no help in guessing the admin token.
        setting = self._settings.admin_token if person.is_shared else self._settings.oidc_issuer
        return hmac.digest(token.encode(), (setting or "").encode(), "sha256").hex()


async def sweep(runtime: Runtime) -> None:
    """Delete the sessions that have expired, and the sign-in links that no longer count."""
    store, now = runtime.store, runtime.now()

    def unless_old(sent: SignInLinksSent | None) -> SignInLinksSent | None:
        return sent if sent and any(now < link.counts_until for link in sent.links) else None

    for key, session in (await SESSIONS.all(store, delete_damaged=True)).items():
        if session.expires <= now:
            await SESSIONS.at(key).delete(store)
    for user in await SIGN_IN_LINKS.all(store, delete_damaged=True):
        await SIGN_IN_LINKS.at(user).update(store, unless_old)


def _token(request: web.Request) -> str:
    token = request.cookies.get(COOKIE, "")
    return token if token.isascii() else ""


def _entry(token: str) -> Entry[Session]:
    return SESSIONS.at(digest(token))
