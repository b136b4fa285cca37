"""Work out all that is to go with a thread or a person, and then erase it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from sayso.adapters.records.erasing import Entry, erase, index_entries, unindex
from sayso.adapters.records.history import History, Progress, history, lineage, parent_of, rows
from sayso.core import labels, memory
from sayso.core.addresses import normalised
from sayso.core.events import Admitted, ApprovalAsked, ChildStarted, Delegated, MessageReceived
from sayso.core.people import Person
from sayso.runtime.forking import fork_id
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import Store
from sayso.store.reading import memories


@dataclass
class Plan:
    threads: dict[str, History]
    """Each before its children and forks."""
    index: list[Entry]
    memories: list[tuple[str, str]] = field(default_factory=list)
    """Each a shelf and a key."""
    marks: list[str] = field(default_factory=list)
    """Shared values that are about the person."""
    kept: list[str] = field(default_factory=list)
    """Other people's threads, where the person only voted or gave feedback."""


async def plan_for_thread(store: Store, thread_id: str) -> Plan:
    found = await history(store, thread_id)
    if found.events and (parent := await parent_of(store, found.thread)):
        raise Illegal(f"That thread did a task for {parent}, which holds its words too: forget that one.")
    plan = await _plan(store, [thread_id])
    if not plan.threads:
        raise LookupError(f"There is no thread {thread_id}.")
    return plan


async def plan_for_person(runtime: Runtime, name: str) -> Plan:
    """`name` is an id or an address. A channel's word that the two are one person is followed."""
    store, names = runtime.store, [normalised(name)]
    # A thread gets its labels from a worker, which may not have come to it yet.
    soon = runtime.now() + timedelta(seconds=runtime.limits.lease)
    unlabelled = [thread_id for thread_id, _ in await store.due(soon, limit=2**31 - 1)]
    found = {thread_id: await history(store, thread_id) for thread_id in unlabelled}
    involved: dict[str, None] = {}
    for known in names:
        async for thread_id, _ in rows(partial(store.labelled, labels.involving(known))):
            involved[thread_id], found[thread_id] = None, await history(store, thread_id)
        people = (e.person for each in found.values() for e in each.events if isinstance(e, Admitted))
        names += {other for person in people if known in person.names for other in person.names} - set(names)

    theirs = [each for each in found.values() if any(p.names & set(names) for p in _writers(each))]
    plan = await _plan(store, [await _root(store, each) for each in theirs])
    plan.kept = [thread_id for thread_id in involved if thread_id not in plan.threads]
    plan.marks = [key for known in names if await store.get(key := f"slack:home:{known}")]
    for shelf in await store.shelves(memory.PREFIX):
        entries = await memories(store, shelf)
        plan.memories += [(shelf, entry.id) for entry in entries if entry.source.person.names & set(names)]
    return plan


def _writers(found: History) -> Iterator[Person]:
    for event in found.events:
        if isinstance(event, MessageReceived | ApprovalAsked):
            yield event.author
        elif isinstance(event, Admitted):
            yield from (remark.author for remark in event.earlier if remark.author)
        elif isinstance(event, Delegated):
            yield from event.askers


async def _root(store: Store, found: History) -> str:
    while parent := await parent_of(store, found.thread):
        found = await history(store, parent)
    return found.id


async def _plan(store: Store, roots: Iterable[str]) -> Plan:
    copies: dict[str, list[str]] = {}
    for thread_id in await store.every_thread():
        if thread_id.startswith(fork_id("")):
            for forked in (await history(store, thread_id)).forks:
                copies.setdefault(forked.of, []).append(thread_id)
    threads, waiting = dict[str, History](), list(dict.fromkeys(roots))
    for thread_id in waiting:
        family = {each.id: each for each in await lineage(store, thread_id)}
        threads |= family
        # An imported copy names children that are not here, but whose copies are.
        named = [e.child for each in family.values() for e in each.events if isinstance(e, ChildStarted)]
        sources = [thread_id, *family, *[child for child in named if not await store.length(child)]]
        waiting += {each.twin for each in family.values() if each.twin} - {*waiting}
        waiting += {copy for source in sources for copy in copies.pop(source, ())}
    return Plan(threads, await index_entries(store, threads))


async def forget(store: Store, plan: Plan, progress: Progress) -> None:
    """A thread goes after all that is found through it, so that a repeat can finish what was interrupted."""
    for each in plan.threads.values():
        if await store.length(each.id) != len(each.events):
            raise Illegal(f"{each.id} has been written to since, so nothing was erased: run this again.")
    for shelf, key in plan.memories:
        await store.shelve(shelf, key, None)
    for key in plan.marks:
        await store.put(key, None)
    erased = set[str]()
    try:
        for each in reversed(plan.threads.values()):
            if not await erase(store, each, expect=len(each.events)):
                raise Illegal(
                    f"{each.id} is still at work, so not all is erased: cancel it, and run this again."
                )
            erased.add(each.id)
            progress(len(erased), len(plan.threads))
    finally:
        await unindex(store, plan.index, erased)
