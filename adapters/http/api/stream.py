"""A thread's log as server-sent events."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from aiohttp import web

from sayso.adapters.http.api.caller import POLL_SECONDS
from sayso.core.events import UnreadableEvent
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable

_BATCH = 100
_POLLS_PER_HEARTBEAT = 60
"""Proxies close a connection that stays silent."""


@dataclass(frozen=True)
class EventStream:
    MEDIA_TYPE: ClassVar = "text/event-stream"

    runtime: Runtime
    thread_id: str
    after: int

    async def serve(self, request: web.Request) -> web.StreamResponse:
        headers = {"Content-Type": self.MEDIA_TYPE, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        # The client comes back with Last-Event-ID, and is then told what is wrong.
        with suppress(ConnectionError, StoreUnavailable, UnreadableEvent):
            await response.prepare(request)
            await self._follow(request, response)
        return response

    async def _follow(self, request: web.Request, response: web.StreamResponse) -> None:
        after, idle = self.after, 0
        while request.transport and not self.runtime.stopping:
            events = await self.runtime.store.read(self.thread_id, after=after, limit=_BATCH)
            for event in events:
                await response.write(f"id: {event.seq}\ndata: {event.model_dump_json()}\n\n".encode())
                after = event.seq
            if not events:
                if idle % _POLLS_PER_HEARTBEAT == 0:
                    await response.write(b": waiting\n\n")
                idle += 1
                await asyncio.sleep(POLL_SECONDS)
