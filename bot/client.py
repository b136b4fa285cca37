"""Ask a Sayso server for people's approval, from any Python program."""

import asyncio
import logging
import secrets
import string
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict, Unpack
from urllib.parse import quote

import httpx2

from sayso.core.snapshot import RequestSnapshot
from sayso.tls import tls_context

__all__ = ["Client", "GatewayError", "Verdict"]

log = logging.getLogger("sayso")

_POLL_SECONDS = 25
"""Short enough for routers that give up on a response after 30."""
_TIMEOUT = httpx2.Timeout(5, read=_POLL_SECONDS + 10)
_RETRIED = (502, 503, 504)
_FIRST_PAUSE = 0.1


class Verdict(RequestSnapshot):
    """The current state of a request. It is truthy only if the request is approved."""

    def __bool__(self) -> bool:
        return self.status == "approved"


class GatewayError(Exception):
    """The server refused a call, with this HTTP `status`. `status` is None if it could not be reached."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class _Escalation(TypedDict):
    after: str
    to: Sequence[str]


class _Options(TypedDict, total=False):
    details: Mapping[str, Any] | str
    policy: str
    on_behalf_of: str | None
    editable: bool
    by: Sequence[str]
    post_to: str | None
    quorum: int
    expires: str
    remind: str | None
    escalate: _Escalation | None
    key: str | None


class Client:
    """A client for a Sayso server's approval gateway.

    It keeps no connection, so there is nothing to close, and any thread or event loop may use it.

    `patience` is how many seconds a call keeps trying a server that is down. `wait` tries for longer.
    """

    def __init__(self, url: str, *, token: str, patience: float = 10) -> None:
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token.strip()}"}
        self._patience = patience

    async def ask(self, title: str, **options: Unpack[_Options]) -> Verdict:
        """Make a request, and wait until it is decided or has expired. Cancelling leaves it open."""
        return await self.wait((await self.request(title, **options)).id)

    def ask_sync(self, title: str, **options: Unpack[_Options]) -> Verdict:
        """Do what `ask` does, from code that is not async."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # As in a notebook, where this thread cannot run a second loop.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(asyncio.run, self.ask(title, **options)).result()
        return asyncio.run(self.ask(title, **options))

    async def request(self, title: str, **options: Unpack[_Options]) -> Verdict:
        """Make a request, and do not wait. Calls with the same `key` make a single request."""
        key = quote(options.pop("key", None) or secrets.token_hex(16), safe=string.punctuation)
        return await self._call(
            "POST", "", json={"title": title, **options}, headers={"Idempotency-Key": key}
        )

    async def get(self, request_id: str) -> Verdict:
        """Read a request as it now stands."""
        return await self._call("GET", _path(request_id))

    async def wait(self, request_id: str) -> Verdict:
        """Wait until the request is no longer pending. An outage is waited out until the request expires."""
        verdict = await self.get(request_id)
        while verdict.status == "pending":
            # One that is held does not expire, so its time starts again with each answer.
            since = verdict.created_at.timestamp() if verdict.held else time.time()
            left = max(0, verdict.expires_at.timestamp() - since)
            verdict = await self._call("GET", _path(request_id), params={"wait": _POLL_SECONDS}, longer=left)
            if verdict.status == "pending":
                await asyncio.sleep(0.1)  # A server that is stopping answers at once.
        return verdict

    async def withdraw(self, request_id: str) -> Verdict:
        """Take a request back. A deciding vote that got in first stands."""
        return await self._call("POST", f"{_path(request_id)}/withdraw")

    async def _call(self, method: str, path: str, *, longer: float = 0, **request: Any) -> Verdict:
        """Call the API, and retry while the server is down. Every call is safe to repeat."""
        deadline, pause = time.monotonic() + self._patience + longer, _FIRST_PAUSE
        while True:
            try:
                return await self._once(method, path, **request)
            except _Down as error:
                if time.monotonic() >= deadline:
                    raise GatewayError(str(error), status=error.status) from None
                if pause == _FIRST_PAUSE:
                    log.warning("%s Trying again.", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, 5)

    async def _once(self, method: str, path: str, **request: Any) -> Verdict:
        try:
            async with httpx2.AsyncClient(
                headers=self._headers, timeout=_TIMEOUT, verify=tls_context()
            ) as http:
                response = await http.request(method, f"{self._url}/v1/requests{path}", **request)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeError):
            raise GatewayError("The URL or the token is malformed: write the URL as https://host.") from None
        except httpx2.RequestError as error:
            raise _Down(f"The Sayso server does not answer ({type(error).__name__}).") from None
        status = response.status_code
        try:
            if response.is_success:
                return Verdict.model_validate_json(response.content)
            message = str(response.json()["message"])
        except (ValueError, KeyError, TypeError):
            message = f"The answer (HTTP {status}) is not Sayso's: check the URL."
        raise (_Down if status in _RETRIED else GatewayError)(message, status=status)


class _Down(GatewayError):
    """A failure that may be temporary, so the call is retried."""


def _path(request_id: str) -> str:
    return f"/{quote(request_id, safe='')}"
