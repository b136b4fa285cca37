"""Execute a call that has passed review: claim it, run its tool, and record the outcome."""

import asyncio
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sayso.channels.protocol import ChannelError
from sayso.core.context.messages import Attachment
from sayso.core.events import (
    Event,
    Halt,
    Held,
    Status,
    ToolFinished,
    ToolInDoubt,
    ToolPending,
    ToolStarted,
    Unasked,
)
from sayso.core.steps import RunTool
from sayso.core.text import digest, well_formed
from sayso.core.thread import Thread
from sayso.runtime import halting, ledgers
from sayso.runtime.callbacks import new_callback
from sayso.runtime.ledgers import Charge
from sayso.runtime.steps import signing_in
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.store import files
from sayso.store.catalogue import PROXY_RESULTS, SECRETS
from sayso.tools.context import File, LazyFiles, Pending, ToolError
from sayso.tools.durations import duration
from sayso.tools.jobs import Report, Unreachable
from sayso.tools.results import Result, whole_result
from sayso.tools.secrecy import references_in
from sayso.tools.sign_in import SignInRequired

_ENDINGS: dict[str, Status] = {
    "done": "ok",
    "failed": "unfinished",
    "refused": "tool_error",
    "cancelled": "stopped",
}


async def execute(
    invocation: Invocation,
    step: RunTool,
    charges: Sequence[Charge],
    *,
    granted: str = "",
    unasked: Unasked = "",
) -> None:
    """Claim the call with `tool_started`, run its tool, and record the outcome.

    If another call has just taken the room in a limit, nothing is recorded, and the review comes round again.
    """
    journal, tool, call_id = invocation.journal, invocation.tool, step.call.id
    runtime, token = journal.runtime, ""
    if tool.context_name and not tool.follower:
        token, url = new_callback(runtime, journal.thread.id)
        context = replace(invocation.context, callback_url=url)
        invocation = replace(invocation, context=context, secrets=(*invocation.secrets, token))

    attempt, reserved = secrets.token_hex(8), tuple(charge.ledger for charge in charges)

    def claim(_: Thread) -> Sequence[Event]:
        return [
            ToolStarted(
                id=attempt,
                call=call_id,
                action=invocation.action,
                deadline=runtime.now() + timedelta(seconds=invocation.timeout),
                read_only=tool.read_only,
                recoverable=tool.idempotent or tool.reconcile is not None,
                granted=granted,
                callback=token and digest(token),
                reserved=reserved,
                untrusted=tool.untrusted,
                unasked=unasked,
                starts_job=tool.follower is not None,
            )
        ]

    if halt := await _halt(invocation, step):
        held = Held(halt=halt, call=call_id, action=invocation.action)
        await journal.decide(step, lambda _: [held])
        return
    if runtime.stopping or not await ledgers.reserve(runtime, charges, attempt):
        return
    started = await journal.decide(step, claim)
    if not isinstance(started, ToolStarted):
        await ledgers.release(runtime, reserved, attempt)
        return
    if not tool.read_only:
        await journal.refresh()  # One last look, for nothing can take a side effect back.
    if halt := await _halt(invocation, step):
        await ledgers.release(runtime, reserved, attempt)
        await journal.record(Held(halt=halt, call=call_id, action=invocation.action, attempt=attempt))
        return

    def is_current(thread: Thread) -> bool:
        call = thread.calls.attempted(call_id, started.id)
        return call is not None and call.phase == "running" and not call.abandoned

    seconds = (started.deadline - runtime.now()).total_seconds()
    timed_out = ToolFinished(call=call_id, attempt=started.id, status="timeout")
    if seconds <= 0 or not is_current(journal.thread):
        # The worker stalled over its claim, and the thread has moved on.
        await ledgers.release(runtime, reserved, attempt)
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
        await _run_side_effect(invocation, started, seconds)


async def _halt(invocation: Invocation, step: RunTool) -> Halt | None:
    """Return the halt that keeps this call from starting, if there is one."""
    if invocation.tool.read_only or step.call.cause == "timed":
        return None
    return await halting.last_look(invocation.journal.runtime)


async def _run_side_effect(invocation: Invocation, started: ToolStarted, seconds: float) -> None:
    """Run a side effect, and put it in doubt if it outlasts its timeout.

    It is never cancelled, and records its own outcome, however late.
    """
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
    """Run the tool, and return the event for what it returned or raised."""
    event, files = await _outcome(invocation, started), invocation.context.files
    if isinstance(event, ToolFinished) and isinstance(files, LazyFiles) and files.was_opened:
        # A file's words are nobody's own, even when a tool passes them on.
        return event.model_copy(update={"untrusted": invocation.journal.runtime.bot.has_untrusted})
    return event


