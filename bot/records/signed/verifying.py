"""Check every log of a store against the signed record. It writes nothing, and needs only a public key."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import count

from pydantic import BaseModel

from sayso.errors import SetupError
from sayso.records.history import Progress, rows
from sayso.records.signed.chain import blocks, last_block, texts_of
from sayso.records.signed.checkpoints import Checkpoint, line_for
from sayso.records.signed.claims import Claims, date_of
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
    with collecting_skipped() as skipped:  # What is unreadable shows below as missing.
        check = _Check(store, checkpoints, since)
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


class _Check:
    def __init__(self, store: Store, checkpoints: Sequence[Checkpoint], since: datetime | None) -> None:
        self._store, self._checkpoints, self._since = store, checkpoints, since
        self._claims = Claims()
        self._digests = dict.fromkeys((each.number for each in checkpoints), "")
        self._broken: list[Problem] = []
        self._found: dict[str, tuple[str, int]] = {}
        """The name and the length of each log that is there, by its id."""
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
        written = {thread_id: at async for thread_id, at in rows(self._store.written)} if log_ids else {}
        for done, log_id in enumerate(log_ids, 1):
            self.faults.pop(log_id, None)
            self._found.pop(log_id, None)
            event, what = await self._log(log_id, written.get(log_id))
            if what:
                self.faults[log_id] = Problem(thread=log_id, event=event, what=what)
            progress(done, len(log_ids))

    async def _log(self, log_id: str, written: float | None) -> tuple[int, str]:
        store, claims = self._store, self._claims
        try:
            texts = await texts_of(store, log_id)
        except Damaged:
            self._found[log_id] = await self._noted_name(log_id), 0
            readable = await store.readable_texts(log_id)
            return next(seq for seq in count(1) if seq not in readable), "it is missing, or cannot be read"
        if not texts:
            return 0, ""
        chained = links(log_id, texts)
        if (name := name_of(chained[0])) not in claims.by_name:
            # Its first event gives its name, so that may be what was changed.
            noted = claims.by_name.get(other := await self._noted_name(log_id))
            name = other if noted and not noted.erasure else name
        self._found[log_id], claim = (name, len(texts)), claims.by_name.get(name)
        if claim and claim.source == "earlier" and date_of(texts[0]) >= claims.began:
            claim.source = ""  # It began while the first pass was under way.
        if (fault := claims.fault(name, log_id, texts, chained))[1] or log_id == operation_log.LOG_ID:
            return fault
        # Reports find a period's threads by this index, so a wrong time there would hide one from them.
        if claim and (written or 0) < min(map(date_of, texts[claim.length - 1 :])).timestamp() - 1:
            return claim.length, "the store lists the thread under an earlier time, so reports would miss it"
        return 0, ""

    async def _noted_name(self, log_id: str) -> str:
        sealed: Sealed | None = None
        with skippable(log_id):
            sealed = await SEALED.at(log_id).get(self._store)
        return sealed.log if sealed else ""

    def _absent(self) -> set[str]:
        return self._claims.by_name.keys() - {name for name, _ in self._found.values()}

    def _missing(self) -> set[str]:
        claims = ((name, self._claims.by_name[name]) for name in self._absent())
        return {
            name
            for name, claim in claims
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
            claim = claims.by_name[name]
            what = f"deleted with its {claim.length} events, and no erasure was signed for it as it stood"
            unnamed = f"A thread that was first sealed at {claim.first_sealed:%Y-%m-%d %H:%M} UTC was {what}."
            problems.append(
                Problem(thread=owners.get(name, ""), what=f"it was {what}" if name in owners else unnamed)
            )
        present = [(claims.by_name.get(name), length) for name, length in self._found.values()]
        threads = [
            claims.by_name.get(name) for id, (name, _) in self._found.items() if id != operation_log.LOG_ID
        ]
        sources = Counter(claim.source for claim in threads if claim)
        absent = [claims.by_name[name] for name in self._absent()]
        erasures = [claim.erasure for claim in absent if claim.erasure]
        return Verdict(
            ok=not problems,
            problems=problems,
            began=claims.began,
            sealed_until=claims.complete,
            threads=len(threads),
            events=sum(length for _, length in present),
            unsealed_events=sum(max(0, length - (claim.length if claim else 0)) for claim, length in present),
            earlier_threads=sources["earlier"],
            imported_threads=sources["imported"],
            erased_threads=len(erasures),
            erased_damaged=sum(not erasure.head for erasure in erasures),
            erased_active_until=max((claim.last_sealed for claim in absent if claim.erasure), default=None),
            left_out_threads=len(absent) - len(erasures) - len(missing),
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
