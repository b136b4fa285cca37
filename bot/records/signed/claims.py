"""What the blocks say of each log, and how a log's events compare with that. It does no I/O."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from sayso.records.history import LATEST
from sayso.runtime.operations import fork_id
from sayso.store.seals import MARK_CHARS, Block, Erasure, Link, Seal

_ANY_DATE = datetime.min.replace(tzinfo=UTC)


class _Head(NamedTuple):
    length: int
    head: str
    oldest: datetime
    """No event that was new in this seal can have an earlier date."""


@dataclass(slots=True)
class Claim:
    """All that has been signed about one log."""

    first_sealed: datetime
    last_sealed: datetime
    heads: list[_Head] = field(default_factory=list)
    marks: str = ""
    source: str = ""
    """Where it was before its first seal, if that was not this store under signing."""
    erasure: Erasure | None = None
    is_inconsistent: bool = False
    """Its seals contradict each other, so it was changed between two of them."""

    @property
    def length(self) -> int:
        return len(self.marks) // MARK_CHARS


class Claims:
    """The claims of all the blocks that have been added, by the name of their log."""

    def __init__(self) -> None:
        self.by_name: dict[str, Claim] = {}
        self.began = _ANY_DATE
        self.complete: datetime | None = None
        self._imported: set[str] = set()

    def add(self, block: Block) -> None:
        self.began = block.at if block.number == 1 else self.began
        self._imported.update(block.imported)
        for seal in block.seals:
            self._add_seal(seal, block.at)
        for erasure in block.erasures:
            if claim := self.by_name.get(erasure.log):
                heads = {each.head for each in claim.heads if each.length == claim.length}
                if erasure.head in heads and not claim.is_inconsistent:
                    claim.erasure = erasure
                elif erasure.cause == "forget":  # A named person answers for that.
                    claim.erasure = erasure.model_copy(update={"head": ""})
        self.complete = block.complete

    def _add_seal(self, seal: Seal, at: datetime) -> None:
        claim = self.by_name.setdefault(seal.log, Claim(at, at))
        if not claim.heads:
            claim.source = "imported" if seal.log in self._imported else "" if self.complete else "earlier"
        # After a kill, or beside another sealer, some events are sealed twice.
        known = claim.marks[seal.after * MARK_CHARS :][: len(seal.marks)]
        follows = not seal.after or any(
            each[:2] == (seal.after, seal.before) for each in reversed(claim.heads)
        )
        claim.is_inconsistent |= not (follows and seal.marks.startswith(known))
        claim.heads.append(_Head(seal.length, seal.head, self._oldest(seal.log, at)))
        if seal.length > claim.length >= seal.after:
            claim.marks += seal.marks[len(known) :]
            claim.last_sealed, claim.erasure = at, None  # It was written to, so that erasure did not happen.
        self._imported.discard(seal.log)

    def _oldest(self, name: str, now: datetime | None = None) -> datetime:
        """Return the earliest date that an event can have if it was not sealed so far."""
        if self.complete is None or name in self._imported:
            return _ANY_DATE
        return min(self.complete, now or self.complete) - LATEST

    def fault(self, name: str, log_id: str, texts: Sequence[str], chained: Sequence[Link]) -> tuple[int, str]:
        """Return the position of a log's first fault and what it is, or (0, "")."""
        claim = self.by_name.get(name)
        heads = claim.heads if claim else []
        for length, head, _ in heads:
            if length > len(chained) or chained[length - 1].head != head:
                return _difference(claim.marks if claim else "", chained, length)
        # A fork is stored in one piece, so all that it copied is in its first seal.
        own, sealed = _first_own(log_id, texts[: heads[0].length] if heads else texts), 0
        is_old = name in self._imported or bool(claim and claim.source)
        if not is_old and date_of(texts[own]) < self.began:
            return own + 1, "it is dated before signing began, and the thread was not there then"
        for length, _, oldest in [*heads, _Head(len(texts), "", self._oldest(name))]:
            for index in range(max(sealed, own), length):
                if date_of(texts[index]) < oldest:
                    return index + 1, "it was added later than its date says"
            sealed = max(sealed, length)
        return 0, ""


def _difference(sealed_marks: str, chained: Sequence[Link], length: int) -> tuple[int, str]:
    sealed = [sealed_marks[start : start + MARK_CHARS] for start in range(0, len(sealed_marks), MARK_CHARS)]
    found = [link.mark for link in chained]
    index = next((n for n, (one, other) in enumerate(zip(sealed, found, strict=False)) if one != other), None)
    if index is None and len(found) < len(sealed):
        return len(found) + 1, f"the log is cut short, for it had {len(sealed)} events"
    if index is None:
        return length, "it or an earlier event was changed"
    was_moved, is_known = sealed[index] in found[index:], found[index] in sealed[index:]
    if was_moved:
        return index + 1, "the events were reordered" if is_known else "an event was inserted here"
    return index + 1, "it was removed" if is_known else "it was changed"


def _first_own(log_id: str, texts: Sequence[str]) -> int:
    """Return the index of a log's first event that is no copy. A fork's copies keep their dates."""
    if not log_id.startswith(fork_id("")):
        return 0
    return max((index for index, text in enumerate(texts) if _field(text, "type") == "forked"), default=0)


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
