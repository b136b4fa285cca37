"""A request to people. An approval, a question, an in-doubt card and a budget stop are all this one thing."""

from datetime import timedelta
from typing import Any, Literal, NamedTuple

from pydantic import Field

from sayso.core.record import Record
from sayso.core.text import spell_duration

Kind = Literal["approval", "external", "question", "doubt", "draft", "budget", "daily_budget", "errors"]
Closure = Literal["approved", "rejected", "answered", "edited", "expired", "withdrawn", "undeliverable"]
Decision = Literal[
    "approve",
    "reject",
    "answer",
    "edit",
    "allow",  # Approve, and let this tool run unasked for a while.
    "revoke",  # End that.
    "reply",  # Staff write to the requester themselves.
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

    @property
    def inputs(self) -> dict[str, Any]:
        return self.arguments if self.given is None else self.given

    def same_as(self, other: "Action") -> bool:
        return self.tool == other.tool and same_json(self.arguments, other.arguments)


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
    descriptions: dict[str, str] = Field(default_factory=dict)
    """What the tool's schema says of its arguments, by a path such as `lines.price`."""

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
        return [Button("approve", "Approve"), Button("reject", "Reject")]

    @property
    def extras(self) -> list[Button]:
        """The further buttons that its policy offers: Edit and Allow."""
        policy = self.policy
        edit = [Button("edit", "Edit")] if policy.editable else []
        if not policy.allow_for:
            return edit
        return [*edit, Button("allow", f"Allow for {spell_duration(policy.allow_for)}")]
