"""`SlackStandIn`, as a test or the sandbox drives it: people act, and Slack misbehaves on request."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from typing import Literal, Self, TypeVar

from aiohttp import web

from sayso.adapters.sandbox.slack import blocks, payloads
from sayso.adapters.sandbox.slack.delivery import EVENT_TYPES, Delivery
from sayso.adapters.sandbox.slack.methods import files, views
from sayso.adapters.sandbox.slack.web_api import ALL_SCOPES, Call, Fault, WebApi
from sayso.adapters.sandbox.slack.wire import Json, Refusal, without_none
from sayso.adapters.sandbox.slack.workspace import Channel, Event, File, Message, View, Workspace

T = TypeVar("T")

_APP_FIELDS = ("bot_id", "app_id", "bot_profile", "subtype", "username")
UPLOAD_BYTES_LIMIT = 100_000_000
RECHECK_SECONDS = 0.05  # A condition may also look at things outside the workspace.


class SlackStandIn(Workspace):
    """A Slack workspace on loopback, for a real Slack client to talk to. It refuses what Slack refuses.

    Enter it with `async with`, and give the app `api_url` and the tokens. Events go down a socket when one
    is connected, and otherwise to `request_url`. With `auto_retry`, those that are not acknowledged are
    sent again soon after, and whenever a socket connects.
    """

    api_url: str

    def __init__(
        self,
        *,
        team_id: str = "TSANDBOX",
        bot_user_id: str = "UBOT",
        bot_id: str = "BBOT",
        scopes: Iterable[str] = ALL_SCOPES,
        rate_limits: bool = True,
        auto_retry: bool = False,
    ) -> None:
        super().__init__(team_id=team_id, bot_user_id=bot_user_id, bot_id=bot_id, scopes=scopes)
        self.bot_token = f"xoxb-{secrets.token_hex(12)}"
        self.app_token = f"xapp-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self._delivery = Delivery(self, signing_secret=self.signing_secret, auto_retry=auto_retry)
        self._sockets = self._delivery.sockets
        tokens = {"bot": self.bot_token, "app": self.app_token}
        self._api = WebApi(self, self._delivery, tokens, limited=rate_limits)
        self.too_soon = self._api.too_soon
        """The calls that came back before the Retry-After of a `rate_limit` had passed."""

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=UPLOAD_BYTES_LIMIT)
        app.router.add_route("*", "/api/{method}", self._api.serve)
        app.router.add_get("/link", self._sockets.serve)
        app.router.add_post("/upload/{id}", partial(files.upload, self))
        app.router.add_get("/files-pri/{id}/{name:.+}", partial(files.download, self, self.bot_token))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url = f"{self.origin}/api/"
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._sockets.drop(self._sockets.open)
        await self._runner.cleanup()
        await self._delivery.close()

    # What people do. Each raises `ValueError` where Slack would not let them.

    async def say(
        self,
        user_id: str,
        channel: str,
        text: str,
        *,
        thread_ts: str | None = None,
        files: Iterable[File] = (),
        table: Iterable[Iterable[str]] = (),
    ) -> Message:
        """Post `text`, in Slack's wire form, and wait for the app's acks or their deadline.

        `files` come from `add_file`, and `table` is the rows of a pasted table.
        """
        message = self.post(user_id, channel, text, thread_ts=thread_ts, files=files, table=table)
        await self.announce(message)
        return message

    def post(
        self,
        user_id: str,
        channel: str,
        text: str,
        *,
        thread_ts: str | None = None,
        files: Iterable[File] = (),
        table: Iterable[Iterable[str]] = (),
        rich_text: Iterable[Json] = (),
        attachments: Iterable[Json] = (),
        forwards: Iterable[Message] = (),
        layout: Iterable[Json] = (),
        app: str | None = None,
    ) -> Message:
        """Make a message appear without telling the app. This is the first half of `say`.

        `rich_text` is the same text as sections and quotes. `attachments` are shared messages and previews.
        `app` names an app that posts with this person's token or, if `user_id` is empty, a workflow.
        Only an app or a bot can post `layout`, which is a list of blocks.
        """
        if user_id or not app:
            self._check_member(user_id, channel)
        if layout and not (app or self.users[user_id].bot_id):
            raise ValueError("People cannot post blocks. Pass app=, or a user who was added with bot=True.")
        root_ts = self.channels[channel].root_of(thread_ts)
        if thread_ts and not root_ts:
            raise ValueError(f"{channel} has no message {thread_ts} to reply to.")
        message = Message(channel=channel, ts=self.next_ts(), thread_ts=root_ts, user=user_id, text=text)
        message.files, message.table = list(files), [list(row) for row in table]
        message.blocks = [{"type": "rich_text", "elements": list(rich_text)}] if rich_text else []
        try:
            message.blocks += blocks.accept_blocks(list(layout))
        except Refusal as refusal:
            raise ValueError(f"Slack would refuse these blocks: {refusal}") from None
        message.attachments = [*attachments, *(payloads.forwarded(self, each) for each in forwards)]
        if app:
            key = "".join(filter(str.isalnum, app)).upper()
            message.app = {"bot_id": f"B{key}", "app_id": f"A{key}"}
            message.app |= {} if user_id else {"subtype": "bot_message", "username": app}
        self.channels[channel].messages.append(message)
        message.events = [Event(envelope) for envelope in payloads.posted(self, message)]
        if len(self.channels[channel].messages) % 2 == 0:
            message.events.reverse()  # Either event of a mention may come first.
        self.touch()
        return message

    async def announce(self, message: Message) -> bool:
        """Tell the app of a posted message. True if the app acknowledged it."""
        return await self._delivery.send_events(message.events)

    async def edit(self, message: Message, text: str) -> bool:
        """Change a message's text, as its author. True if the app acknowledged that."""
        self._check_editable(message)
        before = message.snapshot()
        message.text, message.blocks, message.edited_ts = text, [], self.next_ts()
        return await self._send_events(payloads.edited(self, before, message))

    async def unfurl(self, message: Message, *previews: Json | Message) -> bool:
        """Give a message its links' previews, which is no edit. True if the app acknowledged that."""
        before = message.snapshot()
        message.attachments = [
            payloads.forwarded(self, each) | {"is_share": None} if isinstance(each, Message) else each
            for each in previews
        ]
        return await self._send_events(payloads.edited(self, before, message))

    async def delete(self, message: Message) -> bool:
        """Delete a message, as its author. True if the app acknowledged that."""
        self._check_editable(message)
        before = message.snapshot()
        for file in message.files:
            self.files.pop(file.id, None)
        self.channels[message.channel].remove(message)
        return await self._send_events(payloads.deleted(self, before))

    async def open_home(self, user_id: str, tab: Literal["home", "messages"] = "home") -> bool:
        """Open one of the app's two tabs. True if the app acknowledged that."""
        channel, home = self.channels[self.dm(user_id)], self.home(user_id)
        event = without_none(
            type="app_home_opened",
            user=user_id,
            channel=channel.id,
            tab=tab,
            view=home.view if home and tab == "home" else None,
            event_ts=self.next_ts(),
        )
        return await self._send_events([payloads.envelope(self, channel, event)])

    async def press_stop(self, user_id: str, channel: str, thread_ts: str) -> bool:
        """Press the agent's stop button. Slack halts the thread's streams, but leaves its status."""
        self._check_member(user_id, channel)
        if (status := self.status(channel, thread_ts)) != "processing":
            raise ValueError(f"There is no stop button: the thread's status is {status}, not processing.")
        halted = []
        for message in self.messages(channel, thread_ts):
            if message.stream and message.streaming:
                message.stream.state = "halted"
                halted.append(message.ts)
        event = {
            "type": "agent_session_stopped",
            "channel": channel,
            "thread_ts": thread_ts,
            "user": user_id,
            "streaming_message_ts": halted,
            "event_ts": self.next_ts(),
        }
        return await self._send_events([payloads.envelope(self, self.channels[channel], event)])

    async def click(self, user_id: str, surface: Message | View, label: str, *, nth: int = 0) -> bool:
        """Press a button or a feedback button: the `nth` with that label. True if the app acknowledged it."""
        if isinstance(surface, Message):
            self._check_member(user_id, surface.channel)
        if (surface.only_for if isinstance(surface, Message) else surface.user) not in (None, user_id):
            raise ValueError(f"{user_id} cannot click there: it is shown only to someone else.")
        alike = [button for button in blocks.buttons(surface.blocks) if blocks.shown(button) == label]
        if nth >= len(alike):
            raise ValueError(f"There is no {label!r} button, only {surface.buttons}, on:\n{surface.shown}")
        if isinstance(surface, Message) and alike[nth]["type"] == "feedback_buttons":
            surface.feedback[user_id] = alike[nth]["value"]
            self.touch()
        return await self.deliver(payloads.clicked(self, user_id, surface, alike[nth]))

    async def submit(self, user_id: str, /, **values: str) -> bool:
        """Submit the open modal. False, and it stays open, if the app gave no ack or answered with errors."""
        modal = self._open_modal(user_id)
        view = views.filled_in(modal, values)
        answer = await self._delivery.interact(
            payloads.interaction(self, "view_submission", user_id, view=view)
        )
        if answer is None:
            return False
        views.apply_response_action(self, modal, answer)
        self.touch()
        return not modal.errors

    def dismiss(self, user_id: str) -> None:
        """Close the open modal without submitting it."""
        view = self._open_modal(user_id).view
        cleared = view.get("clear_on_close", False)
        del self.modals[user_id][0 if cleared else -1 :]
        self.touch()
        if view.get("notify_on_close"):
            closed = payloads.interaction(self, "view_closed", user_id, view=view, is_cleared=cleared)
            self._delivery.in_background(self.deliver(closed))

    async def deliver(self, payload: Json) -> bool:
        """Send a raw event envelope, interaction or slash command. True if the app acknowledged it."""
        if payload.get("type") not in EVENT_TYPES:
            return await self._delivery.interact(payload) is not None
        _add_missing(self, payload)
        return await self._delivery.send_events([Event(payload)])

    async def _send_events(self, envelopes: list[Json]) -> bool:
        self.touch()
        return await self._delivery.send_events([Event(envelope) for envelope in envelopes])

    def _check_editable(self, message: Message) -> None:
        if message.from_bot or message.deleted:
            raise ValueError("People can change only their own messages, and only until they delete them.")

    def _check_member(self, user_id: str, channel: str) -> None:
        if channel not in self.channels:
            raise ValueError(f"There is no channel {channel}. Use the id from add_channel() or dm().")
        if user_id not in self.users or user_id not in self.members(channel):
            raise ValueError(f"{user_id} is not in {channel}. See add_user() and add_channel(members=).")

    def _open_modal(self, user_id: str) -> View:
        if modal := self.modal(user_id):
            return modal
        raise ValueError(f"{user_id} has no modal open. Wait for one with until().")

    # How the app is reached

    @property
    def request_url(self) -> str | None:
        return self._delivery.request_url

    @request_url.setter
    def request_url(self, url: str | None) -> None:
        self._delivery.request_url = url

    @property
    def connected(self) -> int:
        return len(self._sockets.open)

    async def redeliver(self) -> bool:
        """Send each unacknowledged event again, as a retry. True if all are acknowledged now."""
        return await self._delivery.redeliver()

    # What the app did

    @property
    def calls(self) -> list[Call]:
        """Every Web API call so far."""
        return self._api.calls

    @property
    def unacknowledged(self) -> list[Json]:
        """The envelopes that `redeliver` would send."""
        return [event.envelope for event in self._delivery.unacknowledged]

    async def until(self, condition: Callable[[], T | None], timeout: float = 20) -> T:
        """Wait for `condition` to give something true, and return that."""
        if found := await self._wait_for(condition, timeout):
            return found
        everything = [each for at in self.channels.values() for each in (*at.messages, *at.ephemerals)]
        lines = [f"Still waiting after {timeout} s. The workspace shows:", *map(str, everything)]
        lines += [f"{call.method} failed: {call.error}" for call in self.calls if call.error][-10:]
        raise AssertionError("\n".join(lines))

    async def _wait_for(self, condition: Callable[[], T | None], timeout: float) -> T | None:
        now = asyncio.get_running_loop().time
        end = now() + timeout
        while not (found := condition()) and now() < end:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS):
                    await self.changed(self.version)
        return found

    # Faults

    @property
    def down(self) -> bool:
        """While true, the Web API answers 503."""
        return self._api.down

    @down.setter
    def down(self, down: bool) -> None:
        self._api.down = down

    def fail(self, method: str, error: str, *, times: int = 1) -> None:
        self._api.plan(method, Fault(error=error), times)

    def rate_limit(self, method: str, *, retry_after: int = 1, times: int = 1) -> None:
        self._api.plan(method, Fault(retry_after=retry_after), times)

    def lose_reply(self, method: str, *, times: int = 1) -> None:
        """Carry the call out, then drop the connection without answering."""
        self._api.plan(method, Fault(lose_reply=True), times)

    async def drop_sockets(self) -> None:
        """Cut each socket with no goodbye."""
        self._sockets.drop(self._sockets.open)

    async def refresh_sockets(self) -> None:
        """Ask the app to reconnect, as Slack does every few hours. Returns once the old sockets are gone."""
        old = self._sockets.live
        for connection in old:
            await connection.send({"type": "disconnect", "reason": "refresh_requested"})
        await self._wait_for(lambda: set(old).isdisjoint(self._sockets.open), self.deadline)
        self._sockets.drop(old)

    def freeze_sockets(self) -> None:
        """Leave the open sockets open, but silent: no pongs and no deliveries."""
        for connection in self._sockets.open:
            connection.frozen = True


