"""The outgoing webhook: post each request that opens or closes to one URL, at least once.

The logs are the only source. Those written lately (the *window*) are searched for such events, and each one
found gets a note in the store, which says whether it has been delivered. The body is folded from the log
when it is sent.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Literal

import aiohttp
from pydantic import BaseModel

from sayso.adapters.app.background import repeating
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.adapters.http.signatures import sign
from sayso.core.backoff import backoff
from sayso.core.events import Event, Forked, HumanRequested, RequestClosed, RunFailed, UnreadableEvent
from sayso.core.people import Place
from sayso.core.snapshot import RequestSnapshot
from sayso.core.text import digest
from sayso.errors import SetupError
from sayso.records.history import written_since
from sayso.runtime.operations import gateway_thread
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import (
    REQUEST_EVENT_NOTES,
    REQUEST_EVENT_WINDOW,
    RequestEventNote,
    RequestEventWindow,
)
from sayso.store.damage import Damaged, collecting_skipped
from sayso.store.locks import JobLock
from sayso.store.protocol import Store
from sayso.store.threads import events_since, interpreting, states_from

_JOB = "api:request-events"
_OVERLAP = timedelta(minutes=1)
"""An event is stamped before it is stored, and by its writer's clock, so it can turn up in the past."""
_SEND_SECONDS = 10
_LONGEST_DELAY = timedelta(hours=1)
"""Far above any backoff. A note that is due later than this was written while the clock was ahead."""
_REVIEW = timedelta(seconds=5)
"""How long to wait before looking again at a request that is between two revisions."""
_Kind = Literal["request.opened", "request.closed"]


class RequestEvent(BaseModel):
    type: _Kind
    timestamp: datetime
    data: RequestSnapshot


class _InReview(Exception):
    """A revision has closed, and the log does not say yet whether another follows."""


