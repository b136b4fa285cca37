"""Who decided what, when and how, and what came of it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from sayso.core.approvals import batches
from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import Outcome
from sayso.core.events import Admitted, HumanResponse, RequestClosed, ToolStarted
from sayso.core.people import Person
from sayso.core.provenance.origins import Origin
from sayso.core.snapshot import RequestSnapshot
from sayso.core.thread import Thread
from sayso.records.history import Moment, Period, Progress, scan
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.store.threads import interpreting

_BY_NOBODY = ("expired", "withdrawn", "undeliverable")


class Entry(BaseModel):
    """One decision. Programs read it, so fields are only ever added, at the end."""

    at: datetime
    thread: str
    agent: str
    request: str
    revision: int
    kind: str
    title: str
    arguments: dict[str, Any]
    requester: str
    decision: str
    person: str = ""
    person_name: str = ""
    via: str = ""
    text: str = ""
    changes: dict[str, Any] = {}
    refusal: str = ""
    status: str
    outcome: str = ""
    result: str = ""
    heading: str = ""
    stage: int = 1
    origins: dict[str, Origin] = {}


async def audit(store: Store, period: Period, progress: Progress) -> list[Entry]:
    """Return every decision of the period, oldest first."""
    # A response is dated by its arrival, which can be well before it is admitted.
    found: list[Entry] = []
    async for thread, moments in scan(store, Period(since=period.since), progress):
        with skippable(thread.id), interpreting(thread.id):
            found += [entry for moment in moments for entry in _entries(thread, moment) if entry.at in period]
    return sorted(found, key=lambda entry: entry.at)


def _entries(thread: Thread, moment: Moment) -> Iterator[Entry]:
    def about(key: RequestKey, person: Person | None, call: str = "", **fields: Any) -> Entry:
        state = thread.approvals.requests[key]
        shown = RequestSnapshot.of(thread, state)
        known = {
            "at": moment.event.at,
            "thread": thread.id,
            "agent": moment.before.agent,
            "request": shown.id,
            "revision": shown.revision,
            "kind": shown.kind,
            "title": shown.title,
            "arguments": shown.details,
            "requester": shown.requester.id,
            "status": "unasked" if shown.kind == "receipt" else state.closure or "pending",
            "heading": shown.heading,
            "stage": shown.stage,
            "origins": shown.origins,
            **({"person": person.id, "person_name": person.name} if person else {}),
        }
        return Entry.model_validate(known | _outcome(thread, call or _call_decided(thread, state)) | fields)

    match event := moment.event:
        case Admitted():
            arrived = next(waiting for waiting in moment.before.inbox if waiting.seq == event.of)
            if isinstance(arrived, HumanResponse):
                said = arrived.model_dump(include={"at", "text", "changes"})
                said |= {"via": arrived.reply_to.adapter, "refusal": event.refusal}
                for row in (
                    batches.counted(moment.before, arrived, event) if arrived.decision != "unclear" else ()
                ):
                    decision = batches.decision_on(arrived, row)
                    undo = _undo_opened(moment, row) if decision == "undo" else ""
                    yield about(row.request.key, event.person, undo, decision=decision, **said)
            elif answered := _answered_in_writing(moment):
                via = arrived.via or moment.before.place.adapter
                yield about(
                    answered, event.person, at=arrived.at, decision="answer", via=via, text=arrived.text
                )
        case RequestClosed() if event.closure in _BY_NOBODY:
            yield about((event.request, event.revision), None, decision=event.closure)
        case ToolStarted() if grant := event.granted and moment.before.approvals.grants.get(
            event.action.tool
        ):
            requester = thread.calls.by_id[event.call].requester.id
            # The request's origins are those of the call that was granted, and not of this one.
            ran = {"arguments": event.action.arguments, "requester": requester, "origins": {}}
            yield about(grant.request, grant.by, event.call, decision="standing", **ran)


def _answered_in_writing(moment: Moment) -> RequestKey | None:
    keys = (state.request.key for state in moment.before.approvals.open)
    before, after = moment.before.approvals.requests, moment.after.approvals.requests
    return next((key for key in keys if after[key].votes != before[key].votes), None)


def _undo_opened(moment: Moment, state: RequestState) -> str:
    """Return the undo that a response has opened, if it has. Its outcome is the one to report."""
    before, after = (each.calls.by_id.get(state.request.call) for each in (moment.before, moment.after))
    return after.undo if before and after and after.undo != before.undo else ""


def _call_decided(thread: Thread, state: RequestState) -> str:
    """Return the request's call, unless a later revision decided it, which these voters never saw."""
    request = state.request
    later = thread.approvals.requests.get((request.id, request.revision + 1))
    if later is None:
        return request.call
    return _call_decided(thread, later) if later.request.policy.stage > 1 else ""


def _outcome(thread: Thread, call_id: str) -> dict[str, Any]:
    call = thread.calls.by_id.get(call_id)
    if call is None:
        return {}
    outcome = call.outcome or Outcome(call.phase)
    return {"outcome": outcome.status, "result": outcome.text}
