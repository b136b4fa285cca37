"""Hand a mail to an SMTP server."""

import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiosmtplib

from sayso.adapters.email.composing import needs_smtputf8, wire_address
from sayso.adapters.email.errors import LoginRefused, PermanentError, ServerError, TemporaryError
from sayso.adapters.email.parsing.headers import one_line
from sayso.adapters.email.servers import TIMEOUT, Server, TokenSource

_QUIT_TIMEOUT = 2
# As Exchange, then Postfix and Exim, then SES word it.
_PROVIDER_IDS = (r"<([^<>\s]+@[^<>\s]+)>", r"(?:queued as|\bid=) ?([\w.@-]+)", r"^ok ([\w-]{16,})$")


class Sender:
    """Sends each mail over a new connection. A failure is a `TemporaryError` or a `PermanentError`."""

    def __init__(self, server: Server, *, tokens: TokenSource | None = None) -> None:
        self._server = server
        self._tokens = tokens

    async def send(self, raw: bytes, *, sender: str, recipient: str) -> str | None:
        """Send a mail. Return the id that the server gave it, without brackets, if the server names one."""
        try:
            envelope = wire_address(sender), [wire_address(recipient)]
        except ValueError as error:
            raise PermanentError(str(error)) from None
        options = ["SMTPUTF8", "BODY=8BITMIME"] if needs_smtputf8(sender, recipient) else []
        async with self._session() as client:
            _, reply = await client.sendmail(*envelope, raw, mail_options=options)
        return next((match[1] for form in _PROVIDER_IDS if (match := re.search(form, reply, re.I))), None)

    async def why_unreachable(self, address: str) -> str:
        """Say why no mail can go to an address, or return "". A server that is down is no reason."""
        try:
            if needs_smtputf8(address):
                async with self._session() as client:
                    if client.is_ehlo_or_helo_needed:
                        await client.ehlo()
                    if not client.supports_extension("smtputf8"):
                        return f"{address} needs SMTPUTF8, which the server in SMTP_URL lacks"
        except ValueError:
            return f"no mail can be addressed to {address}"
        except ServerError:
            pass
        return ""

    async def check(self) -> None:
        """Connect and log in, without sending anything."""
        async with self._session() as client:
            await client.noop()

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiosmtplib.SMTP]:
        server = self._server
        client = aiosmtplib.SMTP(
            hostname=server.host,
            port=server.port,
            use_tls=server.implicit_tls,
            start_tls=(server.requires_tls and not server.implicit_tls) or None,
            tls_context=server.tls,
            timeout=TIMEOUT,
        )
        try:
            await client.connect()
            await self._log_in(client)
            yield client
            with suppress(aiosmtplib.SMTPException, OSError):  # the mail is taken, whatever happens now
                await client.quit(timeout=_QUIT_TIMEOUT)
        except (aiosmtplib.SMTPException, OSError) as error:
            raise self._explain(error) from None
        finally:
            client.close()

    async def _log_in(self, client: aiosmtplib.SMTP) -> None:
        async def with_token(token: str) -> None:
            try:
                await client.auth_xoauth2(self._server.username, token)
            except aiosmtplib.SMTPAuthenticationError as error:
                raise self._explain(error) from None

        if self._tokens:
            await self._tokens.log_in(with_token)
        elif self._server.username:
            await client.login(self._server.username, self._server.password)

    def _explain(self, error: BaseException) -> ServerError:
        server = f"The SMTP server {self._server}"
        if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
            error = error.recipients[0]
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            error = error.__cause__
        match error:
            case aiosmtplib.SMTPAuthenticationError(code=code) if code >= 500:
                return LoginRefused(
                    f"{server} refused the login ({code}). Check the credentials in SMTP_URL."
                )
            case aiosmtplib.SMTPResponseException(code=code, message=text):
                kind = PermanentError if code >= 500 else TemporaryError
                return kind(f"{server} answered {code} {one_line(text)[:300]}")
            case ssl.SSLCertVerificationError():
                return PermanentError(
                    f"{server} has a certificate that is not trusted: {error.verify_message}"
                )
            case OSError():
                return TemporaryError(f"{server} cannot be reached: {error}")
            case _:
                return PermanentError(f"{server} cannot be used as SMTP_URL describes it: {error}")
