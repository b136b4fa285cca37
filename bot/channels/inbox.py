"""Turn what people do in a channel into events, for a channel that gives its facts with each message."""

import asyncio
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote, unquote

from sayso.channels import attachments
from sayso.channels.forms import Form, Forms, Submitted, under_a_field
from sayso.channels.host import Host, log
from sayso.channels.ids import Ids
from sayso.channels.protocol import Author, ChatAdapter, Directory, Visibility, call
from sayso.core import addresses
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Button, Decision, Policy, Request, RequestKey
from sayso.core.delivery.routing import Contact
from sayso.core.events import HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import is_stop
from sayso.store.protocol import StoreUnavailable
from sayso.tools.context import File

if TYPE_CHECKING:
    from aiohttp import web

_LISTEN_AGAIN_SECONDS = 5
_BUTTON = re.compile(r"(\d{1,3})\.(\d{1,9})\.([^.]+)\.([^:]+:[^:]*:.*)")
"""The button's index, the revision, the request and the thread."""
_UNDO = 999
"""Undo's index, which stays the same if the channel gains or loses its forms."""
_HAND_OVER, _REPLY = 998, 997


class _Pressed(NamedTuple):
    button: int
    request: RequestKey
    thread: str


class Inbox:
    """Each method returns once the event is stored. Acknowledge only then. A repeated `id` is dropped."""

    def __init__(self, adapter: ChatAdapter, host: Host) -> None:
        self._adapter, self._host, self._ids = adapter, host, Ids(adapter)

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
        files: Sequence[File] = (),
    ) -> None:
        """Someone wrote. Unless they `mentioned` the bot, it counts only in a thread that the bot is in.

        Args:
            audience: Who can read the thread: every member, only some, or outsiders too.
            files: What they attached. The model reads text, PDFs and images, and tools get them all.
        """
        if not (id and channel and thread) or audience not in ("team", "private", "shared"):
            raise ValueError('A message needs an id, channel and thread, and "team", "private" or "shared".')
        host, thread_id = self._host, self._ids.stored_place(channel, thread).id
        if not (mentioned or await host.has_thread(thread_id)):
            return
        message = MessageReceived(
            id=f"message:{id}",
            author=self._ids.stored_person(author),
            text=text,
            intent="stop" if is_stop(text) else "ask",
            attachments=await attachments.read_all(host, thread_id, files),
            origin={"audience": audience},
        )
        appended = await host.receive(thread_id, message)
        if appended == "duplicate":
            await attachments.drop_if_erased(host, thread_id, message.attachments)

    async def press(self, *, id: str, author: Person, value: str, text: str = "") -> None:
        """Someone pressed a button. `text` is their reason, their answer to a question, or their reply."""
        pressed = _parse_button(id, value)
        thread = await self._host.view(pressed.thread)
        request = thread.request(pressed.request)
        if request is None or (button := _offered(self._adapter, request).get(pressed.button)) is None:
            return  # Its thread has been erased.
        if button.decision == "edit" and isinstance(self._adapter, Forms):
            card, fields = thread.card(pressed.request), thread.edit_fields(pressed.request)
            if card and not card.verdict and fields is not None:
                form = Form(person=author.id, press=id, value=value, fields=fields)
                await call(self._adapter, self._adapter.show_form(form))
                return
        response_id = f"{self._adapter.name}:press:{id}"
        await self._respond(response_id, author, pressed, button.decision, text=button.text or text)

    async def submit(
        self, *, id: str, author: Person, value: str, fields: Submitted, wait: float = 0
    ) -> dict[str, str]:
        """Someone submitted a `Form`. Return its faults by field. If it has any, nothing has changed.

        Args:
            fields: By name, the text that was typed, or the index of the choice that was picked.
            wait: Seconds to wait for the tool's `check`, so that its refusal is among the faults.
        """
        pressed = _parse_button(id, value)
        thread = await self._host.view(pressed.thread)
        changes, errors = thread.read_edit(pressed.request, fields)
        if errors or not thread.exists:
            return errors
        response_id = await self._host.submission_id(thread.id, f"{self._adapter.name}:submit:{id}")
        await self._respond(response_id, author, pressed, "edit", changes=changes)
        refusal = await self._host.refusal_of(thread.id, response_id, within=wait) if wait else None
        return under_a_field(refusal, list(changes or fields)) if refusal else {}

    async def _respond(
        self, id: str, author: Person, pressed: _Pressed, decision: Decision, **content: Any
    ) -> None:
        person, (request, revision) = self._ids.stored_person(author), pressed.request
        response = HumanResponse(
            id=id,
            author=person,
            request=request,
            revision=revision,
            decision=decision,
            reply_to=self._ids.private_place(person),
            **content,
        )
        await self._host.receive(pressed.thread, response)


