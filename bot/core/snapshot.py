"""A thread and its requests as programs see them. Fields are only ever added."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from sayso.core.approvals.requests import Action, Kind, Policy, Request
from sayso.core.approvals.rules import is_withheld
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo
from sayso.core.calls.state import Call, Phase
from sayso.core.events import ApprovalAsked, ProgramCalled, Spend
from sayso.core.people import Person
from sayso.core.provenance.origins import Origin
from sayso.core.record import replace
from sayso.core.thread import Thread, ThreadStatus

RequestStatus = Literal["pending", "approved", "rejected", "answered", "expired", "withdrawn"]

_UNDELIVERABLE = "It could not be delivered to any approver; the bot's log says how to fix that."
_NOT_PASSED = {"unknown_tool": "The app no longer has that policy.", "vetoed": "A hook has refused it."}


class RequestSnapshot(BaseModel):
    id: str
    revision: int = Field(description="It rises with each edit and each stage.")
    thread: str = Field(description="The id of its thread.")
    kind: Kind
    status: RequestStatus = Field(description="It is `pending` until its last stage approves.")
    title: str = Field(description="The tool's name, the question, or why a run has stopped.")
    details: dict[str, Any] = Field(description="The arguments.")
    requester: Person = Field(description="Who asked.")
    by: list[str] = Field(description="Who may decide.")
    quorum: int = Field(description="How many must approve.")
    approvers: list[Person] = Field(description="Those who have approved this revision.")
    decided_by: str = Field(description="Who decided.")
    text: str = Field(description="The answer, the reason for a rejection, or why nobody could be asked.")
    created_at: datetime
    expires_at: datetime
    stage: int = Field(default=1, description="Its number among the stages that must approve.")
    stages: int = Field(default=1, description="How many stages there are.")
    earlier_approvers: list[Person] = Field(default=[], description="Those who approved its earlier stages.")
    heading: str = Field(default="", description="What the call does in one line, if its tool has a `title`.")
    call: str | None = Field(default=None, description="The id of the call that it is about.")
    batch: list[str] = Field(default=[], description="The ids of all the rows on its card, in order.")
    held: bool = Field(default=False, description="It has its approvals, but a halt or a pause holds it.")
    origins: dict[str, Origin] = Field(
        default={}, description="Where each argument's value appears. A `text` can hold a stranger's words."
    )

    policy: str = Field(default="", description="The named policy under which a program asked.")
    on_behalf_of: str = Field(default="", description="Whom that program said that it acts for.")
    changes: dict[str, Any] = Field(default={}, description="The `details` that approvers have edited.")
    holder: Person | None = Field(default=None, description="Who has taken a hand-over.")
    reply_owed: bool = Field(default=False, description="A hand-over's customer waits for a reply.")

    @classmethod
    def of(cls, thread: Thread, state: RequestState) -> Self:
        request, closure = state.request, state.closure
        action, question = request.action, request.question
        unasked = _UNDELIVERABLE if closure == "undeliverable" else ""
        call, program = thread.calls.by_id.get(request.call), thread.program
        edited = {name for edit in (call.edits if call else ()) for name in edit}
        snapshot = cls(
            id=request.id,
            revision=request.revision,
            thread=thread.id,
            kind=request.kind,
            status="withdrawn" if closure in ("edited", "undeliverable") else closure or "pending",
            title=action.tool if action else question.text if question else request.detail,
            details=action.arguments if action else {},
            requester=state.requester,
            by=list(state.by),
            quorum=request.policy.quorum,
            approvers=list(state.approvers),
            decided_by=state.deciders,
            text=state.votes[-1].text if state.deciders else unasked,
            created_at=state.at,
            expires_at=state.expires_at,
            stage=request.policy.stage or 1,
            stages=(request.policy.stage or 1) + len(request.policy.then),
            earlier_approvers=list(request.earlier),
            heading=action.title if action else "",
            call=request.call or None,
            batch=[row for row, _ in state.rows] if state.rows[1:] else [],
            held=is_withheld(thread),
            origins=request.origins,
            on_behalf_of=program.on_behalf_of.id if program and program.on_behalf_of else "",
            changes={name: value for name, value in action.arguments.items() if name in edited}
            if action
            else {},
        )
        if handover := thread.handover_under(request.key):
            return snapshot.model_copy(update={"holder": handover.holder, "reply_owed": handover.is_owed})
        if not (program and program.is_request and request.id == program.request):
            return snapshot
        asked = {"kind": "external", "title": program.title, "heading": "", "policy": program.call.name}
        return snapshot.model_copy(update=asked)

    @classmethod
    def latest(cls, thread: Thread, request_id: str) -> Self:
        """Return the request as it now stands, whatever its revision."""
        revisions = [state for (id, _), state in thread.approvals.requests.items() if id == request_id]
        if thread.program and thread.program.request == request_id:
            return cls._of_program(thread, revisions[-1] if revisions else None)
        if not revisions:
            return cls._unopened(thread, request_id)
        state = revisions[-1]
        if state.closure == "edited" or (state.closure == "approved" and state.request.policy.then):
            goes_on = thread.calls.by_id[state.request.call].phase == "proposed"  # To its next revision.
            if goes_on or state.closure == "approved":
                state = replace(state, closure=None if goes_on else "withdrawn")
        return cls.of(thread, state)

    @classmethod
    def _of_program(cls, thread: Thread, asked: RequestState | None) -> Self:
        """Describe a program's call. It is approved only once it has started, whatever the votes say."""
        program, call = thread.program, thread.programs_call
        assert program is not None
        assert call is not None
        action = call.action or Action(tool=call.proposal.name, arguments=call.given)
        request = Request(
            id=program.request, kind="approval", policy=Policy(by=()), call=call.id, action=action
        )
        snapshot = cls.of(thread, asked or _never_shown(thread, request, program))
        outcome, has_started = call.outcome, call.worked if program.is_request else call.attempts > 0
        if has_started or outcome is None:
            is_held = call.phase == "held" or (call.phase == "ready" and thread.runs.paused is not None)
            return snapshot.model_copy(
                update={"status": "approved" if has_started else "pending", "held": is_held}
            )
        if snapshot.status in ("rejected", "expired"):
            return snapshot
        status = "rejected" if outcome.status in ("over_limit", "vetoed") else "withdrawn"
        why = "" if outcome.status == "cancelled" else outcome.text or _NOT_PASSED.get(outcome.status, "")
        return snapshot.model_copy(update={"status": status, "decided_by": "", "text": why})

    @classmethod
    def _unopened(cls, thread: Thread, request_id: str) -> Self:
        """Describe another program's request that no worker has yet put before its approvers."""
        external, run = thread.approvals.external, thread.runs.current
        if not (external and run and external.request == request_id):
            raise LookupError(f"There is no request {request_id}.")
        request = Request(id=request_id, kind="external", policy=external.policy, action=external.action)
        state = replace(_never_shown(thread, request, external), closure="withdrawn" if run.ended else None)
        return cls.of(thread, state).model_copy(update={"text": run.answer if run.ended == "failed" else ""})


