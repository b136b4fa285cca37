"""Claim a call, run its tool, and record what came of it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sayso.core.events import Event, ToolFinished, ToolInDoubt, ToolPending, ToolStarted
from sayso.core.steps import RunTool
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.callbacks import new_callback
from sayso.runtime.steps.invocation import Invocation
from sayso.runtime.steps.results import succeeded
from sayso.tools.approval import duration
from sayso.tools.context import Pending, ToolError


async def start(invocation: Invocation, step: RunTool, *, granted: str) -> None:
    journal, tool, call_id = invocation.journal, invocation.tool, step.call.id
    runtime, token = journal.runtime, ""
    if tool.parameters.context_name:
        token, url = new_callback(runtime, journal.thread.id)
        context = replace(invocation.context, callback_url=url)
        invocation = replace(invocation, context=context, secrets=(*invocation.secrets, token))

    def claim(_: Thread) -> Sequence[Event]:
        return [
            ToolStarted(
                call=call_id,
                action=invocation.action,
                deadline=runtime.now() + timedelta(seconds=invocation.timeout),
                read_only=tool.read_only,
                recoverable=tool.idempotent or tool.reconcile is not None,
                granted=granted,
                callback=token and digest(token),
            )
        ]

    started = None if runtime.stopping else await journal.decide(step, claim)
    if not isinstance(started, ToolStarted):
        return
    if not tool.read_only:
        await journal.refresh()  # One last look, for nothing can take a side effect back.

    def is_current(thread: Thread) -> bool:
        call = thread.calls[call_id]
        return (
            call.phase == "running"
            and not call.abandoned
            and bool(call.attempt and call.attempt.id == started.id)
        )

    seconds = (started.deadline - runtime.now()).total_seconds()
    timed_out = ToolFinished(call=call_id, attempt=started.id, status="timeout")
    if seconds <= 0 or not is_current(journal.thread):
        # The worker stalled over its claim, and the thread has moved on.
        await journal.record(timed_out)
    elif tool.read_only:
        try:
            async with asyncio.timeout(seconds):
                outcome = await journal.only_while(is_current, _run(invocation, started))
        except TimeoutError:
            outcome = timed_out
        if runtime.now() - started.at > timedelta(seconds=runtime.limits.lease / 2):
            # It may have blocked this process past the lease. It would do so in each next worker too.
            await journal.refresh()
            if isinstance(outcome, ToolFinished) and not is_current(journal.thread):
                outcome = outcome.model_copy(update={"overtaken": True})
        await journal.record(outcome)
    else:
        await _see_through(invocation, started, seconds)


async def _see_through(invocation: Invocation, started: ToolStarted, seconds: float) -> None:
    """A side effect is never cancelled. It records its own outcome, however late."""
    journal = invocation.journal
    runtime, thread_id = journal.runtime, journal.thread.id

    async def act() -> None:
        await runtime.record(thread_id, await _run(invocation, started))
        runtime.hint(thread_id)

    effect = runtime.spawn(act())
    runtime.effects.add(effect)
    effect.add_done_callback(runtime.effects.discard)
    done, _ = await asyncio.wait([effect], timeout=seconds)
    if done:
        await journal.refresh()
    else:
        reason = f"it did not finish within {invocation.timeout:g} s, and may still be running"
        await journal.record(
            ToolInDoubt(call=started.call, attempt=started.id, reason=reason, still_running=True)
        )


async def _run(invocation: Invocation, started: ToolStarted) -> Event:
    call, attempt = started.call, started.id
    try:
        result = await invocation.run()
        read = await invocation.read(result.text) if isinstance(result, Pending) else result
    except ToolError as error:
        return ToolFinished(
            call=call, attempt=attempt, status="tool_error", text=invocation.excerpt(str(error))
        )
    except Exception as error:
        text = invocation.report(error, source="a call")
        if started.read_only:
            return ToolFinished(call=call, attempt=attempt, status="exception", text=text)
        return ToolInDoubt(call=call, attempt=attempt, reason=f"it raised {text}")
    if isinstance(result, Pending):
        until = invocation.journal.runtime.now() + duration(result.expires)
        text = invocation.excerpt(read.text, is_whole=read.is_whole)
        return ToolPending(call=call, attempt=attempt, text=text, until=until)
    return await succeeded(invocation, call, attempt, result)
