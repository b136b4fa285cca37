"""How to reach and log in to a mail server: its URL, and the OAuth tokens that SMTP and IMAP share."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Self, TypeVar
from urllib.parse import unquote, urlsplit

import aiohttp
from pydantic import BaseModel, ValidationError

from sayso.adapters.email.errors import LoginRefused, PermanentError, TemporaryError
from sayso.loopback import is_loopback, is_private

TIMEOUT = 60
_PORTS = {"smtp": 587, "smtps": 465, "imap": 143, "imaps": 993}
_MARGIN = 300

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Server:
    """A mail server, as `SMTP_URL` or `IMAP_URL` describes it.

    Without `implicit_tls`, STARTTLS is used whenever it is offered. Certificates are always verified.
    """

    host: str
    port: int
    implicit_tls: bool
    requires_tls: bool
    username: str
    password: str = field(repr=False)
    folder: str
    tls: ssl.SSLContext = field(repr=False)

    @classmethod
    def from_url(
        cls, url: str, protocol: Literal["smtp", "imap"], *, tls: ssl.SSLContext | None = None
    ) -> Self:
        # The URL holds a password, so neither it nor the parser's own error is shown.
        problem = ValueError(
            f"{protocol.upper()}_URL must look like {protocol}s://USER:PASSWORD@HOST:PORT, "
            "with any of @ : / ? # % in the user or password percent-encoded."
        )
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise problem from None
        has_stray_part = parts.query or parts.fragment or "@" in parts.path
        if parts.scheme not in (protocol, f"{protocol}s") or not parts.hostname or has_stray_part:
            raise problem
        if protocol == "imap" and not parts.username:
            raise problem
        return cls(
            host=parts.hostname,
            port=port or _PORTS[parts.scheme],
            implicit_tls=parts.scheme != protocol,
            requires_tls=not is_loopback(url),
            username=unquote(parts.username or ""),
            password=unquote(parts.password or ""),
            folder=unquote(parts.path.strip("/")) or "INBOX",
            tls=tls or _trusting(ssl.get_default_verify_paths()),
        )

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class _TokenResponse(BaseModel):
    access_token: str = ""
    expires_in: float = 3600
    refresh_token: str | None = None
    error: str = ""


class TokenSource:
    """Fetches and renews XOAUTH2 tokens: by refresh token if there is one, else by client credentials."""

    def __init__(
        self,
        token_url: str,
        *,
        client_id: str,
        client_secret: str | None = None,
        refresh_token: str | None = None,
        scope: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not is_private(token_url):
            raise ValueError("The OAuth token URL must start with https://, as secrets are sent to it.")
        self._url = token_url
        self._client = {"client_id": client_id, "client_secret": client_secret, "scope": scope}
        self._refresh_token = refresh_token
        self._clock = clock
        self._token = ""
        self._renew_at = 0.0
        self._lock = asyncio.Lock()

    async def token(self) -> str:
        async with self._lock:
            if not self._token or self._clock() >= self._renew_at:
                answer = await self._request()
                self._token = answer.access_token
                self._renew_at = self._clock() + max(answer.expires_in - _MARGIN, answer.expires_in / 2)
                self._refresh_token = answer.refresh_token or self._refresh_token
            return self._token

    async def log_in(self, attempt: Callable[[str], Awaitable[T]]) -> T:
        """Log in with the current token, and once more with a new one if the server refuses it."""
        token = await self.token()
        try:
            return await attempt(token)
        except LoginRefused:
            if self._token == token:
                self._token = ""
        return await attempt(await self.token())

    async def _request(self) -> _TokenResponse:
        grant = "refresh_token" if self._refresh_token else "client_credentials"
        fields = {"grant_type": grant, "refresh_token": self._refresh_token, **self._client}
        form = {name: value for name, value in fields.items() if value}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT)) as session,
                session.post(self._url, data=form, allow_redirects=False) as response,
            ):
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TemporaryError(
                f"The OAuth token server cannot be reached ({type(error).__name__})."
            ) from None
        try:
            answer = _TokenResponse.model_validate_json(body)
        except ValidationError:
            answer = _TokenResponse()
        if status == 200 and answer.access_token:
            return answer
        if status >= 500 or status in (200, 408, 429):
            raise TemporaryError(f"The OAuth token server answered {status}, with no token.")
        raise PermanentError(
            f"The OAuth token server refused the request ({status} {answer.error[:50]}). "
            "Check the token URL, client id, secret, scope and refresh token."
        )


@cache
def _trusting(authorities: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """Return the default context. Reading the authorities is slow, so all servers share one."""
    return ssl.create_default_context()
