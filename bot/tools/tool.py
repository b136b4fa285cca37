"""The `@tool` decorator, the `Tool` that it makes, and the `Toolset` that supplies tools at run time."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum
from functools import cached_property, partial
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

import docstring_parser

from sayso.core.calls import undo as undoing
from sayso.core.context.messages import ToolSpec
from sayso.tools.approval import Approval
from sayso.tools.arguments.parameters import Parameters, Signature
from sayso.tools.durations import Duration, duration
from sayso.tools.jobs import Follower
from sayso.tools.sign_in import SignIn
from sayso.tools.titles import Title, names_in
from sayso.tools.user_code import check_parameters, innermost

P = ParamSpec("P")
R = TypeVar("R")
Callback = Callable[..., Any]
_USES = {"edit": "to edit", "title": "for its title", "limit": "for its limit", "target": "for a target"}


class _Default(Enum):
    UNLESS_READ_ONLY = "unless read-only"


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Generic[P, R]):
    """What `tool` makes of a function. Use it in annotations, as in `list[Tool[..., str]]`."""

    function: Callable[P, R]
    spec: ToolSpec
    parameters: Signature = field(repr=False)
    read_only: bool
    approval: Approval | None
    public: bool = False
    confidential: bool = False
    """It never runs where its result could reach an outsider, whoever would approve."""
    untrusted: bool = False
    targets: tuple[str, ...] = ()
    lacked_targets: tuple[str, ...] = ()
    """Those that its schema does not name. A server would ignore them, so no value earns them trust."""
    idempotent: bool = False
    timeout: float | None = None
    check: Callback | None = None
    preview: Callback | None = None
    reconcile: Callback | None = None
    title: Title | None = None
    undo: Callback | None = None
    undo_after: timedelta | None = None
    undo_context: str = ""
    """If this is another tool's undo, the parameter by which it takes the `Context`."""
    follower: Follower | None = None
    """If its calls start jobs, what reaches those."""
    sign_in: SignIn | None = None
    """The service at which it acts with the requester's own account, if it does."""
    undo_signs_in: bool = False
    """Its undo acts at that service too, and is not the app's own code."""
    built_in: bool = False
    """Whether this is one of Sayso's own tools, which touch only the store and return the event to record."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.parameters.secrets if isinstance(self.parameters, Parameters) else ()

    @property
    def bound(self) -> dict[str, Any]:
        return self.parameters.bound if isinstance(self.parameters, Parameters) else {}

    @property
    def context_name(self) -> str | None:
        return self.undo_context or self.parameters.context_name

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def field_names(self) -> frozenset[str]:
        """The names of its parameters and of their fields. Any other key in its arguments is data."""
        properties = (part.get("properties") for part in _parts(self.spec.parameters))
        return frozenset(name for each in properties if isinstance(each, dict) for name in each)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, with no gate: for your own code and tests."""
        return self.function(*args, **kwargs)

    def undoer(self) -> "Tool[..., Any]":
        """Return the undo as a tool with this one's approvers. A `@tool` also lends how it is retried."""
        assert self.undo is not None
        own = self.undo if isinstance(self.undo, Tool) else None
        return Tool(
            function=own.function if own else self.undo,
            spec=self.spec.model_copy(update={"name": undoing.name_of(self.name)}),
            parameters=self.parameters,
            read_only=False,
            approval=self.approval and self.approval.for_undo(),
            public=self.public,
            idempotent=bool(own and own.idempotent),
            timeout=(own and own.timeout) or self.timeout,
            reconcile=own.reconcile if own else None,
            undo_context=(own and own.parameters.context_name) or "ctx",
            sign_in=self.sign_in if self.undo_signs_in else None,
        )

    def problems(self, more_names: Sequence[str] = ()) -> Iterator[Exception]:
        """Yield an error for each option that names a parameter which the tool does not have."""
        names = list(dict.fromkeys((*self.parameters.names, *more_names)))
        callbacks: list[tuple[str, object]] = [
            (role, getattr(self, role)) for role in ("check", "preview", "reconcile", "title")
        ]
        used = [("title", name) for name in names_in(self.title)] if isinstance(self.title, str) else []
        used += [("target", path.partition(".")[0]) for path in self.targets]
        for limit in self.approval.limits if self.approval else ():
            parts = [("of", limit.of), ("key", limit.key)]
            callbacks += parts
            used += [("limit", path.partition(".")[0]) for _, path in parts if isinstance(path, str)]
        for policy in self.approval.stages if self.approval else ():
            callbacks += [("when", policy.when), ("by", policy.by)]
            used += [("edit", name) for name in policy.editable]
            if set(policy.editable) & set(self.secrets):
                yield ValueError(
                    f"An edit is logged, so {self.name} cannot have a secret among its `editable`."
                )
        undoer = self.undoer() if self.undo else None
        for role, callback in [*callbacks, ("undo", undoer and undoer.function)]:
            given = (*names, "ctx", *(("result", undoer.undo_context) if undoer and role == "undo" else ()))
            try:
                if callable(callback):
                    check_parameters(callback, dict.fromkeys(given), role=f"The `{role}` of {self.name}")
            except TypeError as error:
                yield error
        # Only a mapping can have a key that no schema names.
        has_mapping = any(part.get("additionalProperties") for part in _parts(self.spec.parameters))
        for path in () if has_mapping else self.targets:
            if unknown := {*path.split(".")[1:]} - self.field_names:
                yield ValueError(
                    f"{self.name} has no field `{min(unknown)}` for its target {path}: correct it."
                )
        if self.undo and "result" in names:
            yield ValueError(f"An undo is given `result`, so {self.name} must rename that parameter.")
        for use, name in used:
            if name not in names:
                takes = ", ".join(self.parameters.names)
                yield ValueError(f"{self.name} has no `{name}` {_USES[use]}: it takes {takes}.")


