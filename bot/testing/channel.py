"""A channel that takes people at their word and keeps what it is sent."""

from collections.abc import Mapping, Sequence

from sayso.core.addresses import is_email, is_group, normalised
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.adapter import Sent

THREAD = Place(adapter="test", channel="chat", thread="1")


def person(name: str, *, member: bool = True) -> Person:
    name = normalised(name)
    return Person(id=name, email=name if is_email(name) else None, is_member=member)


class Channel:
    name = THREAD.adapter

    def __init__(self, groups: Mapping[str, Sequence[str]] | None = None, *, known_as: str = "") -> None:
        self.sent: dict[str, tuple[Place, Answer | Notice | Card]] = {}
        self._groups = groups or {}
        self._rooms = {THREAD: (known_as, False)}

    def open(self, known_as: str, *, private: bool) -> Place:
        place = THREAD.model_copy(update={"thread": str(len(self._rooms) + 1)})
        self._rooms[place] = known_as, private
        return place

    def members(self, entry: str) -> Sequence[str]:
        """A group that the test has not described has one member, who goes by the group's name."""
        return self._groups.get(entry, [entry])

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        author = event.author
        roles = tuple(entry for entry in by if is_group(entry) and author.id in self.members(entry))
        venue, private = self._room(thread)
        return Admitted(
            of=event.seq,
            person=author,
            roles=roles,
            may_self_approve=author.is_member,
            venue=venue,
            public=not private,
        )

    def _room(self, thread: Thread) -> tuple[str, bool]:
        return self._rooms.get(thread.place, (thread.place.channel, False))

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        return [self._room(thread)[0]]

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
        place = Place(adapter=self.name, channel=policy.post_to or "approvers")
        names = (name for entry in policy.by for name in self.members(entry))
        return [Contact(person(name), place, reads_thread=True) for name in names]

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        self.sent[f"{thread.id} {delivery.id}"] = delivery.place, content
        return Sent(f"{delivery.place.channel}:{digest(thread.id + delivery.id)}")
