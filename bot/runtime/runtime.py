"""Everything that a process needs in order to take events in and act on them."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from sayso.agent import Agent, Bot
from sayso.channels.host import Host
from sayso.channels.inbox import InboxDirectory
from sayso.channels.protocol import Accounts, Author, ChannelError, ChatAdapter, Directory, call
from sayso.core.context.messages import Attachment
from sayso.core.events import Event, HumanResponse, MessageChanged, MessageReceived, Remark
from sayso.core.people import Person
from sayso.core.steps import Step
from sayso.core.thread import Thread
from sayso.models.protocol import ModelClient
from sayso.runtime.direct import Direct
from sayso.runtime.fallback import Fallback
from sayso.runtime.limits import Limits
from sayso.runtime.redact import Excerpt
from sayso.runtime.resolved_agent import ResolvedAgent, Resources
from sayso.store.protocol import Appended, Store, StoreUnavailable
from sayso.tools.secrecy import redact_json

if TYPE_CHECKING:
    from sayso.store.signing import Signer

log = logging.getLogger("sayso")
T = TypeVar("T")
E = TypeVar("E", bound=Event)

_STORE_RETRY_SECONDS = 0.5
_STORE_TRIES_WHEN_STOPPING = 8


@dataclass(kw_only=True)
class Runtime:
    """One process's bot, store, channels, clock and limits, which its worker and its adapters share."""

    bot: Bot
    model_for: Callable[[Agent], ModelClient]
    fallback: Fallback = field(default_factory=Fallback)
    store: Store
    public_url: str = "http://127.0.0.1:3000"
    limits: Limits
    redact: Callable[[str], str]
    approvers: tuple[str, ...] = ()
    admin_votes: bool = True
    adapters: dict[str, ChatAdapter] = field(default_factory=dict)
    resources: Resources = field(default_factory=Resources)
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    hint: Callable[[str], object] = lambda thread_id: None
    """Tells a worker that a thread is due. It may be lost: the sweep finds the thread anyway."""
    observe: Callable[[Thread, Step], AbstractAsyncContextManager[None]] = lambda thread, step: nullcontext()
    """Entered around each step, for telemetry. It must not raise."""
    signer: "Signer | None" = None
    """Signs the record, if this process has the key."""
    stopping: bool = False
    store_failed_at: datetime | None = None
    background: set[asyncio.Task[Any]] = field(default_factory=set)
    effects: set[asyncio.Task[Any]] = field(default_factory=set)
    """The side effects that are running, which include those past their timeout."""

    def __post_init__(self) -> None:
        self.adapters.setdefault(Direct.name, Direct())

    @cached_property
    def _agents(self) -> dict[str, ResolvedAgent]:
        return {
            name: ResolvedAgent(agent, self.model_for(agent), self.bot, self.resources, self.limits)
            for name, agent in self.bot.agents.items()
        }

    def agent(self, name: str) -> ResolvedAgent:
        """Return the named agent. If it is gone, the default stands in until the thread is routed again."""
        return self._agents.get(name) or self._agents[self.bot.agent.name]

    def may_hand_over(self, thread: Thread) -> bool:
        """Whether a thread's conversation has staff that it can be handed to."""
        is_conversation = not (thread.has_no_model or thread.audience.advising or thread.place.is_fork)
        return is_conversation and bool(self.bot.agents.get(thread.payer, self.bot.agent).hand_to)

    def adapter(self, name: str) -> ChatAdapter:
        if name not in self.adapters:
            raise ChannelError(
                "not_sent", f"This worker has no {name} settings: give every worker the same ones."
            )
        return self.adapters[name]

    def directory(self, name: str, thread: Thread) -> Directory:
        """Return what answers questions about a channel's people and places, on behalf of this thread."""
        adapter = self.adapter(name)
        if isinstance(adapter, Directory):
            return adapter
        return InboxDirectory(adapter, thread_is_public=thread.audience.public)

    async def recognise(self, person: Person, entries: Sequence[str] = (), *, fresh: bool = False) -> Author:
        """Return who someone who has signed in is to the channels, and which `entries` stand for them."""
        for adapter in self.adapters.values():
            if isinstance(adapter, Accounts) and (
                found := await call(adapter, adapter.recognise(person, entries, fresh=fresh))
            ):
                return found
        return Author(person)

    @cached_property
    def host(self) -> Host:
        """What channels are given in place of the runtime."""
        return Host(
            store=self.store,
            receive=self.receive,
            retry_store=self.retry_store,
            now=lambda: self.now(),  # The clock can be replaced.
            redact=self.redact,
            tools=lambda agent: self.agent(agent).tools,
            file_bytes=self.limits.file_bytes,
        )

    def stamp(self, event: E) -> E:
        """Return the event with the current time, and with an id if it has none."""
        # Random, so that two workers making the same claim do not both take "duplicate" for success.
        return event.model_copy(update={"id": event.id or secrets.token_hex(8), "at": self.now()})  # type: ignore[return-value]

    def result_excerpt(self, secrets: Iterable[str] = ()) -> Excerpt:
        """Return a function that redacts text from the user's code, and cuts it to fit the log."""
        return Excerpt(self.redact, self.limits.stored_result_chars, secrets)

    def inbound_text(self, text: str) -> str:
        return Excerpt(self.redact, self.limits.message_chars)(text)

    def inbound_remark(self, remark: Remark) -> Remark:
        own_words = remark.own_words and self.inbound_text(remark.own_words)
        text, files = self.inbound_text(remark.text), self.inbound_files(remark.attachments)
        return remark.model_copy(update={"text": text, "own_words": own_words, "attachments": files})

    def inbound_files(self, attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
        return tuple(
            file.model_copy(
                update={"name": self.redact(file.name), "text": file.text and self.inbound_text(file.text)}
            )
            for file in attachments
        )

    async def receive(self, thread_id: str, event: Event, *, expect: int | None = None) -> Appended:
        """Redact and store an inbound event. Acknowledge it only once this has returned."""
        cleaned: dict[str, object] = {}
        for name in ("text", "own_words"):
            if text := getattr(event, name, None):
                cleaned[name] = self.inbound_text(text)
        if isinstance(event, MessageChanged) and event.embeds:
            cleaned["embeds"] = self.inbound_files(event.embeds)
        if isinstance(event, HumanResponse):
            cleaned["changes"] = redact_json(event.changes, self.redact)
        if isinstance(event, MessageReceived):
            cleaned["subject"] = self.redact(event.subject)
            cleaned["origin"] = {name: self.redact(value) for name, value in event.origin.items()}
            cleaned["attachments"] = self.inbound_files(event.attachments)
        appended = await self.store.append(
            thread_id, [self.stamp(event.model_copy(update=cleaned))], expect=expect
        )
        self.hint(thread_id)
        return appended

    async def record(self, thread_id: str, *events: Event) -> None:
        """Store an outcome. It carries no expectation, so no race can lose it."""
        stamped = [self.stamp(event) for event in events]
        await self.retry_store(lambda: self.store.append(thread_id, stamped))

    async def retry_store(self, ask: Callable[[], Awaitable[T]]) -> T:
        """Run a store operation, and retry for as long as the store is down.

        What a step has learned exists nowhere else, so only a process that is stopping gives up.
        """
        for tries in count(1):
            try:
                return await ask()
            except StoreUnavailable as error:
                self.store_failed_at = self.now()
                if self.stopping and tries >= _STORE_TRIES_WHEN_STOPPING:
                    raise
                if tries == 1:
                    log.warning("Waiting for the store to come back (%s)", error)
                await asyncio.sleep(_STORE_RETRY_SECONDS)
        raise AssertionError("unreachable")

    async def is_over_rate(self, account: str, message_id: str, at: datetime) -> bool:
        """Count a message, and return whether its sender is over the rate limit. A repeat counts once."""
        return (
            await self.count_in_minute("messages", account, message_id, at) > self.limits.messages_per_minute
        )

    async def count_in_minute(self, kind: str, account: str, entry: str, at: datetime) -> float:
        """Count an entry once, and return how many of its kind the account has in that minute."""
        window = f"{kind}:{at:%Y%m%d%H%M}"
        (total,) = await self.store.count(window, entry, {account: 1}, keep=timedelta(hours=1))
        return total

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a background task that outlives its caller."""
        task = asyncio.create_task(work)
        self.background.add(task)
        task.add_done_callback(self.background.discard)
        return task
