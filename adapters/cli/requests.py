"""`sayso requests`: list open requests, decide them as the administrator, or make one and wait."""

import asyncio
import json
import re
import signal
import sys
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import from_json

from sayso.adapters.cli.bootstrap import configure, failing_if_partial, run_on_store
from sayso.adapters.cli.options import After, AsJson, Limit
from sayso.adapters.cli.output import counted, print_json, print_more, print_text
from sayso.core.approvals.cards import legible_origin, show
from sayso.core.approvals.drawing import card
from sayso.core.approvals.requests import Decision, Kind, Request, RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.snapshot import RequestSnapshot
from sayso.core.text import printable, spell_duration, well_formed
from sayso.core.thread import Thread
from sayso.decoding import decode_settings
from sayso.errors import SetupError
from sayso.records import listing, references
from sayso.runtime import halting, operations
from sayso.runtime.runtime import Runtime
from sayso.store.damage import skip
from sayso.store.threads import current

if TYPE_CHECKING:
    from sayso.client import Client, Verdict

# 1 is any failure to ask, and 2 a mistake in the command line.
_EXIT_STATUSES = {"approved": 0, "rejected": 3, "expired": 4, "withdrawn": 5}
_INTERRUPTED = 130

Revision = Annotated[str, typer.Argument(metavar="ID.REVISION", help="As `sayso requests list` prints it.")]
All = Annotated[
    bool, typer.Option("--all", help="Decide every open row of its batch, and not just this one.")
]

app = typer.Typer(help="Look at and decide requests.", no_args_is_help=True)


@app.command("list")
@failing_if_partial()
def list_requests(limit: Limit = 50, after: After = None, as_json: AsJson = False) -> None:
    """List the open requests in full, those of the longest idle threads first. The limit counts threads.

    With --json, the rows of a batch have the same `card`.
    """
    page = run_on_store(lambda runtime: listing.waiting(runtime.store, limit=limit, after=after))
    for entry in page.entries:
        if entry.error:
            skip(entry.id, entry.error)
    readable = [(entry.thread, entry.cursor) for entry in page.entries if entry.thread]
    if as_json:
        print_json(
            [_as_json(thread, asked, at) for thread, at in readable for asked in thread.approvals.open]
        )
        return
    for thread, _ in readable:
        for asked in thread.approvals.open_cards:
            _print_card(thread, asked)
    print_more(page)
    if not page.entries:
        print("No open requests.")


@app.command()
def approve(
    request: Revision,
    whole_card: All = False,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="ID.REVISION", help="With --all: a row to reject. Repeat it.")
    ] = None,
) -> None:
    """Approve the revision that you saw, as one voter.

    For an action in doubt, this means Run again.
    """
    if leave_out and not whole_card:
        raise SetupError("--leave-out approves all the other rows of a batch: add --all if you mean that.")
    _decide(request, "approve", "", whole_card=whole_card, leave_out=leave_out or ())


@app.command()
def reject(
    request: Revision,
    reason: Annotated[str, typer.Option(help="Why, for the agent.")] = "",
    whole_card: All = False,
) -> None:
    """Reject a request.

    For an action in doubt, this means Give up.
    """
    _decide(request, "reject", well_formed(reason), whole_card=whole_card)


@app.command()
def answer(
    request: Revision, text: Annotated[str, typer.Argument(help="The answer, or a note for the log.")] = ""
) -> None:
    """Answer a question, or say of an action in doubt that it happened."""
    _decide(request, "answer", well_formed(text))


@app.command()
def take(request: Revision) -> None:
    """Take a conversation that has been handed over."""
    _decide(request, "take", "", kind="handover")


@app.command()
def reply(
    request: Revision, text: Annotated[str, typer.Argument(help="It is sent as you write it.")]
) -> None:
    """Write to the customer of a conversation that has been handed over."""
    _decide(request, "reply", well_formed(text), kind="handover")


@app.command()
def hand_back(request: Revision) -> None:
    """Give a conversation back to the bot."""
    _decide(request, "answer", "", kind="handover")


def _choices(request: Request) -> str:
    if request.kind == "handover":
        return "take says that it is yours; reply writes to them; hand-back gives it to the bot"
    if request.kind == "doubt":
        return "answer says that it happened; approve runs it again; reject gives up"
    return "\n".join(request.question.choices) if request.question else ""


