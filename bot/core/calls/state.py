"""A tool call, from the model's proposal to its outcome."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from sayso.core.approvals.requests import Action, RequestKey, same_json
from sayso.core.context.messages import ToolCall
from sayso.core.events import Awaiting, SignInAsked, Status, ToolStarted
from sayso.core.people import Person
from sayso.core.record import replace

Phase = Literal[
    "proposed",
    "awaiting_approval",
    "awaiting_answer",
    "ready",
    "held",
    "signing_in",
    "running",
    "pending",
    "delegated",
    "sleeping",
    "in_doubt",
    "awaiting_verdict",
    "finished",
]
ERRORS = {"unfinished", "tool_error", "invalid_arguments", "unknown_tool", "exception", "timeout"}
"""The outcomes that count towards a run's errors in a row."""
WORKED = ("ok", "confirmed")
UndoCause = Literal["person", "timed", "rollback"]


@dataclass(frozen=True)
class Outcome:
    status: Status | Phase
    """A phase stands in for the result of a call that has none yet."""
    text: str = ""
    by: str = ""
    edited: Mapping[str, Any] | None = None
    """The arguments, where an approver changed them."""
    withheld: bool = False
    """A hook keeps the result from the model, and `text` says why."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """Outside work that is followed by its id."""

    id: str
    since: datetime
    """When it started, or was last given an answer."""
    stage: Literal["working", "blocked", "asked", "answered", "answering"] = "working"
    question: str = ""
    """The key of its latest question."""
    again: bool = False
    """That question still stands, after an answer that may not have arrived."""
    request: str = ""
    """The open request that puts its question to people."""
    answer: str = ""
    held: bool = False
    """Its answer waits for a halt to be lifted."""
    blocked_by: str | None = None
    """Its words when it last waited for something on its own side."""
    dropped: Literal["", "withdrawn", "unanswered"] = ""
    uncancelled: bool = False


@dataclass(frozen=True, kw_only=True)
class Call:
    """A call that a model or a pipeline proposed, or the undo of such a call."""

    proposal: ToolCall
    agent: str = ""
    """Whose tool it is. An undo may come after a handoff."""
    turn: int
    seen: int
    """The last event that the model knew of when it made this call."""
    model_attempt: str
    requester: Person
    askers: tuple[Person, ...]
    """Everyone whose message had started or steered the run."""
    advising: bool
    """It was made in answer to a question about a pending request, so it may only read."""
    read_only: bool
    stop_on_failure: bool = False
    skip_after: str = ""
    """The tool of an earlier call that did not succeed, if this call must therefore not run."""
    edits: tuple[dict[str, Any], ...] = ()
    """What approvers changed in its input, in order."""
    edited: dict[str, Any] | None = None
    """The arguments on the card that was last edited, with that edit laid over them."""
    phase: Phase = "proposed"
    between_stages: bool = False
    """It is back in review because one stage has approved it, and not because of an edit."""
    action: Action | None = None
    approval: RequestKey | None = None
    attempt: ToolStarted | None = None
    attempts: int = 0
    unclaimed: "Call | None" = None
    """While it runs, the call as it was before the claim, for a halt to go back to."""
    doubt: str = ""
    """Why the last attempt may or may not have happened."""
    doubted_before: bool = False
    overran: bool = False
    """The last attempt was still running at its deadline."""
    retry: Literal["", "idempotent", "not_happened", "person"] = ""
    abandoned: bool = False
    """Its run ended while it was in flight."""
    until: datetime | None = None
    """When its wait for outside work, or for a sign-in, or its sleep, is over."""
    sign_in: tuple[SignInAsked, Phase] | None = None
    """The sign-in that it waits for, and the phase to which it then goes back."""
    job: Job | None = None
    """The latest job that it has started."""
    context: str = ""
    """The other side's id for the exchange that its job was part of."""
    said: tuple[tuple[int, str], ...] = ()
    """What its jobs have said before their end, each with the position of its event."""
    child: str = ""
    awaiting: Awaiting = ""
    """Whether its child thread waits for a person, as the child last reported."""
    fell_short: bool = False
    """Its child thread has answered, though one of that thread's side effects did not succeed."""
    child_in_doubt: bool = False
    """Its child thread has left an action in doubt."""
    child_can_undo: bool = False
    """Its child thread has done something that a rollback could undo."""
    callbacks: frozenset[str] = frozenset()
    """Every attempt's callback digest, since a job started twice under one key may know only the first."""
    checked: bool = False
    """The `after_tool` hooks have seen its result."""
    untrusted: bool = False
    """The log says that its result may hold a stranger's words."""
    outcome: Outcome | None = None
    finished_seq: int = 0
    result: str | None = None
    """What it returned, if it can be undone. A hook may change `outcome`, and not this."""
    undo: str = ""
    """The id of its latest undo."""
    timer_spent: bool = False
    """Its timed undo has been opened, or is no longer needed."""
    undoes: str = ""
    """If it is an undo, the id of the call that it takes back."""
    early: bool = False
    """It is a timed undo that a person has brought forward."""
    cause: UndoCause | None = None
    """If it is an undo, what brought it about."""
    failure: str = ""
    """Why this timed undo failed, while a person is asked what to do."""

    @property
    def id(self) -> str:
        return self.proposal.id

    @property
    def worked(self) -> bool:
        return self.outcome is not None and self.outcome.status in WORKED

    @property
    def is_unsettled(self) -> bool:
        """Whether more may come of it, or it may have left an action in doubt, here or in its child."""
        if self.outcome is None or self.outcome.status == "unknown":
            return True
        return bool(self.child) and (self.fell_short or self.child_in_doubt or not self.worked)

    @property
    def has_unknown_attempt(self) -> bool:
        """Whether one of its attempts may have an unknown outcome. After a retry, only the log can tell."""
        is_cut_short = self.doubt or (self.outcome and self.outcome.status == "unknown")
        return not self.read_only and (self.attempts > 1 or bool(is_cut_short and not self.worked))

    @property
    def undo_due(self) -> datetime | None:
        """When its timed undo is to run. It is owed for an attempt that only may have happened too."""
        attempt = self.attempt
        if not (attempt and attempt.action.undo_after) or self.timer_spent or self.phase == "running":
            return None
        due = attempt.at + attempt.action.undo_after
        if self.doubt:
            return max(due, attempt.deadline)
        return due if self.worked or self.phase == "pending" else None

    @property
    def is_settled(self) -> bool:
        """Whether it has an outcome that a late report cannot change."""
        return self.outcome is not None and self.outcome.status != "unknown"

    @property
    def is_in_flight(self) -> bool:
        """Whether it is a side effect that has started and not ended. Only a job can be called back."""
        return self.phase in ("running", "pending") and not self.read_only

    @property
    def followed(self) -> Job | None:
        """Its job, while that is under way."""
        return self.job if self.phase == "pending" else None

    @property
    def is_unwanted(self) -> bool:
        """Whether its job is to be cancelled."""
        return self.abandoned or bool(self.job and self.job.dropped)

    @property
    def given(self) -> dict[str, Any]:
        """Its input: what the model wrote, with the edits."""
        given: dict[str, Any] = {}
        # Some models write nothing if there are no parameters.
        with suppress(ValueError, TypeError, RecursionError):
            given = dict(json.loads(self.proposal.arguments))
        for changes in self.edits:
            given |= changes
        return given

    def with_edit(self, action: Action, changes: Mapping[str, Any]) -> Self:
        """Return the call as it goes back to review. A value that an edit only repeats is left alone."""
        inputs = action.inputs
        new = {k: value for k, value in changes.items() if k not in inputs or not same_json(value, inputs[k])}
        edits, edited = (*self.edits, new), {**action.arguments, **changes}
        return replace(self, phase="proposed", between_stages=False, edits=edits, edited=edited)


