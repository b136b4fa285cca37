"""An authenticated API client: which threads it may see, its limits, idempotency keys and long polls."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sayso.adapters.http.api.schemas import LONGEST_WAIT
from sayso.adapters.http.errors import Refusal
from sayso.callers import Caller
from sayso.core.approvals.requests import same_json
from sayso.core.events import ApprovalAsked, Delegated, Event, Forked, MessageReceived, ProgramCalled
from sayso.core.people import DIRECT, FORKS, Person
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import existing
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import CALLER_MARKS, CallerMark
from sayso.store.damage import Damaged
from sayso.store.protocol import Log
from sayso.store.threads import family

POLL_SECONDS = 0.25
_DEFAULT_WAIT_SECONDS = 2
MARK_LASTS = timedelta(hours=1)
"""How long a caller counts as having read untrusted text. It has no session whose end would clear that."""
_NOT_IN_THE_BODY: dict[str, Any] = {
    "seq": True,
    "at": True,
    "untrusted": True,
    "on_behalf_of": {"name", "email"},
}


@dataclass(frozen=True)
class ApiCaller:
    runtime: Runtime
    person: Person
    listed: Caller | None = None
    """Its entry in `Bot(callers=)`, which says what it may do. None for the admin token and the API token."""
    has_disconnected: Callable[[], bool] = lambda: False
    """Whether its connection has closed."""

    async def own(self, thread_id: str) -> Thread:
        """Return a thread that the caller began. Someone else's is reported as missing."""
        if self.person != ADMIN and self.person != await _creator(self.runtime.store, thread_id):
            raise LookupError(f"There is no thread {thread_id}.")
        return await existing(self.runtime.store, thread_id)

    async def thread(self, thread_id: str) -> Thread:
        """Return a thread whose log the caller may read, and which it may steer."""
        thread = await self.own(thread_id)
        if self.listed and thread.program and not thread.is_request:
            # The log holds the result, which may be untrusted. The proxy marks whomever it gives that to.
            raise Refusal("forbidden", "That thread holds a proxied call: ask the proxy for its result.")
        return thread

    def id_for(self, key: str, *, within: str) -> str:
        """Derive an id from an idempotency key, unique to this caller. With no key, make a random one."""
        return digest(f"{self.person.id} {within} {key}")[:24] if key else secrets.token_hex(12)

    def check_length(self, text: str) -> None:
        if len(text) > (limit := self.runtime.limits.message_chars):
            raise Refusal("too_large", f"The limit for a text is {limit:,} characters (SAYSO_MESSAGE_CHARS).")

    async def count_message(self, message_id: str) -> None:
        now, limit = self.runtime.now(), self.runtime.limits.messages_per_minute
        if await self.runtime.is_over_rate(self.person.id, message_id, now):
            message = f"The limit is {limit} messages a minute (SAYSO_MESSAGES_PER_MINUTE)."
            raise Refusal("too_many", message, {"Retry-After": str(60 - now.second)})

    async def count_call(self, call_id: str) -> None:
        """Count a call apart from messages, since a coding agent asks before each of its commands."""
        now, limit = self.runtime.now(), self.runtime.limits.caller_requests_per_minute
        if await self.runtime.count_in_minute("calls", self.person.id, call_id, now) > limit:
            message = f"The limit is {limit} requests a minute (SAYSO_CALLER_REQUESTS_PER_MINUTE)."
            raise Refusal("too_many", message, {"Retry-After": str(60 - now.second)})

    async def start(self, thread_id: str, event: MessageReceived | ApprovalAsked | ProgramCalled) -> None:
        """Write a thread's first event, unless an earlier call with the same key has."""
        if not await self.runtime.store.length(thread_id):
            await (self.count_call if isinstance(event, ProgramCalled) else self.count_message)(event.id)
        if await self.runtime.receive(thread_id, event) == "duplicate":
            stored = await self.runtime.store.read(thread_id, limit=1)
            if not stored:
                raise Refusal("conflict", "What that Idempotency-Key made has been erased: use a new key.")
            if not same_json(*(each.model_dump(exclude=_NOT_IN_THE_BODY) for each in (stored[0], event))):
                raise Refusal("conflict", "That Idempotency-Key was used with another body: use a new key.")

    async def mark(self, read: str) -> None:
        """Note that it is about to be given untrusted text, which counts against its later calls."""
        mark = CallerMark(read=read, until=self.runtime.now() + MARK_LASTS)
        await CALLER_MARKS.at(self.person.id).put(self.runtime.store, mark)

    async def marked_by(self) -> str:
        """Name the untrusted text that it has lately been given, or return ""."""
        try:
            mark = await CALLER_MARKS.at(self.person.id).get(self.runtime.store)
        except Damaged:
            return "a result whose record is damaged"
        return mark.read if mark and self.runtime.now() < mark.until else ""

    async def watch(
        self, thread_id: str, until: Callable[[Sequence[Thread]], bool], seconds: float | None = None
    ) -> list[Thread]:
        """Poll a thread and its children until `until` holds for them or the time is up, and return them.

        It polls the store, since the writer may be any process. The default is enough for a worker to take
        in what was just written. A wait that the caller asked for also ends when the caller disconnects.
        """
        store, clock = self.runtime.store, asyncio.get_running_loop().time
        deadline = clock() + (_DEFAULT_WAIT_SECONDS if seconds is None else min(seconds, LONGEST_WAIT))
        pause = POLL_SECONDS / 32
        threads = await family(store, thread_id)
        while not until(threads) and clock() < deadline and not self.runtime.stopping:
            await asyncio.sleep(min(pause, deadline - clock()))
            if seconds is not None and self.has_disconnected():
                break
            pause = min(2 * pause, POLL_SECONDS)
            if [await store.length(thread.id) for thread in threads] != [thread.seq for thread in threads]:
                threads = await family(store, thread_id)
        return threads


async def _creator(log: Log, thread_id: str) -> Person | None:
    events = await log.read(thread_id, limit=None if thread_id.startswith(f"{DIRECT}:{FORKS}:") else 1)
    forks: list[Event] = [event for event in events if isinstance(event, Forked)]
    match forks[-1:] or events[:1]:
        case [Delegated(parent=parent)]:
            return await _creator(log, parent)
        case [Forked(author=author) | ApprovalAsked(author=author) | ProgramCalled(author=author)]:
            return author
        case [MessageReceived(author=author, via=via)] if via == DIRECT:
            return author
    return None
