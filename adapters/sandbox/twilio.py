"""A stand-in for Twilio, and the phones behind it. It is strict: it refuses what Twilio refuses."""

import secrets
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from re import fullmatch
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.sms import segments, signatures

BOT_NUMBER = "+15550100000"
_STOP = ("STOP", "STOPALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT", "REVOKE", "OPTOUT")
_START = ("START", "UNSTOP", "YES")
_FIELDS = {"From", "To", "Body", "StatusCallback"}


def _sid(prefix: str) -> str:
    return prefix + secrets.token_hex(16)


@dataclass(eq=False, kw_only=True)
class Sms:
    sid: str
    sender: str
    to: str
    body: str
    at: datetime
    status: str
    error_code: int | None = None
    status_url: str = ""
    media: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    """Each file's media type and content, by its id."""
    by_carrier: bool = False
    """It is Twilio's own answer to a keyword."""
    pending: bool = False
    """It is to the bot, which has yet to acknowledge it."""

    @property
    def from_bot(self) -> bool:
        return self.sender == BOT_NUMBER

    @property
    def segments(self) -> int:
        return segments.count(self.body)

    def as_json(self) -> dict[str, Any]:
        direction = "outbound-reply" if self.by_carrier else "outbound-api" if self.from_bot else "inbound"
        return {
            "sid": self.sid,
            "from": self.sender,
            "to": self.to,
            "body": self.body,
            "status": self.status,
            "direction": direction,
            "error_code": self.error_code,
            "num_media": str(len(self.media)),
            "num_segments": str(self.segments),
            "date_created": format_datetime(self.at),
        }


class _Refusal(Exception):
    """Its arguments are an HTTP status, Twilio's code and a message."""


