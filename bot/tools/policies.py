"""A named policy as a tool, so that another program's request passes the same gate as a model's call.

The tool does nothing. Its having run is what tells the program to go ahead, so whatever holds a call back,
such as a limit, a pause or a halt, holds that word back too.
"""

import json
import re
from collections.abc import Collection
from copy import deepcopy
from typing import Any

from sayso.core.context.messages import ToolSpec
from sayso.tools.approval import Approval
from sayso.tools.arguments.parameters import Arguments, InvalidArguments, Json, Redact
from sayso.tools.tool import Tool

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_SECONDS = 10
"""How long a policy's callbacks may take."""


class Details:
    """The `Signature` of a request's details, which may have any keys."""

    signature = ""
    context_name: str | None = None

    def __init__(self, example: Json | None = None) -> None:
        """With an `example`, it describes just those keys, each with the type of its value."""
        types = {name: _TYPES.get(type(value), "") for name, value in (example or {}).items()}
        self.names = tuple(types)
        self.schema: Json = {"type": "object", "properties": {name: {"type": types[name]} for name in types}}

    def validate(
        self, arguments: str, *, recorded: Json | None = None, edited: Collection[str] = (), **_: object
    ) -> Arguments:
        """Take any details. An edit must keep a value's type, which is all that is known of it."""
        given = json.loads(arguments)
        for name in edited:
            wanted = _TYPES.get(type((recorded or {}).get(name)))
            if wanted and wanted != _TYPES.get(type(given.get(name))):
                raise InvalidArguments(f"{name}: it must stay a JSON {wanted}.")
        return Arguments(given, deepcopy(given))

    def as_input(self, given: Json, plain: Json, redact: Redact = str) -> Json:
        return plain

    def plain(self, values: Json) -> Json:
        return values


async def _go_ahead(**_: Any) -> str:
    return "The program may go ahead."


def policy_tool(name: str, policy: Approval) -> Tool[..., Any]:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(f"{name!r} cannot name a policy: use up to 64 letters, digits and _ . -")
    if not isinstance(policy, Approval):
        raise TypeError(f"The policy {name} must be an Approval, not {type(policy).__name__}.")
    details = Details()
    return Tool(
        function=_go_ahead,
        spec=ToolSpec(name=name, description="", parameters=details.schema),
        parameters=details,
        read_only=False,
        approval=policy,
        idempotent=True,
        timeout=_SECONDS,
    )
