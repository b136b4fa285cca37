"""`sayso halt`: stop every side effect in an incident, see whether that is so, and lift it."""

import asyncio
from typing import Annotated

import typer

from sayso.adapters.app.stores import old_workers_warning
from sayso.adapters.cli.bootstrap import command_line, configure, require_store, run_on_store
from sayso.adapters.cli.options import AsJson
from sayso.adapters.cli.output import counted, print_json, print_text
from sayso.core import labels
from sayso.core.events import Halt
from sayso.core.text import well_formed
from sayso.errors import SetupError
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime


def halt(
    reason: Annotated[str | None, typer.Option(help="Halt, and tell those who wait why.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Let actions start again.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Only say whether actions are halted.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let no side effect start, in any thread, until the halt is lifted. Timed undos still run.

    It fails if it finds no store, or a worker too old to obey the halt. A second halt leaves the first in
    force. --json prints `halted`, `halt` and `held_threads`.
    """
    # With no option, a line of status could be taken in a hurry for a halt.
    if sum([reason is not None, lift, status]) != 1:
        raise SetupError("Nothing has changed: give one of --reason TEXT to halt, --lift, or --status.")
    settings = configure()
    require_store(settings)

    async def act(runtime: Runtime) -> tuple[Halt | None, Halt | None, int]:
        before = await (
            halting.lift(runtime, ADMIN, via=command_line()) if lift else halting.current(runtime)
        )
        if reason is not None:
            try:
                await halting.halt(runtime, ADMIN, well_formed(reason), via=command_line())
            except ValueError as error:
                raise SetupError(str(error)) from None
        return before, await halting.current(runtime), await runtime.store.count_labelled(labels.HELD)

    before, now, held = run_on_store(act, settings)
    if as_json:
        print_json({"halted": now is not None, "halt": now, "held_threads": held})
    elif now is None:
        going_on = f" {counted(held, 'held thread')} will go on." if held else ""
        print(("The halt is lifted." if before else "Actions are not halted.") + going_on)
    else:
        print("Actions were already halted." if before and reason is not None else "Actions are halted.")
        print_text("  by      ", f"{now.by.label}, at {now.at:%Y-%m-%d %H:%M} UTC")
        print_text("  reason  ", now.reason)
        print(f"  held    {counted(held, 'thread')}: see `sayso threads list --status held`")
        print("What has already started will finish. `sayso halt --lift` lets the rest go on.")
    if now and (warning := asyncio.run(old_workers_warning(settings))):
        raise SetupError(f"The halt is not complete. {warning}")
