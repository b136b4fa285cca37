"""The model, and what it is shown."""

from typing import Any, Literal

from sayso.core.context.messages import Replay, ToolCall, Usage
from sayso.core.events.fact import Fact
from sayso.core.record import Record


class Excerpt(Record):
    """The start of the history, for the model to summarise."""

    entries: int
    chars: int


class ModelStarted(Fact):
    """The claim on a model call. Its id names the attempt."""

    type: Literal["model_started"] = "model_started"
    seen: int
    setup: str
    """The digest under which the `Setup` is stored."""
    body: str
    """The digest of the request, to check a rebuilt one against."""
    summarising: Excerpt | None = None
    watched: bool = False
    """A hook wants to hear how the run ends."""


class ModelReplied(Fact):
    type: Literal["model_replied"] = "model_replied"
    attempt: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    read_only: tuple[str, ...] = ()
    """The ids of the calls that may run side by side."""
    replay: Replay | None = None
    usage: Usage = Usage()
    cut_off: bool = False
    output: Any = None
    """The text as the agent's `output` model read it."""
    invalid: str = ""
    """Why that model refused it."""
    follow_up: str = ""
    """What a hook wants done before the run ends."""
    excess: str = ""
    """What the model is told of the calls that were past the limit for one reply."""

    @property
    def is_sent_back(self) -> bool:
        return bool(self.invalid or self.follow_up)


class Trimmed(Fact):
    """From here on the model sees less of what is old."""

    type: Literal["trimmed"] = "trimmed"
    chars: int | None = None
    """As a last resort, how much is left of each text that is new."""


class Summarised(Fact):
    type: Literal["summarised"] = "summarised"
    attempt: str
    text: str
    usage: Usage = Usage()


HookPoint = Literal["before_model", "before_tool", "after_tool", "follow_up", "after_turn"]


class HookRan(Fact):
    type: Literal["hook_ran"] = "hook_ran"
    point: HookPoint
    name: str
    subject: str = ""
    """The id of the call, or of the run."""
    decision: Literal["pass", "steer", "veto", "replace", "failed"] = "pass"
    text: str = ""
