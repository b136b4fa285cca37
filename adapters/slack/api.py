"""Call Slack's Web API, and classify each failure as one to retry, to check on, or to give up."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.adapters.app.settings import Settings
from sayso.adapters.slack.rate_limits import Holds
from sayso.channels.host import log
from sayso.channels.protocol import ChannelError
from sayso.core.people import Place
from sayso.store.protocol import Store

Json = dict[str, Any]

NAME = "slack"
TIMEOUT_SECONDS = 15
BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
NO_THREAD = "thread_not_found"
_NO_PARENT = {NO_THREAD, "invalid_thread_ts"}
_CANNOT_RENDER = {
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_arguments",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
}
_PASSING = {"fatal_error", "internal_error", "service_unavailable", "request_timeout", "team_added_to_org"}
_INVITE = "Invite the bot to the channel with /invite."
_AN_AGENT = "Update the app from `sayso manifest` and reinstall it. Agent features need a paid plan."
_PAID_GROUPS = "User groups need a paid plan: name approvers by user id instead."
_CLOCK_SKEW_SECONDS = 600
_RESUME_SECONDS = 600
_STALE_CURSOR = "invalid_cursor"
_TAKE_JSON = ("chat.", "views.", "agents.", "assistant.")
_REMEDIES = {
    "not_authorized": _AN_AGENT,
    "feature_disabled": _AN_AGENT,
    "not_enabled": "Turn on the Home tab under App Home, in the app's settings.",
    "not_in_channel": _INVITE,
    "channel_not_found": f"Check the channel's name or id. {_INVITE}",
    "is_archived": "The channel is archived: use another.",
    "plan_upgrade_required": _PAID_GROUPS,
    "paid_teams_only": _PAID_GROUPS,
}


class SlackError(ChannelError):
    code = ""

    @property
    def cannot_render(self) -> bool:
        """Whether Slack might take the same message in a plainer form."""
        return self.code in _CANNOT_RENDER

    @property
    def lacks_parent(self) -> bool:
        """Whether someone has deleted the thread's root, which no change to the set-up would cure."""
        return self.code in _NO_PARENT


