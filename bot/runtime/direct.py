"""The channel of programs, operators and the console. They read the log, so nothing is sent to them."""

from collections.abc import Sequence

from sayso.channels.protocol import Author, ChatAdapter, Directory, Post
from sayso.core.addresses import is_email
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.routing import Contact
from sayso.core.events import Inbound
from sayso.core.people import ADMIN_ID, CONSOLE, DIRECT, Person, Place

ADMIN = Person(id=ADMIN_ID, name="The administrator", is_member=True)
"""Whoever holds the admin token or can run commands on the store. Together they are one voter."""


class Direct(ChatAdapter, Directory):
    name = DIRECT
    uses_bare_ids = classifies_errors = True

    def __init__(self, *, has_admin: bool = False, has_sign_in: bool = False) -> None:
        """With `has_admin` the administrator can vote, and with `has_sign_in` any address's owner can."""
        self._has_admin, self._has_sign_in = has_admin, has_sign_in

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        # Whoever appended the event has checked its author's token.
        return Author(event.author, tuple(approvers) if event.author == ADMIN else ())

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        is_for_admin = self._has_admin and place.adapter == DIRECT and not policy.stage
        console = Place(adapter=DIRECT, channel=CONSOLE)
        addresses = filter(is_email, policy.by) if self._has_sign_in else ()
        return [
            *([Contact(ADMIN, place)] if is_for_admin else []),
            *(Contact(Person(id=address, email=address), console) for address in addresses),
        ]

    async def send(self, post: Post) -> str:
        return ""
