"""Who decided what, when and how, and what came of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, get_args

from pydantic import Field

from sayso.core.approvals import batches
from sayso.core.approvals.requests import Decision, RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import Outcome, Phase
from sayso.core.events import (
    Admitted,
    HumanRequested,
    HumanResponse,
    Inbound,
    MessageReceived,
    RequestClosed,
    Status,
    ToolStarted,
)
from sayso.core.people import Person, via_of
from sayso.core.provenance.origins import Origin
from sayso.core.snapshot import RequestSnapshot
from sayso.core.thread import Thread
from sayso.records.paging import Moment
from sayso.records.reports.report import Report, Row

_BY_NOBODY = ("expired", "withdrawn", "undeliverable")
DECISIONS = (
    *(each for each in get_args(Decision) if each != "unclear"),
    "hand_back",
    "standing",
    *_BY_NOBODY,
)
OUTCOMES = (*get_args(Status), *(each for each in get_args(Phase) if each != "finished"))


class Entry(Row):
    """A response, a request that ended without one, or a call that ran on a standing approval."""

    thread: str
    agent: str
    request: str
    revision: int
    kind: str
    title: str
    arguments: dict[str, Any]
    requester: str
    decision: str
    """`approve`, `reject`, `edit`, `answer`, `allow`, `revoke`, `undo` or `reply`; `hand_over`, `take` or
    `hand_back`; `standing`; or `expired`, `withdrawn` or `undeliverable`."""
    person: str = ""
    """Who decided. A `hand_over` may be by the `model` or a `rule`."""
    person_name: str = ""
    via: str = ""
    """The channel, or `console`. The command line and the API are `api`, as are console votes from earlier
    releases."""
    text: str = ""
    """Their reason or answer."""
    changes: dict[str, Any] = Field(default_factory=dict)
    """Their edit."""
    refusal: str = ""
    """Why the response did not count. It counted only if this is empty."""
    status: str
    """How that revision ended, or `pending`. For the undo of an action that nobody had to approve, it is
    `unasked`."""
    outcome: str = ""
    """What became of the call, such as `ok` or `unknown`. It is empty once a later revision has replaced this
    one. For an `undo` that counted, it is the undo's own."""
    result: str = ""
    """What the call returned."""
    heading: str = ""
    """The call's title, if its tool has one."""
    stage: int = 1
    """The number of the stage that was asked."""
    origins: dict[str, Origin] = Field(default_factory=dict)
    """Where each argument's value appears. It is empty for a call that ran on a standing approval."""

    def facet(self, name: str) -> Iterable[str]:
        return super().facet("title" if name == "tool" else name)


@dataclass
class _Begun:
    """A row that waits to learn how things ended."""

    rank: int
    key: RequestKey
    call: str
    """The call whose outcome it gives, if that is not its request's own."""
    fields: dict[str, Any]
    asked_in: Thread
    ran_in: Thread
    """These are the latest states that had its request and its call."""

    def is_over(self, kept: Thread) -> bool:
        state = kept.approvals.requests.get(self.key)
        # A standing approval's request outlasts the many calls that it covers.
        return self.call not in kept.calls.by_id and (state is None or bool(self.call and state.closure))


class _Reader:
    def __init__(self) -> None:
        self._begun: list[_Begun] = []
        self._ranks = count()

    def read(self, moment: Moment) -> None:
        event, thread = moment.event, moment.after
        for fields in _decided(moment):
            key, call = fields.pop("key"), fields.pop("call", "")
            where = {"at": event.at, "seq": event.seq, "agent": moment.before.agent}
            self._begun.append(_Begun(next(self._ranks), key, call, where | fields, thread, thread))

    def finished(self, thread: Thread, kept: Thread | None) -> Iterator[tuple[int, Entry]]:
        begun, self._begun = self._begun, []
        for row in begun:
            row.asked_in = thread if row.key in thread.approvals.requests else row.asked_in
            row.ran_in = thread if not row.call or row.call in thread.calls.by_id else row.ran_in
            if kept is None or row.is_over(kept):
                yield row.rank, _entry(row.asked_in, row.ran_in, row.key, row.call, **row.fields)
            else:
                self._begun.append(row)


decisions: Report[Entry] = Report(_Reader)


def responses(moment: Moment) -> Iterator[tuple[HumanResponse, RequestState, Decision]]:
    """If an event admits a response, yield it with each of its requests, and its decision on that."""
    event, arrived = moment.event, _arrived(moment)
    if isinstance(event, Admitted) and isinstance(arrived, HumanResponse) and arrived.decision != "unclear":
        if arrived.decision == "hand_over" and not event.refusal:
            return  # It decides nothing of the card that it was pressed on.
        for row in batches.counted(moment.before, arrived, event):
            yield arrived, row, batches.decision_on(arrived, row)


def _arrived(moment: Moment) -> Inbound | None:
    of = moment.event.of if isinstance(moment.event, Admitted) else None
    return next((waiting for waiting in moment.before.inbox if waiting.seq == of), None)


def _decided(moment: Moment) -> Iterator[dict[str, Any]]:
    """Yield what an event says of each decision in it. A response is dated by its arrival."""
    before = moment.before
    match event := moment.event:
        case Admitted(person=person):
            for response, row, decision in responses(moment):
                said = response.model_dump(include={"at", "text", "changes"})
                said |= {"via": response.via, "refusal": event.refusal, "decision": decision}
                if (row.request.kind, decision) == ("handover", "answer"):
                    said["decision"] = "hand_back"
                undo = _undo_opened(moment, row) if decision == "undo" else ""
                yield {"key": row.request.key, "by": person, "call": undo, **said}
            message = _arrived(moment)
            if isinstance(message, MessageReceived) and (answered := _answered_in_writing(moment)):
                said = {"at": message.at, "text": message.text, "via": message.via or before.place.adapter}
                yield {"key": answered, "by": person, "decision": "answer", **said}
        case HumanRequested(request=request) if request.kind == "handover" and before.approvals.handover:
            wish = before.approvals.handover.asked
            via = via_of(wish.reply_to) if wish.reply_to else "model" if wish.call else "rule"
            yield {
                "key": request.key,
                "by": wish.by,
                "decision": "hand_over",
                "via": via,
                "text": wish.summary,
            }
        case RequestClosed() if event.closure in _BY_NOBODY:
            yield {"key": (event.request, event.revision), "decision": event.closure}
        case ToolStarted() if grant := event.granted and before.approvals.grants.get(event.action.tool):
            # The request's origins are those of the call that was granted, and not of this one.
            ran = {"call": event.call, "arguments": event.action.arguments, "origins": {}}
            yield {"key": grant.request, "by": grant.by, "decision": "standing", **ran}


def _entry(
    thread: Thread, ran_in: Thread, key: RequestKey, call: str, by: Person | None = None, **fields: Any
) -> Entry:
    state = thread.approvals.requests[key]
    shown = RequestSnapshot.of(thread, state)
    asked = ran_in.calls.by_id[call] if fields["decision"] == "standing" else state
    known = {
        "thread": thread.id,
        "people": (asked.requester, *asked.askers, *([by] if by else [])),
        "request": shown.id,
        "revision": shown.revision,
        "kind": shown.kind,
        "title": shown.title,
        "arguments": shown.details,
        "requester": asked.requester.id,
        "status": "unasked" if shown.kind == "receipt" else state.closure or "pending",
        "heading": shown.heading,
        "stage": shown.stage,
        "origins": shown.origins,
        **({"person": by.id, "person_name": by.name} if by else {}),
    }
    return Entry.model_validate(known | _outcome(ran_in, call or _call_decided(thread, state)) | fields)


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
