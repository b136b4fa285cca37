"""Who gets into the console, and what a browser may do there."""

import hashlib
import hmac
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import authenticate
from sayso.runtime.direct import ADMIN

ROOT = "/console"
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