def _never_shown(thread: Thread, request: Request, event: ApprovalAsked | ProgramCalled) -> RequestState:
    askers = thread.runs.current.askers if thread.runs.current else ()
    return RequestState(
        request=request, at=event.at, places=(), requester=event.author, askers=askers, quote="", steering=()
    )


class CallSnapshot(BaseModel):
    id: str
    tool: str = Field(description="The tool's name.")
    phase: Phase
    until: datetime | None = Field(description="When its sleep, or its wait for a job or a sign-in, is over.")
    child: str | None = Field(description="The thread that is working on it.")
    heading: str = Field(default="", description="What it does in one line, if its tool has a `title`.")
    undoes: str | None = Field(default=None, description="The id of the call that it takes back.")

    @classmethod
    def of(cls, call: Call) -> Self:
        return cls(
            id=call.id,
            tool=call.proposal.name,
            phase=call.phase,
            until=call.until,
            child=call.child or None,
            heading=call.action.title if call.action else "",
            undoes=call.undoes or None,
        )


class UndoableSnapshot(BaseModel):
    """An action that has run, and whose tool has an undo."""

    call: str = Field(description="The call's id, which `/undo` takes.")
    tool: str = Field(description="The tool's name.")
    heading: str = Field(description="The title of its card.")
    details: dict[str, Any] = Field(description="The arguments.")
    status: Literal["in_effect", "undoing", "undone"] = Field(
        description="An undo that fails leaves it `in_effect`."
    )
    undo_due: datetime | None = Field(description="When its timed undo will run.")

    @classmethod
    def all_of(cls, thread: Thread) -> list[Self]:
        found = []
        for call in thread.calls.by_id.values():
            latest = thread.calls.by_id.get(call.undo)
            if call.action and (latest or call.undo_due or undo.offered(thread, call)):
                is_undone, is_undoing = latest and latest.worked, latest and not latest.outcome
                found.append(
                    cls(
                        call=call.id,
                        tool=call.action.tool,
                        heading=call.action.title,
                        details=call.action.arguments,
                        status="undone" if is_undone else "undoing" if is_undoing else "in_effect",
                        undo_due=call.undo_due,
                    )
                )
        return found


