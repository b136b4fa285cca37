"""A request to people. An approval, a question, an in-doubt card and a budget stop are all this one thing."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from pydantic import Field

from sayso.core.addresses import is_phone
from sayso.core.people import Person
from sayso.core.provenance.origins import Origin
from sayso.core.record import Record, replace
from sayso.core.text import spell_duration

Kind = Literal[
    "approval",
    "external",
    "question",
    "doubt",
    "draft",
    "budget",
    "daily_budget",
    "errors",
    "handover",  # Staff hold the conversation for as long as it is open.
    "receipt",  # Never open: it shows an action that ran unasked, so that it can be undone.
]
Closure = Literal["approved", "rejected", "answered", "edited", "expired", "withdrawn", "undeliverable"]
Decision = Literal[
    "approve",
    "reject",
    "answer",
    "edit",
    "allow",  # Approve, and let this tool run unasked for a while.
    "revoke",  # End that.
    "undo",  # Undo the action, or run its timed undo now.
    "reply",  # Staff write to the requester themselves.
    "hand_over",  # Give the conversation to staff. It needs no card.
    "take",  # Deal with a conversation that has been handed over.
    "unclear",  # A mail that was no plain yes or no.
]
Urgency = Literal["low", "normal", "high"]
RequestKey = tuple[str, int]
"""A request's id and its revision."""


class Escalation(Record):
    after: timedelta
    to: tuple[str, ...]


class Policy(Record):
    """An `Approval` as resolved for one call."""

    by: tuple[str, ...]
    post_to: str | None = None
    expires: timedelta = timedelta(days=7)
    quorum: int = 1
    allow_requester: bool = True
    remind: timedelta | None = None
    escalate: Escalation | None = None
    editable: tuple[str, ...] = ()
    allow_for: timedelta | None = None
    batch: bool = False
    """The calls to this tool from one model reply share a card."""
    sms: bool = False
    """The phone numbers among its approvers may vote."""
    stage: int = 0
    """Its number among the stages that are asked, from 1. It is 0 if there is only one."""
    then: tuple["Policy", ...] = ()
    """The stages that are still to come."""

    @property
    def alone(self) -> "Policy":
        """The same rules, as if there were no other stage."""
        return replace(self, stage=0, then=())

    def barring(self, askers: Iterable[Person], earlier: Iterable[Person] = ()) -> tuple[Person, ...]:
        """Return those who may not vote, whatever `by` says. A phone never decides what it asked for."""
        return (*(each for each in askers if not self.allow_requester or is_phone(each.id)), *earlier)


def staged(policies: Sequence[Policy]) -> tuple[Policy, ...]:
    """Number the policies that one call must meet, and let each name those after it."""
    if len(policies) < 2:
        return tuple(policies)
    return tuple(replace(each, stage=n, then=tuple(policies[n:])) for n, each in enumerate(policies, 1))


class Action(Record):
    """A call, validated: exactly what would run."""

    tool: str
    summary: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """What the tool receives, after aliases, validators and defaults."""
    given: dict[str, Any] | None = None
    """The input that gives those, if it differs and an Edit form or a pipeline's stage will need it."""
    signature: str = ""
    """A digest of the tool's parameter schema."""
    preview: str = ""
    title: str = ""
    """One line that says what the call does, if its tool has a `title`."""
    undoable: bool = False
    undo_after: timedelta | None = None
    runs_as: str = ""
    """The name of the person whose own account it uses, if it does."""

    @property
    def inputs(self) -> dict[str, Any]:
        return self.arguments if self.given is None else self.given

    def same_as(self, other: "Action") -> bool:
        return self.tool == other.tool and same_json(self.arguments, other.arguments)

    def covers(self, other: "Action") -> bool:
        """Whether an approval of this action is one of the other too."""
        shown = self.signature, self.preview, self.undo_after, self.runs_as
        return self.same_as(other) and shown == (
            other.signature,
            other.preview,
            other.undo_after,
            other.runs_as,
        )


def same_json(one: Any, other: Any) -> bool:
    """Compare two values as JSON does. Python's own equality takes `true` for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


class Question(Record):
    text: str
    context: str = ""
    choices: tuple[str, ...] = ()
    """With no choices, the answer is free text."""
    urgency: Urgency = "normal"


class Button(NamedTuple):
    decision: Decision
    label: str
    text: str = ""
    """The answer that it gives. An answer button with none asks for text."""


class Request(Record):
    id: str
    revision: int = 1
    kind: Kind
    policy: Policy
    call: str = ""
    draft: int = 0
    action: Action | None = None
    question: Question | None = None
    detail: str = ""
    over_limit: bool = False
    """An ordinary limit has brought in its first stage, and `detail` says which."""
    descriptions: dict[str, str] = Field(default_factory=dict)
    """What the tool's schema says of its arguments, by a path such as `lines.price`."""
    origins: dict[str, Origin] = Field(default_factory=dict)
    """Where the value of each argument appears in the conversation."""
    earlier: tuple[Person, ...] = ()
    """Those who approved its earlier stages."""
    failed: bool = False
    """It is about a timed undo that is known to have failed, and not one that may have happened."""
    may_hand_over: bool = False
    """Its conversation has staff that it can be handed to."""

    @property
    def key(self) -> RequestKey:
        return self.id, self.revision

    @property
    def choices(self) -> list[Button]:
        """The plain answers to it, which every channel offers."""
        if self.question:
            offered = [Button("answer", text, text) for text in self.question.choices]
            return offered or [Button("answer", "Answer")]
        if self.kind == "doubt":
            return [
                Button("answer", "It happened"),
                Button("approve", "Run again"),
                Button("reject", "Give up"),
            ]
        if self.kind == "handover":
            return [Button("take", "Take it"), Button("answer", "Hand back")]
        return [Button("approve", "Approve"), Button("reject", "Reject")]

    @property
    def extras(self) -> list[Button]:
        """The further buttons that its policy offers: Edit and Allow."""
        policy = self.policy
        edit = [Button("edit", "Edit")] if policy.editable else []
        if not policy.allow_for:
            return edit
        return [*edit, Button("allow", f"Allow for {spell_duration(policy.allow_for)}")]
