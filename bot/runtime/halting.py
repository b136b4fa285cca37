"""Halt every side effect in the deployment, and lift the halt.

A halt is one stored value. A worker reads it before it claims a side effect, and again just before it calls
the tool. After a lift, each worker's sweep wakes the threads that were held, so no crash can strand one.
"""

import asyncio
import secrets
from functools import partial

from sayso.core import labels
from sayso.core.events import Halt, HaltLifted
from sayso.core.people import Person
from sayso.runtime import operation_log
from sayso.runtime.runtime import Runtime, log
from sayso.store import threads
from sayso.store.catalogue import HALT
from sayso.store.damage import Damaged, skippable
from sayso.tools.titles import one_line

SETTLE_SECONDS = 1.0
"""How long `halt` waits for the workers that read the value just before it was written."""
_MOST_LOOKS = 3
_REASON_CHARS = 500


async def current(runtime: Runtime) -> Halt | None:
    """Return the halt that is in force. A record that cannot be read counts as one."""
    try:
        return await HALT.at().get(runtime.store)
    except Damaged:
        why = "its record is damaged, and `sayso halt --lift` clears it"
        return Halt(id="damaged", by=Person(id="Someone"), reason=why, at=runtime.now())


async def last_look(runtime: Runtime) -> Halt | None:
    """Return the halt in force, by a read so recent that a `halt` which it has missed has not yet returned.

    A worker that stalled over its read looks again. That is bounded, or a slow store would stop all actions.
    """
    clock = asyncio.get_running_loop().time
    for _ in range(_MOST_LOOKS):
        began = clock()
        found = await runtime.retry_store(partial(current, runtime))
        if found or clock() - began < SETTLE_SECONDS / 2:
            break
    return found


async def halt(
    runtime: Runtime, by: Person, reason: str, *, via: str = "", settle: float = SETTLE_SECONDS
) -> Halt:
    """Halt all side effects, and return the halt in force. One that already was stays as it is."""
    if not (reason := one_line(runtime.inbound_text(reason), _REASON_CHARS)):
        raise ValueError("A halt needs a reason, which the people who wait are told.")
    new = Halt(id=secrets.token_hex(8), by=by, reason=reason, at=runtime.now())
    await HALT.at().update(runtime.store, lambda old: old or new)
    in_force = await current(runtime) or new
    if in_force == new:
        log.warning("%s has halted all actions: %s", by.label, reason)
        await operation_log.record(runtime, "halt", by, via, reason)
    await asyncio.sleep(settle)
    return in_force


async def lift(runtime: Runtime, by: Person, *, via: str = "") -> Halt | None:
    """Lift the halt and return it, or return None if there was none."""
    if lifted := await current(runtime):
        await HALT.at().delete(runtime.store)
        log.warning("%s has lifted the halt.", by.label)
        await operation_log.record(runtime, "lift", by, via)
    return lifted


async def wake_held(runtime: Runtime) -> bool:
    """Let held threads go on, unless a halt is in force. Return whether there were any."""
    found = await runtime.store.labelled(labels.HELD, limit=runtime.limits.concurrency)
    for thread_id, _ in found if found and not await current(runtime) else ():
        with skippable(thread_id):
            thread = await threads.recent(runtime.store, thread_id)
            if thread.is_held:  # If the log has grown meanwhile, the next sweep looks again.
                await runtime.receive(thread_id, HaltLifted(), expect=thread.seq)
    return bool(found)
