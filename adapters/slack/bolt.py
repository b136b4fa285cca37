"""The Bolt app, which acknowledges only what has been stored, and its HTTP endpoint."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError

from sayso.adapters.slack import clicks, feedback, messages
from sayso.adapters.slack.api import Json, SlackApi
from sayso.adapters.slack.home import Home
from sayso.channels.host import Host, log
from sayso.store.protocol import StoreUnavailable

_ANY = re.compile(".*")


def build_app(host: Host, api: SlackApi, home: Home, *, signing_secret: str | None) -> AsyncApp:
    async def authorize() -> AuthorizeResult:
        # Bolt's own would call Slack, and acknowledge the event unread if that failed.
        return AuthorizeResult(enterprise_id=None, team_id=None, bot_token=api.client.token)

    with _hidden("SLACK_BOT_TOKEN", "SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET"):
        app = AsyncApp(
            name="sayso",
            logger=logging.getLogger("slack_bolt"),
            authorize=authorize,
            signing_secret=signing_secret,
            request_verification_enabled=signing_secret is not None,
            process_before_response=True,
            raise_error_for_unhandled_request=True,
            ignoring_self_events_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )

    @app.event(_ANY)
    async def event(body: Json) -> None:
        if body["event"].get("type") == "app_home_opened":
            home.opened(body["event"])
        else:
            await messages.on_event(host, api, body)

    @app.block_action(feedback.ACTION)
    async def rate(body: Json, ack: AsyncAck) -> None:
        await feedback.on_click(host, body)
        await ack()

    @app.block_action(_ANY)
    async def click(body: Json, ack: AsyncAck) -> None:
        await clicks.on_click(host, api, body)
        home.follow(body["user"]["id"], body["actions"][0].get("value"))
        await ack()

    @app.view(_ANY)
    async def submit(body: Json, ack: AsyncAck) -> None:
        errors = await clicks.on_submit(host, body)
        home.follow(body["user"]["id"], body["view"].get("private_metadata"))
        await (ack(response_action="errors", errors=errors) if errors else ack())

    @app.error
    async def failed(error: Exception) -> BoltResponse:
        if isinstance(error, BoltUnhandledRequestError):
            # Slack counts anything unacknowledged as a failure, and in the end suspends the app.
            return BoltResponse(status=200, body="")
        cause = None if isinstance(error, StoreUnavailable) else error
        log.error("Not acknowledging a Slack delivery, which could not be stored: %s", error, exc_info=cause)
        return BoltResponse(status=500, body="")

    return app


@contextmanager
def _hidden(*names: str) -> Iterator[None]:
    """Bolt reads these by itself, and the last two would switch it to an OAuth flow."""
    saved = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)


async def dispatch(app: AsyncApp, request: web.Request) -> web.Response:
    """Answer a signed HTTP request from Slack."""
    try:
        return await to_aiohttp_response(await app.async_dispatch(await to_bolt_request(request)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return web.Response(status=400, text="This is not a Slack payload.")
