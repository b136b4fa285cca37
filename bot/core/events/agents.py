"""Work that passes between agents."""

from typing import Any, Literal

from pydantic import Field

from sayso.core.approvals.requests import Action, Policy
from sayso.core.context.messages import Attachment, ToolCall, Usage
from sayso.core.events.fact import Fact
from sayso.core.events.inbound import MessageReceived, Remark
from sayso.core.people import Person, Place
from sayso.core.record import Record


class HandedOff(Fact):
    type: Literal["handed_off"] = "handed_off"
    call: str
    to: str
    reason: str
    context: str


class AgentReplaced(Fact):
    """The app no longer has the thread's agent, so the one that its place is routed to takes over."""

    type: Literal["agent_replaced"] = "agent_replaced"
    by: str


class Spend(Record):
    steps: int = 0
    tokens: int = 0
    usd: float = 0.0


class Assignment(Record):
    agent: str
    task: str = ""
    inputs: dict[str, Any] = Field(default_factory=dict)
    """A pipeline's arguments."""


class ChildStarted(Fact):
    type: Literal["child_started"] = "child_started"
    call: str
    action: Action
    child: str
    assignment: Assignment


class Delegated(Fact):
    """A child thread's first event: its task, and all that it inherits."""

    type: Literal["delegated"] = "delegated"
    parent: str
    call: str
    assignment: Assignment
    place: Place
    payer: str
    """The agent whose budget it spends from."""
    caller: str = ""
    """The nearest agent above it that is no pipeline."""
    spent: Spend
    requester: Person
    askers: tuple[Person, ...]
    goal: str
    last_message: MessageReceived | None = None
    conversation: tuple[Remark, ...] = ()
    """For cards, where approvers cannot see the thread. The model is not shown it."""
    may_self_approve: bool = False
    outsider: bool = False
    exposed: bool = False
    relayed: bool = False
    venue: str = ""
    public: bool = False
    draft_policy: Policy | None = None


class OutsiderJoined(Fact):
    """In the parent thread."""

    type: Literal["outsider_joined"] = "outsider_joined"
    has_written: bool
    can_read: bool


Awaiting = Literal["", "here", "elsewhere"]
"""Whether a person has been asked something, and if so whether it was in the conversation itself."""


class ChildWaiting(Fact):
    type: Literal["child_waiting"] = "child_waiting"
    call: str
    awaiting: Awaiting = ""


class Overheard(Fact):
    """Said in another thread of a conversation that staff see only on cards."""

    type: Literal["overheard"] = "overheard"
    author: Person | None = None
    """None for a reply that staff wrote."""
    text: str


class ChildFinished(Fact):
    type: Literal["child_finished"] = "child_finished"
    call: str
    ok: bool
    text: str
    files: tuple[Attachment, ...] = ()
    steps: int
    usage: Usage
    renewed: bool = False
    """A person granted it the shared budget again, so its parent need not ask too."""


class StageChosen(Fact):
    """A pipeline's code has taken the turn that a model would."""

    type: Literal["stage_chosen"] = "stage_chosen"
    call: ToolCall | None = None
    """None once there is no further stage."""
    read_only: bool = False
    text: str = ""
