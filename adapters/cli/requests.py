"""`sayso requests`: see what waits for a person, and decide it as the administrator."""

import json
import re
from typing import Annotated

import typer

from sayso.adapters.cli.operating import failing_if_partial, operate
from sayso.adapters.cli.options import After, AsJson, Limit
from sayso.adapters.cli.printing import print_json, print_more, print_text
from sayso.core.approvals.asked import Asked
from sayso.core.approvals.requests import Decision, Request
from sayso.core.snapshot import RequestSnapshot
from sayso.core.text import well_formed
from sayso.core.thread import Thread
from sayso.errors import SetupError
from sayso.records import listing
from sayso.runtime import operations
from sayso.runtime.runtime import Runtime
from sayso.store.damage import skip
from sayso.store.reading import current

Revision = Annotated[str, typer.Argument(metavar="ID.REVISION", help="As `sayso requests list` prints it.")]

app = typer.Typer(help="Look at and decide requests.", no_args_is_help=True)


@app.command("list")
@failing_if_partial()
def list_requests(limit: Limit = 50, after: After = None, as_json: AsJson = False) -> None:
    """List the open requests in full, those of the longest idle threads first. The limit counts threads."""
    page = operate(lambda runtime: listing.waiting(runtime.store, limit=limit, after=after))
    for entry in page.entries:
        if entry.error:
            skip(entry.id, entry.error)
    requests = [
        (entry.thread, asked, entry.cursor)
        for entry in page.entries
        if entry.thread
        for asked in entry.thread.open_requests
    ]
    if as_json:
        print_json(
            [
                {**dict(RequestSnapshot.of(thread, asked)), "preview": _preview(asked), "cursor": place}
                for thread, asked, place in requests
            ]
        )
        return
    for thread, asked, _ in requests:
        _print_request(thread, asked)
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
    request: Revision,
    text: Annotated[str, typer.Argument(help="The answer, or a note for the log.")] = "",
) -> None:
    """Answer a question, or say of an action in doubt that it happened."""
    _decide(request, "answer", well_formed(text))


def _choices(request: Request) -> str:
    if request.kind == "doubt":
        return "answer says that it happened; approve runs it again; reject gives up"
    return "\n".join(request.question.choices) if request.question else ""


def _preview(asked: Asked) -> str:
    return asked.request.action.preview if asked.request.action else ""


def _print_request(thread: Thread, asked: Asked) -> None:
    shown, request = RequestSnapshot.of(thread, asked), asked.request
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
        asked = (await current(runtime.store, thread_id)).requests.get((request_id, revision))
        if asked is None:
            raise LookupError(f"That request has no revision {revision}: see `sayso requests list`.")
        await operations.decide(runtime, thread_id, request_id, revision, decision, text)
        return asked.approvals_missing - 1

    awaited = operate(vote)
    if decision == "approve":
        print("Your approval is in the log." + (f" It needs {awaited} more." if awaited > 0 else ""))
    else:
        print(f"Your {'rejection' if decision == 'reject' else 'answer'} is in the log.")