class TwilioStandIn:
    def __init__(self, *, on_change: Callable[[], None] = lambda: None) -> None:
        self.account_sid, self.auth_token = _sid("AC"), secrets.token_hex(16)
        self.url = ""
        self.webhook_url = ""
        """Where the number's texts are posted."""
        self.messages: list[Sms] = []
        self.opted_out: set[str] = set()
        self.now: Callable[[], datetime] = lambda: datetime.now(UTC)
        self._on_change = on_change
        self._unread: dict[str, int] = {}

    @property
    def settings(self) -> dict[str, str]:
        """The environment variables that point the SMS channel here."""
        return {
            "TWILIO_ACCOUNT_SID": self.account_sid,
            "TWILIO_AUTH_TOKEN": self.auth_token,
            "TWILIO_API_URL": self.url,
            "SMS_NUMBER": BOT_NUMBER,
            "SMS_ALLOW": "*",
        }

    # The phones

    def on_phone(self, number: str) -> list[Sms]:
        """Return what a phone shows, oldest first."""
        return [each for each in self.messages if number in (each.sender, each.to) and not each.error_code]

    def unread(self, number: str) -> int:
        return self._unread.get(number, 0)

    def mark_read(self, number: str) -> None:
        self._unread.pop(number, None)

    def write(self, number: str, body: str, files: Sequence[tuple[str, bytes]] = ()) -> Sms:
        """Send a text from a phone as far as Twilio, which answers a keyword itself. `offer` posts it."""
        if len(body) > segments.MOST_CHARS:
            raise ValueError(f"A text holds {segments.MOST_CHARS:,} characters at most.")
        media = {_sid("ME"): file for file in files}
        text = self._add(
            sender=number, to=BOT_NUMBER, body=body, status="received", media=media, pending=True
        )
        word, answer = body.strip().upper(), ""
        if word in _STOP:
            self.opted_out.add(number)
            answer = "You have been unsubscribed. Reply START to resubscribe."
        elif word in _START and number in self.opted_out:
            self.opted_out.remove(number)
            answer = "You have been resubscribed. Reply STOP to unsubscribe."
        elif word in ("HELP", "INFO"):
            answer = "Reply STOP to unsubscribe."
        if answer:
            self._add(sender=BOT_NUMBER, to=number, body=answer, status="delivered", by_carrier=True)
        return text

    def _add(self, **fields: Any) -> Sms:
        self.messages.append(
            text := Sms(sid=_sid("MM" if fields.get("media") else "SM"), at=self.now(), **fields)
        )
        if text.from_bot:
            self._unread[text.to] = self.unread(text.to) + 1
        self._on_change()
        return text

    # The webhooks

    async def offer(self, text: Sms) -> bool:
        """Post a text to the webhook once, and return whether it was acknowledged."""
        form = {"Body": text.body, "SmsStatus": "received", "NumMedia": str(len(text.media))}
        for number, (sid, (kind, _)) in enumerate(text.media.items()):
            form[f"MediaUrl{number}"] = f"{self.url}{self._root}/Messages/{text.sid}/Media/{sid}"
            form[f"MediaContentType{number}"] = kind
        is_taken = await self._post(self.webhook_url, text, form)
        text.pending = text.pending and not is_taken
        self._on_change()
        return is_taken

    async def report(self, text: Sms, status: str, error_code: int | None = None) -> bool:
        """Give a text from the bot a status, and post that to its callback."""
        text.status, text.error_code = status, error_code
        form = {"MessageStatus": status} | ({"ErrorCode": str(error_code)} if error_code else {})
        return bool(text.status_url) and await self._post(text.status_url, text, form)

    async def _post(self, url: str, text: Sms, form: Mapping[str, str]) -> bool:
        form = {
            "MessageSid": text.sid,
            "AccountSid": self.account_sid,
            "From": text.sender,
            "To": text.to,
            **form,
        }
        headers = {signatures.HEADER: signatures.sign(self.auth_token, url, form.items())}
        try:
            async with aiohttp.request("POST", url, data=form, headers=headers) as response:
                return response.status == 200 and response.content_type == "text/xml"
        except (aiohttp.ClientError, TimeoutError):
            return False

    # The REST API

    @property
    def _root(self) -> str:
        return f"/2010-04-01/Accounts/{self.account_sid}"

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._checked])
        app.router.add_post(f"{self._root}/Messages.json", self.create)
        app.router.add_get(f"{self._root}/Messages.json", self._list)
        app.router.add_get(f"{self._root}/Messages/{{sid}}/Media.json", self._list_media)
        app.router.add_get(f"{self._root}/Messages/{{sid}}/Media/{{media}}", self.fetch_media)
        app.router.add_get(f"{self._root}/IncomingPhoneNumbers.json", self._list_numbers)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield
        finally:
            await runner.cleanup()

    @web.middleware
    async def _checked(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        login = b64encode(f"{self.account_sid}:{self.auth_token}".encode()).decode()
        try:
            if request.headers.get("Authorization") != f"Basic {login}":
                raise _Refusal(401, 20003, "Authenticate")
            return await handler(request)
        except _Refusal as refusal:
            status, code, message = refusal.args
            return web.json_response({"code": code, "message": message, "status": status}, status=status)

    async def create(self, request: web.Request) -> web.Response:
        form = {name: str(value) for name, value in (await request.post()).items()}
        to, body, status_url = (form.get(name, "") for name in ("To", "Body", "StatusCallback"))
        for is_wrong, code, message in (
            (form.keys() - _FIELDS, 20001, "The stand-in does not know one of these fields."),
            (not fullmatch(r"\+[1-9][0-9]{6,14}", to), 21211, "Invalid 'To' Phone Number."),
            (form.get("From") != BOT_NUMBER, 21606, "The 'From' phone number is not one of this account's."),
            (to == BOT_NUMBER, 21266, "'To' and 'From' cannot be the same."),
            (not body.strip(), 21602, "Message body is required."),
            (len(body.encode("utf-16-le")) > 2 * segments.MOST_CHARS, 21617, "The message body is too long."),
            (
                status_url and not fullmatch(r"https?://[^_/]+/.*", status_url),
                21609,
                "Invalid StatusCallback.",
            ),
            (to in self.opted_out, 21610, "Attempt to send to unsubscribed recipient."),
        ):
            if is_wrong:
                raise _Refusal(400, code, message)
        text = self._add(sender=BOT_NUMBER, to=to, body=body, status="queued", status_url=status_url)
        return web.json_response(text.as_json(), status=201)

    async def _list(self, request: web.Request) -> web.Response:
        query = request.query
        if query.keys() - {"To", "From", "PageSize", "PageToken"}:
            raise _Refusal(400, 20001, "The stand-in does not know one of these filters.")
        size, before = (
            min(int(query.get("PageSize", 50)), 1000),
            int(query.get("PageToken", len(self.messages))),
        )
        found = [
            (index, each)
            for index, each in reversed(list(enumerate(self.messages[:before])))
            if query.get("To", each.to) == each.to and query.get("From", each.sender) == each.sender
        ]
        more = str(request.rel_url.update_query(PageToken=found[size - 1][0])) if found[size:] else None
        return web.json_response(
            {"messages": [each.as_json() for _, each in found[:size]], "next_page_uri": more}
        )

    def _media_of(self, request: web.Request) -> dict[str, tuple[str, bytes]]:
        return next((each.media for each in self.messages if each.sid == request.match_info["sid"]), {})

    async def _list_media(self, request: web.Request) -> web.Response:
        listed = [{"sid": sid, "content_type": kind} for sid, (kind, _) in self._media_of(request).items()]
        return web.json_response({"media_list": listed, "next_page_uri": None})

    async def fetch_media(self, request: web.Request) -> web.Response:
        if (file := self._media_of(request).get(request.match_info["media"])) is None:
            raise _Refusal(404, 20404, "The requested resource was not found.")
        return web.Response(body=file[1], headers={"Content-Type": file[0]})

    async def _list_numbers(self, request: web.Request) -> web.Response:
        number = {"phone_number": BOT_NUMBER, "sms_url": self.webhook_url, "sms_method": "POST"}
        listed = [number | {"capabilities": {"sms": True, "mms": True}}]
        is_ours = request.query.get("PhoneNumber", BOT_NUMBER) == BOT_NUMBER
        return web.json_response({"incoming_phone_numbers": listed if is_ours else [], "next_page_uri": None})
