"""What the blocks say of each log, and how a log's events compare with that."""

import json
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from sayso.core import people
from sayso.records.history import LATEST
from sayso.records.spool import Spool
from sayso.store.seals import MARK_CHARS, Block, Erasure, Seal, links

_ANY_DATE = datetime.min.replace(tzinfo=UTC)


class _Head(NamedTuple):
    length: int
    head: str
    oldest: float
    """No event that was new in this seal can have an earlier timestamp."""


class _Said(NamedTuple):
    """One thing that a block says of a log. None is that it is about to be imported."""

    what: Seal | Erasure | None
    at: datetime
    complete: datetime | None
    """As the block before gave it."""


@dataclass(slots=True)
class Claim:
    """All that has been signed about one log. It has no heads if the log was never sealed."""

    first_sealed: datetime = _ANY_DATE
    last_sealed: datetime = _ANY_DATE
    heads: list[_Head] = field(default_factory=list)
    marks: bytearray = field(default_factory=bytearray)
    source: str = ""
    """Where it was before its first seal, if that was not this store under signing."""
    erasure: Erasure | None = None
    is_inconsistent: bool = False
    """Its seals contradict each other, so it was changed between two of them."""
    is_arriving: bool = False
    """It is being imported, and has not been sealed since."""

    @property
    def length(self) -> int:
        return len(self.marks) // MARK_CHARS

    def add_seal(self, seal: Seal, at: datetime, complete: datetime | None) -> None:
        if not self.heads:
            self.first_sealed = self.last_sealed = at
            self.source = "imported" if self.is_arriving else "" if complete else "earlier"
        # After a kill, or beside another sealer, some events are sealed twice.
        marks, start = seal.marks.encode("ascii", "replace"), seal.after * MARK_CHARS
        known = self.marks[start:][: len(marks)]
        follows = not seal.after or any(
            each[:2] == (seal.after, seal.before) for each in reversed(self.heads)
        )
        self.is_inconsistent |= not (follows and marks.startswith(known))
        self.heads.append(_Head(seal.length, seal.head, self.oldest(complete and min(complete, at))))
        if seal.length > self.length >= seal.after:
            self.marks += marks[len(known) :]
            self.last_sealed, self.erasure = at, None  # It was written to, so that erasure did not happen.
        self.is_arriving = False

    def add_erasure(self, erasure: Erasure) -> None:
        heads = {each.head for each in self.heads if each.length == self.length}
        if erasure.head in heads and not self.is_inconsistent:
            self.erasure = erasure
        elif self.heads and erasure.cause == "forget":  # A named person answers for that.
            self.erasure = erasure.model_copy(update={"head": ""})

    def oldest(self, complete: datetime | None) -> float:
        """Return the earliest timestamp that an event can have if it was not sealed by then."""
        return (_ANY_DATE if complete is None or self.is_arriving else complete - LATEST).timestamp()


class Chained:
    """What must be known of a log's events to compare them with a claim. It takes a few bytes for each."""

    def __init__(self, log_id: str, claim: Claim) -> None:
        self._log_id, self._head = log_id, ""
        self._sealed = sorted(claim.heads, reverse=True)
        self._first_seal = claim.heads[0].length if claim.heads else None
        self.marks, self.dates = bytearray(), array("d")
        self.unlike: set[_Head] = set()
        """The seals whose heads the events do not give."""
        self.first_own = 0
        """The index of the first event that is no copy. A fork's copies keep their dates."""

    def extend(self, texts: Sequence[str]) -> None:
        is_fork = people.is_fork(self._log_id)
        for text, link in zip(texts, links(self._log_id, texts, self._head), strict=True):
            # A fork is stored in one piece, so all that it copied is in its first seal.
            may_be_copy = is_fork and (self._first_seal is None or len(self.dates) < self._first_seal)
            if may_be_copy and _field(text, "type") == "forked":
                self.first_own = len(self.dates)
            self._head = link.head
            self.marks += link.mark.encode()
            self.dates.append(date_of(text).timestamp())
            while self._sealed and self._sealed[-1].length <= len(self.dates):
                if (sealed := self._sealed.pop()).head != link.head:
                    self.unlike.add(sealed)


class Claims:
    """The claims of all the blocks that have been added. They wait on disk, by the name of their log."""

    def __init__(self, stack: ExitStack) -> None:
        self._said, self._names = stack.enter_context(Spool[_Said]()), stack.enter_context(Spool[str]())
        self.began = _ANY_DATE
        self.complete: datetime | None = None

    def add(self, block: Block) -> None:
        self.began = block.at if block.number == 1 else self.began
        for name in block.imported:
            self._said.add(_Said(None, block.at, self.complete), key=name)
        entries: list[Seal | Erasure] = [*block.seals, *block.erasures]
        for entry in entries:
            self._said.add(_Said(entry, block.at, self.complete), key=entry.log)
        for seal in block.seals:
            if self._names.is_new(seal.log):
                self._names.add(seal.log)
        self.complete = block.complete

    def names(self) -> Iterator[str]:
        """Yield the name of each log that has been sealed."""
        return iter(self._names)

    def of(self, name: str) -> Claim:
        claim = Claim()
        for what, at, complete in self._said.under(name):
            if isinstance(what, Seal):
                claim.add_seal(what, at, complete)
            elif what:
                claim.add_erasure(what)
            else:
                claim.is_arriving = True
        return claim

    def fault(self, claim: Claim, log: Chained) -> tuple[int, str]:
        """Return the position of a log's first fault and what it is, or (0, "")."""
        for head in claim.heads:
            if head.length > len(log.dates) or head in log.unlike:
                return _difference(_each_mark(claim.marks), _each_mark(log.marks), head.length)
        own, sealed = log.first_own, 0
        if not (claim.is_arriving or claim.source) and log.dates[own] < self.began.timestamp():
            return own + 1, "it is dated before signing began, and the thread was not there then"
        for length, _, oldest in [*claim.heads, _Head(len(log.dates), "", claim.oldest(self.complete))]:
            for index in range(max(sealed, own), length):
                if log.dates[index] < oldest:
                    return index + 1, "it was added later than its date says"
            sealed = max(sealed, length)
        return 0, ""


def _each_mark(marks: bytearray) -> list[bytearray]:
    return [marks[start : start + MARK_CHARS] for start in range(0, len(marks), MARK_CHARS)]


def _difference(sealed: list[bytearray], found: list[bytearray], length: int) -> tuple[int, str]:
    index = next((n for n, (one, other) in enumerate(zip(sealed, found, strict=False)) if one != other), None)
    if index is None and len(found) < len(sealed):
        return len(found) + 1, f"the log is cut short, for it had {len(sealed)} events"
    if index is None:
        return length, "it or an earlier event was changed"
    was_moved, is_known = sealed[index] in found[index:], found[index] in sealed[index:]
    if was_moved:
        return index + 1, "the events were reordered" if is_known else "an event was inserted here"
    return index + 1, "it was removed" if is_known else "it was changed"


def date_of(text: str) -> datetime:
    """Return an event's date. One that has none that can be read counts as older than any other."""
    with suppress(TypeError, ValueError):
        if (at := datetime.fromisoformat(_field(text, "at"))).tzinfo:
            return at
    return datetime(1970, 1, 1, tzinfo=UTC)


def _field(text: str, name: str) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(text)[name])
    return ""
