"""The few calls that the channel makes to Twilio. Credentials go only to `TWILIO_API_URL`."""

from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, Self, TypeVar

import aiohttp
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from yarl import URL

from sayso.adapters.sms.account import Account
from sayso.channels.attachments import too_large
from sayso.channels.protocol import ChannelError, Download

FAILED = ("undelivered", "failed", "canceled")
_TIMEOUT_SECONDS = 10
"""A webhook may wait for one call, and Twilio waits 15 s for a webhook."""
_MEDIA_HOST = ".twiliocdn.com"
_MEANINGS = {
    "21211": "that is no valid number",
    "21408": "texts to that region are off in Twilio's Geo Permissions",
    "21610": "they have opted out, and must text START to opt in again",
    "30003": "the phone is off or out of reach",
    "30005": "the number is unknown",
    "30006": "it is a landline",
    "30007": "the carrier filtered it",
    "30034": "SMS_NUMBER is not registered for A2P 10DLC",
}
OPTED_OUT = _MEANINGS["21610"]

M = TypeVar("M", bound=BaseModel)


def _time(text: Any) -> datetime:
    at = parsedate_to_datetime(str(text))
    return at if at.tzinfo else at.replace(tzinfo=UTC)


class Message(BaseModel):
    sid: str
    sender: str | None = Field(default=None, alias="from")
    to: str
    body: str | None = None
    status: str
    direction: str = ""
    error_code: int | None = None
    num_media: int | None = None
    date_created: Annotated[datetime, BeforeValidator(_time)]


class Media(BaseModel):
    sid: str
    content_type: str = ""


class Number(BaseModel):
    """One of the account's own numbers."""

    phone_number: str
    sms_url: str | None = None
    sms_method: str | None = None
    capabilities: dict[str, bool] = {}


class _Page(BaseModel):
    messages: list[Message] = []
    media_list: list[Media] = []
    incoming_phone_numbers: list[Number] = []
    next_page_uri: str | None = None


class _Problem(BaseModel):
    code: int | None = None
    message: str = ""


def undelivered(number: str, code: object) -> str:
    """Say that a text did not arrive. Its status decides that, for Twilio's codes may change."""
    meaning = f": {_MEANINGS[str(code)]}" if str(code) in _MEANINGS else ""
    return f"The text to {number} was not delivered{meaning}{f' (Twilio error {code})' if code else ''}."


class Twilio:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._base = URL(account.settings.twilio_api_url) / "2010-04-01/Accounts" / account.sid
        self._login = "Basic " + b64encode(f"{account.sid}:{account.token}".encode()).decode()

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def send(self, to: str, body: str, *, status_url: str = "") -> Message:
        form = {"From": self._account.number, "To": to, "Body": body}
        form |= {"StatusCallback": status_url} if status_url else {}
        return await self._call(Message, self._base / "Messages.json", form)

    async def messages(self, since: datetime, **filters: str) -> list[Message]:
        """Return the messages since a time, oldest first. A filter by date would miss those still queued."""
        found, query = list[Message](), {**filters, "PageSize": "50"}
        while query:
            page = await self._call(_Page, (self._base / "Messages.json").with_query(query))
            recent = [each for each in page.messages if each.date_created >= since]
            found += recent
            query = dict(URL(page.next_page_uri).query) if recent and page.next_page_uri else {}
        found.reverse()  # Their times are in whole seconds, so the list's own order settles a tie.
        return sorted(found, key=lambda message: message.date_created)

    async def media_of(self, sid: str) -> list[Media]:
        return (await self._call(_Page, self._base / "Messages" / sid / "Media.json")).media_list

    async def own_number(self) -> Number | None:
        url = (self._base / "IncomingPhoneNumbers.json").with_query(PhoneNumber=self._account.number)
        listed = (await self._call(_Page, url)).incoming_phone_numbers
        return next((each for each in listed if each.phone_number == self._account.number), None)

    async def download(self, sid: str, media_sid: str, *, most_bytes: int) -> Download:
        """Fetch one file of a message. A redirect is followed only to Twilio's own file host."""
        url = self._base / "Messages" / sid / "Media" / media_sid
        for _ in range(3):
            async with self._request(url) as response:
                if response.status == 200:
                    return await _file(response, most_bytes)
                if response.status >= 500 or response.status == 429:
                    raise await self._error(response)
                if "Location" not in response.headers:
                    break
                url = url.join(URL(response.headers["Location"], encoded=True))
                if not (self._is_api(url) or is_media_host(url)):
                    break
        return Download("")

    def _is_api(self, url: URL) -> bool:
        return (url.scheme, url.host, url.port) == (self._base.scheme, self._base.host, self._base.port)

    async def _call(self, kind: type[M], url: URL, form: Mapping[str, str] | None = None) -> M:
        async with self._request(url, form) as response:
            if response.status not in (200, 201):
                raise await self._error(response, form["To"] if form else "")
            try:
                return kind.model_validate_json(await response.read())
            except ValidationError:
                raise ChannelError("unclear", "That answer is not Twilio's: check TWILIO_API_URL.") from None

    @asynccontextmanager
    async def _request(
        self, url: URL, form: Mapping[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        method, headers = (
            "POST" if form else "GET",
            {"Authorization": self._login} if self._is_api(url) else {},
        )
        try:
            async with self._session.request(
                method, url, data=form, headers=headers, allow_redirects=False
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # Only its name, for the error itself holds the request's headers.
            problem = f"Twilio did not answer ({type(error).__name__}): check TWILIO_API_URL and the network."
            raise ChannelError("unclear", problem) from None

    async def _error(self, response: aiohttp.ClientResponse, to: str = "") -> ChannelError:
        try:
            problem = _Problem.model_validate_json(await response.read())
        except ValidationError:
            problem = _Problem()
        status, said = response.status, problem.message.replace(self._account.token, "[secret]")[:200]
        if status in (401, 403):  # The text is kept for when the token has been replaced.
            return ChannelError(
                "not_sent", "Twilio refused the login: check TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN."
            )
        if status == 429:
            wait = response.headers.get("Retry-After", "")
            seconds = int(wait) if wait.isdecimal() else 0
            return ChannelError("not_sent", "Twilio is limiting the rate of calls.", retry_after=seconds)
        if to and status == 400:
            said = "" if str(problem.code) in _MEANINGS else said
            return ChannelError("refused", f"{undelivered(to, problem.code)} {said}".strip())
        return ChannelError(
            "unclear", f"Twilio answered {status}. {said or 'Check TWILIO_API_URL if this lasts.'}"
        )


def is_media_host(url: URL) -> bool:
    return url.scheme == "https" and url.port == 443 and (url.host or "").endswith(_MEDIA_HOST)


async def _file(response: aiohttp.ClientResponse, most_bytes: int) -> Download:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > most_bytes:
            return Download("", unread=too_large(most_bytes))
    return Download("", bytes(content), response.content_type)
