"""`POST /email/inbound`: take one mail from a provider, and acknowledge it only once it is stored."""

import asyncio
import base64
import hmac
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.email import providers
from sayso.adapters.email.errors import Malformed, Postponed
from sayso.adapters.email.intake import Intake
from sayso.adapters.email.offload import off_loop
from sayso.channels.host import log
from sayso.store.protocol import StoreUnavailable

PATHS = ("/email/inbound", "/email/inbound/mime")
"""Both routes do the same. Mailgun posts the raw mail only to a URL that ends in "mime"."""

_RAW_TYPES = ("message/rfc822", "application/octet-stream")
_MAILS_AT_ONCE = 4
"""A limit for memory's sake, since a large mail is held several times over."""
_UPLOAD_IN_MEMORY = 2**20
# A form can take three bytes for each of the mail's, and providers add their own reading of it.
_GROWTH = 4
_OTHER_FIELDS = 2**16


class Webhook:
    def __init__(self, intake: Intake, settings: Settings) -> None:
        self._intake = intake
        self._token = (settings.email_inbound_token or "").encode()
        self._limit = settings.email_bytes
        self._slots = asyncio.Semaphore(_MAILS_AT_ONCE)

    async def post(self, request: web.Request) -> web.Response:
        """Takes one mail from a provider, which sends `EMAIL_INBOUND_TOKEN`.

        It answers 200 once the mail is stored or set aside, 400 if no mail is found in the body, 401 for a
        wrong token, 413 past `EMAIL_BYTES`, and 503 if the mail should be sent again.
        """
        if not hmac.compare_digest(_presented(request), self._token):
            return web.Response(
                status=401,
                text="Send EMAIL_INBOUND_TOKEN as a bearer token or a Basic password.",
                headers={"WWW-Authenticate": 'Basic realm="sayso"'},  # SNS sends no password until asked.
            )
        try:
            # An upload takes no slot until it is whole, so a slow one holds up nothing.
            with SpooledTemporaryFile(_UPLOAD_IN_MEMORY) as upload:
                await self._receive(request, upload)
                async with self._slots:
                    await self._take(await asyncio.to_thread(upload.read), request.content_type)
        except Malformed as error:
            # Senders of bare mail rely on this: they would offer anything but a success again, for ever.
            log.warning("A mail is set aside: %s.", error)
            return web.json_response({"set_aside": str(error)})
        except (Postponed, StoreUnavailable) as error:
            log.warning("Not acknowledging a mail: %s", error)
            return web.Response(status=503, text="It could not be stored just now: send it again later.")
        return web.json_response({})

    async def _receive(self, request: web.Request, upload: IO[bytes]) -> None:
        most = _GROWTH * self._limit + _OTHER_FIELDS
        if (request.content_length or 0) > most:
            raise self._too_large()
        async for chunk in request.content.iter_any():
            if upload.tell() + len(chunk) > most:
                raise self._too_large()
            await asyncio.to_thread(upload.write, chunk)
        upload.seek(0)

    async def _take(self, body: bytes, content_type: str) -> None:
        is_bare = content_type in _RAW_TYPES and not providers.is_wrapped(body)
        raw = body if is_bare or await asyncio.to_thread(providers.is_mail, body) else await _unwrapped(body)
        if len(raw) > self._limit:
            raise self._too_large()
        try:
            await self._intake.take(raw)
        except Malformed as error:
            if raw is body:
                raise
            log.warning("A mail is refused: %s.", error)
            raise web.HTTPBadRequest(text=f"This mail cannot be read: {error}.") from None

    def _too_large(self) -> web.HTTPException:
        problem = f"The limit for one mail is {self._limit:,} bytes (EMAIL_BYTES)."
        log.warning("A mail is set aside. %s", problem)
        return web.HTTPRequestEntityTooLarge(self._limit, text=problem)


async def _unwrapped(body: bytes) -> bytes:
    try:
        return await off_loop(providers.unwrap, body)
    except Malformed as error:
        problem = f"A post to /email/inbound is refused, as no raw mail was found in it. {error}"
        log.warning("%s", problem)
        raise web.HTTPBadRequest(text=problem) from None


def _presented(request: web.Request) -> bytes:
    """Return the caller's token: a bearer token, or a Basic password, which is all that many can send."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
        if scheme.lower() == "bearer":
            return value.strip().encode()
    return b""