@dataclass(frozen=True, kw_only=True)
class Calls:
    """Every tool call of a thread, the oldest first."""

    by_id: Mapping[str, Call] = field(default_factory=dict)
    open: tuple[Call, ...] = ()
    """The calls that have not finished, undos apart. `including` keeps this and the next two in step."""
    undoing: tuple[Call, ...] = ()
    """The undos that have not finished. They belong to no run: they hold none up, and outlive it."""
    timed: tuple[Call, ...] = ()
    """The calls whose timed undo is yet to be opened."""

    @property
    def unfinished(self) -> tuple[Call, ...]:
        return (*self.open, *self.undoing)

    @property
    def children(self) -> list[str]:
        """The ids of the child threads that open calls wait for."""
        return [call.child for call in self.open if call.phase == "delegated"]

    @property
    def in_flight(self) -> list[Call]:
        return [call for call in self.open if call.is_in_flight]

    @property
    def held(self) -> list[Call]:
        return [
            call for call in self.unfinished if call.phase == "held" or (call.followed and call.followed.held)
        ]

    @property
    def jobs(self) -> list[Call]:
        """The calls whose jobs are under way."""
        return [call for call in self.unfinished if call.followed]

    def signing_in(self, ticket: str) -> list[Call]:
        """Return the calls that wait for this sign-in."""
        waiting = (call for call in self.unfinished if call.phase == "signing_in")
        return [call for call in waiting if call.sign_in and call.sign_in[0].ticket == ticket]

    def attempted(self, call_id: str, attempt: str) -> Call | None:
        """Return a call only if this attempt is its latest."""
        call = self.by_id.get(call_id)
        return call if call and call.attempt and call.attempt.id == attempt else None

    def including(self, *calls: Call) -> "Calls":
        """Add calls, or replace those with the same ids."""
        changed = {call.id: call for call in calls}
        by_id, were_open = {**self.by_id, **changed}, {call.id: call for call in self.unfinished}
        # A long thread's finished calls are searched only if one of them has opened again.
        reopened = (id for id, call in changed.items() if call.phase != "finished" and id not in were_open)
        candidates = by_id if any(id in self.by_id for id in reopened) else were_open | changed
        unfinished = [call for call in candidates.values() if call.phase != "finished"]
        timed = {call.id: call for call in self.timed} | changed
        return Calls(
            by_id=by_id,
            open=tuple(call for call in unfinished if not call.undoes),
            undoing=tuple(call for call in unfinished if call.undoes),
            timed=tuple(call for call in timed.values() if call.undo_due),
        )
