"""Ask the channels for the facts from which the core routes a card. One that is down holds up no other."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sayso.channels.protocol import ChannelError, ChatAdapter, PartialContacts, RoomDirectory
from sayso.core.approvals.requests import Policy
from sayso.core.approvals.rules import why_not_by_phone
from sayso.core.delivery import routing
from sayso.core.delivery.routing import Contact
from sayso.core.events import CardRouted, Escalated
from sayso.core.people import Person, Place
from sayso.core.steps import Escalate, RouteCard
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import log

_PATIENCE_SECONDS = 3
"""How long a slow channel may keep a card from the channels that have answered."""


@dataclass(frozen=True)
class Survey:
    """The result of asking every channel: where a card can go at once, and whom to ask again."""

    contacts: Sequence[Contact]
    places: tuple[Place, ...]
    unrouted: tuple[str, ...]
    errors: Sequence[ChannelError]
    is_complete: bool
    """Every channel has said whom it can reach."""


async def survey(journal: Journal, policy: Policy, barred: Sequence[Person], shared: Place | None) -> Survey:
    """Ask all channels where a card can go. A later `RouteCard` finds approvers who are not in its room."""
    adapters = journal.runtime.adapters
    finding = asyncio.create_task(_room(adapters.get(shared.adapter) if shared else None, shared))
    asking = {
        name: asyncio.create_task(_contacts(journal, adapter, policy, barred))
        for name, adapter in adapters.items()
    }
    tasks: list[asyncio.Task[Any]] = [finding, *asking.values()]

    def so_far() -> Survey:
        room = finding.result() if _has_answer(finding) else None
        no_room = shared.adapter if shared and not _has_answer(finding) else None
        answers = {name for name, task in asking.items() if _has_answer(task) and name != no_room}
        contacts = [contact for name, task in asking.items() if name != no_room for contact in _found(task)]
        unchecked = routing.to_look_up(journal.thread, contacts, room)
        return Survey(
            contacts,
            routing.places(journal.thread, contacts, shared=shared, room=room, readers=set(unchecked)),
            tuple(
                name
                for name in asking
                if name not in answers or (room and unchecked and name == room.adapter)
            ),
            [error for task in tasks if task.done() and isinstance(error := task.exception(), ChannelError)],
            is_complete=len(answers) == len(asking),
        )

    try:
        _, waiting = await asyncio.wait(tasks, timeout=_PATIENCE_SECONDS)
        while not (found := so_far()).places and waiting:
            _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for error in found.errors if found.places else ():
        log.warning("%s: a card goes first to those who can be reached. %s", journal.thread.id, error)
    return found


def _has_answer(task: asyncio.Task[Any]) -> bool:
    """Return whether a task has succeeded. Any error but a channel's is a bug, and is raised."""
    error = task.exception() if task.done() else None
    if error and not isinstance(error, ChannelError):
        raise error
    return task.done() and error is None


def _found(task: asyncio.Task[list[Contact]]) -> Sequence[Contact]:
    if task.done() and isinstance(error := task.exception(), PartialContacts):
        return error.found
    return task.result() if _has_answer(task) else ()


async def _room(adapter: ChatAdapter | None, shared: Place | None) -> Place | None:
    return await adapter.room(shared) if shared and isinstance(adapter, RoomDirectory) else None


async def _contacts(
    journal: Journal, adapter: ChatAdapter, policy: Policy, barred: Sequence[Person]
) -> list[Contact]:
    def may_vote(person: Person) -> bool:
        if why := why_not_by_phone(person, policy):
            log.warning("%s: %s is not asked. %s", journal.thread.id, person.id, why)
        return not (why or any(map(person.is_same, barred)))

    def able(found: Sequence[Contact]) -> list[Contact]:
        return [contact for contact in found if may_vote(contact.person)]

    directory = journal.runtime.directory(adapter.name, journal.thread)
    try:
        return able(await directory.contacts(policy, journal.thread.place)) if policy.by else []
    except PartialContacts as error:
        raise PartialContacts(error, able(error.found)) from None


def in_private(policy: Policy, by: tuple[str, ...]) -> Policy:
    """Return the policy for those whom an escalation adds, who are told one by one."""
    return policy.model_copy(update={"by": by, "post_to": None})


async def escalate(journal: Journal, step: Escalate) -> None:
    asked = journal.thread.approvals.requests[step.request]
    policy, (request, revision) = asked.request.policy, step.request
    assert policy.escalate is not None
    added = policy.escalate.to
    found = await survey(journal, in_private(policy, added), asked.barred, None)
    event = Escalated(
        request=request, revision=revision, added=added, places=found.places, unrouted=found.unrouted
    )
    await journal.decide(step, lambda _: [event])


async def route_card(journal: Journal, step: RouteCard) -> None:
    thread, adapter = journal.thread, journal.runtime.adapter(step.channel)
    asked = thread.approvals.requests[step.request]
    policy, (request, revision) = asked.request.policy, step.request
    shared = routing.shared_place(thread, asked.request)
    room = await _room(adapter, shared) if shared and shared.adapter == adapter.name else None
    contacts = await _contacts(journal, adapter, policy, asked.barred)
    unchecked = routing.to_look_up(thread, contacts, room)
    readers: Collection[str] = ()
    if room and unchecked and isinstance(adapter, RoomDirectory):
        readers = await adapter.readers(room, unchecked)
    added = await _contacts(journal, adapter, in_private(policy, asked.added), asked.barred)
    places = (
        *routing.places(thread, contacts, shared=shared, room=room, readers=set(readers)),
        *routing.places(thread, added, shared=None, room=None, readers=()),
    )
    event = CardRouted(
        request=request, revision=revision, channel=step.channel, places=routing.not_yet(asked, places)
    )
    # If an outsider has come meanwhile, the step comes round again.
    await journal.decide(step, lambda now: [event] if now.audience.exposed == thread.audience.exposed else [])
