"""A thread's state, as a few frozen parts. `reduce` folds it from the log, and only a cache stores it.

Each part is defined in its concept's `state.py`, beside the `transitions.py` that changes it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeGuard

from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import Approvals, Handover, RequestState
from sayso.core.calls.state import Call, Calls
from sayso.core.context.messages import Attachment
from sayso.core.context.state import Entry, Heard, ModelCall, ModelContext
from sayso.core.delivery.outbox import Delivery
from sayso.core.events import Awaiting, Delegated, Inbound, MessageReceived, ProgramCalled
from sayso.core.inbox.state import Audience
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.runs.state import Ending, Failures, Run, Runs, StepKey

ThreadStatus = Literal["running", "awaiting_tool", "awaiting_human", "sleeping", "paused", Ending]


@dataclass(frozen=True)
class Remnant:
    """What is still known of the part of a thread that has been pruned."""

    voters: frozenset[str] = frozenset()
    """The ids and addresses of those who voted in it."""
    had_tasks: bool = False
    """Other agents did tasks in it, and what they read is no longer known."""
    last_effect: int = 0
    """The `seq` at which its last side effect or task ended. What those stored is no longer known."""


@dataclass(frozen=True, kw_only=True)
class Thread:
    """Everything that follows from one log."""

    id: str
    place: Place
    """Where its messages go."""
    seq: int = 0
    """The position of the last event."""
    at: datetime | None = None
    """The time of the last event."""
    agent: str = ""
    parent: Delegated | None = None
    """In a child thread, the event that gave it its task."""
    program: ProgramCalled | None = None
    """The call of another program, if that is all that the thread is for."""
    prunes: bool = False
    """This fold drops old state at each `pruned` event. Otherwise it keeps the whole thread."""
    remnant: Remnant | None = None

    inbox: tuple[Inbound, ...] = ()
    """The messages and votes that wait to be admitted."""
    audience: Audience = field(default_factory=Audience)
    runs: Runs = field(default_factory=Runs)
    context: ModelContext = field(default_factory=ModelContext)
    model: ModelCall = field(default_factory=ModelCall)
    calls: Calls = field(default_factory=Calls)
    approvals: Approvals = field(default_factory=Approvals)
    outbox: Mapping[str, Delivery] = field(default_factory=dict)
    """The messages that are still to be sent, and the cards that may need to be redrawn."""
    failures: Failures = field(default_factory=Failures)

    @property
    def status(self) -> ThreadStatus:
        run, phases = self.runs.current, {call.phase for call in self.calls.unfinished}
        if self.runs.paused:
            return "paused"
        if "running" in phases:
            return "awaiting_tool"
        if self.runs.triggers or any(_asks(each) or not self.failures.is_stuck(each) for each in self.inbox):
            return "running"
        if run is None:
            return "done"
        if self.approvals.handover:
            return "awaiting_human" if self.handover else "running"
        if run.ended and self.calls.undoing:
            return "awaiting_human" if self.awaiting or "held" in phases else "awaiting_tool"
        if run.ended:
            return "awaiting_human" if self.approvals.drafts else run.ended
        if run.halted_by or ((self.awaiting or "held" in phases) and not self.model_is_due):
            return "awaiting_human"
        if self.model_is_due or not phases:
            return "running"
        return "sleeping" if "sleeping" in phases else "awaiting_tool"

    @property
    def title(self) -> str:
        """Its first message as last edited, a child's task, or the title of another program's request."""
        if external := self.approvals.external:
            return external.action.tool
        if self.program:
            return self.program.title or self.program.call.name
        if (first := self.runs.first) is None:
            return next((event.text or event.subject for event in self.inbox if _asks(event)), "")
        change = self.context.changes.get(first.message)
        return change.text or "" if change else first.brief or first.goal

    @property
    def awaiting(self) -> Awaiting:
        """Where this thread or its children have asked a person to decide something."""
        places = {"here" if state.here else "elsewhere" for state in self.approvals.open}
        places |= {call.awaiting for call in self.calls.open}
        places |= {"here" for call in self.calls.unfinished if call.phase == "signing_in"}
        return "elsewhere" if "elsewhere" in places else "here" if "here" in places else ""

    @property
    def handover(self) -> Handover | None:
        """The hand-over under which staff hold the conversation, if they do."""
        handover = self.approvals.handover
        return handover if handover and handover.request else None

    def handover_under(self, key: RequestKey) -> Handover | None:
        """Return that hand-over, if this is its request."""
        return self.handover if self.handover and self.handover.request == key else None

    @property
    def model_is_due(self) -> bool:
        """Whether the model has a message to read, or a turn whose results are all in."""
        complete = self.model.unread_turns - {call.turn for call in self.calls.open}
        return self.runs.active is not None and bool(self.model.reply_owed or self.runs.next or complete)

    @property
    def is_waiting(self) -> bool:
        """Whether the run has calls that are open or unread, so that the model's next reply cannot end it."""
        return bool(self.model.unread_turns) or any(not call.abandoned for call in self.calls.open)

    @property
    def is_held(self) -> bool:
        """Whether something in it waits for a halt to be lifted."""
        return bool(self.calls.held or (self.approvals.held and self.approvals.open))

    @property
    def has_claims(self) -> bool:
        """Whether a worker has begun a model call, a tool or a send that has no outcome yet."""
        return bool(
            self.model.claim
            or any(call.phase == "running" for call in self.calls.unfinished)
            or any(delivery.claim for delivery in self.outbox.values())
        )

    @property
    def is_request(self) -> bool:
        """Whether it holds a request under a named policy. That call has no effect: the program acts."""
        return bool(self.program and self.program.is_request)

    @property
    def programs_call(self) -> Call | None:
        return self.calls.by_id[self.program.call.id] if self.program else None

    @property
    def has_no_model(self) -> bool:
        """Whether it holds only another program's request or call, and so takes no messages."""
        return bool(self.program or self.approvals.external)

    @property
    def payer(self) -> str:
        """The agent whose budget this thread spends."""
        return self.parent.payer if self.parent else self.agent

    @property
    def decided(self) -> tuple[RequestState, ...]:
        """The closed requests that were about the current agent's calls."""
        closed = (state for state in self.approvals.requests.values() if state.closure and state.request.call)
        closed = (state for state in closed if state.request.kind != "receipt")
        calls, since = self.calls.by_id, self.context.last_handoff
        return tuple(state for state in closed if calls[state.request.call].turn > since)

    def with_run(self, run: Run) -> Self:
        return replace(self, runs=replace(self.runs, first=self.runs.first or run, current=run))

    def with_call(self, call: Call) -> Self:
        return replace(self, calls=self.calls.including(call))

    def with_request(self, *states: RequestState) -> Self:
        return replace(self, approvals=self.approvals.including(*states))

    def with_card(self, key: RequestKey, **changes: Any) -> Self:
        """Change what all the requests on one card have in common."""
        return self.with_request(*(replace(row, **changes) for row in self.approvals.rows(key)))

    def with_handover(self, handover: Handover | None) -> Self:
        return replace(self, approvals=replace(self.approvals, handover=handover))

    def with_delivery(self, delivery: Delivery) -> Self:
        return replace(self, outbox={**self.outbox, delivery.id: delivery})

    def with_unread(self, *entries: Entry) -> Self:
        """Add entries for the model to read on its next call."""
        return replace(self, context=replace(self.context, unread=(*self.context.unread, *entries)))

    def shared_files(self, until: int) -> tuple[Attachment, ...]:
        """Return the kept files that people had shared by event `until`, oldest first and without text.

        A file that was shared twice has its later place, and one whose message is deleted is left out.
        """
        files = list(self.parent.files if self.parent else ())
        for heard in self.context.heard:
            if heard.said.attachments and heard.seq <= until:
                files += self.context.as_changed(heard.said).attachments
        # An earlier release kept only images, under `key`.
        latest = {(file.name, file.original or file.key): file.size for file in reversed(files)}
        return tuple(
            Attachment(name=name, original=key, size=size)
            for (name, key), size in reversed(latest.items())
            if key
        )

    def with_heard(self, *heard: Heard) -> Self:
        return replace(self, context=replace(self.context, heard=(*self.context.heard, *heard)))

    def with_progress(self, step: StepKey) -> Self:
        """Record that a step has succeeded, which clears its retries and the thread's crashes."""
        if not (self.failures.retries or self.failures.crashes):
            return self
        return replace(self, failures=Failures(retries=self.failures.without_retry(step).retries))

    def without_retry(self, step: StepKey) -> Self:
        """Forget a step's failures, so that its next failure starts a new count."""
        return replace(self, failures=self.failures.without_retry(step)) if self.failures.retries else self

    def without_grants(self) -> Self:
        """End every standing approval."""
        return replace(self, approvals=replace(self.approvals, grants={}))


def _asks(event: Inbound) -> TypeGuard[MessageReceived]:
    return isinstance(event, MessageReceived) and event.intent == "ask"
