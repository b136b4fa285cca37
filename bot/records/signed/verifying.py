"""Check every log of a store against the signed record. It writes nothing, and needs only a public key."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import count
from typing import NamedTuple

from pydantic import BaseModel

from sayso.errors import SetupError
from sayso.records.history import Progress, rows
from sayso.records.signed.chain import blocks, last_block, pages_of
from sayso.records.signed.checkpoints import Checkpoint, line_for
from sayso.records.signed.claims import Chained, Claim, Claims
from sayso.records.spool import Spool
from sayso.runtime import operation_log
from sayso.store.catalogue import SEALED
from sayso.store.damage import Damaged, MissingKey, collecting_skipped, skippable
from sayso.store.protocol import Store
from sayso.store.seals import Sealed, SignedBlock, links, name_of
from sayso.store.signing import is_signed


class Problem(BaseModel):
    thread: str = ""
    """Empty if the fault is in the record's own blocks, or if a deleted thread's id is gone with it."""
    event: int = 0
    what: str


class Verdict(BaseModel):
    """What a verification found. Programs read it, so fields are only ever added."""

    ok: bool
    problems: list[Problem]
    began: datetime
    sealed_until: datetime | None
    threads: int
    events: int
    unsealed_events: int
    earlier_threads: int
    """Those from before signing began. Nothing shows what happened to them until then."""
    imported_threads: int
    erased_threads: int
    erased_damaged: int
    """Those of the erased threads that no longer matched their seals."""
    erased_active_until: datetime | None
    """No erased thread was written to after this, so a report of a later period lacks none of them."""
    left_out_threads: int
    """Those that an auditor's export lacks, since they were last sealed before its period."""
    since: datetime | None
    checkpoints: int
    checkpoint: str
    """The line to keep, for the record as it now stands."""
    public_key: str


async def verify(
    store: Store,
    public_keys: Collection[str],
    progress: Progress,
    *,
    checkpoints: Sequence[Checkpoint] = (),
    since: datetime | None = None,
) -> Verdict:
    """Check the whole record. With `since`, a thread that was last sealed before then may be absent."""
    with ExitStack() as stack, collecting_skipped() as skipped:  # What is unreadable shows below as missing.
        check = _Check(store, checkpoints, since, stack)
        await check.read_blocks()
        if check.last is None:
            raise SetupError(
                "This store has no signed record: start the bot once with SAYSO_AUDIT_KEY. "
                "If it did have one, that has been removed."
            )
        await check.logs([operation_log.LOG_ID, *await store.every_thread()], progress)
        # A running bot may have sealed or erased a thread meanwhile. Its block comes first, so look again.
        await check.read_blocks()
        await check.logs([*check.faults, *await check.owners_of_missing()], lambda *_: None)
        verdict = await check.verdict(public_keys)
    if lacking := next((error for error in skipped.values() if isinstance(error, MissingKey)), None):
        raise lacking
    return verdict


class _Found(NamedTuple):
    """A log that is there."""

    id: str
    name: str
    length: int
    is_recent: bool = False
    """It began after signing did."""