async def handle_request(adapter: ChatAdapter, inbox: Inbox, request: "web.Request") -> "web.StreamResponse":
    """Pass an HTTP request to its channel. If the store is down, tell the sender to try again."""
    from aiohttp import web

    try:
        return await adapter.handle(request, inbox)
    except StoreUnavailable:
        return web.Response(status=503, text="That could not be stored: send it again.")


async def keep_listening(adapter: ChatAdapter, inbox: Inbox) -> None:
    """Call the channel's `listen` again whenever it ends."""
    while True:
        try:
            await adapter.listen(inbox)
        except Exception:
            log.exception("%s stopped listening, and will start again.", adapter.name)
        await asyncio.sleep(_LISTEN_AGAIN_SECONDS)


def buttons_of(adapter: ChatAdapter, card: Card) -> dict[str, str]:
    """Return each of a card's labels, with the value that `Inbox.press` takes for it."""
    request = quote(card.request.id, safe="").replace(".", "%2E")
    indexes = {(each.decision, each.text): index for index, each in _offered(adapter, card.request).items()}
    return {
        label: f"{indexes[decision, text]}.{card.request.revision}.{request}.{card.thread_id}"
        for decision, label, text in card.buttons
        if (decision, text) in indexes
    }


def _offered(adapter: ChatAdapter, request: Request) -> dict[int, Button]:
    """Return each button that a request's card may ever have here, by the index that its value holds."""
    extras = request.extras if isinstance(adapter, Forms) else ()
    buttons = [*request.choices, *(button for button in extras if button.decision == "edit")]
    further = {_UNDO: Button("undo", "Undo"), _HAND_OVER: Button("hand_over", "Hand over")}
    further |= {_REPLY: Button("reply", "Reply")} if request.kind == "handover" else {}
    return {**dict(enumerate(buttons)), **further}


def _parse_button(id: str, value: str) -> _Pressed:
    if not id or not (button := _BUTTON.fullmatch(value)):
        raise ValueError("A press needs an id, and one of the values in `Post.buttons`.")
    return _Pressed(int(button[1]), (unquote(button[3]), int(button[2])), button[4])


class InboxDirectory(Directory):
    """The `Directory` of a channel that has none: what it told the `Inbox`, and what its `people` says."""

    def __init__(self, adapter: ChatAdapter, *, thread_is_public: bool) -> None:
        self._adapter, self._ids, self._thread_is_public = adapter, Ids(adapter), thread_is_public

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        person, roles = event.author, []
        for entry in approvers:
            for named in await self._people(entry):
                if named.id == person.id:
                    person = person.model_copy(update={"email": person.email or named.email})
                    roles.append(entry)
        return Author(person, tuple(roles), may_self_approve=person.is_member)

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        readers = message.origin.get("audience")
        venue = f"{self._adapter.name}:{place.channel}"
        return Visibility(exposed=readers == "shared", venue=venue, public=readers == "team")

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        people = [person for entry in policy.by for person in await self._people(entry)]
        return [Contact(person, self._ids.private_place(person), self._thread_is_public) for person in people]

    async def aliases(self, place: Place, message: MessageReceived) -> Sequence[str]:
        return [f"#{self._ids.own_place(place.channel).lower()}"]

    async def _people(self, entry: str) -> list[Person]:
        address = addresses.parse(entry)
        if isinstance(address, addresses.Phone):
            return []
        if isinstance(address, addresses.User | addresses.Room):
            return [Person(id=entry)] if address.realm == self._adapter.name else []
        found = await call(self._adapter, self._adapter.people(entry))
        # With the address that they were found by, so that a vote here and one by mail are one person's.
        email = {"email": entry} if isinstance(address, addresses.Email) else {}
        return [self._ids.stored_person(person).model_copy(update=email) for person in found]
