"""The harness's channel. It believes who each author says they are, and records every post."""

from collections.abc import Mapping, Sequence

from sayso.channels.protocol import Author, ChatAdapter, DetailedPost, Directory, Post, Visibility
from sayso.core.addresses import is_email, is_group, is_phone, normalised
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.routing import Contact
from sayso.core.events import Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import digest

THREAD = Place(adapter="test", channel="chat", thread="1")


def person(name: str, *, member: bool = True) -> Person:
    name = normalised(name)
    return Person(id=name, email=name if is_email(name) else None, is_member=member and not is_phone(name))


class Channel(ChatAdapter, Directory):
    name = THREAD.adapter
    uses_bare_ids = wants_details = classifies_errors = True

    def __init__(self, groups: Mapping[str, Sequence[str]] | None = None, *, known_as: str = "") -> None:
        self.posts: dict[str, DetailedPost] = {}
        """Each post as it now stands, by its id, oldest first."""
        self._groups = groups or {}
        self._rooms = {THREAD: (known_as, False)}

    def open(self, known_as: str, *, private: bool) -> Place:
        place = THREAD.model_copy(update={"thread": str(len(self._rooms) + 1)})
        self._rooms[place] = known_as, private
        return place

    def members(self, entry: str) -> Sequence[str]:
        """Return a group's members. One that the test has not described has one, named as the group is."""
        return self._groups.get(entry, [entry])

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        author = event.author
        roles = tuple(entry for entry in approvers if is_group(entry) and author.id in self.members(entry))
        return Author(author, roles, may_self_approve=author.is_member)

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        venue, private = self._room(place)
        return Visibility(venue=venue, public=not private)

    async def aliases(self, place: Place, message: MessageReceived) -> Sequence[str]:
        return [self._room(place)[0]]

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        private = Place(adapter=self.name, channel=policy.post_to or "approvers")
        names = (name for entry in policy.by for name in self.members(entry))
        return [Contact(person(name), private, reads_thread=True) for name in names]

    async def send(self, post: Post) -> str:
        assert isinstance(post, DetailedPost)
        post_id = f"{post.channel}:{digest(post.log + post.delivery)}"
        self.posts[post_id] = post
        return post_id

    def _room(self, place: Place) -> tuple[str, bool]:
        return self._rooms.get(place, (place.channel, False))
