"""`sayso audit`: print the record, verify it, or export it for an auditor."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, aclosing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from sayso.adapters.app.settings import Settings, decode_file
from sayso.adapters.app.stores import cipher_of, signer_of
from sayso.adapters.cli.bootstrap import command_line, configure, failing_if_partial, run_on_store
from sayso.adapters.cli.options import AsCsv, Since, Until
from sayso.adapters.cli.output import counted, print_json, print_text, progress
from sayso.errors import SetupError
from sayso.records.history import Period
from sayso.records.reports.report import Filter, Row, every_row, oldest_first
from sayso.records.reports.rows import csv_header, csv_row, json_row
from sayso.runtime import operation_log
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime
from sayso.store.cipher import Cipher
from sayso.store.protocol import Store

if TYPE_CHECKING:
    from sayso.records.signed.checkpoints import Checkpoint
    from sayso.records.signed.verifying import Verdict

T = TypeVar("T")
_PUBLIC_KEY = re.compile(r"\b[0-9a-f]{64}\b")
_MOST_PROBLEMS_SHOWN = 100


class AuditCommand(TyperCommand):
    """Lets `--public-key` stand without a value, which Typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = zip(args, [*args[1:], "--"], strict=False)
        bare = (
            f"{arg}=" if arg == "--public-key" and then.startswith("--") else arg for arg, then in following
        )
        return super().parse_args(ctx, list(bare))


@failing_if_partial()
def audit(
    since: Since = None,
    until: Until = None,
    actions: Annotated[
        bool, typer.Option("--actions", help="Print every side effect, and why it was allowed.")
    ] = False,
    tool: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only calls to this tool.")] = None,
    person: Annotated[
        list[str] | None,
        typer.Option(metavar="WHO", help="Only what this id or address asked for or decided."),
    ] = None,
    outcome: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Only with this outcome, such as ok or unknown.")
    ] = None,
    operations: Annotated[
        bool,
        typer.Option("--operations", help="Print who paused, cancelled, forked, halted, exported or forgot."),
    ] = False,
    as_csv: AsCsv = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON. Rows are JSON Lines anyway.")] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check that nothing was changed or removed.")
    ] = False,
    public_key: Annotated[
        str | None,
        typer.Option(
            metavar="[KEY]", help="Verify with this key, or a file that has it. Alone: print the key."
        ),
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="LINE", help="Verify against this checkpoint, or a file of them.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the record and the logs for an auditor.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Read an export, and not the store.")
    ] = None,
) -> None:
    """Print who decided what, when and how, and what came of it. Or verify that record.

    Filters ignore case, and a repeated filter takes any of its values. An address also matches each account
    that it was verified for. To find undos, write --tool "undo refund". Rows are sorted in an encrypted file
    in TMPDIR.
    """
    settings, wanted = configure(), {"tool": tool or [], "person": person or [], "outcome": outcome or []}
    if as_csv and as_json:
        raise SetupError("--csv and --json are different formats: give one of them.")
    if sum([verify, actions, operations, export is not None, public_key == "" and not verify]) > 1 or (
        export and source
    ):
        raise SetupError("Those options ask for different things: give one of them.")
    if (public_key or checkpoint) and not verify:
        raise SetupError("A key or a checkpoint is for checking the record: add --verify.")
    if (verify and since and not source) or ((verify or export) and until):
        raise SetupError("The record is verified whole, and exported up to now: leave that time out.")
    if (verify or export or public_key is not None) and any(wanted.values()):
        raise SetupError("The record is verified and exported whole: leave that filter out.")
    if operations and (tool or outcome):
        raise SetupError("An operation has no tool and no outcome: filter by --person or by time.")
    if since and until and since >= until:
        raise SetupError("That period is empty, since --until is not part of it: give a later one.")
    if verify:
        _verify(settings, source, since, public_key, checkpoint, as_json)
    elif public_key is not None:
        print(_own_keys(settings)[0])
    elif export:
        _export(settings, export, since)
    else:
        name = "actions" if actions else "operations" if operations else "decisions"
        _print_report(settings, source, name, Filter(Period(since, until), wanted), as_csv=as_csv)


