"""`sayso threads`: look at the logs and steer them, on either store, while the bot runs."""

import json
import re
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sayso.adapters.app.loading import load_app
from sayso.adapters.app.stores import STORE_VARIABLES, cipher_of
from sayso.adapters.cli.bootstrap import command_line, configure, failing_if_partial, run_on_store
from sayso.adapters.cli.options import After, AsJson, Limit, Since, ThreadId, Until
from sayso.adapters.cli.output import counted, print_json, print_more, print_table, print_text, progress
from sayso.core.events import Event, ModelStarted
from sayso.core.next_steps import next_steps
from sayso.core.reduce import fold
from sayso.core.snapshot import Snapshot
from sayso.core.steps import name_of
from sayso.core.text import printable, well_formed
from sayso.core.thread import Thread
from sayso.errors import SetupError
from sayso.records import erasure, listing
from sayso.records.history import History, Period, history
from sayso.records.signed.sealing import Sealer
from sayso.records.timeline import Change, changes, describe
from sayso.runtime import operation_log, operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.request_builder import rebuild
from sayso.runtime.runtime import Runtime
from sayso.store.seals import OperationKind

_HELD = "held"
_STATUSES = ", ".join([*listing.STATUSES, _HELD])
_IMPORT_RESULTS = {
    "imported": "imported",
    "already_here": "here already",
    "erased_here": "left out, for it was lately erased here",
    "differs": "left out, for this store has another log under its id",
}
_OUT_OF_REACH = (
    "messages and cards in Slack, and mail in any mailbox",
    "what the model's provider and your tools have kept",
    "exports, archives, backups and process logs; Redis's or Postgres's own files until it rewrites them",
    "what other threads have quoted, recalled or been told",
    "an operator's name and reasons, in the record of what they did (`sayso audit --operations`)",
)
_MEMORIES = "memories that were made in it, which go with --person"
_ONLY_VOTED = "It keeps these, where they only voted or gave feedback. Forget one by its id:"
_PARENT = (
    "It keeps this thread's parent, which holds its task and its result. If that still waits, forget it too:"
)

app = typer.Typer(help="Look at threads, and steer them.", no_args_is_help=True)


@app.command("list")
def list_threads(
    status: Annotated[str | None, typer.Option(help=f"One of: {_STATUSES}.")] = None,
    person: Annotated[
        str, typer.Option(help="The id, address or whole name of someone who asked, wrote or voted.")
    ] = "",
    tool: Annotated[str, typer.Option(help="A tool that was called.")] = "",
    since: Since = None,
    until: Until = None,
    words: Annotated[str, typer.Option(help="Words that were said. It reads the logs, newest first.")] = "",
    limit: Limit = 50,
    after: After = None,
    as_json: AsJson = False,
) -> None:
    """List threads, the most recently active first. With --until, those that went on later come last.

    Filters by status, person and tool miss a thread that no worker has seen yet. --tool matches a call even
    if it never ran. --words needs all the words, ignores case and accents, and takes part of a word or a
    "quoted phrase". In JSON, each row has a `cursor`.
    """
    if status and status not in (*listing.STATUSES, _HELD):
        raise SetupError(f"No thread can have that status: give one of {_STATUSES}.")
    texts = {"status": status or "", "person": person, "tool": tool, "words": words}
    wanted = listing.Filter(
        period=Period(since, until), **{name: well_formed(text).strip() for name, text in texts.items()}
    )
    page = run_on_store(partial(_find, wanted=wanted, limit=limit, after=after))
    if page.incomplete:
        typer.echo("Some may be missing until the running bot has labelled the older threads.", err=True)
    found = list(map(_list_row, page.entries))
    if as_json:
        print_json(found)
    elif not found and (after or wanted != listing.Filter()):
        print("No such threads.")
    elif not found:
        print(f"No threads in this store. {STORE_VARIABLES} chooses another.")
    else:
        print_table(
            [
                (
                    row["id"],
                    _HELD if row["held"] else row["status"],
                    (row["updated"] or "")[:16],
                    row["title"][:60] + (" (a child waits for a person)" if row["child_waits"] else ""),
                    row.get("snippet", ""),
                )
                for row in found
            ]
        )
        print_more(page)


async def _find(runtime: Runtime, wanted: listing.Filter, limit: int, after: str | None) -> listing.Page:
    """Fill a page. Unlike the console, a command can search for as long as that takes."""
    page = await listing.filtered(runtime.store, wanted, limit=limit, after=after)
    while page.next and (room := limit - len(page.entries)):
        more = await listing.filtered(runtime.store, wanted, limit=room, after=page.next)
        page = replace(page, entries=page.entries + more.entries, next=more.next)
    return page