@asynccontextmanager
async def request_events(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if not settings.request_events_url:
        yield
        return
    if not settings.request_events_secret:
        raise SetupError("Request events are signed: set SAYSO_REQUEST_EVENTS_SECRET, or unset their URL.")
    async with aiohttp.ClientSession() as session:
        events = RequestEvents(runtime, session, settings.request_events_url, settings.request_events_secret)
        await events.window()
        async with events.lock, repeating(runtime, "Sending request events", events.catch_up, pause=0.5):
            yield


class RequestEvents:
    def __init__(self, runtime: Runtime, session: aiohttp.ClientSession, url: str, secret: str) -> None:
        self._runtime, self._store = runtime, runtime.store
        self._session, self._url, self._secret = session, url, secret
        self.lock = JobLock(runtime.store, _JOB, seconds=_SEND_SECONDS + runtime.limits.lease)
        self._searched: dict[str, tuple[float, Event | None]] = {}
        """For each thread in the window, when it was last written, and the last event that was read."""
        self._has_warned_of_notes = False

    async def window(self) -> RequestEventWindow:
        """Load or start the search window. The first starts now, so earlier events are never sent."""
        now = self._runtime.now()
        try:
            window = await REQUEST_EVENT_WINDOW.at().get(self._store)
        except Damaged as error:
            log.warning("Request events start again from a minute ago. %s", error)
            return await self._restart(now - _OVERLAP)
        if window is None:
            return await self._restart(now)
        if window.moved_at > now + _OVERLAP:  # The clock has gone back.
            return await self._restart(min(window.since, now - _OVERLAP))
        return window

    async def _restart(self, since: datetime) -> RequestEventWindow:
        window = RequestEventWindow(since=since, moved_at=self._runtime.now())
        await REQUEST_EVENT_WINDOW.at().put(self._store, window)
        return window

    async def catch_up(self) -> None:
        """Find what is new, and send what is due, unless another process is doing so."""
        if not await self.lock.acquire():
            return
        now, window = self._runtime.now(), await self.window()
        notes = await self._notes()
        await self._search(window.since, notes)
        if now >= window.moved_at + _OVERLAP:
            # A step behind, so that writes which waited out an outage of the store are still inside it.
            moved = RequestEventWindow(since=max(window.since, window.moved_at - _OVERLAP), moved_at=now)
            await REQUEST_EVENT_WINDOW.at().put(self._store, moved)
        for id, note in sorted(notes.items(), key=lambda entry: (entry[1].at, entry[1].seq)):
            if note.due is None and note.at < window.since:
                await REQUEST_EVENT_NOTES.at(id).delete(self._store)
            elif note.due and not now < note.due < now + _LONGEST_DELAY and await self.lock.acquire():
                await self._attempt(id, note)

    async def _notes(self) -> dict[str, RequestEventNote]:
        """Load the delivery notes. A damaged one is deleted, and made again if its event is in the window."""
        with collecting_skipped() as skipped:
            notes = await REQUEST_EVENT_NOTES.all(self._store, delete_damaged=True)
        if skipped and not self._has_warned_of_notes:
            log.warning("%s: a request event may not be sent. %s", *next(iter(skipped.items())))
        self._has_warned_of_notes = bool(skipped)
        return notes

    async def _search(self, since: datetime, notes: dict[str, RequestEventNote]) -> None:
        searched = {}
        async for thread_id, written in written_since(self._store, since):
            known, last = self._searched.get(thread_id, (None, None))
            events = await self._unread(thread_id, last, since) if known != written else []
            for event in events:
                id, request = f"msg_{digest(f'{thread_id} {event.id}')}", _request_in(thread_id, event)
                if request and event.at >= since and id not in notes:
                    notes[id] = RequestEventNote(
                        thread=thread_id, request=request, seq=event.seq, at=event.at, due=since
                    )
                    await REQUEST_EVENT_NOTES.at(id).put(self._store, notes[id])
            searched[thread_id] = written, events[-1] if events else last
        self._searched = searched

    async def _unread(self, thread_id: str, last: Event | None, since: datetime) -> list[Event]:
        try:
            events = await self._store.read(thread_id, after=last.seq - 1) if last else []
            if events[:1] != [last]:  # It is new to the window, or was erased and has begun again.
                events = await events_since(self._store, thread_id, since)
        except UnreadableEvent as error:
            log.warning("%s: its requests are not announced. %s", thread_id, error)
            return []
        copied = max((event.seq for event in events if isinstance(event, Forked)), default=0)
        return [event for event in events if event.seq >= copied]

    async def _attempt(self, id: str, note: RequestEventNote) -> None:
        problem, due = "", None
        try:
            if (event := await _announcement(self._store, note)) and (
                answer := await self._post(id, event.model_dump_json().encode())
            ):
                problem = f"SAYSO_REQUEST_EVENTS_URL {answer}."
        except _InReview:
            due = self._runtime.now() + _REVIEW
        except UnreadableEvent as error:
            problem = f"{note.thread} cannot be read. {error}"
        if problem:
            delay = backoff(note.failures)
            due = self._runtime.now() + timedelta(seconds=delay)
            log.warning("%s Sending %s again in %g s.", problem, id, delay)
        note = note.model_copy(update={"due": due, "failures": note.failures + bool(problem)})
        await REQUEST_EVENT_NOTES.at(id).put(self._store, note)

    async def _post(self, id: str, body: bytes) -> str:
        """Post one event. Return what went wrong, if anything, without the URL: it may hold a secret."""
        signed = sign(self._secret, body, id=id, at=self._runtime.now())
        headers = {"Content-Type": "application/json"} | signed
        try:
            async with (
                asyncio.timeout(_SEND_SECONDS),
                self._session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                return "" if 200 <= response.status < 300 else f"answered {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return f"did not answer ({type(error).__name__})"


def _request_in(thread_id: str, event: Event) -> str:
    """Return the id of the request that an event opens or closes."""
    match event:
        case HumanRequested():
            return event.request.id
        case RequestClosed():
            return event.request
        case RunFailed() if thread_id == gateway_thread(name := Place.of(thread_id).thread):
            return name
    return ""


async def _announcement(store: Store, note: RequestEventNote) -> RequestEvent | None:
    """Return what to post for a note, or None if its thread was erased or its request has only moved on.

    An edit, or the approval of a stage that is not the last, closes a request only if no revision follows.
    """
    if [event.at for event in await store.read(note.thread, after=note.seq - 1, limit=1)] != [note.at]:
        return None
    async for thread, event in states_from(store, note.thread, note.seq):
        with interpreting(note.thread):
            request = RequestSnapshot.latest(thread, note.request)
        if request.status != "pending":
            return RequestEvent(type="request.closed", timestamp=event.at, data=request)
        if isinstance(event, HumanRequested) and event.request.id == note.request:
            opened = RequestEvent(type="request.opened", timestamp=event.at, data=request)
            return opened if event.seq == note.seq else None
    raise _InReview
