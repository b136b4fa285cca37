"""Forget a thread or a person: first plan what must be erased, and then erase it.

An unreadable thread is erased like any other. An unreadable record whose owner is uncertain is skipped.

An erased thread leaves a tombstone of digests for 30 days, so that a redelivered message does not bring it
back. That does not cover a vote by mail, which is then read as a new message. A thread where a forgotten
person only voted is kept with its index entries, which can name them.

How soon erased text leaves the disk depends on the store. No erasure reaches backups or freed blocks.

- SQLite overwrites it with zeros, and empties the write-ahead log. If another program holds a read open, the
  command says so and must be repeated. Thread ids and digests can linger until `VACUUM`.
- Redis keeps it in its files until their next rewrite (`BGREWRITEAOF`, `BGSAVE`). It keeps the plain text
  that `sayso rekey` has replaced for as long.
- Postgres can keep it in its files until `VACUUM FULL`, and in the write-ahead log until that is reused.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

from sayso.core import events, labels
from sayso.core.addresses import normalised
from sayso.core.calls import undo
from sayso.core.people import Person, Place, is_fork
from sayso.core.record import replace
from sayso.records.history import History, Progress, parent_of, rows, salvaged
from sayso.records.signed.sealing import Sealer
from sayso.runtime import operation_log
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import (
    CHECKPOINTS,
    INDEXES,
    MEMORIES,
    OAUTH_RECORDS,
    SEALED,
    index_of,
    received_key,
)
from sayso.store.damage import Damaged, collecting_skipped, skip, skippable
from sayso.store.index import Entry, Index, OwnerKind, ShelfIndex, ThreadIndex, ValueIndex
from sayso.store.keyvalue import raw
from sayso.store.protocol import Store

_LONGEST_POSTPONEMENT = timedelta(hours=1)
"""Well above the longest that a worker puts off a thread which it cannot read, and so cannot label."""


@dataclass
class Plan:
    """What forgetting will erase, for an operator to confirm."""

    threads: dict[str, History] = field(default_factory=dict)
    """Each before its children and forks."""
    thread_entries: list[Entry[Any]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """The person's ids and addresses."""
    person_entries: list[Entry[Any]] = field(default_factory=list)
    malformed: list[Entry[Any]] = field(default_factory=list)
    """Entries whose text is not of their index's type."""
    kept: list[str] = field(default_factory=list)
    """Threads where the person only voted or gave feedback, or the parent of an unreadable child."""
    damaged: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """Shelves and shared values whose damaged fields go, with those fields."""

    @property
    def is_empty(self) -> bool:
        return not (self.threads or self.entries or self.kept or self.damaged)

    @property
    def entries(self) -> set[Entry[Any]]:
        return {*self.thread_entries, *self.person_entries, *self.malformed}

    @property
    def memories(self) -> set[Entry[Any]]:
        return {entry for entry in self.entries if entry.index is MEMORIES}


async def plan_for_thread(store: Store, thread_id: str) -> Plan:
    """Plan to erase a thread, or else the damaged part of the shelf or shared value of that name."""
    found = await salvaged(store, thread_id)
    if not (found.events or found.error):
        plan = await _plan_for_damage(store, [thread_id])
        if not plan.is_empty:
            return plan
        if await SEALED.at(thread_id).get(store):  # Only a signed erasure lets the record verify again.
            gone = History(thread_id, [], Damaged(f"The log of {thread_id}", "it is gone"))
            return Plan({thread_id: gone}, await owned_entries(store, "thread", [thread_id]))
    parent = await parent_of(store, found, salvaged)
    if parent and not found.error:
        raise Illegal(f"That thread did a task for {parent.id}, which holds its words too: forget that one.")
    plan = await _plan(store, [thread_id])
    if not plan.threads:
        raise LookupError(f"There is no thread {thread_id}.")
    plan.kept = [parent.id] if parent else []
    return plan


