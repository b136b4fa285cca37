"""`sayso threads`: look at the logs and steer them, on either store, while the bot runs."""

from typing import Annotated, Any

import typer

from sayso.adapters.cli import forgetting, moving, showing, steering
from sayso.adapters.cli.operating import operate
from sayso.adapters.cli.options import After, AsJson, Limit
from sayso.adapters.cli.printing import print_json, print_more, print_table
from sayso.core.reduce import fold
from sayso.errors import SetupError
from sayso.records import listing

_STATUSES = ", ".join(listing.STATUSES)

app = typer.Typer(help="Look at threads, and steer them.", no_args_is_help=True)


@app.command("list")
def list_threads(
    status: Annotated[str | None, typer.Option(help=f"One of: {_STATUSES}.")] = None,
    limit: Limit = 50,
    after: After = None,
    as_json: AsJson = False,
) -> None:
    """List threads, the most recently active first."""
    if status and status not in listing.STATUSES:
        raise SetupError(f"No thread can have that status: give one of {_STATUSES}.")
    page = operate(lambda runtime: listing.threads(runtime.store, status, limit=limit, after=after))
    found = list(map(_summary, page.entries))
    if as_json:
        print_json(found)
    elif not found and (status or after):
        print("No such threads.")
    elif not found:
        print("No threads in this store. REDIS_URL or SAYSO_DATA chooses another.")
    else:
        print_table(
            [(row["id"], row["status"], (row["updated"] or "")[:16], row["goal"][:60]) for row in found]
        )
        print_more(page)


def _summary(entry: listing.Entry) -> dict[str, Any]:
    summary = showing.summary(entry.thread or fold(entry.id, ())) | {"cursor": entry.cursor}
    return summary if entry.thread else summary | {"status": "unreadable"}


app.command()(showing.show)
app.command()(showing.replay)
app.command()(steering.reply)
app.command()(steering.pause)
app.command()(steering.resume)
app.command()(steering.cancel)
app.command()(steering.fork)
app.command()(moving.export)
app.command("import")(moving.import_)
app.command()(forgetting.forget)
