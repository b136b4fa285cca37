"""The channel of programs and operators. They read the log, so nothing is sent to them."""

from collections.abc import Sequence

from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, Inbound, MessageReceived
from sayso.core.people import DIRECT, Person
from sayso.core.thread import Thread
from sayso.runtime.adapter import Sent

ADMIN = Person(id="admin", name="The administrator", is_member=True)
"""Whoever holds the admin token or can run commands on the store. Together they are one voter."""


class Direct:
    name = DIRECT

    def __init__(self, *, has_admin: bool = False) -> None:
        self._has_admin = has_admin

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        """Whoever appended the event has checked its author's token."""
        return Admitted(
            of=event.seq,
            person=event.author,
            roles=tuple(by) if event.author == ADMIN else (),
            agent=event.origin.get("agent", "") if isinstance(event, MessageReceived) else "",
        )

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        return []

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
        return [Contact(ADMIN, thread.place)] if self._has_admin and thread.place.adapter == DIRECT else []

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        return Sent()