async def plan_for_person(runtime: Runtime, name: str) -> Plan:
    """Plan to erase a person, named by id or address, under every name that a channel has tied to them."""
    with collecting_skipped() as skipped:
        plan = await _plan_for_person(runtime, name)
    going = {
        *plan.threads,
        *plan.damaged,
        *(bucket for fields in plan.damaged.values() for bucket, _ in fields),
    }
    for other in skipped.keys() - going:
        skip(other, skipped[other])
    return plan


async def _plan_for_person(runtime: Runtime, name: str) -> Plan:
    store, names, found = runtime.store, [normalised(name)], dict[str, History]()

    async def read(thread_id: str) -> None:
        with skippable(thread_id):
            found[thread_id] = await salvaged(store, thread_id)
            if error := found[thread_id].error:
                raise error

    # A thread gets its labels from a worker, which may not have come to it yet.
    soon = runtime.now() + timedelta(seconds=runtime.limits.lease) + _LONGEST_POSTPONEMENT
    for thread_id, _ in await store.due(soon, limit=2**31 - 1):
        await read(thread_id)
    involved: list[str] = []
    for known in names:
        async for thread_id, _ in rows(partial(store.labelled, labels.involving(known))):
            involved.append(thread_id)
            await read(thread_id)
        people = (e.person for each in found.values() for e in each.events if isinstance(e, events.Admitted))
        names += {other for person in people if known in person.names for other in person.names} - set(names)

    theirs = [each for each in found.values() if any(p.names & set(names) for p in _writers(each))]
    plan = await _plan(store, [await _root(store, each) for each in theirs])
    readable = {thread_id for thread_id, each in found.items() if not each.error} - plan.threads.keys()
    plan.kept = [thread_id for thread_id in dict.fromkeys(involved) if thread_id in readable]
    whole = [name for index in _indexes_of("person") for name in _names_by_key(index, names)]
    own = await _plan_for_damage(store, whole)
    plan.damaged, plan.malformed = own.damaged, own.malformed
    plan.names, plan.person_entries = names, await owned_entries(store, "person", names)
    return plan


async def _plan_for_damage(store: Store, names: Iterable[str]) -> Plan:
    """Plan to erase all that is damaged in these shelves and shared values."""
    plan = Plan()
    for name in names:
        if fields := await raw(store).damaged_fields(name):
            plan.damaged[name] = fields
        for index in filter(None, [index_of(ShelfIndex, name), index_of(ValueIndex, name)]):
            with collecting_skipped():  # Those are the fields above.
                texts = await _stored_texts(store, index, name)
            for entry, text in texts.items():
                try:
                    entry.parse(text)
                except Damaged:
                    plan.malformed.append(entry)
                    if isinstance(index, ShelfIndex):
                        plan.damaged.setdefault(name, [])
    return plan


def _writers(found: History) -> Iterator[Person]:
    for event in found.events:
        if isinstance(event, events.MessageReceived | events.ApprovalAsked):
            yield event.author
        elif isinstance(event, events.ProgramCalled):
            yield from filter(None, [event.author, event.on_behalf_of])
        elif isinstance(event, events.Admitted):
            yield from (remark.author for remark in event.earlier if remark.author)
        elif isinstance(event, events.Delegated):
            yield from event.askers


async def _root(store: Store, found: History) -> str:
    while parent := await parent_of(store, found, salvaged):
        found = parent
    return found.id


