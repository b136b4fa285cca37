"""What differs between two states of a thread."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from sayso.core.context.transcript import entries
from sayso.core.snapshot import RequestSnapshot, Snapshot
from sayso.core.thread import Thread


class Change(BaseModel):
    field: str
    before: Any
    after: Any


def changes(before: Thread, after: Thread) -> list[Change]:
    old, new = dict(_state(before)), dict(_state(after))
    return [
        Change(field=field, before=old.get(field), after=new.get(field))
        for field in new | old
        if old.get(field) != new.get(field)
    ]


def _state(thread: Thread) -> Iterator[tuple[str, Any]]:
    snapshot = Snapshot.of(thread)
    plain = snapshot.model_dump(mode="json", exclude={"seq", "updated_at", "requests", "calls", "spend"})
    yield from plain.items()
    yield from ((f"spend.{name}", amount) for name, amount in snapshot.spend)
    yield "outsider", thread.outsider
    yield "transcript.entries", len(entries(thread))
    for call in thread.calls.values():
        yield f"calls.{call.id}.{call.proposal.name}", call.outcome.status if call.outcome else call.phase
    for (request_id, revision), asked in thread.requests.items():
        name = f"requests.{request_id}.{revision}"
        yield name, RequestSnapshot.of(thread, asked).status
        yield f"{name}.approvers", [person.label for person in asked.approvers] or None
