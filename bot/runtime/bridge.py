"""A `ChatAdapter` as an `Adapter`. The rules on who sees and decides what stay out of users' code."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, unquote

from sayso.channels.protocol import ChatAdapter, Inbox, Post, buttons_of, known_as, private_place
from sayso.core.addresses import Email, User, parse
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, Inbound, MessageReceived
from sayso.core.people import Person
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.adapter import ChannelError, Sent
from sayso.store import files
from sayso.store.protocol import Store, StoreUnavailable
from sayso.tools.context import File

if TYPE_CHECKING:
    from aiohttp import web

T = TypeVar("T")

_CALL_SECONDS = 60
_LISTEN_AGAIN_SECONDS = 5


class Bridge:
    def __init__(
        self, chat: ChatAdapter, store: Store, receive: Callable[[str, Inbound], Awaitable[object]]
    ) -> None:
        self.name, self._chat, self._store = chat.name, chat, store
        self.path = f"/adapters/{chat.name}"
        self._inbox = Inbox(chat.name, store, receive)

    async def handle(self, request: "web.Request") -> "web.StreamResponse":
        from aiohttp import web

        try:
            return await self._chat.handle(request, self._inbox)
        except StoreUnavailable:
            return web.Response(status=503, text="That could not be stored: send it again.")

    async def listen(self) -> None:
        while True:
            try:
                await self._chat.listen(self._inbox)
            except Exception:
                logging.getLogger("sayso").exception("%s stopped listening, and will start again.", self.name)
            await asyncio.sleep(_LISTEN_AGAIN_SECONDS)

    async def _people(self, entry: str) -> list[Person]:
        address = parse(entry)
        if isinstance(address, User):
            return [Person(id=entry)] if address.realm == self.name else []
        found = await self._call(self._chat.people(entry))
        # With the address that they were found by, so that a vote here and one by mail are one person's.
        email = {"email": entry} if isinstance(address, Email) else {}
        return [known_as(self.name, person).model_copy(update=email) for person in found]

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        person, roles = event.author, []
        for entry in by:
            for named in await self._people(entry):
                if named.id == person.id:
                    person = person.model_copy(update={"email": person.email or named.email})
                    roles.append(entry)
        audience = event.origin.get("audience") if isinstance(event, MessageReceived) else None
        return Admitted(
            of=event.seq,
            person=person,
            roles=tuple(roles),
            may_self_approve=person.is_member,
            exposed=audience == "shared",
            venue=f"{self.name}:{thread.place.channel}",
            public=audience == "team",
        )

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        return [f"#{unquote(thread.place.channel).lower()}"]

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
        people = [person for entry in policy.by for person in await self._people(entry)]
        return [
            Contact(person, private_place(self.name, person), thread.audience.public) for person in people
        ]

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        place, is_card = delivery.place, isinstance(content, Card)
        if isinstance(content, Notice) and content.about and thread.approvals.requests[content.about].closure:
            return Sent()
        attached = content.files if isinstance(content, Answer) else ()
        redraw = f" {content.state}" if isinstance(content, Card) and delivery.ref else ""
        post = Post(
            key=digest(f"{thread.id} {delivery.id}{redraw}"),
            retry=delivery.unsure,
            channel=unquote(place.channel),
            thread=unquote(place.thread),
            person=place.only_for.removeprefix(f"{self.name}:"),
            text=_laid_out(content) if isinstance(content, Card) else content.text,
            markdown=isinstance(content, Answer),
            buttons=buttons_of(content) if isinstance(content, Card) else {},
            files=[
                File(file.name, await files.content(self._store, thread.place.id, file)) for file in attached
            ],
            replaces=unquote(delivery.ref.partition(":")[2]),
        )
        posted = await self._call(self._chat.send(post))
        ref = delivery.ref or f"{place.channel}:{quote(str(posted), safe='')}"
        return Sent(ref, found=is_card and delivery.unsure)

    async def _call(self, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                return await work
        except ChannelError:
            raise
        except Exception as error:
            raise ChannelError("unclear", f"The {self.name} adapter raised {error!r}.") from error


def _laid_out(card: Card) -> str:
    """Further lines of a value are indented, so that none can pass for another argument."""
    action, question = card.request.action, card.request.question
    rows = [(f"Asked by {card.requester.label}", card.quote), *card.conversation, *card.arguments]
    lines = [
        card.title,
        *((question.text, question.context) if question else ()),
        f"{action.tool}  {action.summary}".strip() if action else "",
        *(f"{name}: " + "\n    ".join(value.splitlines()) for name, value in rows if value),
        card.explanation,
        card.outcome
        or f"For {', '.join(card.by)}, until {card.expires_at:%d %b %H:%M} UTC. {card.tally}".strip(),
    ]
    return "\n".join(filter(None, lines))