async def _plan(store: Store, roots: Iterable[str]) -> Plan:
    """Plan to erase these threads with their children, twins, forks and index entries."""
    every, forks = set(await store.every_thread()), list[History]()
    copies: dict[str, list[str]] = {}
    for thread_id in sorted(name for name in every if is_fork(name)):
        with skippable(thread_id):
            forks.append(fork := await salvaged(store, thread_id))
            for forked in fork.forks:
                copies.setdefault(forked.of, []).append(thread_id)
    threads, waiting, dependants = dict[str, History](), list(dict.fromkeys(roots)), None
    for thread_id in waiting:
        if thread_id in threads:
            continue
        found = await salvaged(store, thread_id)
        if found.events or found.error:
            threads[thread_id] = found
        waiting += [*found.children, *found.twins, *_desks(found)]
        if found.error:
            dependants = await _dependants(store, every) if dependants is None else dependants
            waiting += dependants.get(thread_id, ())
        # An imported copy names children that are not here, but whose copies are.
        absent = [
            e.child for e in found.events if isinstance(e, events.ChildStarted) and e.child not in every
        ]
        waiting += (copy for source in (thread_id, *absent) for copy in copies.pop(source, ()))
    for fork in forks:
        if fork.error and fork.id not in threads and any(_may_copy(fork, each) for each in threads.values()):
            skip(fork.id, fork.error)
    return Plan(threads, await owned_entries(store, "thread", threads))


def _desks(found: History) -> list[str]:
    """Return the threads under a conversation's hand-over cards, which copy it to make drafts."""
    if found.error or not found.events:
        return []
    thread = found.thread
    keys = [key for key, state in thread.approvals.requests.items() if state.request.kind == "handover"]
    cards = (each for each in thread.outbox.values() if each.content in keys and ":" in each.ref)
    return [f"{each.place.adapter}:{each.ref}" for each in cards]


def _may_copy(fork: History, original: History) -> bool:
    return not (fork.first and original.first) or fork.first == original.first


async def _dependants(store: Store, thread_ids: Iterable[str]) -> dict[str, list[str]]:
    """Find each thread's children and twin from their own logs, since an unreadable log may not name them."""
    found: dict[str, list[str]] = {}
    for thread_id in thread_ids:
        other = None
        with suppress(events.UnreadableEvent):
            other = History(thread_id, await store.read(thread_id, limit=1))
        if other is None or isinstance(other.first, events.Triggered):
            with skippable(thread_id):
                other = await salvaged(store, thread_id)
        if other and not other.is_fork:
            for owner in [other.first.parent] if isinstance(other.first, events.Delegated) else other.twins:
                found.setdefault(owner, []).append(thread_id)
    return found


async def forget(runtime: Runtime, plan: Plan, progress: Progress, *, by: Person, via: str) -> None:
    """Carry out a plan. A thread goes after all that is found through it, so a repeat can finish the job."""
    store, sealer = runtime.store, Sealer(runtime)
    for each in plan.threads.values():
        if not each.error and await store.length(each.id) != len(each.events):
            raise Illegal(f"{each.id} has been written to since, so nothing was erased: run this again.")
        if not each.error and (owed := undo.owed(each.thread)):
            raise Illegal(
                f"{each.id} has yet to undo {owed[0].proposal.name}, so nothing was erased: "
                "press Undo on its card, or wait until that has run."
            )
        if not each.error and (jobs := [c for c in each.thread.calls.jobs if not c.is_unwanted]):
            raise Illegal(
                f"{jobs[0].proposal.name} is still working on a task of {each.id}, so nothing was erased: "
                "cancel that thread, and run this again."
            )
    await sealer.allow_erasure(list(plan.threads), "forget")
    what = f"{len(plan.threads)} thread{'s' * (len(plan.threads) != 1)}{', of one person' * bool(plan.names)}"
    await operation_log.record(runtime, "forget", by, via, what)
    await sealer.seal_only([operation_log.LOG_ID])
    for name in plan.damaged:
        await raw(store).erase_damaged(name)
    for entry in plan.malformed:
        await entry.delete(store)
    if tokens := [entry for entry in plan.person_entries if entry.index is OAUTH_RECORDS]:
        from sayso.runtime.oauth.client import revoke  # The SDK takes about a second to import.

        await revoke(store, tokens)
    await erase_entries(store, plan.person_entries, plan.names)
    erased = set[str]()
    try:
        for each in reversed(plan.threads.values()):
            if not await erase(store, each, expect=None if each.error else len(each.events)):
                raise Illegal(
                    f"{each.id} is still at work, so not all is erased: cancel it, and run this again."
                )
            erased.add(each.id)
            progress(len(erased), len(plan.threads))
    finally:
        await erase_entries(store, plan.thread_entries, erased)