class _Check:
    def __init__(
        self, store: Store, checkpoints: Sequence[Checkpoint], since: datetime | None, stack: ExitStack
    ) -> None:
        self._store, self._checkpoints, self._since = store, checkpoints, since
        self._claims = Claims(stack)
        self._digests = dict.fromkeys((each.number for each in checkpoints), "")
        self._broken: list[Problem] = []
        self._found = stack.enter_context(Spool[_Found]())
        """By the log's id."""
        self._ids = stack.enter_context(Spool[str]())
        """The ids that have been found with each name."""
        self.last: SignedBlock | None = None
        self.faults: dict[str, Problem] = {}

    async def read_blocks(self) -> None:
        """Read on to the end of the chain, and check that each block follows from the one before."""
        end, before = await last_block(self._store), self.last
        first = before.block.number + 1 if before else 1
        async for number, signed in blocks(self._store, first, end.block.number if end else 0):
            if signed is None or signed.block.number != number:
                if before or number == 1:
                    self._broken.append(Problem(what=f"Block {number} of the record is missing or damaged."))
                before = None
                continue
            if before and signed.block.previous != before.digest:
                self._broken.append(Problem(what=f"Block {number - 1} of the record was changed."))
            if number in self._digests:
                self._digests[number] = signed.digest
            self._claims.add(signed.block)
            before = signed
        self.last = before or end

    async def logs(self, log_ids: Sequence[str], progress: Progress) -> None:
        with Spool[float]() as written:
            if log_ids:
                async for thread_id, at in rows(self._store.written):
                    written.add(at, key=thread_id)
            for done, log_id in enumerate(log_ids, 1):
                self.faults.pop(log_id, None)
                self._found.remove(log_id)
                try:
                    event, what = await self._log(log_id, written.get(log_id))
                except Damaged:
                    self._note(_Found(log_id, await self._noted_name(log_id), 0))
                    readable = await self._store.readable_texts(log_id)
                    event = next(seq for seq in count(1) if seq not in readable)
                    what = "it is missing, or cannot be read"
                if what:
                    self.faults[log_id] = Problem(thread=log_id, event=event, what=what)
                progress(done, len(log_ids))

    async def _log(self, log_id: str, written: float | None) -> tuple[int, str]:
        claims, pages = self._claims, pages_of(self._store, log_id)
        if not (texts := await anext(pages, None)):
            return 0, ""
        if not (claim := claims.of(name := name_of(links(log_id, texts[:1])[0]))).heads:
            # Its first event gives its name, so that may be what was changed.
            noted = claims.of(other := await self._noted_name(log_id))
            name, claim = (other, noted) if noted.heads and not noted.erasure else (name, claim)
        log = Chained(log_id, claim)
        while texts:
            log.extend(texts)
            texts = await anext(pages, None)
        self._note(found := _Found(log_id, name, len(log.dates), log.dates[0] >= claims.began.timestamp()))
        claim.source = _source(claim, found)
        if (fault := claims.fault(claim, log))[1] or log_id == operation_log.LOG_ID:
            return fault
        # Reports find a period's threads by this index, so a wrong time there would hide one from them.
        if claim.heads and (written or 0) < min(log.dates[claim.length - 1 :]) - 1:
            return claim.length, "the store lists the thread under an earlier time, so reports would miss it"
        return 0, ""

    def _note(self, found: _Found) -> None:
        self._found.add(found, key=found.id)
        self._ids.add(found.id, key=found.name)

    async def _noted_name(self, log_id: str) -> str:
        sealed: Sealed | None = None
        with skippable(log_id):
            sealed = await SEALED.at(log_id).get(self._store)
        return sealed.log if sealed else ""

    def _absent(self) -> Iterator[tuple[str, Claim]]:
        for name in self._claims.names():
            if not any(found and found.name == name for found in map(self._found.get, self._ids.under(name))):
                yield name, self._claims.of(name)

    def _missing(self) -> set[str]:
        return {
            name
            for name, claim in self._absent()
            if not (claim.erasure or (self._since and claim.last_sealed < self._since))
        }

    async def owners_of_missing(self) -> dict[str, str]:
        """Return the names of the logs that should be there and are not, by id, as far as that is known."""
        if not (missing := self._missing()):
            return {}
        log_ids = [entry.name.removeprefix(SEALED.prefix) for entry in await SEALED.entries(self._store)]
        return {log_id: name for log_id in log_ids if (name := await self._noted_name(log_id)) in missing}

    async def verdict(self, public_keys: Collection[str]) -> Verdict:
        assert self.last is not None
        claims, owners = self._claims, {name: id for id, name in (await self.owners_of_missing()).items()}
        problems = [*self._of_chain(self.last, public_keys), *self.faults.values()]
        for name in sorted(missing := self._missing()):
            claim = claims.of(name)
            what = f"deleted with its {claim.length} events, and no erasure was signed for it as it stood"
            unnamed = f"A thread that was first sealed at {claim.first_sealed:%Y-%m-%d %H:%M} UTC was {what}."
            problems.append(
                Problem(thread=owners.get(name, ""), what=f"it was {what}" if name in owners else unnamed)
            )
        total, erased_until = Counter[str](), None
        for found in self._found:
            claim = claims.of(found.name)
            total.update(events=found.length, unsealed=max(0, found.length - claim.length))
            if found.id != operation_log.LOG_ID:
                total.update(["threads", _source(claim, found)])
        for _, claim in self._absent():
            total["erased" if claim.erasure else "gone"] += 1
            if claim.erasure:
                total["damaged"] += not claim.erasure.head
                erased_until = max(erased_until or claim.last_sealed, claim.last_sealed)
        return Verdict(
            ok=not problems,
            problems=problems,
            began=claims.began,
            sealed_until=claims.complete,
            threads=total["threads"],
            events=total["events"],
            unsealed_events=total["unsealed"],
            earlier_threads=total["earlier"],
            imported_threads=total["imported"],
            erased_threads=total["erased"],
            erased_damaged=total["damaged"],
            erased_active_until=erased_until,
            left_out_threads=total["gone"] - len(missing),
            since=self._since,
            checkpoints=len(self._checkpoints),
            checkpoint=line_for(self.last),
            public_key=self.last.key,
        )

    def _of_chain(self, last: SignedBlock, public_keys: Collection[str]) -> Iterable[Problem]:
        # Each block holds the digest of the one before, so the last signature covers them all.
        if not is_signed(last, public_keys):
            why = "was changed" if last.key in public_keys else f"is signed by another key, {last.key[:80]!a}"
            yield Problem(what=f"Block {last.block.number}, the record's last, {why}.")
        yield from self._broken
        if self._claims.complete is None:
            yield Problem(what="The threads from before signing began are not all sealed yet: start the bot.")
        for number, digest in sorted(set(self._checkpoints)):
            if self._digests[number] != digest:
                how = "rewritten" if self._digests[number] else "rolled back"
                yield Problem(what=f"The record lacks block {number} of a checkpoint: the store was {how}.")
                return


def _source(claim: Claim, found: _Found) -> str:
    """A log that began while the first pass was under way is not from before signing."""
    return "" if claim.source == "earlier" and found.is_recent else claim.source
