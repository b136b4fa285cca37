"""The `sayso` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from sayso.adapters.cli import audit, halt, init, rekey, reports, requests, run, schedules, threads
from sayso.adapters.cli.access.command import access
from sayso.adapters.cli.bootstrap import redacted
from sayso.adapters.cli.doctor.command import doctor
from sayso.adapters.cli.evaluation.command import evaluate
from sayso.adapters.cli.hook.command import hook
from sayso.core.events import UnreadableEvent
from sayso.errors import SetupError
from sayso.store.protocol import StoreUnavailable

app = typer.Typer(
    help="An agent that asks before it acts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",  # It wraps every paragraph of a docstring, and not only the first.
)
app.command()(run.dev)
app.command()(run.run)
app.command()(run.chat)
app.command()(init.init)
app.command()(init.manifest)
app.command()(doctor)
app.command("eval")(evaluate)
app.command(cls=audit.AuditCommand)(audit.audit)
app.command()(access)
app.command()(reports.backtest)
app.command()(reports.usage)
app.command()(rekey.rekey)
app.command()(halt.halt)
app.command()(hook)
app.add_typer(threads.app, name="threads")
app.add_typer(requests.app, name="requests")
app.add_typer(schedules.app, name="schedules")


def main() -> None:
    try:
        app(prog_name="sayso")
    except (SetupError, StoreUnavailable, UnreadableEvent) as error:
        sys.exit(f"sayso: {redacted(str(error))}")
