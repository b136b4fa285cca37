"""The `result` that an undo is given. The log has it as text."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import from_json

from sayso.tools.user_code import innermost


def typed_result(undo: Callable[..., Any], text: str) -> Any:
    """Return a result as the type that the undo declares. Without one, JSON objects and lists are read."""
    hint: Any = Any
    with suppress(NameError, TypeError):  # A hint may name what only a type checker imports.
        hint = get_type_hints(innermost(undo)).get("result", Any)
    if hint is Any:
        with suppress(ValueError):
            return from_json(text) if text.startswith(("{", "[")) else text or None
        return text
    with suppress(ValueError):
        return TypeAdapter(hint).validate_json(text or "null")
    return TypeAdapter(hint).validate_python(text)