class SlackRefusal(SlackError):
    """Slack has said no, and would say so again."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__("refused", message)
        self.code = code


@dataclass(frozen=True)
class Identity:
    team_id: str
    user_id: str
    bot_id: str


class _Listing(NamedTuple):
    """The items and cursor of a listing that was cut short."""

    items: list[Json]
    cursor: str | None
    at: float


class SlackApi:
    def __init__(
        self, session: aiohttp.ClientSession, *, token: str, base_url: str, store: Store | None
    ) -> None:
        self.session = session
        # No retry handlers: the default one posts a message again after a dropped connection.
        self.client = AsyncWebClient(token, base_url=base_url, session=session, retry_handlers=[])
        host = urlsplit(base_url).hostname or ""
        if host in ("127.0.0.1", "::1", "localhost") or proxy_bypass(host):
            self.client.proxy = None  # The SDK reads HTTPS_PROXY, and not NO_PROXY.
        self.known_identity: Identity | None = None
        self.holds = Holds(store)
        self._advised: set[str] = set()
        self._unfinished: dict[str, _Listing] = {}

    async def identity(self) -> Identity:
        if self.known_identity is None:
            me = await self.call("auth.test")
            self.known_identity = Identity(me["team_id"], me["user_id"], me.get("bot_id", ""))
        return self.known_identity

    async def call(self, method: str, /, **arguments: Any) -> Json:
        if wait := await self.holds.seconds_left(method, arguments.get("channel")):
            raise _limited(method, wait)
        given = {name: value for name, value in arguments.items() if value is not None}
        body: Json = {"json" if method.startswith(_TAKE_JSON) else "params": given}
        try:
            return dict((await self.client.api_call(method, **body)).data)  # type: ignore[arg-type]
        except SlackApiError as error:
            response = error.response
            if getattr(response, "status_code", None) == 429:
                after = str(response.headers.get("Retry-After") or response.headers.get("retry-after"))
                wait = float(after) if after.isdecimal() else 1.0
                await self.holds.begin(method, arguments.get("channel"), wait)
                raise _limited(method, wait) from None
            data = getattr(response, "data", None)
            raise _classify(method, data if isinstance(data, dict) else {}) from None
        except aiohttp.ClientConnectorError as error:
            raise SlackError("not_sent", f"Slack cannot be reached ({error}).") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise SlackError(
                "unclear", f"Slack's reply to {method} was lost ({type(error).__name__})."
            ) from None

    async def optional(self, method: str, /, *, otherwise: str, **arguments: Any) -> Json | None:
        """Call a method that a scope or a plan may lack. If refused, log the fix once and return None."""
        try:
            return await self.call(method, **arguments)
        except SlackRefusal as error:
            if not error.lacks_parent:
                self.advise(f"{error} {otherwise}")
            return None

    async def pages(
        self, method: str, field: str, /, *, otherwise: str, limit: int = 200, **arguments: Any
    ) -> AsyncIterator[Json]:
        """Yield every item of a listing. One that a rate limit or an outage cut short resumes next time."""
        key, now = f"{method} {sorted(arguments.items())}", time.monotonic()
        self._unfinished = {k: it for k, it in self._unfinished.items() if now - it.at < _RESUME_SECONDS}
        items, cursor, _ = self._unfinished.pop(key, _Listing([], None, now))
        for item in items:
            yield item
        while True:
            try:
                page = await self.optional(
                    method, otherwise=otherwise, limit=limit, cursor=cursor, **arguments
                )
            except SlackError as error:
                if cursor and error.code != _STALE_CURSOR:
                    self._unfinished[key] = _Listing(items, cursor, time.monotonic())
                raise
            if page is None:
                return
            items += page[field]
            for item in page[field]:
                yield item
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    async def own_messages(self, place: Place, since: float, *, otherwise: str) -> AsyncIterator[Json]:
        """Yield the bot's messages in a thread. If it is gone, Slack has put them at the channel's top."""
        bot_id, is_empty = (await self.identity()).bot_id, True
        listed = partial(
            self.pages,
            channel=place.channel,
            oldest=f"{since - _CLOCK_SKEW_SECONDS:.6f}",
            include_all_metadata="true",
            otherwise=otherwise,
        )
        if place.thread:
            async for message in listed("conversations.replies", "messages", ts=place.thread):
                is_empty = False
                if message.get("bot_id") == bot_id:
                    yield message
        if is_empty:
            async for message in listed("conversations.history", "messages"):
                if message.get("bot_id") == bot_id:
                    yield message

    def advise(self, advice: str) -> None:
        """Log a warning, unless it has been logged before."""
        if advice not in self._advised:
            self._advised.add(advice)
            log.warning("%s", advice)


@asynccontextmanager
async def connect(settings: Settings, store: Store | None = None) -> AsyncIterator[SlackApi]:
    """Open a client. With a `store`, it shares Slack's rate limits with other processes."""
    assert settings.slack_bot_token is not None
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout) as session:
        yield SlackApi(session, token=settings.slack_bot_token, base_url=settings.slack_api_url, store=store)


def _limited(method: str, seconds: float) -> SlackError:
    return SlackError("not_sent", f"Slack is rate limiting {method}.", retry_after=seconds)


def _classify(method: str, data: Json) -> SlackError:
    code = str(data.get("error") or "service_unavailable")
    if code in _PASSING:
        error = SlackError("unclear", f"Slack failed at {method} ({code}).")
    elif code in ("ratelimited", "rate_limited"):
        error = _limited(method, 0)
    elif code == _STALE_CURSOR:
        error = SlackError("not_sent", f"Slack has lost its place in {method}, so the listing starts again.")
    elif code in BAD_TOKEN:
        # Not final: the work is kept for when the token has been replaced.
        setting = "SLACK_APP_TOKEN" if method.startswith("apps.") else "SLACK_BOT_TOKEN"
        error = SlackError(
            "not_sent", f"Slack refused {setting} ({code}): copy it again from the app's settings."
        )
    else:
        remedies = _REMEDIES | {"missing_scope": f"Add the {data.get('needed')} scope and reinstall the app."}
        return SlackRefusal(f"Slack refused {method} ({code}). {remedies.get(code, '')}".strip(), code)
    error.code = code
    return error
