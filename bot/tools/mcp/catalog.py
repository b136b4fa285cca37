"""Turn an MCP server's list into the tools that the app allows, each with its policy fitted to it."""

import json
import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from mcp import types

from sayso.core.context.messages import ToolSpec
from sayso.core.text import clip, digest
from sayso.tools.approval import Approval
from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.context import ToolError
from sayso.tools.durations import duration
from sayso.tools.mcp.schema import BrokenSchema, JsonSignature, has_field
from sayso.tools.mcp.toolset import MCP, PATTERN_LISTS, best_match, covers
from sayso.tools.sign_in import SignIn
from sayso.tools.tool import Tool, target_list

MAX_TOOLS = 128
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 2_000

CallTool = Callable[[str, dict[str, Any]], Awaitable[str]]


class _LeftOut(Exception):
    """A tool cannot be offered as the app describes it. The message says why."""


@dataclass(frozen=True)
class Catalog:
    options: MCP
    taken: Collection[str]
    call: CallTool
    warn: Callable[[str], None]
    sign_in: SignIn | None = None

    def tools(self, listed: Sequence[types.Tool]) -> tuple[Tool[..., Any], ...]:
        """Return the allowed tools, sorted so that every worker sends the model the same list."""
        entries = {entry.name: entry for entry in listed}
        self._check_patterns(list(entries))
        included = sorted(name for name in entries if covers(self.options.include, name))
        room = max(MAX_TOOLS - len(self.taken), 0)
        if len(included) > room:
            self.warn(
                f"it has {len(included)} tools, and a model has room for only {room} more, so those from "
                f"{included[room]!r} on are left out. Choose the ones you need with `include`."
            )
        tools: dict[str, Tool[..., Any]] = {}
        names = set(self.taken)
        for own_name in included[:room]:
            name = self.name_for(own_name)
            try:
                if name in names:
                    raise _LeftOut(f"the name {name} is taken.")
                tool = self._with_undo(self._tool(name, entries[own_name]), own_name, entries)
                tools[own_name] = self._with_policy(tool, own_name)
                names.add(name)
            except _LeftOut as error:
                self.warn(f"{own_name!r} is left out: {error}")
        return self._with_targets(tools)

    def _check_patterns(self, names: list[str]) -> None:
        options = self.options
        given: dict[str, Collection[str]] = {
            **{option: getattr(options, option) for option in PATTERN_LISTS},
            "approval": options.rules,
            "targets": options.targets,
            "title": options.title,
            "undo": options.undo,
            "undo_after": options.undo_after,
        }
        for option, patterns in given.items():
            for pattern in patterns:
                if not any(fnmatchcase(name, pattern) for name in names):
                    self.warn(
                        f"{pattern!r} in `{option}` matches none of its tools. {_nearest(pattern, names)}"
                    )

    def name_for(self, own_name: str) -> str:
        """Name a tool for the model. No other tool affects that, so a request can never pass to another."""
        name = f"{self.options.name}__{own_name}"
        legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_NAME_CHARS]
        if legal == name and not re.search(r"--[0-9a-f]{12}$", name):
            return name
        return f"{legal[: MAX_NAME_CHARS - 14]}--{digest(own_name)[:12]}"

    def _tool(self, name: str, entry: types.Tool) -> Tool[..., Any]:
        async def call(**arguments: Any) -> str:
            return await self.call(entry.name, arguments)

        signature = _signature(entry, "it")
        description = clip((entry.description or "").strip(), MAX_DESCRIPTION_CHARS)
        return Tool(
            function=call,
            spec=ToolSpec(name=name, description=description, parameters=signature.schema),
            parameters=signature,
            read_only=self.options.is_read_only(entry.name),
            approval=None,
            public=covers(self.options.public, entry.name),
            untrusted=self.options.is_untrusted(entry.name),
            timeout=self.options.timeout,
            sign_in=self.sign_in,
        )

    def _with_undo(
        self, tool: Tool[..., Any], own_name: str, entries: Mapping[str, types.Tool]
    ) -> Tool[..., Any]:
        """Add a tool's undo, or raise `_LeftOut`: people would approve a call that they think reversible."""
        undo, after = best_match(self.options.undo, own_name), best_match(self.options.undo_after, own_name)
        # A wildcard may also cover the reads, and the undo itself.
        if tool.read_only or undo == own_name or not (undo or after):
            return tool
        if undo is None:
            raise _LeftOut("it has an `undo_after`, so give it an `undo` too.")
        if isinstance(undo, str):
            if undo not in entries:
                raise _LeftOut(
                    f"its undo, {undo!r}, is none of the server's tools. {_nearest(undo, entries)}"
                )
            other = _UndoTool(entries[undo], tool.parameters.names, self.call)
            undo, tool = other.run, replace(tool, check=other.check if after else None, undo_signs_in=True)
        tool = replace(tool, undo=undo, undo_after=duration(after) if after else None)
        if problem := next(tool.problems(), None):
            raise _LeftOut(str(problem))
        return tool

    def _with_policy(self, tool: Tool[..., Any], own_name: str) -> Tool[..., Any]:
        """Add a tool's title and rule. One pattern may cover tools with different parameters."""
        titled = replace(tool, title=best_match(self.options.title, own_name))
        if problem := next(titled.problems(), None):
            self.warn(f"{problem} Its cards will have no title.")
        else:
            tool = titled
        if (approval := self.options.approval_for(own_name)) is None:
            return tool
        for part, consequence in _parts(approval):
            for problem in replace(tool, approval=part).problems():
                self.warn(f"{problem} {consequence}")
        return replace(tool, approval=_editing_only(approval, tool.parameters.names))

    def _with_targets(self, tools: Mapping[str, Tool[..., Any]]) -> tuple[Tool[..., Any], ...]:
        """Give each tool its targets. It keeps one that it lacks, so that a mistake makes its calls ask."""
        targets: dict[str, list[str]] = {own_name: [] for own_name in tools}
        for pattern, given in self.options.targets.items():
            schemas = {name: tools[name].spec.parameters for name in tools if fnmatchcase(name, pattern)}
            for own_name, paths in _shared_out(target_list(given), schemas).items():
                targets[own_name] += paths
        return tuple(self._targeting(tool, target_list(targets[name])) for name, tool in tools.items())

    def _targeting(self, tool: Tool[..., Any], targets: tuple[str, ...]) -> Tool[..., Any]:
        lacked = tuple(path for path in targets if not has_field(tool.spec.parameters, path))
        for path in lacked:
            takes = ", ".join(tool.parameters.names) or "nothing"
            self.warn(
                f"{tool.name} has no `{path}` for a target: it takes {takes}. After untrusted text, "
                "every call will ask. Correct the name in `targets`, or narrow its pattern."
            )
        return replace(tool, targets=targets, lacked_targets=lacked)