def _add_missing(workspace: Workspace, envelope: Json) -> None:
    """Add a recorded event's channel and message, so that the app can read its thread and answer it.

    Adding the event's people is left to the test.
    """
    event = envelope.get("event", {})
    if event.get("type") not in ("message", "app_mention") or "channel" not in event:
        return
    user, kind = event.get("user", ""), event.get("channel_type", "channel")
    new = Channel(
        id=event["channel"],
        name=event["channel"].lower(),
        kind=kind,
        shared=envelope.get("is_ext_shared_channel", False),
        members=[user] if kind == "im" else None,
    )
    channel = workspace.channels.setdefault(new.id, new)
    is_post = "ts" in event and event.get("subtype") not in ("message_changed", "message_deleted")
    if is_post and not channel.find(event["ts"]):
        message = Message(
            channel=channel.id,
            ts=event["ts"],
            thread_ts=None if event.get("thread_ts") == event["ts"] else event.get("thread_ts"),
            user=user,
            text=event.get("text", ""),
            from_bot=user == workspace.bot_user_id,
            blocks=event.get("blocks") or [],
            attachments=event.get("attachments") or [],
            app={name: event[name] for name in _APP_FIELDS if name in event and "bot_id" in event},
        )
        channel.messages.append(message)
        channel.messages.sort(key=lambda each: Decimal(each.ts))
    workspace.touch()
