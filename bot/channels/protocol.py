"""A channel of your own: what you write, and what you are handed."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self
from urllib.parse import quote, unquote

from sayso.core.approvals.cards import Card
from sayso.core.events import HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import is_stop
from sayso.store.protocol import Store
from sayso.store.threads import current
from sayso.tools.context import File

if TYPE_CHECKING:
    from aiohttp import web

_BUTTON = re.compile(r"(\d{1,3})\.(\d{1,9})\.([^.]+)\.([^:]+:[^:]*:.*)")
"""The choice, the revision, the request and the thread."""


@dataclass(frozen=True, kw_only=True)
class Post:
    """One message for a `ChatAdapter` to show."""

    key: str
    """The same on every attempt at this post, and on no other."""
    retry: bool = False
    """An earlier attempt may have got through."""
    channel: str = ""
    thread: str = ""
    """Empty for the top of the channel."""
    person: str = ""
    """In place of a channel, the id of the one person who may see it."""
    text: str
    markdown: bool = False
    """Otherwise the text must be shown just as it is."""
    buttons: Mapping[str, str] = field(default_factory=dict)
    """Each label, with the value to give `Inbox.press`."""
    files: Sequence[File] = ()
    replaces: str = ""
    """The id of an earlier post, whose text and buttons give way to these."""


class ChatAdapter(ABC):
    """A channel of your own, for `Bot(adapters=)`. Each process enters it with `async with`."""

    name: str
    """It is part of the ids of its threads and people, so it must never change."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    @abstractmethod
    async def send(self, post: Post) -> str:
        """Show it, and give its id. Any exception but a "refused" `ChannelError` leads to another attempt."""

    async def people(self, approver: str) -> Sequence[Person]:
        """Those whom an `@group` or an email address stands for here."""
        return ()

    async def handle(self, request: "web.Request", inbox: "Inbox") -> "web.StreamResponse":
        """Answer a request to `/adapters/{name}`. Anyone can send one, so check that it is the platform's."""
        from aiohttp import web

        raise web.HTTPNotFound

    async def listen(self, inbox: "Inbox") -> None:
        """Hold a socket open, or poll. It is called again whenever it ends."""
        await asyncio.Future()


class Inbox:
    """Each method returns once the event is stored. Acknowledge only then. A repeated `id` is dropped."""

    def __init__(self, name: str, store: Store, receive: Callable[[str, Inbound], Awaitable[object]]) -> None:
        self._name, self._store, self._receive = name, store, receive

    async def message(
        self,
        *,
        id: str,
        author: Person,
        text: str,
        channel: str,
        thread: str,
        audience: Literal["team", "private", "shared"] = "private",
        mentioned: bool = True,
    ) -> None:
        """Someone wrote. Unless they `mentioned` the bot, it counts only in a thread that the bot is in.

        Args:
            audience: Who can read the thread: every member, only some, or outsiders too.
        """
        if not (id and channel and thread) or audience not in ("team", "private", "shared"):
            raise ValueError('A message needs an id, channel and thread, and "team", "private" or "shared".')
        place = Place(adapter=self._name, channel=quote(channel, safe=""), thread=quote(thread, safe=""))
        message = MessageReceived(
            id=f"message:{id}",
            author=known_as(self._name, author),
            text=text,
            intent="stop" if is_stop(text) else "ask",
            origin={"audience": audience},
        )
        if mentioned or await self._store.length(place.id):
            await self._receive(place.id, message)

    async def press(self, *, id: str, author: Person, value: str, text: str = "") -> None:
        """Someone pressed a button. `text` is their reason, or their answer to an open question."""
        if not id or not (button := _BUTTON.fullmatch(value)):
            raise ValueError("A press needs an id, and one of the values in `Post.buttons`.")
        index, revision, request, thread_id = int(button[1]), int(button[2]), unquote(button[3]), button[4]
        asked = (await current(self._store, thread_id)).approvals.requests.get((request, revision))
        if asked is None or index >= len(asked.request.choices):
            return  # Its thread has been erased.
        choice, person = asked.request.choices[index], known_as(self._name, author)
        response = HumanResponse(
            id=f"{self._name}:press:{id}",
            author=person,
            request=request,
            revision=revision,
            decision=choice.decision,
            text=choice.text or text,
            reply_to=private_place(self._name, person),
        )
        await self._receive(thread_id, response)


def known_as(adapter: str, person: Person) -> Person:
    """An id from one channel must never pass for an approver's id or address in another."""
    email = person.email and person.email.lower()
    return person.model_copy(
        update={"id": f"{adapter}:{person.id}", "name": person.name or person.id, "email": email}
    )


def private_place(adapter: str, person: Person) -> Place:
    return Place(adapter=adapter, channel="", only_for=person.id)


def buttons_of(card: Card) -> dict[str, str]:
    request = quote(card.request.id, safe="").replace(".", "%2E")
    choices = () if card.verdict else card.request.choices
    return {
        choice.label: f"{index}.{card.request.revision}.{request}.{card.thread_id}"
        for index, choice in enumerate(choices)
    }
