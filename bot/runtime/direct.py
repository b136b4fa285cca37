"""The channel of programs and operators. They read the log, so nothing is sent to them."""

from collections.abc import Sequence

from sayso.channels.protocol import Author, ChatAdapter, Directory, Post
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.routing import Contact
from sayso.core.events import Inbound
from sayso.core.people import ADMIN_ID, DIRECT, Person, Place

ADMIN = Person(id=ADMIN_ID, name="The administrator", is_member=True)
"""Whoever holds the admin token or can run commands on the store. Together they are one voter."""


class Direct(ChatAdapter, Directory):
    name = DIRECT
    uses_bare_ids = classifies_errors = True

    def __init__(self, *, has_admin: bool = False) -> None:
        self._has_admin = has_admin

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        # Whoever appended the event has checked its author's token.
        return Author(event.author, tuple(approvers) if event.author == ADMIN else ())

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        return (
            [Contact(ADMIN, place)]
            if self._has_admin and place.adapter == DIRECT and not policy.stage
            else []
        )

    async def send(self, post: Post) -> str:
        return ""
