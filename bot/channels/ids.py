"""Translate between a channel's own ids and the stored ones.

An id from one channel must never pass for an approver's id or address in another, so a stored person's id
begins with their channel's name. Channels and threads are escaped, since colons divide a place.
"""

from urllib.parse import quote, unquote

from sayso.channels.protocol import ChatAdapter
from sayso.core.people import Person, Place


class Ids:
    def __init__(self, adapter: ChatAdapter) -> None:
        self._name, self._bare = adapter.name, adapter.uses_bare_ids
        self._prefix = "" if self._bare else f"{adapter.name}:"

    def stored_person(self, person: Person) -> Person:
        email = person.email and person.email.lower()
        return person.model_copy(
            update={"id": self._prefix + person.id, "name": person.name or person.id, "email": email}
        )

    def stored_place(self, channel: str, thread: str) -> Place:
        return Place(adapter=self._name, channel=self._escaped(channel), thread=self._escaped(thread))

    def stored_post(self, place: Place, post_id: str) -> str:
        """Return the receipt for a post. As "channel:thread", it lets a trigger start a thread under it."""
        return post_id if self._bare else f"{place.channel}:{self._escaped(post_id)}"

    def private_place(self, person: Person) -> Place:
        """Return the place where only this stored person sees a post."""
        return Place(adapter=self._name, channel="", only_for=person.id)

    def own_person(self, stored: str) -> str:
        return stored.removeprefix(self._prefix)

    def own_place(self, stored: str) -> str:
        """Return a place's channel or thread as the adapter knows it."""
        return stored if self._bare else unquote(stored)

    def own_post(self, receipt: str) -> str:
        return receipt if self._bare else unquote(receipt.partition(":")[2])

    def _escaped(self, id: str) -> str:
        return id if self._bare else quote(id, safe="")
