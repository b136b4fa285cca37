"""One memory, as it is stored. It is apart from memory's rules, since those need `Thread`."""

from datetime import datetime
from typing import Literal

from sayso.core.people import Person
from sayso.core.record import Record

Scope = Literal["person", "channel", "workspace"]
Kind = Literal["fact", "preference", "procedure"]


class Source(Record):
    thread: str
    person: Person


class Memory(Record):
    id: str
    kind: Kind
    scope: Scope
    text: str
    source: Source
    at: datetime
    confined_to: str = ""
    """The venue where it was learned, unless every member could read that."""
    untrusted: bool = False
    """It was made after untrusted text, and nobody could be asked. It marks each thread that recalls it."""