async def _outcome(invocation: Invocation, started: ToolStarted) -> Event:
    call, attempt = started.call, started.id
    try:
        result = await invocation.run()
        read = await invocation.read(result.text) if isinstance(result, Pending) else result
    except ToolError as error:
        await _keep_whole(invocation, attempt, error)
        await ledgers.release(invocation.journal.runtime, started.reserved, attempt)
        if isinstance(error, SignInRequired) and invocation.tool.sign_in:
            with suppress(Refused, ChannelError):  # With no way to ask, it fails as any refused call does.
                waiting = invocation.journal.thread.calls.by_id[call]
                return await signing_in.ask(invocation, waiting, error.ticket, attempt=attempt)
        return ToolFinished(
            call=call, attempt=attempt, status="tool_error", text=invocation.excerpt(str(error))
        )
    except Unreachable as error:
        return ToolInDoubt(
            call=call, attempt=attempt, reason=f"it gave no usable answer ({str(error).rstrip('.')})"
        )
    except Exception as error:
        text = invocation.log_error(error, source="a call")
        if started.read_only:
            return ToolFinished(call=call, attempt=attempt, status="exception", text=text)
        return ToolInDoubt(call=call, attempt=attempt, reason=f"it raised {text}")
    if isinstance(result, Report):
        return await report_event(invocation, started, result)
    if isinstance(result, Pending):
        until = invocation.journal.runtime.now() + duration(result.expires)
        text = invocation.excerpt(read.text, is_whole=read.is_whole)
        return ToolPending(call=call, attempt=attempt, text=text, until=until)
    await _keep_whole(invocation, attempt, result.text)
    return await success_event(invocation, call, attempt, result)


async def report_event(invocation: Invocation, started: ToolStarted, report: Report) -> Event:
    """Return the event for a job's first report, or for its last."""
    runtime, tool, call, attempt = invocation.journal.runtime, invocation.tool, started.call, started.id
    assert tool.follower is not None
    if report.is_live:
        text, until = f"{tool.name} has the task. I will answer here.", runtime.now() + tool.follower.expires
        return ToolPending(
            call=call, attempt=attempt, text=text, until=until, job=report.job, context=report.context
        )
    if report.state == "lost":
        return ToolInDoubt(call=call, attempt=attempt, reason=report.text)
    if report.state == "refused":
        await ledgers.release(runtime, started.reserved, attempt)
    finished = await success_event(invocation, call, attempt, Result(report.text, files=report.files))
    return finished.model_copy(update={"status": _ENDINGS[report.state], "context": report.context})


async def _keep_whole(invocation: Invocation, attempt: str, returned: object) -> None:
    """Store an MCP result for the proxy to pass on, unless it is larger than a file may be."""
    runtime, thread = invocation.journal.runtime, invocation.journal.thread
    if thread.program and (whole := whole_result(returned, invocation.redact)):
        text = json.dumps(whole, ensure_ascii=False)
        if len(text) <= runtime.limits.file_bytes:
            await runtime.retry_store(partial(PROXY_RESULTS.at(thread.id, attempt).put, runtime.store, text))


async def success_event(invocation: Invocation, call: str, attempt: str, result: Result) -> ToolFinished:
    """Store the secrets and the files in a tool's result, and return the `tool_finished` event."""
    runtime, place_id = invocation.journal.runtime, invocation.journal.thread.place.id
    text = invocation.excerpt(result.text, is_whole=result.is_whole)
    for reference in filter(result.secrets.__contains__, references_in(text)):
        entry = SECRETS.at(place_id, reference)
        await runtime.retry_store(partial(entry.put, runtime.store, result.secrets[reference]))
    if not result.files:
        return ToolFinished(call=call, attempt=attempt, status="ok", text=text)
    kept = [await _store_file(invocation, file) for file in result.files]
    rest = [text] if text else []
    told = invocation.journal.agent.render("files", rest=rest, files=kept, limit=runtime.limits.file_bytes)
    sendable = tuple(file for file in kept if file.key)
    return ToolFinished(call=call, attempt=attempt, status="ok", text=told, files=sendable)


async def _store_file(invocation: Invocation, file: File) -> Attachment:
    """Store a file that a tool returned. One that is empty or too large keeps only its name."""
    runtime, content = invocation.journal.runtime, file.content
    name = " ".join(well_formed(str(file.name)).replace("\\", "/").rpartition("/")[2].split())[:200] or "file"
    content = content if isinstance(content, bytes) else str(content)
    if len(content) > runtime.limits.file_bytes:
        return Attachment(name=name)
    data = content if isinstance(content, bytes) else invocation.redact(content).encode()
    if not 0 < len(data) <= runtime.limits.file_bytes:
        return Attachment(name=name)
    return await runtime.retry_store(
        partial(files.keep, runtime.store, invocation.journal.thread.place.id, name, data)
    )