class Snapshot(BaseModel):
    schema_version: Literal[1] = 1
    id: str
    seq: int = Field(description="The last event that this was folded from.")
    updated_at: datetime | None = Field(description="The time of the last event.")
    status: ThreadStatus
    agent: str = Field(description="The agent's name.")
    parent: str | None = Field(description="The thread that delegated to it.")
    goal: str = Field(description="The latest run's first message.")
    run: int | None = Field(description="The `seq` of the event that started the latest run.")
    stage: str | None = Field(description="A pipeline's current stage.")
    step: int = Field(description="The model calls that the run's budget has counted.")
    output: Any = Field(description="Once the run is done, its answer: text, or the agent's `output` object.")
    reason: str = Field(description="Why it is paused, failed or cancelled.")
    requests: list[RequestSnapshot] = Field(description="The open requests, with those of its children.")
    calls: list[CallSnapshot] = Field(description="The calls that it waits for.")
    spend: Spend = Field(description="Of the whole thread, with its children and what a fork copied.")
    memories: list[str] = Field(description="The ids of the entries that it has used.")
    held: bool = Field(default=False, description="Something in it waits for a halt to be lifted.")
    undoable: list[UndoableSnapshot] = Field(default=[], description="Its actions that have an undo.")
    title: str = Field(default="", description="Its first message, whatever has followed.")
    own_spend: Spend = Field(
        default=Spend(), description="Its own answered model calls. Over all threads, each is counted once."
    )

    @classmethod
    def of(cls, thread: Thread) -> Self:
        run, status = thread.runs.current, thread.status
        ended_short = run.answer if run and status in ("failed", "cancelled") else ""
        return cls(
            id=thread.id,
            seq=thread.seq,
            updated_at=thread.at,
            status=status,
            agent=thread.agent,
            parent=thread.parent.parent if thread.parent else None,
            goal=thread.title if thread.has_no_model else run.goal if run else "",
            run=run.id if run else None,
            stage=thread.runs.stage or None,
            step=run.steps if run else 0,
            output=(run.answer if run.output is None else run.output) if run and status == "done" else None,
            reason=thread.runs.paused.text if thread.runs.paused else ended_short,
            requests=[RequestSnapshot.of(thread, state) for state in thread.approvals.open],
            calls=[CallSnapshot.of(call) for call in thread.calls.unfinished],
            spend=replace(thread.runs.spend, usd=round(thread.runs.spend.usd, 6)),
            memories=list(thread.context.memories),
            held=thread.is_held,
            undoable=UndoableSnapshot.all_of(thread),
            title=thread.title,
            own_spend=replace(thread.runs.own_spend, usd=round(thread.runs.own_spend.usd, 9)),
        )

    @classmethod
    def of_family(cls, threads: Sequence[Thread]) -> Self:
        """Describe the first thread, counting its children's open requests as its own."""
        snapshot = cls.of(threads[0])
        snapshot.requests = [RequestSnapshot.of(t, state) for t in threads for state in t.approvals.open]
        snapshot.held = any(thread.is_held for thread in threads)
        if snapshot.status == "awaiting_tool" and any(t.status == "awaiting_human" for t in threads):
            snapshot.status = "awaiting_human"
        return snapshot
