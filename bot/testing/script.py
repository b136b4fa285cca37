"""A model that says what the test tells it to."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from sayso.core.approvals.requests import same_json
from sayso.core.context.messages import Api, Message, Usage
from sayso.models.protocol import ModelError, Reply, Request


class Call:
    """A tool call: one that a script makes, or one that has run."""

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        self.tool = tool
        self.arguments = arguments

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Call)
            and (self.tool, self.arguments) == (other.tool, other.arguments)
            and same_json(self.arguments, other.arguments)  # Python takes True for 1.
        )

    def __hash__(self) -> int:
        return hash(self.tool)

    def __repr__(self) -> str:
        return f"Call({', '.join([repr(self.tool), *(f'{k}={v!r}' for k, v in self.arguments.items())])})"


Line = str | Call | Sequence[str | Call]
Script = Sequence[Line] | Callable[[Sequence[Message]], Line]


class ScriptedModel:
    """A `Model` that replies from a test's script. `mistake` holds the error if the script itself fails."""

    name = "scripted"
    api: Api = "chat"

    def __init__(self, script: Script, turns_so_far: Callable[[], Awaitable[int]]) -> None:
        self._script = script
        # Counted from the log, so that a call which is repeated after a crash gets the same line.
        self._turns_so_far = turns_so_far
        self.seen: Sequence[Message] = ()
        self.mistake: Exception | None = None

    async def reply(self, request: Request) -> Reply:
        if request.summarising:
            return Reply(text="A summary.", usage=Usage(input_tokens=request.tokens, usd=0.0))
        self.seen = request.messages
        try:
            line = await self._line(request.messages)
            parts = [line] if isinstance(line, str | Call) else line
            calls = tuple((part.tool, json.dumps(part.arguments)) for part in parts if isinstance(part, Call))
        except ModelError:
            raise
        except Exception as error:
            self.mistake = error
            raise ModelError("refused", "The script failed.") from None
        text = "".join(part for part in parts if isinstance(part, str))
        return Reply(text=text, calls=calls, usage=Usage(input_tokens=request.tokens, usd=0.0))

    async def _line(self, messages: Sequence[Message]) -> Line:
        if callable(self._script):
            return self._script(messages)
        turn = await self._turns_so_far()
        if turn >= len(self._script):
            raise AssertionError(f"The script has no line {turn + 1}, to answer this:\n{messages[-1].text}")
        return self._script[turn]
