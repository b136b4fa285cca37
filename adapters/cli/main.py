"""The `sayso` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from sayso.adapters.cli import (
    ask,
    audit,
    backtest,
    dev,
    init,
    manifest,
    rekey,
    requests,
    schedules,
    serving,
    threads,
    usage,
)
from sayso.adapters.cli.doctor.command import doctor
from sayso.adapters.cli.evaluation.command import evaluate
from sayso.adapters.cli.start import redacted
from sayso.core.events import UnreadableEvent
from sayso.errors import SetupError
from sayso.store.protocol import StoreUnavailable

app = typer.Typer(
    help="An agent that asks before it acts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(dev.dev)
app.command()(serving.run)
app.command()(serving.chat)
app.command()(init.init)
app.command()(manifest.manifest)
app.command()(doctor)
app.command("eval")(evaluate)
app.command()(audit.audit)
app.command()(backtest.backtest)
app.command()(usage.usage)
app.command()(rekey.rekey)
app.add_typer(threads.app, name="threads")
app.add_typer(requests.app, name="requests")
app.add_typer(schedules.app, name="schedules")
requests.app.command()(ask.ask)


def main() -> None:
    try:
        app(prog_name="sayso")
    except (SetupError, StoreUnavailable, UnreadableEvent) as error:
        sys.exit(f"sayso: {redacted(str(error))}")
