"""Load what the rules on untrusted text need: a conversation's other logs, and the app's declarations."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sayso.core.calls.state import Call
from sayso.core.events import Remark
from sayso.core.provenance.sources import Declarations, Source
from sayso.core.provenance.trust import Provenance
from sayso.core.record import replace
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime
from sayso.store.damage import Damaged
from sayso.store.threads import recent, relatives
from sayso.tools.tool import Tool


def provenance(runtime: Runtime, thread: Thread, others: Iterable[Thread]) -> Provenance:
    def tool_of(call: Call) -> Tool[..., Any] | None:
        return runtime.agent(call.agent).tools.get(call.proposal.name)

    return Provenance(thread, others, Declarations(tool_of, runtime.bot.has_untrusted))


async def readable_relatives(runtime: Runtime, thread: Thread) -> list[Thread] | None:
    """Return the other threads of a conversation, or None if one of their logs is damaged."""
    with suppress(Damaged):
        return await runtime.retry_store(partial(relatives, runtime.store, thread))
    return None


async def marks(runtime: Runtime, thread: Thread) -> list[Source]:
    """Return all the untrusted text that a thread's model has been able to read."""
    others = await readable_relatives(runtime, thread) or ()
    return list(provenance(runtime, thread, others).marks(thread.seq))


async def with_marks(runtime: Runtime, remarks: Sequence[Remark]) -> tuple[Remark, ...]:
    """Mark the answers from earlier threads that had read untrusted text.

    Each new thread of a DM is shown the last few, so one mark would be handed on for ever. Once the thread
    that read the text is no longer among them, the answers that it may have steered are left out instead.
    """
    found: dict[str, list[Source]] = {}
    for thread_id in {remark.thread for remark in remarks if remark.thread and runtime.bot.has_untrusted}:
        thread = await runtime.retry_store(partial(recent, runtime.store, thread_id))
        found[thread_id] = await marks(runtime, thread)
    is_fresh = any(not source.is_echo for sources in found.values() for source in sources)
    kept = (remark for remark in remarks if is_fresh or not found.get(remark.thread))
    return tuple(replace(remark, thread="", untrusted=bool(found.get(remark.thread))) for remark in kept)
