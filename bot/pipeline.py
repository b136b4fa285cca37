"""A fixed sequence of tools and agents, in which code and not a model picks the next stage."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sayso.agent import Agent
from sayso.tools.arguments.parameters import Parameters
from sayso.tools.tool import Tool
from sayso.tools.user_code import check_parameters

_TASK = inspect.Parameter("task", inspect.Parameter.KEYWORD_ONLY, annotation=str)


class Pipeline(Agent):
    """A sequence of stages, for an agent's `tools`. It takes the parameters of all its stages.

    A parameter that is named after another stage is given that stage's result. A stage that a person
    confirmed with It happened has no result, so a later stage that needs it fails. An agent as a stage adds
    the parameter `task`, and is told the inputs and how the earlier stages went.

    Every stage gets the same generated defaults, except masked ones, which each stage makes for itself.

    Args:
        stages: They run in order, each behind its own gate, until one fails.
        next: Takes any of `stage`, `ok` and `results` after each stage, and names the next, or None to end.
        undo: When it ends at a stage that failed or was rejected, undoes the finished stages in reverse.
            If one undo fails, that is reported, and the others still run.
    """

    takes_messages = False
    next: Callable[..., Any] | None
    undo: bool
    inputs: list[inspect.Parameter]

    def __init__(
        self,
        name: str,
        *,
        stages: Sequence[Tool[..., Any] | Agent],
        description: str = "",
        next: Callable[..., Any] | None = None,
        undo: bool = False,
    ) -> None:
        super().__init__(name, description=description, tools=stages)
        if not stages or self.toolsets:
            raise ValueError(f"Pipeline {name} needs stages, each of them a tool or an agent.")
        if next:
            check_parameters(next, ("stage", "ok", "results", "ctx"), role=f"The `next` of {name}")
        if undo and not (self.helpers or any(stage.undo for stage in self.functions)):
            raise ValueError(f"Pipeline {name} has undo=True, and no stage with an undo: give its tools one.")
        object.__setattr__(self, "next", next)
        object.__setattr__(self, "undo", undo)
        object.__setattr__(self, "inputs", self._inputs())

    def _inputs(self) -> list[inspect.Parameter]:
        wanted = [p for helper in self.helpers for p in inputs_of(helper)]
        for tool in self.functions:
            assert isinstance(tool.parameters, Parameters)
            wanted += tool.parameters.declared.values()
        merged: dict[str, inspect.Parameter] = {}
        for parameter in wanted:
            if (
                parameter.name not in self.tool_names
                and merged.setdefault(parameter.name, parameter) != parameter
            ):
                raise TypeError(
                    f"The stages of {self.name} disagree on `{parameter.name}`: give it one type and default."
                )
        return sorted(merged.values(), key=lambda parameter: parameter.name == _TASK.name)


def inputs_of(agent: Agent) -> list[inspect.Parameter]:
    """Return the parameters that an agent or a pipeline takes when it is used as a tool."""
    return agent.inputs if isinstance(agent, Pipeline) else [_TASK]
