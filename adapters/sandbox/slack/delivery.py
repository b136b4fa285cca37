"""Deliver events and interactions to the app, by Socket Mode or signed HTTP, and retry events."""

import asyncio
import contextlib
import hmac
import json
import secrets
import time
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import aiohttp
from aiohttp import WSMsgType, web

from sayso.adapters.sandbox.slack.wire import Json
from sayso.adapters.sandbox.slack.workspace import APP_ID, Event, Workspace

EVENT_TYPES = ("event_callback", "app_rate_limited", "url_verification")
RETRY_DELAYS = (0.0, 2.0, 10.0)  # Slack's own are none, a minute and five minutes.
MAX_CONNECTIONS = 10


class Undelivered(Exception):
    """No ack came. The argument is the reason that Slack would give with the retry."""


@dataclass
class Trigger:
    """A trigger id, with which the app may open one modal for a short time."""

    user: str
    expires: float
    used: bool = False


class Delivery:
    def __init__(self, workspace: Workspace, *, signing_secret: str, auto_retry: bool) -> None:
        self.request_url: str | None = None
        self.sockets = Sockets(on_open=self._socket_opened, on_close=workspace.touch)
        self.unacknowledged: list[Event] = []
        self.triggers: dict[str, Trigger] = {}
        self._workspace = workspace
        self._signing_secret = signing_secret
        self._auto_retry = auto_retry
        self._tasks: set[asyncio.Task[Any]] = set()

    async def send_events(self, events: list[Event]) -> bool:
        return all(await asyncio.gather(*map(self._attempt, events)))

    def send_in_background(self, envelopes: list[Json]) -> list[Event]:
        """Send events without waiting for their acks."""
        events = [Event(envelope) for envelope in envelopes]
        self.in_background(self.send_events(events))
        return events

    async def redeliver(self) -> bool:
        events, self.unacknowledged = self.unacknowledged, []
        return await self.send_events(events)

    async def interact(self, payload: Json) -> Json | None:
        """Send a click, a submission or a slash command, once. Return what the ack held, or None."""
        is_command = "command" in payload
        if trigger_id := payload.get("trigger_id"):
            user = payload["user_id"] if is_command else payload["user"]["id"]
            self.triggers[trigger_id] = Trigger(user, time.monotonic() + self._workspace.deadline)
        envelope = {
            "type": "slash_commands" if is_command else "interactive",
            "payload": payload,
            "accepts_response_payload": is_command or payload.get("type") == "view_submission",
        }
        form = urlencode(payload if is_command else {"payload": json.dumps(payload)})
        try:
            return await self._send(envelope, form, {"Content-Type": "application/x-www-form-urlencoded"})
        except Undelivered:
            return None

    def in_background(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        self._auto_retry = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _attempt(self, event: Event) -> bool:
        envelope = {
            "type": "events_api",
            "payload": event.envelope,
            "accepts_response_payload": False,
            "retry_attempt": event.attempts,
            "retry_reason": event.failure,
        }
        headers = {"Content-Type": "application/json"}
        if event.attempts:
            headers |= {"X-Slack-Retry-Num": str(event.attempts), "X-Slack-Retry-Reason": event.failure}
        event.attempts += 1
        try:
            await self._send(envelope, json.dumps(event.envelope), headers)
            event.acknowledged = True
        except Undelivered as reason:
            event.failure = str(reason)
            self.unacknowledged.append(event)
            if self._auto_retry and event.attempts <= len(RETRY_DELAYS):
                self.in_background(self._retry(event, after=RETRY_DELAYS[event.attempts - 1]))
        self._workspace.touch()
        return event.acknowledged

    async def _retry(self, event: Event, *, after: float) -> None:
        await asyncio.sleep(after)
        if event in self.unacknowledged:
            self.unacknowledged.remove(event)
            await self._attempt(event)

    def _socket_opened(self) -> None:
        self._workspace.touch()
        if self._auto_retry:
            self.in_background(self.redeliver())

    async def _send(self, envelope: Json, body: str, headers: dict[str, str]) -> Json:
        """Send `envelope` by socket, or else the same payload as an HTTP `body`."""
        try:
            async with asyncio.timeout(self._workspace.deadline):
                if self.sockets.live:
                    return await self.sockets.exchange(envelope)
                if self.request_url:
                    return await self._post(self.request_url, body, headers)
        except TimeoutError:
            raise Undelivered("http_timeout") from None
        except aiohttp.ClientError:
            raise Undelivered("connection_failed") from None
        raise Undelivered("connection_failed")

    async def _post(self, url: str, body: str, headers: dict[str, str]) -> Json:
        now = str(int(time.time()))
        digest = hmac.digest(self._signing_secret.encode(), f"v0:{now}:{body}".encode(), "sha256")
        signed = headers | {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={digest.hex()}"}
        async with aiohttp.request("POST", url, data=body, headers=signed, allow_redirects=False) as response:
            if response.status // 100 != 2:
                raise Undelivered("http_error")
            try:
                return dict(await response.json() or {})
            except (aiohttp.ContentTypeError, ValueError, TypeError):
                return {}


@dataclass(eq=False)
class Connection:
    socket: web.WebSocketResponse
    request: web.Request
    frozen: bool = False

    async def send(self, frame: Json) -> None:
        # Like Slack, learn that a frame was lost only from the ack that never comes.
        with contextlib.suppress(ConnectionError):
            await self.socket.send_json(frame)


class Sockets:
    """Slack's end of Socket Mode."""

    def __init__(self, *, on_open: Callable[[], None], on_close: Callable[[], None]) -> None:
        self.open: list[Connection] = []
        self._on_open = on_open
        self._on_close = on_close
        self._tickets: set[str] = set()
        self._acks: dict[str, asyncio.Future[Json]] = {}
        self._sent = 0

    @property
    def live(self) -> list[Connection]:
        return [connection for connection in self.open if not connection.frozen]

    def issue_ticket(self) -> str:
        ticket = secrets.token_urlsafe()
        self._tickets.add(ticket)
        return ticket

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized(
                text="A socket URL works once. Call apps.connections.open for another."
            )
        self._tickets.remove(request.query["ticket"])
        connection = Connection(web.WebSocketResponse(autoping=False), request)
        await connection.socket.prepare(request)
        if len(self.open) >= MAX_CONNECTIONS:
            await connection.send({"type": "disconnect", "reason": "too_many_websockets"})
            return connection.socket
        self.open.append(connection)
        try:
            hello = {"num_connections": len(self.open), "connection_info": {"app_id": APP_ID}}
            await connection.send({"type": "hello", **hello})
            self._on_open()
            with contextlib.suppress(ConnectionError):
                await self._listen(connection)
        finally:
            self._forget(connection)
        return connection.socket

    async def _listen(self, connection: Connection) -> None:
        async for frame in connection.socket:
            if connection.frozen:
                continue
            if frame.type is WSMsgType.PING:
                await connection.socket.pong(frame.data)
            elif frame.type is WSMsgType.TEXT:
                with contextlib.suppress(ValueError, KeyError, TypeError, asyncio.InvalidStateError):
                    ack = frame.json()  # Slack ignores a frame that is not an ack, and an ack that is late.
                    self._acks[ack["envelope_id"]].set_result(ack.get("payload") or {})

    async def exchange(self, envelope: Json) -> Json:
        """Send an envelope down the next live socket, and wait for the payload of its ack."""
        envelope_id = str(uuid.uuid4())
        self._acks[envelope_id] = asyncio.get_running_loop().create_future()
        self._sent += 1
        try:
            await self.live[self._sent % len(self.live)].send({"envelope_id": envelope_id, **envelope})
            return await self._acks[envelope_id]
        finally:
            del self._acks[envelope_id]

    def drop(self, connections: list[Connection]) -> None:
        for connection in list(connections):
            if transport := connection.request.transport:
                transport.abort()
            self._forget(connection)

    def _forget(self, connection: Connection) -> None:
        if connection in self.open:
            self.open.remove(connection)
            self._on_close()
