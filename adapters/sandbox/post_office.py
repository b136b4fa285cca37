"""Carry mail between the worker and people's mailboxes. Nothing is ever relayed."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

import aiohttp
from aiosmtpd.smtp import SMTP, Envelope, Session

from sayso.adapters.sandbox.mailbox import BOT_ADDRESS, RECEIVER, Letter, Mailbox


class PostOffice:
    def __init__(self, *, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._mailboxes: dict[str, Mailbox] = {}
        self._token = secrets.token_hex(16)
        self._port = 0

    @property
    def settings(self) -> dict[str, str]:
        """What points the worker's email channel here."""
        return {
            "EMAIL_ADDRESS": BOT_ADDRESS,
            "EMAIL_ALLOW": "*",
            "EMAIL_AUTH": f"header:{RECEIVER}",
            "EMAIL_INBOUND_TOKEN": self._token,
            "SMTP_URL": f"smtp://127.0.0.1:{self._port}",
        }

    def mailbox(self, address: str) -> Mailbox:
        return self._mailboxes.setdefault(address, Mailbox(address))

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        with closing(await loop.create_server(lambda: SMTP(self, hostname=RECEIVER), "127.0.0.1", 0)) as smtp:
            self._port = smtp.sockets[0].getsockname()[1]
            yield

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        """aiosmtpd calls this by name, for each mail that the worker sends."""
        for recipient in envelope.rcpt_tos:
            self.mailbox(recipient.lower()).receive(envelope.original_content or b"")
        self._on_change()
        return "250 OK"

    async def offer(self, letter: Letter, *, port: int) -> None:
        """Post a mail to the worker, as an inbound provider does. It is pending until stored or refused."""
        url, headers = f"http://127.0.0.1:{port}/email/inbound", {"Authorization": f"Bearer {self._token}"}
        try:
            async with aiohttp.request("POST", url, data=bytes(letter.message), headers=headers) as response:
                letter.pending = response.status not in (200, 400, 413)
        except (aiohttp.ClientError, TimeoutError):
            return
        self._on_change()