def _on_logs(
    settings: Settings,
    source: Path | None,
    since: datetime | None,
    work: Callable[[Store, datetime | None], Awaitable[T]],
) -> T:
    """Run `work` on the store, or on an export's logs. It is also given the start of the export's period.

    An export that may lack threads from `since` on is refused, since a report of it would look complete.
    """
    if source is None:
        return run_on_store(lambda runtime: work(runtime.store, None), settings)
    from sayso.records.auditors_export import opened
    from sayso.records.exports import ExportFile

    async def on_file() -> T:
        file = ExportFile(source, cipher_of(settings))
        with progress("Loading") as advance:
            async with opened(file, advance) as store:
                if since and file.since and since < file.since:
                    raise SetupError(
                        f"{source} is complete only from {_exactly(file.since)}: "
                        "give that as --since, or ask for an export that begins earlier."
                    )
                return await work(store, file.since)

    return asyncio.run(on_file())


def _exactly(at: datetime) -> str:
    return at.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _print_report(
    settings: Settings, source: Path | None, name: str, chosen: Filter, *, as_csv: bool
) -> None:
    from sayso.records.reports import actions, audit, operations

    choices = actions.OUTCOMES if name == "actions" else audit.OUTCOMES
    for outcome in chosen.wanted["outcome"]:
        if outcome.strip().casefold() not in choices:
            raise SetupError(f"There is no outcome {outcome!r}. Choose from {', '.join(choices)}.")

    async def report(store: Store, begins: datetime | None) -> None:
        if begins and not chosen.period.since:
            print(f"{source} is complete only from {_exactly(begins)}.", file=sys.stderr)
        kind: type[Row]
        rows: AsyncIterator[Row]
        with ExitStack() as reading:
            advance = reading.enter_context(progress("Reading"))
            if name == "actions":
                kind, rows = actions.Entry, every_row(store, actions.actions, chosen, advance)
            elif name == "operations":
                kind, rows = operations.Entry, operations.operations(store, chosen, advance)
            else:
                kind, rows = audit.Entry, every_row(store, audit.decisions, chosen, advance)
            header = csv_header(kind) if as_csv else ""
            async with aclosing(oldest_first(rows, csv_row if as_csv else json_row)) as lines:
                first = await anext(lines, "")
                reading.close()  # The first line comes once all has been read.
                sys.stdout.write(header + first)
                async for line in lines:
                    sys.stdout.write(line)
        sys.stdout.flush()  # Typer ends quietly on a closed pipe, and Python's last flush would not.

    _on_logs(settings, source, chosen.period.since, report)


# Verifying.


def _own_keys(settings: Settings) -> list[str]:
    if (signer := signer_of(settings)) is None:
        raise SetupError("SAYSO_AUDIT_KEY is not set: set it, or verify with `--verify --public-key KEY`.")
    return signer.public_keys


def _text_or_file(given: str) -> str:
    is_path = len(given) < 255 and "\0" not in given
    return (is_path and decode_file(Path(given))) or given


def _checkpoints(settings: Settings, given: str | None) -> list["Checkpoint"]:
    from sayso.records.signed.checkpoints import checkpoints_in

    if given is not None:
        if found := checkpoints_in(_text_or_file(given)):
            return found
        raise SetupError(
            "--checkpoint holds none: give a line with `block NUMBER DIGEST`, or a file of them."
        )
    if settings.checkpoint_file is None:
        return []
    if found := checkpoints_in(decode_file(settings.checkpoint_file)):
        return found
    # Otherwise whoever rolls the store back would only have to remove the file too.
    raise SetupError(
        f"SAYSO_AUDIT_CHECKPOINT names {settings.checkpoint_file}, which holds no checkpoint: "
        "give a copy with --checkpoint, or unset it to verify without one."
    )


