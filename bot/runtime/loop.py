"""The loop: do whatever the core says is next, until it says nothing."""

import asyncio

from sayso.core.next_steps import next_steps, wake_at
from sayso.core.runs.state import StepKey
from sayso.runtime.journal import Journal
from sayso.runtime.steps import perform


async def drive(journal: Journal) -> None:
    """Work on a leased thread, and release it. Nothing here ever waits for a person."""
    running: dict[StepKey, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            thread, now = journal.thread, journal.runtime.now()
            running = {key: task for key, task in running.items() if not task.done()}
            wakes = [wake_at(thread, now)]
            for step in next_steps(thread, now) if journal.in_charge else ():
                if (later := journal.put_off_until(step)) and later > now:
                    wakes.append(later)
                elif step.key not in running:
                    running[step.key] = group.create_task(perform(journal, step))

            if running:
                await journal.wait()
                continue
            unfinished = thread.has_claims or not journal.in_charge
            wake = now if unfinished else min(filter(None, wakes), default=None)
            if await journal.release(wake, if_current=True):
                return
