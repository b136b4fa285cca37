"""Who writes in a thread and who can read it, as its channel reported when each message was admitted."""

from dataclasses import dataclass
from typing import Self

from sayso.core.approvals.requests import Policy
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.core.record import replace


@dataclass(frozen=True, kw_only=True)
class Audience:
    """A thread's writers and readers. They decide what may be said there, and what needs approval."""

    people: frozenset[str] = frozenset()
    """The ids and addresses of all who have written or voted here."""
    display_names: frozenset[str] = frozenset()
    """The names that they are shown under."""
    last_message: MessageReceived | None = None
    """The message that an answer replies to: the latest from the thread's own channel, or else the first."""
    outsider: bool = False
    """An outsider has written here."""
    exposed: bool = False
    """An outsider can read the thread."""
    relayed: bool = False
    """Staff cannot see the thread, as with email, so cards show it to them and let them reply."""
    venue: str = ""
    """A name for all the threads that have the same readers, such as a channel's."""
    public: bool = False
    """Every member may read the thread."""
    advising: bool = False
    """The thread is about another thread's card, and may only look things up."""
    draft_policy: Policy | None = None
    """Who must approve each answer before it is sent."""
    bot_turns: int = 0
    """How many messages from other bots have been answered since a person last wrote."""

    @property
    def has_outsiders(self) -> bool:
        return self.outsider or self.exposed

    def including(self, *people: Person) -> Self:
        return replace(
            self,
            people=self.people.union(*(person.names for person in people)),
            display_names=self.display_names.union(person.name for person in people if person.name),
        )
