"""`sayso requests ask`."""

import asyncio
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import from_json

from sayso.adapters.cli.start import start
from sayso.core.text import printable, well_formed
from sayso.errors import SetupError

if TYPE_CHECKING:
    from sayso.client import Client, Verdict

# 1 is any failure to ask, and 2 a mistake in the command line.
_EXIT_STATUSES = {"approved": 0, "rejected": 3, "expired": 4, "withdrawn": 5}
_INTERRUPTED = 130


def ask(
    title: Annotated[str, typer.Argument(help="What is to be approved, in one line.")],
    details: Annotated[str, typer.Option(help="Text or a JSON object for the card. - reads stdin.")] = "",
    by: Annotated[
        list[str] | None,
        typer.Option(help="A Slack user id, @group or address. Repeat it.", show_default="SAYSO_APPROVERS"),
    ] = None,
    post_to: Annotated[str | None, typer.Option(help="The Slack channel for the card.")] = None,
    quorum: Annotated[int, typer.Option(help="How many people must approve.")] = 1,
    expires: Annotated[str, typer.Option(help="How long to wait, such as 30m.")] = "7d",
    key: Annotated[str | None, typer.Option(help="Runs with the same key share one request.")] = None,
    url: Annotated[str | None, typer.Option(help="The server.", show_default="SAYSO_PUBLIC_URL")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the request as JSON.")] = False,
) -> None:
    """Ask for approval, and wait. Exits with 0 if approved, 3 if rejected, 4 if expired, 5 if withdrawn."""
    from sayso.client import Client, GatewayError

    settings = start()
    if not (token := settings.api_token or settings.admin_token):
        raise SetupError("SAYSO_API_TOKEN is not set: set it to the server's.")
    client = Client(url or settings.public_url or f"http://{settings.host}:{settings.port}", token=token)
    asking = client.request(
        well_formed(title),
        details=_details(details),
        by=",".join(by or ()),
        post_to=post_to,
        quorum=quorum,
        expires=expires,
        key=key,
    )
    try:
        verdict = asyncio.run(_decided(client, asking, shared=bool(key)))
    except GatewayError as error:
        raise SetupError(printable(str(error))) from None
    except asyncio.CancelledError:
        raise typer.Exit(_INTERRUPTED) from None
    typer.echo(verdict.model_dump_json(ensure_ascii=True) if as_json else printable(_in_words(verdict)))
    raise typer.Exit(_EXIT_STATUSES.get(verdict.status, 1))


def _details(given: str) -> dict[str, Any] | str:
    text = sys.stdin.buffer.read().decode(errors="replace") if given == "-" else well_formed(given)
    with suppress(ValueError):
        if isinstance(parsed := from_json(text, allow_inf_nan=False), dict):
            return parsed
    return text


async def _decided(client: "Client", asking: Coroutine[Any, Any, "Verdict"], *, shared: bool) -> "Verdict":
    """A job that is cancelled leaves no card behind, unless a later run may pick its request up by key."""
    request = await asking
    if request.status != "pending":
        return request
    waiting = asyncio.create_task(client.wait(request.id))
    with suppress(NotImplementedError, RuntimeError):  # Windows, or not the main thread.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, waiting.cancel)
    typer.echo(
        printable(f"Request {request.id} is waiting for {', '.join(request.by) or 'approval'}."), err=True
    )
    try:
        return await waiting
    except asyncio.CancelledError:
        if not shared:
            await client.withdraw(request.id)
        raise


def _in_words(verdict: "Verdict") -> str:
    outcome = verdict.status.capitalize() + (f" by {verdict.decided_by}" if verdict.decided_by else "")
    return f"{outcome}: {verdict.text}" if verdict.text else f"{outcome}."