def _verify(
    settings: Settings,
    source: Path | None,
    since: datetime | None,
    key: str | None,
    checkpoint: str | None,
    as_json: bool,
) -> None:
    from sayso.records.signed.verifying import verify

    keys = _PUBLIC_KEY.findall(_text_or_file(key).lower()) if key else _own_keys(settings)
    if not keys:
        raise SetupError(
            "--public-key holds none: give what `sayso audit --public-key` prints, or a file of it."
        )
    # The bot's own file goes on past the end of an export.
    checkpoints = _checkpoints(settings, checkpoint) if checkpoint is not None or not source else []

    async def check(store: Store, begins: datetime | None) -> "Verdict":
        with progress("Verifying") as advance:
            return await verify(store, keys, advance, checkpoints=checkpoints, since=begins)

    verdict = _on_logs(settings, source, since, check)
    print_json(verdict) if as_json else _print_verdict(verdict)
    if not verdict.ok:
        raise SetupError(f"The record is not whole: {counted(len(verdict.problems), 'fault')}.")


def _print_verdict(verdict: "Verdict") -> None:
    for problem in verdict.problems[:_MOST_PROBLEMS_SHOWN]:
        place = ", ".join(filter(None, [problem.thread, f"event {problem.event}" * bool(problem.event)]))
        print_text("", f"{place}: {problem.what}." if place else problem.what)
    if verdict.problems[_MOST_PROBLEMS_SHOWN:]:
        print("There are more: --json lists all.")
    if not verdict.ok:
        return
    print(f"The record is whole: {counted(verdict.threads, 'thread')}, {counted(verdict.events, 'event')}.")
    print(f"Signing began at {verdict.began:%Y-%m-%d %H:%M} UTC.")
    left_out = (
        f"not in this export, since nothing was sealed for them from {verdict.since:%Y-%m-%d %H:%M} UTC on"
        if verdict.since
        else ""
    )
    for count, noun, what in (
        (verdict.earlier_threads, "thread", "from before that, and vouched for only from then on"),
        (verdict.imported_threads, "thread", "from another store, and vouched for only since the import"),
        (verdict.erased_threads, "thread", "erased by retention or by an operator, with a signed entry"),
        (verdict.erased_damaged, "thread", "already changed, damaged or gone when an operator erased them"),
        (verdict.left_out_threads, "thread", left_out),
        (verdict.unsealed_events, "event", "not sealed yet, and so not checked"),
    ):
        if count:
            print(f"  {counted(count, noun)}: {what}.")
    if verdict.erased_active_until:
        print(f"No erased thread was written to after {verdict.erased_active_until:%Y-%m-%d %H:%M} UTC.")
    if verdict.checkpoints:
        print(f"It agrees with {counted(verdict.checkpoints, 'checkpoint')}.")
    else:
        print("No checkpoint was given, so a rollback of the whole store would not show.")
    print(f"Public key {verdict.public_key}\n{verdict.checkpoint}")


# Exporting.


def _export(settings: Settings, file: Path, since: datetime | None) -> None:
    from sayso.records.auditors_export import items_for_auditor
    from sayso.records.exports import writing
    from sayso.records.signed.chain import last_block
    from sayso.records.signed.sealing import Sealer

    if file.exists():
        raise SetupError(f"{file} exists: give another name, or remove it.")

    async def write_all(runtime: Runtime) -> int:
        if not await last_block(runtime.store):
            raise SetupError("This store has no signed record: start the bot once with SAYSO_AUDIT_KEY.")
        await operation_log.record(runtime, "export", ADMIN, command_line(), "for an auditor")
        if runtime.signer:
            await Sealer(runtime).seal(in_a_hurry=True)
        threads = 0
        with progress("Exporting") as advance, writing(file, Cipher(), since=since) as write:
            async for item in items_for_auditor(runtime.store, since, advance):
                write(item)
                threads += item.kind == "thread"
        return threads

    threads = counted(run_on_store(write_all, settings), "thread")
    print(
        f"Wrote the record and {threads} to {file}. It is not encrypted, and holds all that was said in them."
    )
    print(f"To check it: sayso audit --verify --from {file} --public-key KEY")