def _shared_out(paths: Sequence[str], schemas: Mapping[str, dict[str, Any]]) -> dict[str, Sequence[str]]:
    """Give each of the tools under one pattern the targets that it takes.

    A target that none of them takes may be misspelt, and a tool that takes none may call its own something
    else. So those are not dropped.
    """
    taken = {name: [path for path in paths if has_field(schema, path)] for name, schema in schemas.items()}
    unknown = [path for path in paths if not any(path in own for own in taken.values())]
    return {name: [*own, *unknown] if own else paths for name, own in taken.items()}


class _UndoTool:
    """Another tool of the same server as an undo. It is given the arguments that it shares with the call."""

    def __init__(self, entry: types.Tool, given: Sequence[str], call: CallTool) -> None:
        self._name, self._call = entry.name, call
        subject = f"its undo, {entry.name!r},"
        self._signature = signature = _signature(entry, subject)
        self._shared = [name for name in signature.names if name in given]
        remedy = "Name another tool, or write the undo as a function."
        for name in signature.schema.get("required", ()):
            if name not in given:
                raise _LeftOut(f"{subject} needs `{name}`, which is not among its own arguments. {remedy}")
        if "ctx" in self._shared:
            raise _LeftOut(f"{subject} takes `ctx`, which to an undo is always the Context. {remedy}")
        if signature.names and not self._shared:
            raise _LeftOut(f"{subject} shares no argument with it, so could not tell what to undo. {remedy}")

    async def run(self, /, **values: Any) -> str:
        return await self._call(self._name, self._arguments(values))

    async def check(self, /, **values: Any) -> None:
        """Refuse a call beforehand if its timed undo could not be sent."""
        self._arguments(values)

    def _arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        shared = {name: values[name] for name in self._shared if name in values}
        refusal = f"{self._name} cannot undo a call with these arguments"
        if self._shared and not shared:  # With no filter, it might act on everything.
            raise ToolError(f"{refusal}: it needs {' or '.join(self._shared)}.")
        try:
            return self._signature.validate(json.dumps(shared)).values
        except InvalidArguments as error:
            raise ToolError(f"{refusal}: {error}") from None


def _signature(entry: types.Tool, subject: str) -> JsonSignature:
    if entry.execution and entry.execution.task_support == "required":
        raise _LeftOut(f"{subject} runs only as an MCP task.")
    try:
        return JsonSignature(entry.input_schema)
    except BrokenSchema as error:
        raise _LeftOut(f"{subject} has a schema that {error}.") from None


def _parts(approval: Approval) -> Iterator[tuple[Approval, str]]:
    """Yield each part of a rule that reads arguments, with what happens to a tool that lacks them."""
    for stage in approval.stages:
        yield Approval(when=stage.when), "Every call will ask."
        yield Approval(by=stage.by, sms=stage.sms), "Every call will be refused."
    for limit in approval.limits:
        remedy = "Put the limit in a rule for the tools that it fits."
        uncounted = f"Every call will {'be refused' if limit.hard else 'ask'}. {remedy}"
        yield Approval(limits=[replace(limit, key=None)]), uncounted
        pooled = uncounted if callable(limit.key) else f"All its calls will share one count. {remedy}"
        yield Approval(limits=[replace(limit, of=None)]), pooled


def _editing_only(approval: Approval, names: Sequence[str]) -> Approval:
    later = tuple(_editing_only(stage, names) for stage in approval.then)
    return replace(approval, editable=tuple(name for name in approval.editable if name in names), then=later)


def _nearest(wrong: str, names: Collection[str]) -> str:
    if "," in wrong:
        return 'Each name or pattern needs its own quotes, as in ["get_*", "list_*"].'
    nearest = get_close_matches(wrong, names, n=1, cutoff=0)
    return f"The nearest is {nearest[0]!r}." if nearest else "It lists none."
