"""What is remembered between threads, and who may see it where."""

import re
from collections.abc import Iterable

from sayso.core.calls.state import Call
from sayso.core.context.memory_entry import Memory, Scope
from sayso.core.thread import Thread


def venue(thread: Thread) -> str:
    """Return a name for all threads with this one's readers. If the channel gave none, it stands alone."""
    return thread.audience.venue or thread.place.id


def confinement(thread: Thread) -> str:
    """Return the venue outside which a memory learned here is hidden, or nothing if it is public."""
    return "" if thread.audience.public and not thread.audience.has_outsiders else venue(thread)


def shelves(thread: Thread, call: Call) -> dict[Scope, str]:
    """Return the shelf of each scope that a call may use. A run that several steer has no personal one."""
    person = call.requester
    own: dict[Scope, str] = {"person": f"memory:person:{person.id}"} if len(call.askers) == 1 else {}
    if thread.audience.has_outsiders:
        return {} if person.is_member else own
    return own | {"channel": f"memory:channel:{venue(thread)}", "workspace": "memory:workspace"}


def is_visible(entry: Memory, thread: Thread) -> bool:
    return entry.confined_to == venue(thread) or not (entry.confined_to or thread.audience.has_outsiders)


def best_first(entries: Iterable[Memory], query: str) -> list[Memory]:
    """Sort by words in common with the query, then newest first, so a correction comes before its error."""
    wanted = _stems(query)
    return sorted(entries, key=lambda entry: (len(wanted & _stems(entry.text)), entry.at), reverse=True)


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w+", text.casefold())}
