"""Let a few runs stand for thousands, so that threads are summarised, pruned and cached among the faults."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from sayso.core import pruning
from sayso.core.reduce import fold
from sayso.records import paging
from sayso.records.history import History
from sayso.records.reports import actions, audit, figures
from sayso.records.reports.report import Filter, rows_of
from sayso.runtime import journal
from sayso.store import checkpoints, threads
from tests.support.states import plain


@contextmanager
def small_thresholds(world, limits):
    world.cached, load = [], checkpoints.load

    async def noted(store, thread_id):
        if thread := await load(store, thread_id):
            world.cached.append(thread)
        return thread

    async def at_once(work, *arguments):  # A real thread would make the seed's run vary.
        return work(*arguments)

    changes = [(checkpoints, "load", noted), (checkpoints, "asyncio", mock.Mock(to_thread=at_once))]
    if world.is_long:
        changes += [(limits, "context_runs", 1), (threads, "PAGE", 16), (journal, "PAGE", 16)]
        changes += [(pruning, "_MOST_PAST", 1), (pruning, "_PAST_KEPT", 1), (pruning, "_LATEST_KEPT", 1)]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        yield


def cached_as_folded(world):
    for thread in {(thread.id, thread.seq): thread for thread in world.cached}.values():
        if plain(thread) != plain(fold(thread.id, world.logs[thread.id][: thread.seq], prunes=True)):
            yield f"the checkpoint of {thread.id} at {thread.seq} differs from a fold of its log"


async def paged_as_whole(world):
    report = world.dice.choice([audit.decisions, actions.actions, figures.requests])
    with mock.patch.object(paging, "PAGE", 8), mock.patch.object(threads, "PAGE", 8):
        for name, log in world.logs.items():
            paged = [row async for row in rows_of(world.store, name, report, Filter(), bool)]
            if sorted(paged, key=repr) != sorted(report(History(name, log)), key=repr):
                yield f"a report of {name} differs when it is read by the page"