def _preview(asked: RequestState) -> str:
    return asked.request.action.preview if asked.request.action else ""


def _origins(request: Request, *, warnings: bool) -> str:
    return "\n".join(
        f"{' '.join(show(name).split())}: {legible_origin(origin).text}"
        for name, origin in request.origins.items()
        if origin.is_warning == warnings
    )


def _name(key: RequestKey) -> str:
    return f"{key[0]}.{key[1]}"


def _parse_name(given: str) -> RequestKey:
    named = {(id, revision) for id, revision in references.requests_in(given) if revision is not None}
    if len(named) > 1:
        raise SetupError("That names several requests: give one.")
    if named:
        return named.pop()
    parts = re.fullmatch(r"(.+)\.([0-9]{1,9})", given)
    if parts is None:
        raise SetupError("Name the revision that you saw: write ID.REVISION, as `sayso requests list` does.")
    return parts[1], int(parts[2])


def _as_json(thread: Thread, asked: RequestState, cursor: str) -> dict[str, Any]:
    shown = dict(RequestSnapshot.of(thread, asked))
    return {**shown, "preview": _preview(asked), "card": _name(asked.card), "cursor": cursor}


def _open_rows(thread: Thread, key: RequestKey) -> list[RequestState]:
    return [row for row in thread.approvals.rows(key) if not row.closure]


def _print_card(thread: Thread, asked: RequestState) -> None:
    """Print an open request. Those of a batch share the lines that are the same for all."""
    request, shown, rows = asked.request, RequestSnapshot.of(thread, asked), _open_rows(thread, asked.card)
    is_batch = len(rows) > 1
    hold = "the halt to be lifted" if thread.approvals.held else "its thread to be resumed"
    size = f", a batch of {len(rows)}" if is_batch else ""
    print_text("", f"{_name(request.key)}  {shown.kind}  {shown.title}{size}")
    _print_lines(
        {
            **({} if is_batch else _own_lines(asked)),
            **(_handover_lines(thread, asked) if request.kind == "handover" else {}),
            "choices": _choices(request),
            "asked by": f"{shown.requester.label}, in {shown.thread}",
            "needs": f"{shown.quorum} of {', '.join(shown.by)}, by {shown.expires_at:%Y-%m-%d %H:%M} UTC",
            "earlier": ", ".join(person.label for person in request.earlier),
            "held": f"it is approved, and waits for {hold}" if shown.held else "",
        }
    )
    for row in rows if is_batch else ():
        print(f"  {_name(row.request.key)}")
        _print_lines(_own_lines(row), indent=4)
    print()


def _handover_lines(thread: Thread, asked: RequestState) -> dict[str, str]:
    shown = card(thread, asked.card)
    said = (f"{name}: " + "\n  | ".join(text.splitlines()) for name, text in shown.conversation)
    return {"so far": " ".join(shown.so_far), "said": "\n".join(said), "with": shown.holder}


def _own_lines(asked: RequestState) -> dict[str, str]:
    """Describe what may differ between the rows of a batch."""
    request, action, policy = asked.request, asked.request.action, asked.request.policy
    return {
        "title": action.title if action else "",
        "arguments": json.dumps(action.arguments, ensure_ascii=False) if action else "",
        "WARNING": _origins(request, warnings=True),
        "origins": _origins(request, warnings=False),
        "preview": _preview(asked),
        "undone": f"after {spell_duration(action.undo_after)}" if action and action.undo_after else "",
        "why": request.question.context if request.question else request.detail if action else "",
        "stage": f"{policy.stage} of {policy.stage + len(policy.then)}" if policy.stage else "",
        "approved": ", ".join(person.label for person in asked.approvers),
    }


def _print_lines(lines: dict[str, str], *, indent: int = 2) -> None:
    for name, text in lines.items():
        if text:
            print_text(f"{' ' * indent}{name:10} ", text)


