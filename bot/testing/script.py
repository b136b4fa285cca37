"""A model that says what the test tells it to."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import BaseModel, RootModel, SecretStr
from pydantic_core import to_jsonable_python

from sayso.core.approvals.requests import same_json
from sayso.core.context.messages import Api, Dialect, Message, Usage
from sayso.models.protocol import ModelError, Reply, Request
from sayso.tools.fields import SEQUENCES, Entry, entries_of, has_fields, stored_fields


class Call:
    """A tool call: one that a script makes, or one that has run.

    Arguments may be decimals, dates, enums, UUIDs, dataclasses or pydantic models.
    """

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


def as_json(value: Any) -> Any:
    """Return the JSON that a model would write for a value, such as a decimal, a date or a pydantic model."""
    if isinstance(value, RootModel):
        return as_json(value.root)
    if has_fields(value):
        # Not its dump, which is for output: that has other aliases, and may hide or rewrite a field.
        return {
            _input_name(each): as_json(each.value) for each in stored_fields(value) if _is_input(each, value)
        }
    if (entries := entries_of(value)) is None:
        return to_jsonable_python(value.get_secret_value() if isinstance(value, SecretStr) else value)
    if isinstance(value, SEQUENCES):
        return [as_json(entry.value) for entry in entries]
    return {entry.label: as_json(entry.value) for entry in entries}


def _is_input(field: Entry, owner: Any) -> bool:
    if isinstance(owner, BaseModel):
        return field.key in owner.model_fields_set or field.generated
    return bool(field.field and field.field.init)


def _input_name(field: Entry) -> Any:
    return next(path[0] for path in field.paths if len(path) == 1)


Line = str | Call | Sequence[str | Call]
Script = Sequence[Line] | Callable[[Sequence[Message]], Line]


class ScriptedModel:
    """A `ModelClient` that replies from a test's script. `mistake` holds any error of the script itself."""

    name = "scripted"
    api: Api = "chat"
    dialect = Dialect()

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
            calls = tuple(
                (part.tool, json.dumps(as_json(part.arguments))) for part in parts if isinstance(part, Call)
            )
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
