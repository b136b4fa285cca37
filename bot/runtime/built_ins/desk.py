"""What a built-in tool works with, and how one is made."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from sayso.core.approvals.requests import Action
from sayso.core.calls.call import Call
from sayso.core.events import Event, ToolFinished
from sayso.core.thread import Thread
from sayso.prompts.library import Prompts
from sayso.store.protocol import Shelves
from sayso.tools.tool import Tool, tool


@dataclass(frozen=True, kw_only=True)
class BuiltInContext:
    thread: Thread
    call: Call
    action: Action
    key: str
    """The same each time that this call is worked on."""
    store: Shelves
    render: Prompts
    now: datetime
    result_chars: int

    def told(self, text: str, memories: tuple[str, ...] = ()) -> ToolFinished:
        return ToolFinished(call=self.call.id, status="ok", text=text, memories=memories)


@lru_cache  # A schema takes milliseconds to build, and a crash drill starts hundreds of workers.
def built_in(
    function: Callable[..., Awaitable[Event]], docstring: str, *, read_only: bool = False, **types: Any
) -> Tool[..., Any]:
    """The docstring and some types differ from agent to agent, so each gets its own copy of the function."""

    async def copy(**values: Any) -> Event:
        return await function(**values)

    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=types.get(name, each.annotation))
        for name, each in signature.parameters.items()
    ]
    copy.__name__, copy.__doc__ = function.__name__, docstring
    copy.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return replace(tool(read_only=read_only, approval=False)(copy), built_in=True)