def _list_row(entry: listing.Entry) -> dict[str, Any]:
    row = _summary(entry.thread or fold(entry.id, ())) | {"cursor": entry.cursor}
    row |= {"snippet": "".join(entry.snippet)} if entry.snippet else {}
    return row if entry.thread else row | {"status": "unreadable"}


def _summary(thread: Thread) -> dict[str, Any]:
    snapshot = Snapshot.of(thread)
    return {
        "id": thread.id,
        "status": thread.status,
        "held": thread.is_held,
        "updated": thread.at.isoformat(timespec="seconds") if thread.at else None,
        "goal": snapshot.goal,
        "steps": thread.runs.spend.steps,
        "tokens": thread.runs.spend.tokens,
        "usd": round(thread.runs.spend.usd, 6),
        "title": snapshot.title,
        "own_spend": snapshot.own_spend,
        "child_waits": any(call.awaiting for call in thread.calls.open),
    }


@app.command()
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
    settings = configure()
    found = run_on_store(partial(_history, thread_id=thread_id), settings)
    if step is not None:
        request = partial(_model_request, found=found, step=step, app=app or settings.app)
        print(run_on_store(request, settings).decode())
    elif diff is not None:
        _print_diff(found, diff, as_json)
    elif as_json:
        print_json({**_summary(found.thread), "events": found.events})
    elif markdown:
        _print_markdown(found)
    else:
        print_text("", f"{found.id}  {_totals(found.thread)}")
        for event in found.events:
            _print_event(event, found.thread)


@app.command()
def replay(
    thread_id: ThreadId,
    to: Annotated[int | None, typer.Option(min=1, help="Stop after this event.")] = None,
    as_json: AsJson = False,
) -> None:
    """Step through a log: each event, what it changed, and what was then due. Nothing runs or is sent."""
    found = run_on_store(partial(_history, thread_id=thread_id))
    steps = [
        (m.event, changes(m.before, m.after), list(map(name_of, next_steps(m.after, m.event.at))))
        for m in History(found.id, found.events[:to]).moments()
    ]
    if as_json:
        print_json([{"event": event, "changes": changed, "next": due} for event, changed, due in steps])
        return
    for event, changed, due in steps:
        _print_event(event, found.thread)
        for line in [*map(_format_change, changed), *([f"next: {', '.join(due)}"] if due else [])]:
            print_text(" " * 8, line)


async def _history(runtime: Runtime, thread_id: str) -> History:
    found = await history(runtime.store, thread_id)
    if not found.events:
        raise LookupError(f"There is no thread {thread_id}: take an id from `sayso threads list`.")
    return found


async def _model_request(runtime: Runtime, found: History, step: int, app: str | None) -> bytes:
    """Rebuild the body of a model request. The app is loaded only if its transcript function is needed."""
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
    spend = thread.runs.own_spend
    status = _HELD if thread.is_held else thread.status
    apart = ", apart from its children" if any(call.child for call in thread.calls.by_id.values()) else ""
    return f"{status}  {counted(spend.steps, 'model call')}, {spend.tokens:,} tokens, ${spend.usd:.4f}{apart}"


def _print_event(event: Event, thread: Thread) -> None:
    print_text(f"{event.seq:4}  {event.at:%Y-%m-%d %H:%M:%S}  {event.type:16}  ", describe(event, thread))


def _format_change(change: Change) -> str:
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
    for line in [*map(_format_change, changed)] or ["Nothing changed."]:
        print_text("", line)


def _print_markdown(found: History) -> None:
    print(f"# Thread {_escape_markdown(found.id)}\n\n{_totals(found.thread).replace('  ', ': ')}\n")
    print("| # | Time (UTC) | Event | |\n|---|---|---|---|")
    for event in found.events:
        text = _escape_markdown(describe(event, found.thread))
        print(f"| {event.seq} | {event.at:%Y-%m-%d %H:%M:%S} | `{event.type}` | {text} |")


