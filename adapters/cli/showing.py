"""`sayso threads show` and `replay`. They only read."""

import json
import re
from functools import partial
from typing import Annotated, Any

import typer

from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.operating import operate
from sayso.adapters.cli.options import AsJson, ThreadId
from sayso.adapters.cli.printing import counted, print_json, print_text
from sayso.adapters.cli.start import start
from sayso.core.events import Event, ModelStarted
from sayso.core.next_steps import next_steps
from sayso.core.reduce import fold
from sayso.core.snapshot import Snapshot
from sayso.core.text import printable
from sayso.core.thread import Thread
from sayso.errors import SetupError
from sayso.records.changes import Change, changes
from sayso.records.history import History, history
from sayso.records.timeline import describe
from sayso.runtime.request_builder import rebuild
from sayso.runtime.runtime import Runtime


def summary(thread: Thread) -> dict[str, Any]:
    return {
        "id": thread.id,
        "status": thread.status,
        "updated": thread.at.isoformat(timespec="seconds") if thread.at else None,
        "goal": Snapshot.of(thread).goal,
        "steps": thread.steps,
        "tokens": thread.tokens,
        "usd": round(thread.usd, 6),
    }


def show(
    thread_id: ThreadId,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    diff: Annotated[
        str | None, typer.Option(metavar="A:B", help="Print how the state changed from event A to event B.")
    ] = None,
    step: Annotated[
        int | None, typer.Option(help="Print the exact body of this model request, from 1.")
    ] = None,
    app: Annotated[
        str | None, typer.Option(help="With --step: the app, if it has a transcript function.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a thread's timeline."""
    if sum([markdown, diff is not None, step is not None]) > 1 or (markdown and as_json):
        raise SetupError("Those options ask for different things: give one of them.")
    settings = start()
    found = operate(partial(_read, thread_id=thread_id), settings)
    if step is not None:
        print(operate(lambda runtime: _request(runtime, found, step, app or settings.app), settings).decode())
    elif diff is not None:
        _print_diff(found, diff, as_json)
    elif as_json:
        print_json({**summary(found.thread), "events": found.events})
    elif markdown:
        _print_markdown(found)
    else:
        print_text("", f"{found.id}  {_totals(found.thread)}")
        for event in found.events:
            _print_event(event)


def replay(
    thread_id: ThreadId,
    to: Annotated[int | None, typer.Option(min=1, help="Stop after this event.")] = None,
    as_json: AsJson = False,
) -> None:
    """Step through a log: each event, what it changed, and what was then due. Nothing runs or is sent."""
    found = operate(partial(_read, thread_id=thread_id))
    steps = [
        (
            m.event,
            changes(m.before, m.after),
            [type(step).__name__ for step in next_steps(m.after, m.event.at)],
        )
        for m in History(found.id, found.events[:to]).moments()
    ]
    if as_json:
        print_json([{"event": event, "changes": changed, "next": due} for event, changed, due in steps])
        return
    for event, changed, due in steps:
        _print_event(event)
        for line in [*map(_change, changed), *([f"next: {', '.join(due)}"] if due else [])]:
            print_text(" " * 8, line)


async def _read(runtime: Runtime, thread_id: str) -> History:
    found = await history(runtime.store, thread_id)
    if not found.events:
        raise LookupError(f"There is no thread {thread_id}: take an id from `sayso threads list`.")
    return found


async def _request(runtime: Runtime, found: History, step: int, app: str | None) -> bytes:
    """The app is loaded only if the request cannot be built without it."""
    try:
        return await rebuild(runtime.store, found.id, step)
    except LookupError:
        # After a handoff, the agent that made this call is not the one that has the thread.
        agents = [moment.before.agent for moment in found.moments() if isinstance(moment.event, ModelStarted)]
        if app is None or not 1 <= step <= len(agents):
            raise
    bot = load_app(app)
    transcript = bot.agents.get(agents[step - 1], bot.agent).transcript
    return await rebuild(runtime.store, found.id, step, transcript if callable(transcript) else None)


def _totals(thread: Thread) -> str:
    return (
        f"{thread.status}  {counted(thread.steps, 'model call')}, {thread.tokens:,} tokens, ${thread.usd:.4f}"
    )


def _print_event(event: Event) -> None:
    print_text(f"{event.seq:4}  {event.at:%Y-%m-%d %H:%M:%S}  {event.type:16}  ", describe(event))


def _change(change: Change) -> str:
    before, after = (json.dumps(value, ensure_ascii=False) for value in (change.before, change.after))
    return f"{change.field}: {before} -> {after}"


def _print_diff(found: History, span: str, as_json: bool) -> None:
    last, points = len(found.events), re.fullmatch(r"([0-9]{0,9}):([0-9]{0,9})", span)
    ends = [int(points[1] or 0), int(points[2] or last)] if points else []
    if not ends or max(ends) > last:
        raise SetupError(f"--diff takes two event numbers from 0 to {last}: write it like 1:{last}.")
    changed = changes(fold(found.id, found.events[: ends[0]]), fold(found.id, found.events[: ends[1]]))
    if as_json:
        print_json(changed)
        return
    for line in [*map(_change, changed)] or ["Nothing changed."]:
        print_text("", line)


def _print_markdown(found: History) -> None:
    print(f"# Thread {_literal(found.id)}\n\n{_totals(found.thread).replace('  ', ': ')}\n")
    print("| # | Time (UTC) | Event | |\n|---|---|---|---|")
    for event in found.events:
        print(
            f"| {event.seq} | {event.at:%Y-%m-%d %H:%M:%S} | `{event.type}` | {_literal(describe(event))} |"
        )


def _literal(text: str) -> str:
    """Text that can make no link, image or tag, and cannot leave its cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text)).replace("\n", "<br>")
