"""Everything that can be in a thread's log. These classes are the stored format."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from sayso.core.events.agents import (
    AgentReplaced,
    Assignment,
    Awaiting,
    ChildFinished,
    ChildStarted,
    ChildWaiting,
    Delegated,
    HandedOff,
    OutsiderJoined,
    Overheard,
    Spend,
    StageChosen,
)
from sayso.core.events.inbound import (
    Admitted,
    FeedbackGiven,
    HumanResponse,
    MessageChanged,
    MessageReceived,
    Remark,
)
from sayso.core.events.lifecycle import ApprovalAsked, Forked, Paused, Resumed, Triggered
from sayso.core.events.model import (
    Excerpt,
    HookPoint,
    HookRan,
    ModelReplied,
    ModelStarted,
    Summarised,
    Trimmed,
)
from sayso.core.events.requests import (
    CardRouted,
    DraftDropped,
    Escalated,
    GrantEnded,
    HumanRequested,
    Reminded,
    RequestClosed,
)
from sayso.core.events.sending import MessageSent, SendStarted
from sayso.core.events.tools import (
    CalledBack,
    RetryAllowed,
    SleepStarted,
    Status,
    ToolCleared,
    ToolFinished,
    ToolInDoubt,
    ToolPending,
    ToolStarted,
)
from sayso.core.events.trouble import RunFailed, StepFailed, StepKind, WorkerLost

__all__ = [
    "FORMAT",
    "Admitted",
    "AgentReplaced",
    "ApprovalAsked",
    "Assignment",
    "Awaiting",
    "CalledBack",
    "CardRouted",
    "ChildFinished",
    "ChildStarted",
    "ChildWaiting",
    "Delegated",
    "DraftDropped",
    "Escalated",
    "Event",
    "Excerpt",
    "FeedbackGiven",
    "Forked",
    "GrantEnded",
    "HandedOff",
    "HookPoint",
    "HookRan",
    "HumanRequested",
    "HumanResponse",
    "Inbound",
    "MessageChanged",
    "MessageReceived",
    "MessageSent",
    "ModelReplied",
    "ModelStarted",
    "OutsiderJoined",
    "Overheard",
    "Paused",
    "Remark",
    "Reminded",
    "RequestClosed",
    "Resumed",
    "RetryAllowed",
    "RunFailed",
    "SendStarted",
    "SleepStarted",
    "Spend",
    "StageChosen",
    "Status",
    "StepFailed",
    "StepKind",
    "Summarised",
    "ToolCleared",
    "ToolFinished",
    "ToolInDoubt",
    "ToolPending",
    "ToolStarted",
    "Triggered",
    "Trimmed",
    "UnreadableEvent",
    "WorkerLost",
    "dump",
    "load",
]

FORMAT = 1

Inbound = MessageReceived | HumanResponse
Event = (
    MessageReceived
    | MessageChanged
    | FeedbackGiven
    | HumanResponse
    | Admitted
    | ModelStarted
    | ModelReplied
    | Trimmed
    | Summarised
    | HookRan
    | ToolCleared
    | ToolStarted
    | ToolFinished
    | ToolPending
    | CalledBack
    | SleepStarted
    | ToolInDoubt
    | RetryAllowed
    | HandedOff
    | AgentReplaced
    | ChildStarted
    | Delegated
    | OutsiderJoined
    | Overheard
    | ChildWaiting
    | ChildFinished
    | StageChosen
    | HumanRequested
    | CardRouted
    | Reminded
    | Escalated
    | GrantEnded
    | DraftDropped
    | RequestClosed
    | SendStarted
    | MessageSent
    | Paused
    | Resumed
    | Forked
    | Triggered
    | ApprovalAsked
    | StepFailed
    | WorkerLost
    | RunFailed
)

_CODEC: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


class UnreadableEvent(Exception):
    """The log holds an event, field or version that this release does not know."""


def dump(event: Event) -> str:
    fields = event.model_dump_json(exclude_defaults=True, exclude={"seq"})
    return f'{{"v":{FORMAT},"type":"{event.type}"{"," if fields != "{}" else ""}{fields[1:]}'


def load(data: str | bytes, seq: int) -> Event:
    try:
        event = _CODEC.validate_json(data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"])) or "type"
        raise UnreadableEvent(
            f"This release cannot read event {seq} ({where}: {first['type']}); upgrade Sayso."
        ) from None
    vars(event)["seq"] = seq  # Nobody else has it yet, and a copy would cost as much as reading it.
    return event
