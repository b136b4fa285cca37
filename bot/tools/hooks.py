"""Hooks: an app's own functions, called at fixed points of a run, and the decisions that they may return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sayso.core.events import HookPoint
from sayso.tools.user_code import check_parameters

Callbacks = Callable[..., Any] | Sequence[Callable[..., Any]]


@dataclass(frozen=True)
class Steer:
    """Returned by a hook to give the model a message."""

    text: str


@dataclass(frozen=True)
class Veto:
    """Returned by a hook to block a call or, after it, withhold its result. The model is told `text`."""

    text: str = ""


@dataclass(frozen=True)
class Replace:
    """Returned by a hook to show the model `text` in place of a tool's result."""

    text: str


@dataclass(frozen=True)
class HandOver:
    """Returned by a hook to give the conversation to the agent's `hand_to`. They are shown `text`."""

    text: str = ""


DECISIONS: dict[HookPoint, tuple[type, ...]] = {
    "before_model": (Steer, HandOver),
    "before_tool": (Veto,),
    "after_tool": (Replace, Veto),
    "follow_up": (Steer,),
    "after_turn": (Steer,),
}
_GIVEN: dict[HookPoint, tuple[str, ...]] = {
    "before_model": ("messages",),
    "before_tool": ("tool", "arguments"),
    "after_tool": ("tool", "arguments", "result"),
    "follow_up": ("answer",),
    "after_turn": ("answer", "status"),
}


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """An agent's hooks. Each point takes a function, or a list of functions that run in order.

    Besides `ctx`, a function takes by name any of the values listed here. Returning None lets the run go on.

    A veto skips the later functions of its point, and each `after_tool` sees the result as the last left it.
    `before_tool` also sees handoffs, tasks, a pipeline's stages, and built-in tools other than `ask_human`
    and `withdraw_request`. `after_tool` sees a pipeline's report, and no built-in tool's result.

    Args:
        before_model: Takes `messages`, and may `Steer` or `HandOver`.
        before_tool: Takes `tool` and `arguments`, and may `Veto`. If it fails, that is a veto.
        after_tool: Takes those and `result`, and may `Replace` or `Veto`. If it fails, that is a veto.
        follow_up: Takes a final `answer` before it is sent. To `Steer` sends the model back to work.
        after_turn: Takes `answer` and `status` once a run has ended, and may `Steer` the next.
        timeout: Seconds for each function. After that, one that is not async is left running, and ignored.
    """

    before_model: Callbacks = ()
    before_tool: Callbacks = ()
    after_tool: Callbacks = ()
    follow_up: Callbacks = ()
    after_turn: Callbacks = ()
    timeout: float = 10

    def __post_init__(self) -> None:
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ValueError(f"Hooks(timeout={self.timeout!r}) must be a number of seconds above zero.")
        for point, names in _GIVEN.items():
            for function in self.at(point):
                if not callable(function):
                    raise TypeError(f"Hooks({point}=) takes functions, not {function!r}.")
                check_parameters(function, ("ctx", *names), role=f"A `{point}` hook")

    def at(self, point: HookPoint) -> Sequence[Callable[..., Any]]:
        given: Callbacks = getattr(self, point)
        return given if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]
