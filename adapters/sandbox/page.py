"""Render the page. The browser long-polls for it, and gets an answer when something has changed."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from sayso.adapters.http.console.templates import templates
from sayso.adapters.sandbox import actions
from sayso.adapters.sandbox.mail import BOT_ADDRESS
from sayso.adapters.sandbox.markup import link
from sayso.adapters.sandbox.sandbox import Sandbox
from sayso.adapters.sandbox.slack.blocks import buttons, unescape
from sayso.adapters.sandbox.slack.workspace import File, Message
from sayso.adapters.sandbox.view import HOME, INBOX, MailView, View
from sayso.core.reduce import fold
from sayso.core.thread import Thread
from sayso.store.threads import family

_POLL_SECONDS = 0.1
"""How often to look at the store, since the worker writes to it without telling this process."""
_LONG_POLL_SECONDS = 20
_ON_CLOSED_CARDS = {"Show all", "Reply", "Revoke"}
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_EXCERPT_BYTES = 600
_EXCERPT_LINES = 5


class Page:
    def __init__(self, sandbox: Sandbox) -> None:
        self._stage = sandbox
        self._templates = templates(__package__)
        self._templates.globals |= {
            "slack": sandbox.slack,
            "personas": sandbox.personas,
            "worker": sandbox.worker,
        }
        self._templates.globals |= {"INBOX": INBOX, "HOME": HOME, "BOT_ADDRESS": BOT_ADDRESS}
        self._templates.filters |= {
            "mrkdwn": sandbox.formatter.mrkdwn,
            "markdown": sandbox.formatter.markdown,
            "token": sandbox.formatter.token,
            "link": link,
            "unescape": unescape,
            "unwire": sandbox.formatter.unwire,
            "named": sandbox.formatter.named,
            "buttons": buttons,
            "key": actions.key_of,
            "excerpt": excerpt,
            "clock": _clock,
        }
        self._templates.tests |= {"open_card": _is_open_card, "picture": is_picture}

    async def render(self, view: View) -> str:
        version, thread_id = await self._version(view), await view.logged_thread()
        logs = {each.id: await self._stage.store.read(each.id) for each in await self._family(thread_id)}
        threads = [fold(name, events) for name, events in logs.items() if events]
        if isinstance(view, MailView) and view.conversation:
            view.conversation.mark_read()
        template = self._templates.get_template("page.jinja")
        return template.render(view=view, version=version, threads=threads, logs=logs)

    async def changed(self, view: View, *, since: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONG_POLL_SECONDS):
                while await self._version(view) == since:
                    await asyncio.sleep(_POLL_SECONDS)

    async def _version(self, view: View) -> str:
        sandbox, thread_id = self._stage, await view.logged_thread()
        length = sum(thread.seq for thread in await self._family(thread_id))
        return f"{sandbox.data.name} {sandbox.slack.version} {thread_id} {length}"

    async def _family(self, thread_id: str | None) -> list[Thread]:
        return await family(self._stage.store, thread_id) if thread_id else []


def _is_open_card(message: Message) -> bool:
    labels = {button["text"]["text"] for button in buttons(message.blocks) if button["type"] == "button"}
    return bool(labels - _ON_CLOSED_CARDS)


def _clock(at: datetime | str, pattern: str = "%H:%M") -> str:
    """Format an event's time or a Slack timestamp as local time. The browser is on this machine too."""
    moment = datetime.fromtimestamp(float(at), UTC) if isinstance(at, str) else at
    return moment.astimezone().strftime(pattern)


def is_picture(file: File) -> bool:
    return file.mimetype in _PICTURES


def excerpt(file: File) -> str:
    """Return the first lines of a text file, and nothing for any other file."""
    if not file.mimetype.startswith("text/") and file.mimetype != "application/json":
        return ""
    return "\n".join(file.content[:_EXCERPT_BYTES].decode(errors="ignore").splitlines()[:_EXCERPT_LINES])