class OpenToolset(Protocol):
    """A toolset that one worker has opened."""

    @property
    def tools(self) -> Sequence[Tool[..., Any]] | None:
        """The latest list, which is the same object until it changes. None until one has been fetched."""


class Toolset(ABC):
    """A source of tools that are known only at run time, such as an MCP server."""

    name: str

    @property
    def has_untrusted(self) -> bool:
        """Whether it declares any of its tools untrusted, which is known before they are listed."""
        return False

    @abstractmethod
    def open(self, *, taken: Collection[str]) -> AbstractAsyncContextManager[OpenToolset]:
        """Start supplying tools, none of them with a name in `taken`. An outage is no error."""


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    read_only: bool = ...,
    approval: Approval | bool = ...,
    public: bool = ...,
    untrusted: bool = ...,
    targets: Sequence[str] = ...,
    idempotent: bool = ...,
    timeout: float | None = ...,
    check: Callback | None = ...,
    preview: Callback | None = ...,
    reconcile: Callback | None = ...,
    title: Title | None = ...,
    undo: Callback | None = ...,
    undo_after: Duration | None = ...,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    read_only: bool = False,
    approval: Approval | bool | _Default = _Default.UNLESS_READ_ONLY,
    public: bool = False,
    untrusted: bool = False,
    targets: Sequence[str] = (),
    idempotent: bool = False,
    timeout: float | None = None,
    check: Callback | None = None,
    preview: Callback | None = None,
    reconcile: Callback | None = None,
    title: Title | None = None,
    undo: Callback | None = None,
    undo_after: Duration | None = None,
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Offer a function to the model. Its signature gives the schema, and its docstring the description.

    An unknown argument is refused, and so is a key inside one that no field or validator reads. To take any
    key, use a `dict` or a model with `extra="allow"`. NaN and infinity are refused.

    A sync function runs in its own thread. `sys.exit` in a tool, or in a task that it starts, is an ordinary
    error. In a bare event loop callback, such as one given to `call_later`, it ends the process.

    Args:
        read_only: It changes nothing, so it needs no approval and may be repeated.
        approval: An `Approval`, or False to run unasked. By default a tool that is not read-only always asks.
        public: It keeps its own rule in a thread where an outsider has written. Other tools then always ask.
        untrusted: Its result may hold a stranger's words, as a ticket or a web page does. After it, side
            effects and reads with targets ask, unless each target is in a member's words or a trusted result.
        targets: The arguments that decide where its effect or its data goes, such as `["to"]`. A path such as
            `"mail.to"` names a field of an argument, in each item if that is a list.
        idempotent: Running it again with the same `ctx.idempotency_key` does no harm.
        timeout: Seconds until a call counts as failed or, for a side effect, as in doubt. Each callback has
            as long. By default, `SAYSO_TOOL_TIMEOUT`.
        check: Runs before the card and again before the tool. Raise `ToolError` to refuse the call.
        preview: Says on the card what the call would do. If that changes before it runs, it asks again.
        reconcile: Finds out whether an interrupted call happened: `Happened(result)` or `NotHappened()`.
        title: Heads the card: a format string such as "Refund ${amount:.2f} to {customer}", or a callback.
            It is cut at 150 characters. If it fails, the card has no title.
        undo: Takes the call back, when a person presses Undo. It is a callback that may also take `result`.
            If the old arguments no longer validate, it gets them as JSON values, as the card showed them.
        undo_after: Undoes each call after this long, such as "2h". The call's approval covers that.
    """
    if approval is _Default.UNLESS_READ_ONLY:
        approval = not read_only
    if not isinstance(approval, Approval | bool):
        raise TypeError(
            f"approval={approval!r} is ambiguous: pass an Approval, or False to run without asking."
        )
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e7):
        raise ValueError(f"timeout={timeout!r} must be a number of seconds above zero.")
    if undo is not None and (read_only or not callable(undo)):
        raise TypeError("undo= takes a function, and only on a tool that is not read-only.")
    if undo_after is not None and undo is None:
        raise ValueError("undo_after= needs undo=, the function that takes the call back.")
    if not isinstance(untrusted, bool):
        raise TypeError(f"untrusted={untrusted!r} must be True or False.")
    named = target_list(targets)
    policy = Approval() if approval is True else approval or None

    def decorate(function: Callable[P, R]) -> Tool[P, R]:
        spec, parameters = _describe(function)
        made = Tool(
            function=function,
            spec=spec,
            parameters=parameters,
            read_only=read_only,
            approval=policy,
            public=public,
            untrusted=untrusted,
            targets=named,
            idempotent=idempotent,
            timeout=timeout,
            check=check,
            preview=preview,
            reconcile=reconcile,
            title=title,
            undo=undo,
            undo_after=None if undo_after is None else duration(undo_after),
        )
        if problem := next(made.problems([*parameters.declared, *parameters.bound]), None):
            raise problem
        return made

    return decorate if function is None else decorate(function)


def target_list(targets: Sequence[str]) -> tuple[str, ...]:
    """Read a `targets` option, in which a single name may stand without a list."""
    named = (targets,) if isinstance(targets, str) else targets
    if not (isinstance(named, Collection) and all(isinstance(name, str) and name for name in named)):
        raise TypeError(f'targets={targets!r} must list the names of arguments, as in ["to"].')
    return tuple(dict.fromkeys(named))


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"Models refuse the tool name {name!r}: use up to 64 ASCII letters, digits and _.")


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    """Yield a schema, and every object inside it."""
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _parts(part)


def _describe(function: Callback) -> tuple[ToolSpec, Parameters]:
    name = getattr(function, "__name__", None)
    if name is None:
        raise TypeError(
            f"{function!r} has no name to show the model: wrap it in a function, and decorate that."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"Tool {name} yields, so calling it would do nothing: make it return its result.")
    check_name(name)
    documented = innermost(function) if function.__doc__ == partial.__doc__ else function
    docstring = docstring_parser.parse(documented.__doc__ or "")
    parameters = Parameters(function, {entry.arg_name: entry.description or "" for entry in docstring.params})
    description = (docstring.description or "").strip()
    return ToolSpec(name=name, description=description, parameters=parameters.schema), parameters
