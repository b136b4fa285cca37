"""The entries of a transcript. Each is compared by identity, so that its wording can be cached."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sayso.core.approvals.state import Asked
from sayso.core.calls.state import Call, Outcome
from sayso.core.context.messages import Attachment, ToolCall
from sayso.core.events import (
    ModelReplied,
)
from sayso.core.people import Person


@dataclass(frozen=True, eq=False)
class Said:
    author: Person | None
    text: str
    at: datetime | None = None
    """None for what was said before the log began."""
    aside: bool = False
    attachments: tuple[Attachment, ...] = ()
    subject: str = ""
    id: str = ""
    change: Literal["", "edited", "deleted"] = ""


@dataclass(frozen=True, eq=False)
class Turn:
    reply: ModelReplied


@dataclass(frozen=True, eq=False)
class Result:
    call: ToolCall
    outcome: Outcome
    late: bool = False
    """The model has already been given a stand-in for this result."""
    chars: int | None = None
    """How much of it is left after trimming."""


@dataclass(frozen=True, eq=False)
class Note:
    """Something else that the model should know."""

    kind: Literal["staff_reply", "draft_dropped", "handoff", "task", "steer", "invalid_output"]
    text: str


@dataclass(frozen=True, eq=False)
class Summary:
    """Stands for the start of the history. Only `text` is the model's: code keeps the rest."""

    text: str
    goal: str
    decided: tuple[Asked, ...]
    waiting: tuple[Call, ...]
    discreet: bool


Entry = Said | Turn | Result | Note | Summary