def _escape_markdown(text: str) -> str:
    """Escape text so that it makes no link, image or tag, and cannot leave its table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text)).replace("\n", "<br>")


@app.command()
def reply(thread_id: ThreadId, text: Annotated[str, typer.Argument(help="What to tell the agent.")]) -> None:
    """Write to the agent as the administrator. It answers in the thread's own channel.

    A child thread takes no messages, so write to its parent.
    """
    if not text.strip():
        raise SetupError("The message is empty: give some text.")
    run_on_store(lambda runtime: operations.tell(runtime, thread_id, ADMIN, well_formed(text)))
    print("The message is in the log.")


@app.command()
def pause(thread_id: ThreadId, reason: Annotated[str, typer.Option(help="Why, for the log.")] = "") -> None:
    """Start no further model call or tool until the thread is resumed.

    This covers its children. Votes still count, and requests still expire.
    """
    run_on_store(
        lambda runtime: operations.pause(runtime, thread_id, ADMIN, well_formed(reason), via=command_line())
    )
    print("Paused. An action in flight will still finish.")


@app.command()
def resume(thread_id: ThreadId) -> None:
    """Let a paused thread go on."""
    run_on_store(lambda runtime: operations.resume(runtime, thread_id, ADMIN, via=command_line()))
    print("Resumed.")


@app.command()
def cancel(thread_id: ThreadId) -> None:
    """Stop the run, and withdraw its requests.

    This also ends a pause.
    """
    run_on_store(lambda runtime: operations.cancel(runtime, thread_id, ADMIN, via=command_line()))
    print("The stop is in the log. An action in flight will still finish.")


@app.command()
def hand_over(
    thread_id: ThreadId, note: Annotated[str, typer.Option(help="What the staff should know.")] = ""
) -> None:
    """Give the conversation to its agent's `hand_to`."""
    run_on_store(lambda runtime: operations.hand_over(runtime, thread_id, ADMIN, well_formed(note)))
    print("That is in the log. Once staff have been found, `sayso requests list` shows the hand-over.")


