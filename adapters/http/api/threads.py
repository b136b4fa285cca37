"""Routes that launch, watch and steer threads. A handler's docstring is its OpenAPI description."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from aiohttp import web

from sayso.adapters.http.api import schemas
from sayso.adapters.http.api.caller import POLL_SECONDS, ApiCaller
from sayso.adapters.http.api.gateway import remember_thread
from sayso.adapters.http.errors import Refusal
from sayso.core.events import MessageReceived, UnreadableEvent
from sayso.core.people import DIRECT, Place
from sayso.core.snapshot import Snapshot
from sayso.core.thread import Thread
from sayso.records import listing
from sayso.runtime import halting, operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable
from sayso.store.threads import family, latest_events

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


async def launch(caller: ApiCaller, params: schemas.Keyed, body: schemas.Launch) -> Snapshot:
    """Start a thread."""
    agent = _agent_for(caller, body.agent)
    caller.check_length(body.text)
    name = caller.id_for(params.key, within="threads")
    message = MessageReceived(
        id=name,
        author=caller.person,
        text=caller.runtime.inbound_text(body.text),
        origin={"agent": agent} if agent else {},
        via=DIRECT,
    )
    thread_id = Place(adapter=DIRECT, channel="threads", thread=name).id
    await caller.start(thread_id, message)
    return await _snapshot(caller, thread_id)


def _agent_for(caller: ApiCaller, wanted: str | None) -> str | None:
    """Return the agent that a new thread must go to, or None for the default one."""
    bot = caller.runtime.bot
    if caller.listed is None:
        agents = [name for name, agent in bot.agents.items() if agent.takes_messages]
        if wanted is not None and wanted not in agents:
            raise Refusal("invalid", f"agent: it must be one of {', '.join(agents)}")
        return wanted
    agents = caller.listed.agent_names
    if wanted is None:
        wanted = agents[0] if len(agents) == 1 else bot.agent.name
    if wanted not in agents:
        raise Refusal("forbidden", f"agent: name one that this token may use: {', '.join(agents) or 'none'}")
    return wanted


async def list_threads(caller: ApiCaller, params: schemas.ThreadFilter) -> schemas.ThreadPage:
    """List threads, the most recently written first."""
    page = await listing.threads(caller.runtime.store, params.status, limit=params.limit, after=params.after)
    return schemas.ThreadPage(
        threads=list(map(Snapshot.of, page.threads)), next=page.next, unreadable=page.unreadable
    )


async def status(caller: ApiCaller, params: schemas.Awaited) -> Snapshot:
    """Read a thread's status. With `wait`, it answers once the run has ended, is paused or needs a person."""
    await caller.thread(params.id)
    snapshot = Snapshot.of_family(await caller.watch(params.id, _is_at_rest, params.wait))
    for request in snapshot.requests:
        await remember_thread(caller.runtime.store, request)
    return snapshot


async def events(caller: ApiCaller, params: schemas.EventRange) -> schemas.EventPage | EventStream:
    """Read a page of a thread's log or, with `Accept: text/event-stream`, follow it.

    The stream stays open after a run ends, since a message can start another. Connect again with
    `Last-Event-ID`, and nothing is missed or repeated.
    """
    thread = await caller.thread(params.id)
    after = params.last_seen or params.after
    if EventStream.MEDIA_TYPE in params.accept:
        return EventStream(caller.runtime, thread.id, after)
    page = await caller.runtime.store.read(thread.id, after=after, limit=params.limit + 1)
    more = len(page) > params.limit
    return schemas.EventPage(events=page[: params.limit], next=after + params.limit if more else None)


async def tell(caller: ApiCaller, params: schemas.KeyedIdentified, body: schemas.Message) -> Snapshot:
    """Write to the agent. It steers a run that is under way, and otherwise starts one."""
    caller.check_length(body.text)
    thread, runtime = await caller.thread(params.id), caller.runtime
    key = caller.id_for(params.key, within=thread.id)
    latest = await latest_events(runtime.store, thread.id) if params.key else []
    earlier = [event for event in latest if event.id == key]
    if not earlier:
        await caller.count_message(key)
        await operations.tell(runtime, thread.id, caller.person, body.text, key=key)
    elif getattr(earlier[0], "text", None) != runtime.inbound_text(body.text):
        raise Refusal("conflict", "That Idempotency-Key was used with another text: use a new key.")
    return await _snapshot(caller, thread.id)


