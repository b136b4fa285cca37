"""Choose the channels that a process runs, and connect each to the runtime and the HTTP server."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from functools import partial

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.agent import Bot
from sayso.channels.host import HaltSwitch
from sayso.channels.inbox import Inbox, handle_request, keep_listening
from sayso.channels.protocol import ChatAdapter, OwnRoutes
from sayso.core.people import DIRECT
from sayso.errors import SetupError
from sayso.runtime import halting
from sayso.runtime.runtime import Runtime

Service = Callable[[Runtime, Settings, Http | None], AbstractAsyncContextManager[None]]
"""Starts one part of a process, such as a channel. It listens only if it is given the HTTP server."""

_TAKEN_NAMES = ("slack", "email", "terminal", "schedule", "webhook", "agent", DIRECT)
"""They begin the ids of other threads and people."""


def channels_in(settings: Settings, *, listening: bool, bot: Bot | None = None) -> list[Service]:
    """Return Sayso's own channels that are set up, after checking their settings."""
    channels: list[Service] = []
    if uses_slack(bot, settings):
        settings.require_slack(listening=listening)
        channels.append(slack)
    if settings.uses_email:
        from sayso.adapters.email.account import Account

        Account.of(settings, listening=listening)
        channels.append(email)
    if settings.uses_sms:
        from sayso.adapters.sms.account import Account as SmsAccount

        SmsAccount.of(settings)
        if bot and "sms" in chat_adapters(bot):
            raise SetupError("Bot(adapters=) has its own adapter called sms: remove it, or unset SMS_NUMBER.")
        channels.append(sms)
    return channels


def slack(runtime: Runtime, settings: Settings, http: Http | None) -> AbstractAsyncContextManager[None]:
    from sayso.adapters.slack.adapter import SlackAdapter  # Each channel is imported only if it is on.

    switch = HaltSwitch(
        current=partial(halting.current, runtime),
        halt=partial(halting.halt, runtime, via="slack"),
        lift=partial(halting.lift, runtime, via="slack"),
    )
    adapter = SlackAdapter(settings, runtime.bot, runtime.host, switch, listening=http is not None)
    return connect(adapter, runtime, http)


def email(runtime: Runtime, settings: Settings, http: Http | None) -> AbstractAsyncContextManager[None]:
    from sayso.adapters.email.account import Account
    from sayso.adapters.email.adapter import EmailAdapter

    adapter = EmailAdapter(Account.of(settings, listening=http is not None), runtime.host)
    return connect(adapter, runtime, http)


def sms(runtime: Runtime, settings: Settings, http: Http | None) -> AbstractAsyncContextManager[None]:
    from sayso.adapters.sms.account import Account
    from sayso.adapters.sms.adapter import SmsAdapter

    return connect(SmsAdapter(Account.of(settings), runtime.host), runtime, http)


@asynccontextmanager
async def own_channels(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    """Connect the adapters in `Bot(adapters=)`."""
    async with AsyncExitStack() as stack:
        for adapter in chat_adapters(runtime.bot).values():
            await stack.enter_async_context(connect(adapter, runtime, http))
        yield


@asynccontextmanager
async def connect(adapter: ChatAdapter, runtime: Runtime, http: Http | None) -> AsyncIterator[None]:
    """Let the runtime send through a channel and, given `http`, listen to it."""
    async with adapter, aclosing(runtime.host.background):
        runtime.adapters[adapter.name] = adapter
        if http:
            inbox = Inbox(adapter, runtime.host)
            http.listeners.append(partial(keep_listening, adapter, inbox))
            handler = partial(handle_request, adapter, inbox)
            if isinstance(adapter, OwnRoutes):
                for path in adapter.paths:
                    http.app.router.add_post(path, handler)
                if adapter.readiness() is not None:
                    http.checks[adapter.name] = lambda: bool(adapter.readiness())
            else:
                http.app.router.add_route("*", f"/adapters/{adapter.name}", handler)
        yield


def uses_slack(bot: Bot | None, settings: Settings) -> bool:
    """Return whether to run Slack, which is expected unless the settings or the bot give another way in."""
    if bot is None or settings.slack_bot_token or settings.slack_app_token or settings.slack_signing_secret:
        return settings.uses_slack
    return settings.uses_slack and not (bot.adapters or bot.schedules or bot.webhooks or bot.callers)


def chat_adapters(bot: Bot) -> dict[str, ChatAdapter]:
    """Return the adapters in `Bot(adapters=)` by name, after checking them."""
    found: dict[str, ChatAdapter] = {}
    given: Sequence[object] = bot.adapters
    for chat in given:
        if not isinstance(chat, ChatAdapter):
            raise SetupError(f"Bot(adapters=) takes instances of ChatAdapter, and {chat!r} is not one.")
        name, what = getattr(chat, "name", ""), type(chat).__name__
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            raise SetupError(f'{what} needs a name of small letters and digits, such as name = "rooms".')
        if name in (*_TAKEN_NAMES, *found):
            raise SetupError(f"{what} cannot be called {name}, which is taken: give it another name.")
        found[name] = chat
    return found
