"""What Sayso offers a channel: a way to store events, the store's indexes, and a view of each thread."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeVar

from sayso.channels import forms
from sayso.channels.exchanges import Exchange, Exchanges
from sayso.channels.protocol import ChannelError
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card
from sayso.core.approvals.drawing import card
from sayso.core.approvals.requests import Request, RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.context.messages import Attachment
from sayso.core.context.state import Said, Turn
from sayso.core.context.transcript import entries
from sayso.core.events import Admitted, Event, Halt, HumanResponse, Inbound, MessageReceived, Remark
from sayso.core.people import Person
from sayso.core.thread import Thread
from sayso.store.protocol import Appended, Store, StoreUnavailable
from sayso.store.threads import family, latest_events, recent, when_sent
from sayso.tools.arguments.parameters import Signature
from sayso.tools.tool import Tool

log = logging.getLogger("sayso")

_ELSEWHERE = "it was shared in another thread"
_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.25

T = TypeVar("T")
Tools = Callable[[str], Mapping[str, Tool[..., Any]]]
"""Returns an agent's tools, by name."""


class Receive(Protocol):
    async def __call__(self, thread_id: str, event: Event, *, expect: int | None = None) -> Appended:
        """Redact an event, store it and wake a worker. Acknowledge it only once this has returned."""


class RetryStore(Protocol):
    async def __call__(self, ask: Callable[[], Awaitable[T]], /) -> T:
        """Repeat a call to the store until the store answers."""


class HaltSwitch(NamedTuple):
    """The halt of all side effects, for a channel that offers it. The channel checks who may use it."""

    current: Callable[[], Awaitable[Halt | None]]
    halt: Callable[[Person, str], Awaitable[Halt]]
    lift: Callable[[Person], Awaitable[Halt | None]]


class BackgroundTasks:
    """Best-effort tasks that nothing waits for, such as redrawing a view. Closing cancels them."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            expected = isinstance(error, ChannelError | StoreUnavailable)
            log.warning("A background update failed. %s", error, exc_info=None if expected else error)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


@dataclass(frozen=True, kw_only=True)
class Host:
    """The process that a channel runs in. It cannot perform a step, or decide anything about a thread."""

    store: Store
    receive: Receive
    retry_store: RetryStore
    now: Callable[[], datetime]
    redact: Callable[[str], str]
    tools: Tools
    file_bytes: int
    background: BackgroundTasks = field(default_factory=BackgroundTasks)
    _exchanges: Exchanges = field(default_factory=Exchanges)

    async def has_thread(self, thread_id: str) -> bool:
        return bool(await self.store.length(thread_id))

    async def view(self, thread_id: str) -> "ThreadView":
        return ThreadView(await recent(self.store, thread_id), self.tools)

    async def view_when_sent(self, thread_id: str, delivery: str) -> "ThreadView":
        """Return a thread as it was when a delivery first went out, for a channel that cannot redraw."""
        return ThreadView(await when_sent(self.store, thread_id, delivery), self.tools)

    async def exchange(self, thread_id: str) -> Exchange:
        """Return what a thread has sent and received, even if the model is no longer shown it."""
        return await self._exchanges.read(self.store, thread_id)

    async def view_with_children(self, thread_id: str) -> list["ThreadView"]:
        """Return a thread, and then the child agents' threads that it waits for."""
        return [ThreadView(thread, self.tools) for thread in await family(self.store, thread_id)]

    async def author_of(self, thread_id: str, event_id: str) -> Person | None:
        """Return the author of a stored message or vote, or None if the thread has no such event."""
        events = await self.store.read(thread_id)
        return next((e.author for e in events if e.id == event_id and isinstance(e, Inbound)), None)

    async def refusal_of(self, thread_id: str, response_id: str, *, within: float) -> str | None:
        """Wait for a worker to judge a stored response. Return why it was refused, or "" if it counts.

        None means that it is not known after `within` seconds.
        """
        read, stored, pause = 0, None, _FIRST_POLL_SECONDS
        with suppress(TimeoutError, StoreUnavailable):
            async with asyncio.timeout(within):
                while True:
                    news = (
                        self.store.read(thread_id, after=read)
                        if read
                        else latest_events(self.store, thread_id)
                    )
                    for event in await news:
                        read = event.seq
                        if event.id == response_id:
                            stored = event.seq
                        elif isinstance(event, Admitted) and event.of == stored:
                            return event.refusal
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, _LONGEST_POLL_SECONDS)
        return None

    async def submission_id(self, thread_id: str, form_id: str) -> str:
        """Return the id for a form's response. A form that was refused may be sent again, and no other."""
        events = await latest_events(self.store, thread_id)
        refused = {event.of for event in events if isinstance(event, Admitted) and event.refusal}
        used = {event.id for event in events if isinstance(event, HumanResponse) and event.seq in refused}
        ids = (f"{form_id}:{tries}" if tries else form_id for tries in count())
        return next(each for each in ids if each not in used)