async def pause(caller: ApiCaller, params: schemas.Identified, body: schemas.Pause) -> Snapshot:
    """Start nothing more until the thread is resumed. An action in flight finishes."""
    caller.check_length(body.reason)
    await _refuse_if_operator_paused(caller, params.id)
    await operations.pause(caller.runtime, params.id, caller.person, body.reason, via="api")
    return await _snapshot(caller, params.id)


async def resume(caller: ApiCaller, params: schemas.Identified) -> Snapshot:
    """Let a paused thread go on."""
    await _refuse_if_operator_paused(caller, params.id)
    await operations.resume(caller.runtime, params.id, caller.person, via="api")
    return await _snapshot(caller, params.id)


async def cancel(caller: ApiCaller, params: schemas.Identified) -> Snapshot:
    """End the run, and withdraw its requests. An action in flight finishes."""
    await _refuse_if_operator_paused(caller, params.id)
    await operations.cancel(caller.runtime, params.id, caller.person, via="api")
    return Snapshot.of_family(await caller.watch(params.id, lambda threads: not threads[0].inbox))


async def undo(caller: ApiCaller, params: schemas.Identified, body: schemas.Undo) -> Snapshot:
    """Ask for an action to be undone, or run its timed undo now. The tool's own policy may ask a person.

    A second undo is a conflict while the first is under way or has worked. A child's actions are in the
    child's own thread.
    """
    await _refuse_if_operator_paused(caller, params.id)
    await operations.undo(caller.runtime, params.id, caller.person, body.call)
    return Snapshot.of_family(await caller.watch(params.id, lambda threads: not threads[0].inbox))


async def hand_over(caller: ApiCaller, params: schemas.Identified, body: schemas.HandOver) -> Snapshot:
    """Give the conversation to its agent's `hand_to`. This ends the run, and withdraws its requests."""
    caller.check_length(body.note)
    await _refuse_if_operator_paused(caller, params.id)
    operations.check_staff(caller.runtime, await caller.thread(params.id))
    await operations.hand_over(caller.runtime, params.id, caller.person, body.note)
    await caller.watch(params.id, _has_found_staff)
    return await status(caller, schemas.Awaited(id=params.id))


def _has_found_staff(threads: Sequence[Thread]) -> bool:
    return not threads[0].inbox and threads[0].approvals.handover == threads[0].handover


async def halt(caller: ApiCaller) -> schemas.HaltStatus:
    """Read the halt that is in force, with who ordered it and why."""
    return schemas.HaltStatus(halt=await halting.current(caller.runtime))


async def fork(caller: ApiCaller, params: schemas.KeyedIdentified, body: schemas.Fork) -> Snapshot:
    """Copy a thread. The copy starts paused, detached from any channel, with nothing open."""
    thread = await caller.thread(params.id)
    if body.at and body.at > thread.seq:
        raise Refusal("invalid", f"at: the thread has only {thread.seq} events")
    name = caller.id_for(params.key, within=f"{thread.id} {body.at}")
    await caller.count_message(name)
    copy = await operations.fork(caller.runtime, thread.id, caller.person, at=body.at, name=name, via="api")
    return await _snapshot(caller, copy)


async def _refuse_if_operator_paused(caller: ApiCaller, thread_id: str) -> None:
    """Refuse to end or replace an operator's pause, on the thread or on any of its children."""
    await caller.thread(thread_id)
    for thread in await family(caller.runtime.store, thread_id):
        if thread.runs.paused and caller.person not in (thread.runs.paused.author, ADMIN):
            raise Refusal("forbidden", f"An operator paused {thread.id}, so that takes SAYSO_ADMIN_TOKEN.")


async def _snapshot(caller: ApiCaller, thread_id: str) -> Snapshot:
    return Snapshot.of_family(await family(caller.runtime.store, thread_id))


def _is_at_rest(threads: Sequence[Thread]) -> bool:
    return Snapshot.of_family(threads).status not in ("running", "awaiting_tool", "sleeping")
