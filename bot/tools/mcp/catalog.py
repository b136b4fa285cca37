"""Turn a server's list into the tools that the app allows."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from mcp import types

from sayso.core.context.messages import ToolSpec
from sayso.core.text import clip, digest
from sayso.tools.approval import Approval
from sayso.tools.mcp.schema import BrokenSchema, JsonSignature
from sayso.tools.mcp.toolset import MCP
from sayso.tools.tool import Tool
from sayso.tools.user_code import check_parameters

MAX_TOOLS = 128
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 2_000


@dataclass(frozen=True)
class Catalog:
    options: MCP
    taken: Collection[str]
    call: Callable[[str, dict[str, Any]], Awaitable[str]]
    warn: Callable[[str], None]

    def tools(self, listed: Sequence[types.Tool]) -> tuple[Tool[..., Any], ...]:
        """Return the allowed tools, sorted so that every worker sends the model the same list."""
        entries = {entry.name: entry for entry in listed}
        self._check_patterns(list(entries))
        included = sorted(name for name in entries if any(fnmatchcase(name, p) for p in self.options.include))
        room = max(MAX_TOOLS - len(self.taken), 0)
        if len(included) > room:
            self.warn(
                f"it has {len(included)} tools, and a model has room for only {room} more, so those from "
                f"{included[room]!r} on are left out. Choose the ones you need with `include`."
            )
        tools: dict[str, Tool[..., Any]] = {}
        for own_name in included[:room]:
            entry, name = entries[own_name], self._name(own_name)
            try:
                if name in tools or name in self.taken:
                    self.warn(f"{own_name!r} is left out: the name {name} is taken.")
                elif entry.execution and entry.execution.task_support == "required":
                    self.warn(f"{own_name!r} is left out: it runs only as an MCP task.")
                else:
                    tools[name] = self._tool(name, entry)
            except BrokenSchema as error:
                self.warn(f"{own_name!r} is left out: its schema {error}.")
        return tuple(tools.values())

    def _check_patterns(self, names: list[str]) -> None:
        options = self.options
        given = {"include": options.include, "read_only": options.read_only, "approval": list(options.rules)}
        for option, patterns in given.items():
            for pattern in patterns:
                if not any(fnmatchcase(name, pattern) for name in names):
                    nearest = get_close_matches(pattern, names, n=1, cutoff=0)
                    hint = f"The nearest is {nearest[0]!r}." if nearest else "It lists none."
                    self.warn(f"{pattern!r} in `{option}` matches none of its tools. {hint}")

    def _name(self, own_name: str) -> str:
        """Name a tool for the model. No other tool affects that, so a request can never pass to another."""
        name = f"{self.options.name}__{own_name}"
        legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_NAME_CHARS]
        if legal == name and not re.search(r"--[0-9a-f]{12}$", name):
            return name
        return f"{legal[: MAX_NAME_CHARS - 14]}--{digest(own_name)[:12]}"

    def _tool(self, name: str, entry: types.Tool) -> Tool[..., Any]:
        async def call(**arguments: Any) -> str:
            return await self.call(entry.name, arguments)

        signature = JsonSignature(entry.input_schema)
        description = clip((entry.description or "").strip(), MAX_DESCRIPTION_CHARS)
        approval = self.options.approval_for(entry.name)
        return Tool(
            function=call,
            spec=ToolSpec(name=name, description=description, parameters=signature.schema),
            parameters=signature,
            read_only=self.options.is_read_only(entry.name),
            approval=approval and self._adapted(approval, entry.name, signature.names),
            timeout=self.options.timeout,
        )

    def _adapted(self, approval: Approval, tool: str, names: Sequence[str]) -> Approval:
        """Fit an approval rule to one tool, since the rule may cover tools with different parameters."""
        for role, callback, effect in (("when", approval.when, "ask"), ("by", approval.by, "be refused")):
            try:
                if callable(callback):
                    check_parameters(callback, (*names, "ctx"), role=f"the `{role}` of {tool!r}")
            except TypeError as error:
                self.warn(f"{error} Every call will {effect}.")
        return replace(approval, editable=tuple(name for name in approval.editable if name in names))
