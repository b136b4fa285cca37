"""`sayso threads export` and `import`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from sayso.adapters.app.stores import cipher_of
from sayso.adapters.cli.operating import failing_if_partial, operate
from sayso.adapters.cli.options import AsJson
from sayso.adapters.cli.printing import counted, print_json, print_table, progress
from sayso.adapters.cli.start import start
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime

_RESULTS = {
    "imported": "imported",
    "already_here": "here already",
    "erased_here": "left out, for it was lately erased here",
    "differs": "left out, for this store has another log under its id",
}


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
    from sayso.records import exporting
    from sayso.records.bundle import writing

    settings = start()
    if file.exists():
        raise SetupError(f"{file} exists: give another name, or remove it.")

    async def write_all(runtime: Runtime) -> Counter[str]:
        store, written = runtime.store, Counter[str]()
        with progress("Exporting") as advance, writing(file, cipher_of(settings)) as write:
            items = exporting.chosen(store, threads) if threads else exporting.everything(store, advance)
            async for item in items:
                write(item)
                written[item.kind] += 1
            if not written:
                raise SetupError("This store is empty: REDIS_URL or SAYSO_DATA chooses another.")
        return written

    written = operate(write_all, settings)
    if as_json:
        print_json({"threads": written["thread"], "shelves": written["shelf"], "values": written["value"]})
    else:
        care = "It is encrypted." if settings.encryption_key else "It is not encrypted, and can hold secrets."
        print(f"Wrote {counted(written['thread'], 'thread')} to {file}. {care}")


@failing_if_partial()
def import_(
    file: Annotated[Path, typer.Argument(help="An export, or a file from SAYSO_ARCHIVE.")],
    move: Annotated[
        bool, typer.Option("--move", help="The old bot has stopped for good: let its threads go on here.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Read threads from a file. Without --move, each arrives as a paused fork. It is safe to repeat."""
    from sayso.records import importing
    from sayso.records.bundle import Bundle

    settings, bring = start(), importing.move_in if move else importing.copy_in
    with progress("Checking") as advance:
        bundle = Bundle(file, cipher_of(settings), advance)
    with progress("Importing") as advance:
        arrivals = operate(lambda runtime: bring(runtime, bundle, advance), settings, creating=True)
    results = Counter(arrival.result for arrival in arrivals)
    if as_json:
        print_json(arrivals)
    else:
        notable = [each for each in arrivals if not move or each.result in ("erased_here", "differs")]
        print_table(
            [(each.source, "" if move else f"-> {each.id}", _RESULTS[each.result]) for each in notable]
        )
        how, repeats = "" if move else " as paused forks", results["already_here"]
        print(f"Imported {counted(results['imported'], 'thread')}{how}; here already: {repeats:,}.")
    if results["differs"]:
        raise SetupError(
            f"This store has other events for {counted(results['differs'], 'thread')}, and has kept its own: "
            "import without --move to get the file's as forks."
        )