class ThreadView:
    """What a channel may know of a thread: its cards, and what people and the bot have said in it."""

    def __init__(self, thread: Thread, tools: Tools) -> None:
        self._thread, self._tools = thread, tools
        self.id = thread.id
        self.exists = thread.seq > 0
        self.conversation = thread.place.id if thread.parent else thread.id
        """The id of the thread that people write in. For a child agent's thread, that is another."""
        self.is_running = thread.runs.active is not None
        self.has_unread = bool(thread.inbox)

    @property
    def latest_messages(self) -> list[MessageReceived]:
        """The last message that was read, and any that wait to be."""
        latest = (self._thread.audience.last_message, *self._thread.inbox)
        return [each for each in latest if isinstance(each, MessageReceived)]

    @property
    def remarks(self) -> list[Remark]:
        """What people wrote in this very thread and have not deleted, and what the model replied."""
        found, own_words = [], {heard.said.id: heard.own_words for heard in self._thread.context.heard}
        for entry in entries(self._thread):
            if isinstance(entry, Said) and entry.at and entry.change != "deleted":
                own = own_words.get(entry.id)
                remark = Remark(author=entry.author, text=entry.text, id=entry.id, own_words=own)
                files = tuple(
                    file if file.embedded else Attachment(name=file.name, unread=_ELSEWHERE)
                    for file in entry.attachments
                )
                found.append(remark.model_copy(update={"attachments": files}))
            elif isinstance(entry, Turn) and entry.reply.text:
                found.append(Remark(text=entry.reply.text, thread=self._thread.id))
        return found

    def answer(self, attempt: str) -> str:
        """Return what the model wrote in one call."""
        context = self._thread.context
        replies = (entry.reply for entry in (*context.past, *context.history) if isinstance(entry, Turn))
        return next((reply.text for reply in replies if reply.attempt == attempt), "")

    def shows_message(self, message_id: str) -> bool:
        """Return whether the model sees this message, even as one recalled from another thread."""
        return any(isinstance(entry, Said) and entry.id == message_id for entry in entries(self._thread))

    def awaits_typed_answer(self, person: Person) -> bool:
        return any(asked.takes_typed_answer(person) for asked in self._thread.approvals.open)

    @property
    def is_settled(self) -> bool:
        """Whether every stored vote has had its effect on the cards."""
        thread = self._thread
        changing = any(each.is_gathering or rules.closure_due(thread, each) for each in thread.approvals.open)
        return not (thread.inbox or changing or any(call.phase == "proposed" for call in thread.calls.open))

    @property
    def open_cards(self) -> list[Card]:
        return [card(self._thread, asked.card) for asked in self._thread.approvals.open_cards]

    def request(self, key: RequestKey) -> Request | None:
        return asked.request if (asked := self._thread.approvals.requests.get(key)) else None

    def card(self, key: RequestKey) -> Card | None:
        return card(self._thread, key) if key in self._thread.approvals.requests else None

    def cards_awaiting(self, person: Person, roles: Sequence[str], now: datetime) -> list[Card]:
        """Return the open cards on which this person's vote would count."""

        def awaits(asked: RequestState) -> bool:
            return (
                rules.is_named(person, roles, asked.by)
                and not asked.bars(person)
                and not any(map(person.is_same, asked.approvers))
                and now < asked.expires_at
                and not asked.is_gathering
            )

        keys = dict.fromkeys(asked.card for asked in self._thread.approvals.open if awaits(asked))
        return [card(self._thread, key) for key in keys]

    def cards_voted_on(self, person: Person) -> list[tuple[datetime, Card]]:
        """Return the cards that this person has voted on, each with the time of its request."""
        times = {
            asked.card: asked.at
            for asked in self._thread.approvals.requests.values()
            if any(person.is_same(vote.person) for vote in asked.votes)
        }
        return [(at, card(self._thread, key)) for key, at in times.items()]

    def edit_fields(self, key: RequestKey) -> list[forms.FormField] | None:
        """Return the fields of a request's Edit form, or None if the request or its tool is gone."""
        return forms.fields_of(*found) if (found := self._with_parameters(key)) else None

    def read_edit(self, key: RequestKey, submitted: forms.Submitted) -> tuple[dict[str, Any], dict[str, str]]:
        """Return what a submitted Edit form changes, or else what is wrong with it, by field."""
        return forms.read_edit(*found, submitted) if (found := self._with_parameters(key)) else ({}, {})

    def _with_parameters(self, key: RequestKey) -> tuple[Request, Signature] | None:
        request, tools = self.request(key), self._tools(self._thread.agent)
        tool = tools.get(request.action.tool) if request and request.action else None
        return (request, tool.parameters) if request and tool else None