TOMBSTONE = timedelta(days=30)
"""Mail servers retry for some days, and Slack for less."""


async def erase(store: Store, history: History, *, expect: int | None) -> bool:
    """Erase one thread. Return False if its log has grown past `expect`, or a worker has it."""
    place = Place.of(history.id)
    for event in history.events:
        if isinstance(event, events.MessageReceived) and "message_id" in event.origin and not history.is_fork:
            # Once its links are gone, a reply that is delivered again would begin a thread of its own.
            key = received_key(event.author.id, event.origin["message_id"])
            own = replace(place, thread=key).id
            with suppress(Damaged):  # Then it is a thread, and `expect` would have refused too.
                await store.erase(own, expect=0, keep=TOMBSTONE, ids=[event.id])
    if is_erased := await store.erase(history.id, expect=expect, keep=TOMBSTONE):
        for index in (SEALED, CHECKPOINTS):  # These may be newer than the plan.
            await index.at(history.id).delete(store)
    return is_erased


async def owned_entries(store: Store, kind: OwnerKind, owner_ids: Collection[str]) -> list[Entry[Any]]:
    """Find the entries that these threads or people own. It scans each index whose values name an owner."""
    found: list[Entry[Any]] = []
    for index in _indexes_of(kind) if owner_ids else ():
        whole = _names_by_key(index, owner_ids)
        for name in whole:
            found += await _stored_texts(store, index, name)
        if without := index.owner.without:
            for name in await _names_in(store, index) - whole:
                for entry, text in (await _stored_texts(store, index, name)).items():
                    with skippable(name):
                        if without(value := entry.parse(text), owner_ids) != value:
                            found.append(entry)
    return found


async def erase_entries(store: Store, entries: Collection[Entry[Any]], owner_ids: Collection[str]) -> None:
    """Erase what these owners still have in the entries. What others have written there meanwhile stays."""
    whole = {index: _names_by_key(index, owner_ids) for index in {entry.index for entry in entries}}
    for entry in entries:
        if entry.name in whole[entry.index]:
            await entry.delete(store)
        elif without := entry.index.owner.without:
            await entry.update(store, partial(_remainder, without, owner_ids))


async def _stored_texts(store: Store, index: Index[Any], name: str) -> dict[Entry[Any], str]:
    """Read one of an index's shelves or shared values without parsing. What is unreadable is skipped."""
    if isinstance(index, ShelfIndex):
        return {Entry(index, name, key): text for key, text in (await raw(store).shelf(name)).items()}
    with skippable(name):
        if (text := await raw(store).get(name)) is not None:
            return {Entry(index, name): text}
    return {}


def _remainder(without: Callable[..., Any], owner_ids: Collection[str], value: Any) -> Any:
    return None if value is None else without(value, owner_ids)


def _indexes_of(kind: OwnerKind) -> list[Index[Any]]:
    # A thread's own shelf needs no search, since the store erases it together with the log.
    return [index for index in INDEXES if index.owner.kind == kind and not isinstance(index, ThreadIndex)]


def _names_by_key(index: Index[Any], owner_ids: Collection[str]) -> set[str]:
    """Return the names of an index's shelves or shared values that belong whole to these owners."""
    key = index.owner.key
    return {index.prefix + key.format(owner_id) for owner_id in owner_ids} if key else set()


async def _names_in(store: Store, index: Index[Any]) -> set[str]:
    scan = raw(store).shelves if isinstance(index, ShelfIndex) else raw(store).keys
    return {name for name in await scan(index.prefix) if index_of(type(index), name) is index}
