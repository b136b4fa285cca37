"""What the model has been shown and has yet to read, and the state of the current call to it.

The entries of a transcript are compared by identity, so that their wording can be cached. The prompt files
use their fields, and the XML transcript their class names, so none of those may be renamed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import Call, Outcome
from sayso.core.context.local_time import LocalTime
from sayso.core.context.messages import Attachment, ToolCall
from sayso.core.events import MessageChanged, ModelReplied
from sayso.core.people import Person
from sayso.core.record import replace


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
    local: LocalTime | None = None
    """`at` by its author's clock. Older logs do not say."""


@dataclass(frozen=True)
class Heard:
    """A message, an edit or an answer, as it arrived. What the model is shown of it can change or shrink."""

    seq: int
    said: Said
    own_words: str | None = None
    """What its author typed, if its text also passes on someone else's words."""
    untrusted: bool = False
    """The bot said it after reading untrusted text."""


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
    now: LocalTime | None = None
    """The time at which the model first read it, if that was told with it."""


@dataclass(frozen=True, eq=False)
class Note:
    """Something else that the model should know."""

    kind: Literal[
        "time",
        "staff_reply",
        "draft_dropped",
        "handoff",
        "task",
        "steer",
        "invalid_output",
        "job_answered",
        "handover_failed",
        "handed_back",
        "handover_ended",
    ]
    text: str
    now: LocalTime | None = None
    """As in `Result`."""


@dataclass(frozen=True, eq=False)
class Summary:
    """Stands for the start of the history. Only `text` is the model's: code keeps the rest."""

    text: str
    goal: str
    decided: tuple[RequestState, ...]
    waiting: tuple[Call, ...]
    discreet: bool


Entry = Said | Turn | Result | Note | Summary


@dataclass(frozen=True, kw_only=True)
class ModelContext:
    """The entries from which each model request is built."""

    past: tuple[Entry, ...] = ()
    """The entries that a handoff or a summary has taken out of the history."""
    history: tuple[Entry, ...] = ()
    """What the model has been shown. For as long as it can it only grows, for providers' caches."""
    unanswered: tuple[str, ...] = ()
    """The ids of the last turn's calls, whose results must come next in the transcript."""
    unread: tuple[Entry, ...] = ()
    """The other entries that have arrived since the model was last called."""
    changes: Mapping[str, MessageChanged] = field(default_factory=dict)
    """The latest edit or deletion of each message, by its id."""
    heard: tuple[Heard, ...] = ()
    """Every message that a model has been given, to trace its calls' arguments to."""
    forked_marked: bool = False
    """It is the fork of a child whose parents had read untrusted text."""
    forked_unjudged: bool = False
    """It is the fork of a child whose parents may have."""
    last_handoff: int = 0
    """The `seq` of the last handoff. The agent sees nothing from before it."""
    shrinking: bool = False
    """The history has been trimmed since the model last read it, and may still need a summary."""
    window: int = 0
    """The tokens that the model's context is taken to hold, once a request has overflowed it."""
    turns: int = 0
    """The number of replies that the model has given."""
    memories: tuple[str, ...] = ()
    """The ids of the memories that tools have read, written or deleted."""
    timezone: str = ""
    """That of whoever last asked for something, or of the parent thread."""

    def as_changed(self, said: Said) -> Said:
        """Return a message with its latest edit or deletion applied."""
        change = self.changes.get(said.id)
        if change is None:
            return said
        if change.text is None:
            return replace(said, text="", attachments=(), change="deleted")
        if change.embeds is not None:
            files = (file for file in said.attachments if not file.embedded)
            said = replace(said, attachments=(*files, *change.embeds))
        return replace(said, text=change.text, change="edited") if change.edited else said


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """The model call that is under way, and the reasons for the next one."""

    claim: str = ""
    """The id of the attempt that is under way, if any."""
    seen: int = 0
    """The `seq` of the last event that went into the latest request."""
    summarising: int = 0
    """How many entries the claimed call is to summarise, if that is what it is for."""
    reply_owed: bool = False
    """The model must be called again, even if nothing new arrives."""
    unread_turns: frozenset[int] = frozenset()
    """The turns that have results which the model has not seen."""
    prepared: bool = False
    """The `before_model` hooks have run for the next call."""
