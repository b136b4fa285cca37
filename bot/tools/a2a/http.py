"""The HTTP client under the SDK. It keeps to one origin, bounds each reply, and hides echoed headers."""

import json
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx2

from sayso.core.text import well_formed
from sayso.tls import tls_context
from sayso.tools.secrecy import SecretMasker, is_distinctive, names_a_secret, redact_json

MOST_BYTES = 32 * 2**20
CONNECT_SECONDS = 10.0
_MOST_REDIRECTS = 5


class Elsewhere(Exception):
    """The card or a redirect leads away from the configured origin, so nothing was sent there."""


class TooLarge(Exception):
    """A reply is larger than `MOST_BYTES`."""


class Http(httpx2.AsyncClient):
    def __init__(self, url: str, headers: Mapping[str, str], seconds: float) -> None:
        super().__init__(
            headers={**headers, "Accept-Encoding": "identity"},
            verify=tls_context(),
            timeout=httpx2.Timeout(None, connect=min(CONNECT_SECONDS, seconds / 2)),
            # A request on a connection that the server has just closed would put a call in doubt.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        )
        self._origin = _origin(url)
        self._secrets = list(_secrets(headers))
        self.hide = SecretMasker(self._secrets)

    def is_own(self, url: str | httpx2.URL) -> bool:
        with suppress(httpx2.InvalidURL):
            return _origin(url) == self._origin
        return False

    def hide_in_file(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret.encode(), b"[secret]")
        return data

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Send a request. The reply is cleaned here, since the SDK puts parts of it in logs and traces."""
        for _ in range(_MOST_REDIRECTS):
            if not self.is_own(request.url):
                break
            async with aclosing(await super().send(request, stream=True)) as response:
                if response.next_request and response.next_request.method == request.method:
                    request = response.next_request
                    continue
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MOST_BYTES:
                        raise TooLarge
            # A card's addresses must stay as they are. It is not given to the SDK's logger.
            cleaned = bytes(body) if request.extensions.get("is_card") else self._cleaned(body)
            return httpx2.Response(response.status_code, content=cleaned, request=request)
        raise Elsewhere

    def _cleaned(self, body: bytearray) -> bytes:
        """Hide secrets, and mend what the SDK would refuse the whole reply for: half an emoji, or NaN."""
        try:
            read = json.loads(body.decode("utf-8-sig", "replace"), parse_constant=str)
            return json.dumps(redact_json(read, lambda text: self.hide(well_formed(text)))).encode()
        except (ValueError, RecursionError):
            return b""


def _origin(url: str | httpx2.URL) -> tuple[str, str, int | None]:
    parsed = httpx2.URL(url)
    return parsed.scheme, parsed.host, parsed.port


def _secrets(headers: Mapping[str, str]) -> Iterator[str]:
    """Yield each header's value, and the token or the password inside it."""
    for name, value in headers.items():
        scheme, _, token = value.rpartition(" ")
        forms = [value, token]
        if scheme.lower() == "basic":
            with suppress(ValueError):
                forms.append(b64decode(token).decode().partition(":")[2])
        yield from (
            form for form in forms if is_distinctive(form) or (names_a_secret(name) and len(form) > 3)
        )
