"""`sayso requests`: list open requests, decide them as the administrator, or make one and wait."""

import asyncio
import json
import re
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import from_json

from sayso.adapters.cli.bootstrap import configure, failing_if_partial, run_on_store
from sayso.adapters.cli.options import After, AsJson, Limit
from sayso.adapters.cli.output import print_json, print_more, print_text
from sayso.core.approvals.requests import Decision, Request
from sayso.core.approvals.state import RequestState
from sayso.core.snapshot import RequestSnapshot
from sayso.core.text import printable, well_formed
from sayso.errors import SetupError
from sayso.records import listing
from sayso.runtime import operations
from sayso.runtime.runtime import Runtime
from sayso.store.damage import skip
from sayso.store.threads import current

if TYPE_CHECKING:
    from sayso.client import Client, Verdict

# 1 is any failure to ask, and 2 a mistake in the command line.
_EXIT_STATUSES = {"approved": 0, "rejected": 3, "expired": 4, "withdrawn": 5}
_INTERRUPTED = 130

Revision = Annotated[str, typer.Argument(metavar="ID.REVISION", help="As `sayso requests list` prints it.")]

app = typer.Typer(help="Look at and decide requests.", no_args_is_help=True)


@app.command("list")
@failing_if_partial()
def list_requests(limit: Limit = 50, after: After = None, as_json: AsJson = False) -> None:
    """List the open requests in full, those of the longest idle threads first. The limit counts threads."""
    page = run_on_store(lambda runtime: listing.waiting(runtime.store, limit=limit, after=after))
    requests = []
    for entry in page.entries:
        if entry.error:
            skip(entry.id, entry.error)
        if entry.thread:
            for asked in entry.thread.approvals.open:
                requests.append((RequestSnapshot.of(entry.thread, asked), asked, entry.cursor))
    if as_json:
        print_json([{**dict(shown), "preview": _preview(each), "cursor": at} for shown, each, at in requests])
        return
    for shown, asked, _ in requests:
        _print_request(shown, asked)
    print_more(page)
    if not page.entries:
        print("No open requests.")


@app.command()
def approve(request: Revision) -> None:
    """Approve the revision that you saw, as one voter."""
    _decide(request, "approve", "")


@app.command()
def reject(request: Revision, reason: Annotated[str, typer.Option(help="Why, for the agent.")] = "") -> None:
    """Reject a request."""
    _decide(request, "reject", well_formed(reason))


@app.command()
def answer(
    request: Revision, text: Annotated[str, typer.Argument(help="The answer, or a note for the log.")] = ""
) -> None:
    """Answer a question, or say of an action in doubt that it happened."""
    _decide(request, "answer", well_formed(text))


def _choices(request: Request) -> str:
    if request.kind == "doubt":
        return "answer says that it happened; approve runs it again; reject gives up"
    return "\n".join(request.question.choices) if request.question else ""


def _preview(asked: RequestState) -> str:
    return asked.request.action.preview if asked.request.action else ""


def _print_request(shown: RequestSnapshot, asked: RequestState) -> None:
    request = asked.request
    print_text("", f"{shown.id}.{shown.revision}  {shown.kind}  {shown.title}")
    lines = {
        "arguments": json.dumps(shown.details, ensure_ascii=False) if request.action else "",
        "preview": _preview(asked),
        "why": request.question.context if request.question else request.detail if request.action else "",
        "choices": _choices(request),
        "asked by": f"{shown.requester.label}, in {shown.thread}",
        "needs": f"{shown.quorum} of {', '.join(shown.by)}, by {shown.expires_at:%Y-%m-%d %H:%M} UTC",
        "approved": ", ".join(person.label for person in shown.approvers),
    }
    for name, text in lines.items():
        if text:
            print_text(f"  {name:10} ", text)
    print()


def _decide(given: str, decision: Decision, text: str) -> None:
    parts = re.fullmatch(r"(.+)\.([0-9]{1,9})", given)
    if parts is None:
        raise SetupError("Name the revision that you saw: write ID.REVISION, as `sayso requests list` does.")
    request_id, revision = parts[1], int(parts[2])

    async def vote(runtime: Runtime) -> int:
        thread_id = await operations.thread_of_request(runtime.store, request_id)
        asked = (await current(runtime.store, thread_id)).approvals.requests.get((request_id, revision))
        if asked is None:
            raise LookupError(f"That request has no revision {revision}: see `sayso requests list`.")
        await operations.decide(runtime, thread_id, request_id, revision, decision, text)
        return asked.approvals_missing - 1

    awaited = run_on_store(vote)
    if decision == "approve":
        print("Your approval is in the log." + (f" It needs {awaited} more." if awaited > 0 else ""))
    else:
        print(f"Your {'rejection' if decision == 'reject' else 'answer'} is in the log.")


@app.command()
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

    settings = configure()
    if not (token := settings.api_token or settings.admin_token):
        raise SetupError("SAYSO_API_TOKEN is not set: set it to the server's.")
    client = Client(url or settings.server_url, token=token)
    asking = client.request(
        well_formed(title),
        details=_parse_details(details),
        by=",".join(by or ()),
        post_to=post_to,
        quorum=quorum,
        expires=expires,
        key=key,
    )
    try:
        verdict = asyncio.run(_wait_for_verdict(client, asking, shared=bool(key)))
    except GatewayError as error:
        raise SetupError(printable(str(error))) from None
    except asyncio.CancelledError:
        raise typer.Exit(_INTERRUPTED) from None
    typer.echo(
        verdict.model_dump_json(ensure_ascii=True) if as_json else printable(_describe_verdict(verdict))
    )
    raise typer.Exit(_EXIT_STATUSES.get(verdict.status, 1))


def _parse_details(given: str) -> dict[str, Any] | str:
    text = sys.stdin.buffer.read().decode(errors="replace") if given == "-" else well_formed(given)
    with suppress(ValueError):
        if isinstance(parsed := from_json(text, allow_inf_nan=False), dict):
            return parsed
    return text


async def _wait_for_verdict(
    client: "Client", asking: Coroutine[Any, Any, "Verdict"], *, shared: bool
) -> "Verdict":
    """Make the request and wait. If interrupted, withdraw it, unless a later run may share it by key."""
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


def _describe_verdict(verdict: "Verdict") -> str:
    outcome = verdict.status.capitalize() + (f" by {verdict.decided_by}" if verdict.decided_by else "")
    return f"{outcome}: {verdict.text}" if verdict.text else f"{outcome}."