def _decide(
    given: str,
    decision: Decision,
    text: str,
    *,
    whole_card: bool = False,
    leave_out: Sequence[str] = (),
    kind: Kind | None = None,
) -> None:
    key, left_out = _parse_name(given), set(map(_parse_name, leave_out))

    async def vote(runtime: Runtime) -> list[str]:
        thread_id = await operations.thread_of_request(runtime.store, key[0])
        thread = await current(runtime.store, thread_id)
        if (asked := thread.approvals.requests.get(key)) is None:
            raise LookupError(f"That request has no revision {key[1]}: see `sayso requests list`.")
        if kind not in (None, asked.request.kind):
            raise LookupError("That request is not a hand-over: see `sayso requests list`.")
        if strays := left_out - set(asked.rows):
            raise LookupError(f"{_name(min(strays))} is no row of that batch: see `sayso requests list`.")
        ids = sorted(request_id for request_id, _ in left_out)
        await operations.decide(runtime, thread_id, *key, decision, text, whole_card=whole_card, left_out=ids)
        notes = []
        if not whole_card and (others := len(_open_rows(thread, key)) - 1) > 0:
            notes.append(f"It is for this row alone: --all decides the {counted(others, 'other')} too.")
        if decision == "approve" and asked.approvals_missing > 1:
            notes.append(f"It needs {asked.approvals_missing - 1} more.")
        if decision == "approve" and await halting.current(runtime):
            notes.append("Actions are halted, so it will wait.")
        elif decision == "approve" and thread.runs.paused:
            notes.append("Its thread is paused, so it will wait.")
        return notes

    notes = run_on_store(vote)
    noun = {"approve": "approval", "reject": "rejection"}.get(decision, "answer")
    noun = {"take": "claim", "answer": "hand-back"}.get(decision, "reply") if kind else noun
    print(f"Your {noun} is in the log.", *notes)


@app.command()
def ask(
    title: Annotated[str, typer.Argument(help="What is to be approved, in one line.")],
    details: Annotated[str, typer.Option(help="Text or a JSON object for the card. - reads stdin.")] = "",
    by: Annotated[
        list[str] | None,
        typer.Option(help="A Slack user id, @group or address. Repeat it.", show_default="SAYSO_APPROVERS"),
    ] = None,
    post_to: Annotated[str | None, typer.Option(help="The Slack channel for the card.")] = None,
    quorum: Annotated[
        int | None, typer.Option(help="How many people must approve.", show_default="1")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(help="How long to wait, such as 30m.", show_default="7d")
    ] = None,
    policy: Annotated[str | None, typer.Option(help="The server's policy, which says who decides.")] = None,
    on_behalf_of: Annotated[str | None, typer.Option(help="With --policy: whom you ask for.")] = None,
    key: Annotated[str | None, typer.Option(help="Runs with the same key share one request.")] = None,
    url: Annotated[str | None, typer.Option(help="The server.", show_default="SAYSO_PUBLIC_URL")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the request as JSON.")] = False,
) -> None:
    """Ask for approval, and wait. Exits with 0 if approved, 3 if rejected, 4 if expired, 5 if withdrawn.

    5 also means that nobody could be asked. 1 means that it could not ask or learn the outcome, 2 that the
    options are wrong, and 130 that it was stopped.
    """
    from sayso.client import Client, GatewayError

    settings = configure()
    if not (token := settings.api_token or settings.admin_token):
        raise SetupError("SAYSO_API_TOKEN is not set: set it to the server's.")
    client = Client(url or settings.server_url, token=token)
    # Only what was given is sent, since a policy takes none of the rules.
    rules = {"by": by and ",".join(by), "post_to": post_to, "quorum": quorum, "expires": expires}
    given = rules | {"policy": policy, "on_behalf_of": on_behalf_of or None}
    options: dict[str, Any] = {name: value for name, value in given.items() if value not in (None, [])}
    if policy is not None:
        options["editable"] = as_json  # An exit status cannot carry an edit.
    asking = client.request(well_formed(title), details=_parse_details(details), key=key, **options)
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
    text = _read_stdin() if given == "-" else well_formed(given)
    if text.lstrip().startswith(("{", "```json")):
        try:
            return dict(from_json(text, allow_inf_nan=False))
        except ValueError as error:
            typer.echo(f"--details is not valid JSON ({error}), so it is sent as text.", err=True)
    return text


def _read_stdin() -> str:
    data = sys.stdin.buffer.read()
    if (text := decode_settings(data)) is None:
        typer.echo("--details is not in UTF-8, so some letters may be lost: save it as UTF-8.", err=True)
        return data.decode(errors="replace")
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