@app.command()
def fork(
    thread_id: ThreadId,
    at: Annotated[int | None, typer.Option(min=1, help="Copy only up to this event.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a copy that is paused and detached from its channel, and print its id.

    The copy has no open requests, unfinished calls, standing approvals or children. A pipeline's own thread
    cannot go on as a fork, so fork its caller.
    """
    copy = run_on_store(lambda runtime: operations.fork(runtime, thread_id, ADMIN, at=at, via=command_line()))
    if as_json:
        print_json({"id": copy})
    else:
        print(copy)


@app.command()
@failing_if_partial()
def export(
    file: Annotated[Path, typer.Argument(help="The file to make, such as sayso.jsonl.gz.")],
    threads: Annotated[
        list[str] | None,
        typer.Argument(help="Only these threads and their children.", show_default="everything"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write threads to a compressed file. With SAYSO_ENCRYPTION_KEY it is encrypted."""
    from sayso.records import exports
    from sayso.records.exports import writing

    settings = configure()
    if file.exists():
        raise SetupError(f"{file} exists: give another name, or remove it.")

    async def write_all(runtime: Runtime) -> Counter[str]:
        store, written = runtime.store, Counter[str]()
        with progress("Exporting") as advance, writing(file, cipher_of(settings)) as write:
            items = exports.export_threads(store, threads) if threads else exports.export_all(store, advance)
            async for item in items:
                write(item)
                written[item.kind] += 1
            if not written:
                raise SetupError(f"This store is empty: {STORE_VARIABLES} chooses another.")
        await _record(runtime, "export", counted(written["thread"], "thread"))
        return written

    written = run_on_store(write_all, settings)
    if as_json:
        print_json({"threads": written["thread"], "shelves": written["shelf"], "values": written["value"]})
    else:
        care = "It is encrypted." if settings.encryption_key else "It is not encrypted, and can hold secrets."
        print(f"Wrote {counted(written['thread'], 'thread')} to {file}. {care}")


async def _record(runtime: Runtime, action: OperationKind, detail: str) -> None:
    await operation_log.record(runtime, action, ADMIN, command_line(), detail)
    await Sealer(runtime).seal_only([operation_log.LOG_ID])


@app.command("import")
@failing_if_partial()
def import_(
    file: Annotated[Path, typer.Argument(help="An export, or a file from SAYSO_ARCHIVE.")],
    move: Annotated[
        bool, typer.Option("--move", help="The old bot has stopped for good: let its threads go on here.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Read threads from a file. Without --move, each arrives as a paused fork. It is safe to repeat.

    It reads the whole file before it writes, and never overwrites. It skips a thread that was erased here,
    and fails at the end if the store holds other events under an imported id.

    --move keeps ids, requests and timers, and adds up the daily spend again. It copies memory and indexes,
    unless the store has its own. Tombstones and rate counters are left out.
    """
    from sayso.records import exports
    from sayso.records.exports import ExportFile

    settings, bring = configure(), exports.move_in if move else exports.copy_in
    source = ExportFile(file, cipher_of(settings))
    with progress("Checking") as advance:
        source.check(advance)

    async def bring_all(runtime: Runtime) -> list[exports.ImportResult]:
        with progress("Importing") as advance:
            arrivals = await bring(runtime, source, advance)
        if count := sum(arrival.result == "imported" for arrival in arrivals):
            await _record(runtime, "import", counted(count, "thread") + ("" if move else ", as forks"))
        return arrivals

    arrivals = run_on_store(bring_all, settings, creating=True)
    results = Counter(arrival.result for arrival in arrivals)
    if as_json:
        print_json(arrivals)
    else:
        notable = [each for each in arrivals if not move or each.result in ("erased_here", "differs")]
        print_table(
            [(each.source, "" if move else f"-> {each.id}", _IMPORT_RESULTS[each.result]) for each in notable]
        )
        how, repeats = "" if move else " as paused forks", results["already_here"]
        print(f"Imported {counted(results['imported'], 'thread')}{how}; here already: {repeats:,}.")
    if results["differs"]:
        raise SetupError(
            f"This store has other events for {counted(results['differs'], 'thread')}, and has kept its own: "
            "import without --move to get the file's as forks."
        )


@app.command()
@failing_if_partial()
def forget(
    thread_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[THREAD]", help="The thread to erase, or the name of a damaged shelf or value."
        ),
    ] = None,
    person: Annotated[
        str | None, typer.Option(help="Erase this Slack user's or address's threads and memories instead.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a thread or a person for good. It says what will go, and asks first.

    It needs --yes away from a terminal, and SAYSO_AUDIT_KEY if the record is signed. A Slack id and an
    address are one person if any log links them. --person erases an unreadable thread only if what is left
    shows a message of theirs. An unreadable child is erased without its parent, so cancel the parent.
    """
    if bool(thread_id) == bool(person):
        raise SetupError("Say what to forget: give either a thread's id or --person.")
    settings = configure()
    if person:
        plan = run_on_store(lambda runtime: erasure.plan_for_person(runtime, person), settings)
    else:
        plan = run_on_store(lambda runtime: erasure.plan_for_thread(runtime.store, thread_id or ""), settings)
    if plan.is_empty:
        raise SetupError(
            "This store holds nothing of that person: give their Slack user id or their address."
        )
    out_of_reach = _OUT_OF_REACH if person else (*_OUT_OF_REACH, _MEMORIES)

    if not as_json:
        _print_plan(plan, out_of_reach, _ONLY_VOTED if person else _PARENT)
    agreed = yes or (not as_json and sys.stdin.isatty() and typer.confirm("Erase? It cannot be undone."))
    if agreed:
        with progress("Erasing") as advance:
            run_on_store(
                lambda runtime: erasure.forget(runtime, plan, advance, by=ADMIN, via=command_line()), settings
            )
    if as_json:
        counts = {"memories": len(plan.memories), "index_entries": _count_entries(plan)}
        threads = {"threads": list(plan.threads), "kept": plan.kept}
        print_json({"erased": agreed, **threads, **counts, "out_of_reach": out_of_reach})
    elif agreed:
        print("Erased.")
    if not agreed:
        raise SetupError("Nothing was erased. --yes erases without asking.")


def _count_entries(plan: erasure.Plan) -> int:
    return len(plan.entries - plan.memories) + sum(map(len, plan.damaged.values()))


def _print_plan(plan: erasure.Plan, out_of_reach: tuple[str, ...], why_kept: str) -> None:
    entries = counted(_count_entries(plan), "index entry", "index entries")
    memories = counted(len(plan.memories), "memory", "memories")
    print(f"This erases {counted(len(plan.threads), 'thread')}, {memories} and {entries}.")
    damaged = [("", name, "unreadable", "only what is damaged in it") for name in plan.damaged]
    print_table([*map(_plan_row, plan.threads.values()), *damaged])
    if plan.kept:
        print(why_kept)
        print_table([("", thread_id) for thread_id in plan.kept])
    print("It cannot reach:", *out_of_reach, sep="\n  ")


def _plan_row(found: History) -> tuple[str, ...]:
    if found.error:
        return "", found.id, "unreadable", str(found.error)
    return "", found.id, found.thread.status, found.thread.title[:60]
