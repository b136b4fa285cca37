"""An SMTP server on loopback that keeps what it is given, and fails when told to."""

import asyncio
from base64 import b64decode
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.mail_client import read
from tests.support.mail_tls import server_tls

USER = "bot@example.org"
HANG_UP = "hang up"
"""As a scripted reply to DATA: keep the mail, then drop the connection without saying so."""


@dataclass
class Received:
    sender: str
    recipients: list[str]
    raw: bytes
    encrypted: bool

    @property
    def message(self):
        return read(self.raw)

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content().replace("\r\n", "\n")

    @property
    def html(self):
        return self.message.get_body(("html",)).get_content()


class Sink:
    """Put replies such as "451 Busy" in `rcpt_replies` or `data_replies`: each is used once, in order."""

    def __init__(self, scheme, password):
        self.scheme = scheme
        self.password = password
        self.port = None
        self.smtputf8 = False
        self.mails = []
        self.rcpt_replies = []
        self.data_replies = []
        self._arrival = asyncio.Condition()

    @property
    def url(self):
        login = f"{quote(USER, safe='')}:{quote(self.password, safe='')}@" if self.password else ""
        return f"{self.scheme}://{login}127.0.0.1:{self.port}"

    def to(self, address):
        return [mail for mail in self.mails if address in mail.recipients]

    async def wait_for(self, number=1, *, to=None, timeout=30):
        """The `number`th mail, counting from 1, among all or those to one address."""

        def matching():
            return self.to(to) if to else self.mails

        async with asyncio.timeout(timeout), self._arrival:
            await self._arrival.wait_for(lambda: len(matching()) >= number)
        return matching()[number - 1]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.rcpt_replies:
            return self.rcpt_replies.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        reply = self.data_replies.pop(0) if self.data_replies else f"250 Ok: queued as Q{len(self.mails) + 1}"
        if reply == HANG_UP or reply.startswith("250"):
            encrypted = server.transport.get_extra_info("ssl_object") is not None
            self.mails.append(Received(envelope.mail_from, envelope.rcpt_tos, envelope.content, encrypted))
            async with self._arrival:
                self._arrival.notify_all()
        if reply == HANG_UP:
            server.transport.abort()
        return reply

    async def auth_XOAUTH2(self, server, arguments):
        accepted = b64decode(arguments[1]) == f"user={USER}\1auth=Bearer {self.password}\1\1".encode()
        if not accepted:
            await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=accepted, handled=False)

    def check_password(self, server, session, envelope, mechanism, login):
        accepted = (login.login.decode(), login.password.decode()) == (USER, self.password)
        return AuthResult(success=accepted, handled=False)


@asynccontextmanager
async def smtp_sink(*, tls=None, password=None):
    """`tls` is None, "starttls" or "implicit". The password is also the XOAUTH2 token."""
    sink = Sink("smtps" if tls == "implicit" else "smtp", password)

    def session():
        return SMTP(
            sink,
            hostname="localhost",
            enable_SMTPUTF8=sink.smtputf8,
            tls_context=server_tls() if tls == "starttls" else None,
            require_starttls=tls == "starttls",
            authenticator=sink.check_password,
            auth_required=bool(password),
            auth_require_tls=tls == "starttls",
        )

    implicit = server_tls() if tls == "implicit" else None
    listener = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0, ssl=implicit)
    sink.port = listener.sockets[0].getsockname()[1]
    try:
        yield sink
    finally:
        listener.close()
