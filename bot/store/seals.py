"""The stored format of the signed record. This is all that a verifier needs to know.

The record is one chain of signed blocks. A block holds seals, each of which extends the hash chain of one
log. No block names a thread or a person, so erasure never has to change one.

An auditor's export is gzipped JSON Lines. A line of the kind `thread` has an `id` and `events`. The blocks
are on the lines of the kind `shelf` whose name starts with `record:`.

1. An event's digest is the SHA-256 of its JSON with sorted keys, no spaces, only ASCII, and whole numbers
   without a fraction.
2. A log's head starts as the SHA-256 of its id. Each event makes it the SHA-256 of the head and the digest,
   joined as bytes. The log's name is the first 32 hex digits of the head after its first event. The shelf
   `operations` is a log too, with that id.
3. A block is JSON, stored as `text` with a `key` and a `signature` in hex. The signature is Ed25519, over the
   words "sayso record 1", a newline and the text. Each block has its `number`, and in `previous` the SHA-256
   of the text before it.
4. Each of a block's `seals` gives the `head` of the `log` of that name. `after` is how many events were
   sealed before. `marks` has four characters for each further event: the Base64 of its digest's first three
   bytes, which locate a change.
5. Each of a block's `erasures` allows a `log` to be gone. `imported` lists logs that may have old dates. All
   that was stored by the time `complete` has been sealed.

The record is never shortened.
"""

import json
from base64 import b64encode
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import Literal, NamedTuple, Self

from pydantic import AwareDatetime, Field, model_validator

from sayso.core.people import Person
from sayso.core.record import Record

MARK_CHARS = 4
OperationKind = Literal["halt", "lift", "export", "import", "forget"]


class Seal(Record):
    """Vouches for the first `length` events of a log."""

    log: str
    """The log's name: the start of its first head."""
    after: int = 0
    """How many of its events were sealed before."""
    before: str = ""
    """The head after those."""
    head: str
    marks: str
    """A short digest of each further event. The head proves a change, and these find its place."""

    @property
    def length(self) -> int:
        return self.after + len(self.marks) // MARK_CHARS


class Erasure(Record):
    """Allows a log to be gone."""

    log: str
    head: str
    """The head of the events that were erased. It is empty if they no longer matched their seals."""
    thread: str
    """A keyed digest of the thread's id, by which the key's holder can show that it was this one."""
    cause: Literal["retention", "forget"]


class Block(Record):
    number: int = 0
    previous: str = ""
    """The digest of the block before."""
    at: AwareDatetime
    complete: AwareDatetime | None = None
    """All that was stored by this time has been sealed. None until the logs from before signing all are."""
    seals: tuple[Seal, ...] = ()
    erasures: tuple[Erasure, ...] = ()
    imported: tuple[str, ...] = ()
    """The names of logs that are about to come from another store, and so have old dates."""


class SignedBlock(Record):
    text: str
    """The block's JSON. It is kept as it was signed, so that no release has to write it the same way."""
    key: str
    signature: str

    @model_validator(mode="after")
    def _holds_a_block(self) -> Self:
        _ = self.block
        return self

    @cached_property
    def block(self) -> Block:
        return Block.model_validate_json(self.text)

    @cached_property
    def digest(self) -> str:
        return sha256(self.text.encode()).hexdigest()


class Sealed(Record):
    """How far a log has been sealed. It only saves work and gives names: the verifier does not believe it."""

    log: str
    length: int = Field(ge=1)
    head: str = Field(pattern="^[0-9a-f]{64}$")
    mark: str
    """Of the last event, to notice that a new log has taken the thread's id."""


class Operation(Record):
    """Something that an operator did to the whole deployment. It names no thread, as that may be erased."""

    at: datetime
    action: OperationKind
    by: Person
    via: str
    detail: str = ""


class Link(NamedTuple):
    """One event's place in its log's hash chain."""

    head: str
    mark: str


def links(log_id: str, texts: Iterable[str], before: str = "") -> list[Link]:
    """Chain events, from the start of their log or from the head `before` them."""
    found, head = [], bytes.fromhex(before) or sha256(log_id.encode()).digest()
    for text in texts:
        digest = sha256(_canonical(text)).digest()
        head = sha256(head + digest).digest()
        found.append(Link(head.hex(), b64encode(digest[:3]).decode()))
    return found


def name_of(first: Link) -> str:
    """Return a log's name in the record. Nobody can work it out, or back, once the log is erased."""
    return first.head[:32]


def _whole_if_possible(number: str) -> float:
    return int(value) if (value := float(number)).is_integer() else value


_DECODER = json.JSONDecoder(parse_float=_whole_if_possible)
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def _canonical(text: str) -> bytes:
    """Spell JSON in one way, since a move between stores writes each event anew."""
    try:
        return _ENCODER.encode(_DECODER.decode(text)).encode()
    except (ValueError, RecursionError):
        return text.encode()
