"""The built-in tools that remember, recall and forget. Repeating one after a crash changes nothing."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from sayso.core.context import memory
from sayso.core.context.memory import Kind, Memory, Scope, Source
from sayso.core.events import Event
from sayso.runtime.built_ins.desk import BuiltInContext
from sayso.store.reading import memories
from sayso.tools.context import ToolError

_ENTRIES_ON_A_SHELF = 500
_RECALLED_AT_ONCE = 15


async def remember(
    ctx: BuiltInContext,
    text: Annotated[str, Field(min_length=1, max_length=1000)],
    kind: Kind = "fact",
    scope: Scope = "person",
) -> Event:
    thread, person = ctx.thread, ctx.call.requester
    shelf = memory.shelves(thread, ctx.call).get(scope)
    if shelf is None:
        raise ToolError(ctx.render("memory", what="outsider" if memory.has_outsiders(thread) else "several"))
    entry = Memory(
        id=f"m{ctx.key[:8]}",
        kind=kind,
        scope=scope,
        text=text,
        source=Source(thread=thread.id, person=person),
        at=ctx.now,
        confined_to=memory.confinement(thread),
    )
    if len((await ctx.store.shelf(shelf)).keys() - {entry.id}) >= _ENTRIES_ON_A_SHELF:
        raise ToolError(ctx.render("memory", what="full", limit=_ENTRIES_ON_A_SHELF))
    await ctx.store.shelve(shelf, entry.id, entry.model_dump_json())
    return ctx.told(ctx.render("memory", what="remembered", entry=entry), (entry.id,))


async def recall(ctx: BuiltInContext, query: str = "", offset: NonNegativeInt = 0) -> Event:
    kept = [entry for _, entry in await _within_reach(ctx)]
    visible = memory.best_first((entry for entry in kept if memory.is_visible(entry, ctx.thread)), query)
    page = visible[offset : offset + _RECALLED_AT_ONCE]
    hidden = sum(entry.scope == "person" and not memory.is_visible(entry, ctx.thread) for entry in kept)
    told = ctx.render(
        "memory",
        what="recalled",
        entries=page,
        more=len(visible[offset + _RECALLED_AT_ONCE :]),
        elsewhere=0 if query or memory.has_outsiders(ctx.thread) else hidden,
    )
    return ctx.told(told, tuple(entry.id for entry in page))


async def forget(ctx: BuiltInContext, id: str) -> Event:
    thread = ctx.thread
    if not memory.shelves(thread, ctx.call):
        raise ToolError(ctx.render("memory", what="outsider"))

    def is_meant(entry: Memory) -> bool:
        # Anyone can claim an outsider's address, so they reach only what they could also list.
        if id == "all" and entry.scope == "person":
            return memory.is_visible(entry, thread) or not memory.has_outsiders(thread)
        return entry.id == id and memory.is_visible(entry, thread)

    meant = [(shelf, entry) for shelf, entry in await _within_reach(ctx) if is_meant(entry)]
    for shelf, entry in meant:
        await ctx.store.shelve(shelf, entry.id, None)
    return ctx.told(ctx.render("memory", what="forgotten", count=len(meant)), tuple(e.id for _, e in meant))


async def _within_reach(ctx: BuiltInContext) -> list[tuple[str, Memory]]:
    shelves = memory.shelves(ctx.thread, ctx.call).values()
    return [(shelf, entry) for shelf in shelves for entry in await memories(ctx.store, shelf)]
