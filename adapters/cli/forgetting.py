"""`sayso threads forget`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from sayso.adapters.cli.operating import failing_if_partial, operate
from sayso.adapters.cli.options import AsJson
from sayso.adapters.cli.printing import counted, print_json, print_table, progress
from sayso.adapters.cli.start import start
from sayso.core.snapshot import Snapshot
from sayso.errors import SetupError

if TYPE_CHECKING:
    from sayso.records.forgetting import Plan
    from sayso.records.history import History

_OUT_OF_REACH = (
    "messages and cards in Slack, and mail in any mailbox",
    "what the model's provider and your tools have kept",
    "exports, archives, backups and process logs; Redis's own files until it rewrites them",
    "what other threads have quoted, recalled or been told",
)
_MEMORIES = "memories that were made in it, which go with --person"
_ONLY_VOTED = "It keeps these, where they only voted or gave feedback. Forget one by its id:"
_PARENT = (
    "It keeps this thread's parent, which holds its task and its result. If that still waits, forget it too:"
)


@failing_if_partial()
def forget(
    thread_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[THREAD]", help="The thread to erase, or the name of a damaged shelf or value."
        ),
    ] = None,
    person: Annotated[
        str | None, typer.Option(help="Erase this Slack user's or address's threads and memories instead.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a thread or a person for good. It says what will go, and asks first."""
    from sayso.records import forgetting

    if bool(thread_id) == bool(person):
        raise SetupError("Say what to forget: give either a thread's id or --person.")
    settings = start()
    if person:
        plan = operate(lambda runtime: forgetting.plan_for_person(runtime, person), settings)
    else:
        plan = operate(lambda runtime: forgetting.plan_for_thread(runtime.store, thread_id or ""), settings)
    if plan.is_empty:
        raise SetupError(
            "This store holds nothing of that person: give their Slack user id or their address."
        )
    out_of_reach = _OUT_OF_REACH if person else (*_OUT_OF_REACH, _MEMORIES)

    if not as_json:
        _announce(plan, out_of_reach, _ONLY_VOTED if person else _PARENT)
    agreed = yes or (not as_json and sys.stdin.isatty() and typer.confirm("Erase? It cannot be undone."))
    if agreed:
        with progress("Erasing") as advance:
            operate(lambda runtime: forgetting.forget(runtime.store, plan, advance), settings)
    if as_json:
        counts = {"memories": len(plan.memories), "index_entries": _entries(plan)}
        threads = {"threads": list(plan.threads), "kept": plan.kept}
        print_json({"erased": agreed, **threads, **counts, "out_of_reach": out_of_reach})
    elif agreed:
        print("Erased.")
    if not agreed:
        raise SetupError("Nothing was erased. --yes erases without asking.")


def _entries(plan: "Plan") -> int:
    return len(plan.entries - plan.memories) + sum(map(len, plan.damaged.values()))


def _announce(plan: "Plan", out_of_reach: tuple[str, ...], why_kept: str) -> None:
    entries = counted(_entries(plan), "index entry", "index entries")
    memories = counted(len(plan.memories), "memory", "memories")
    print(f"This erases {counted(len(plan.threads), 'thread')}, {memories} and {entries}.")
    damaged = [("", name, "unreadable", "only what is damaged in it") for name in plan.damaged]
    print_table([*map(_row, plan.threads.values()), *damaged])
    if plan.kept:
        print(why_kept)
        print_table([("", thread_id) for thread_id in plan.kept])
    print("It cannot reach:", *out_of_reach, sep="\n  ")


def _row(found: "History") -> tuple[str, ...]:
    if found.error:
        return "", found.id, "unreadable", str(found.error)
    snapshot = Snapshot.of(found.thread)
    return "", found.id, snapshot.status, snapshot.goal[:60]
