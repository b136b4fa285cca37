"""Decide where a request's card goes. Channels supply the facts: who the approvers are, and who can read."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sayso.core.addresses import SLACK
from sayso.core.approvals.requests import Request
from sayso.core.approvals.state import RequestState
from sayso.core.delivery.outbox import Delivery, Notice
from sayso.core.people import DIRECT, Person, Place
from sayso.core.thread import Thread


@dataclass(frozen=True)
class Contact:
    """An approver whom a channel can reach."""

    person: Person
    place: Place
    """Where to send them a card that they would not otherwise see."""
    reads_thread: bool = False


def shared_place(thread: Thread, request: Request) -> Place | None:
    """Return where the main card goes, if there is one. A hand-over's is never in the conversation."""
    if request.policy.post_to:
        return Place(adapter=SLACK, channel=request.policy.post_to)
    return None if thread.audience.exposed or request.kind == "handover" else thread.place


def is_known_reader(thread: Thread, contact: Contact, shared: Place | None) -> bool:
    """Whether the main card is in the thread, and this approver reads that."""
    if shared != thread.place or thread.audience.relayed or contact.place.adapter != shared.adapter:
        return False
    run = thread.runs.current
    return contact.reads_thread or bool(run and run.requester.id == contact.person.id)


def to_look_up(thread: Thread, contacts: Iterable[Contact], room: Place | None) -> list[str]:
    """Return the ids of the approvers who may or may not be in the room."""
    return [
        contact.person.id
        for contact in contacts
        if room and contact.place.adapter == room.adapter and not is_known_reader(thread, contact, room)
    ]


def places(
    thread: Thread,
    contacts: Iterable[Contact],
    *,
    shared: Place | None,
    room: Place | None,
    readers: Collection[str],
) -> tuple[Place, ...]:
    """Return the main card's place, and then a private one for each approver who would not see that card.

    Args:
        room: `shared` as its channel knows it, where many people read it. It always gets the card.
        readers: The ids of the approvers who are taken to be in the room.
    """

    def place_for(contact: Contact) -> Place:
        if is_known_reader(thread, contact, shared):
            return thread.place
        in_room = room and contact.place.adapter == room.adapter and contact.person.id in readers
        return room if room and in_room else contact.place

    return tuple(dict.fromkeys([*([room] if room else []), *map(place_for, contacts)]))


def not_yet(state: RequestState, wanted: Iterable[Place]) -> tuple[Place, ...]:
    """Return the places that lack the card. Each mail is a thread of its own, so threads are not compared."""
    found = {(place.adapter, place.channel, place.only_for): place for place in wanted}
    for place in state.places:
        found.pop((place.adapter, place.channel, place.only_for), None)
    return tuple(found.values())


def is_late_copy(thread: Thread, delivery: Delivery) -> bool:
    """Whether a delivery would show an approver a request for the first time after it has ended."""
    key = delivery.content
    is_new = not (delivery.drawn or delivery.unsure)
    if not (is_new and isinstance(key, tuple) and thread.approvals.shown(key).closure):
        return False
    state = thread.approvals.requests[key]
    if state.request.kind == "doubt" and state.closure == "expired":
        return False  # The doubt still stands, and this copy may be the only word of it that anyone gets.
    return state.closure != "edited" and delivery.place not in (thread.place, state.places[0])


def beneath(thread: Thread, delivery: Delivery) -> Place | None:
    """Return where a delivery goes that belongs under a card. None if that card was never posted."""
    cards = (each for each in thread.outbox.values() if each.content == delivery.under)
    card = next((each for each in cards if each.place == delivery.place and each.drawn), None)
    if card is None:
        return None
    return (
        Place.of(f"{card.place.adapter}:{card.ref}") if card.place.channel and ":" in card.ref else card.place
    )


def is_bots_own_notice(thread: Thread, delivery: Delivery) -> bool:
    """Whether a delivery is a notice that must not reach the conversation while staff hold it."""
    content = delivery.content
    # In a terminal, the hand-over's card is in the same place as the conversation.
    is_for_the_thread = delivery.place == thread.place and not delivery.under
    return isinstance(content, Notice) and is_for_the_thread and not content.for_customer


def is_confidential(thread: Thread, delivery: Delivery) -> bool:
    """Whether a delivery is bound for the thread, and would tell an outsider there too much (G8)."""
    content = delivery.content
    if delivery.place != thread.place or delivery.place.adapter == DIRECT:
        return False
    if isinstance(content, tuple):
        state = thread.approvals.requests[content]
        return not state.takes_typed_answer(state.requester)
    return isinstance(content, Notice) and content.neutral is not None
