"""What is remembered between threads, and who may see it where."""

import re
from collections.abc import Iterable

from sayso.core.calls.state import Call
from sayso.core.context.memory_entry import Memory, Scope
from sayso.core.thread import Thread

PREFIX = "memory:"


def venue(thread: Thread) -> str:
    """Where a channel does not say, nothing is known to share this thread's readers."""
    return thread.audience.venue or thread.place.id


def confinement(thread: Thread) -> str:
    return "" if thread.audience.public and not thread.audience.has_outsiders else venue(thread)


def person_shelf(person_id: str) -> str:
    return f"{PREFIX}person:{person_id}"


def shelves(thread: Thread, call: Call) -> dict[Scope, str]:
    """The memory that a call may use. Where several people steer a run, none has the others' own."""
    person = call.requester
    own: dict[Scope, str] = {"person": person_shelf(person.id)} if len(call.askers) == 1 else {}
    if thread.audience.has_outsiders:
        return {} if person.is_member else own
    return own | {"channel": f"{PREFIX}channel:{venue(thread)}", "workspace": f"{PREFIX}workspace"}


def is_visible(entry: Memory, thread: Thread) -> bool:
    return entry.confined_to == venue(thread) or not (entry.confined_to or thread.audience.has_outsiders)


def best_first(entries: Iterable[Memory], query: str) -> list[Memory]:
    """By words in common, then the newest. A memory that is out of date is thus seen after its correction."""
    wanted = _stems(query)
    return sorted(entries, key=lambda entry: (len(wanted & _stems(entry.text)), entry.at), reverse=True)


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w+", text.casefold())}
