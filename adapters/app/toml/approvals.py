"""Approval rules in TOML: the tables, their `when` conditions, and how they become an `Approval`."""

import inspect
import keyword
import math
import operator
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from sayso.adapters.app.toml.validation import KeyPath, Strings, Table, errors_at
from sayso.tools.approval import Approval, approver_list
from sayso.tools.durations import duration
from sayso.tools.limit import Limit, as_amount


def _kind(value: object) -> str | None:
    """Classify a value as text, a boolean or a number. True and NaN must not pass for numbers."""
    if isinstance(value, bool | str):
        return type(value).__name__
    return "number" if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else None


def _scalar(value: object) -> object:
    if _kind(value) is None:
        raise ValueError("it should be a text, a number, true or false. For several, use one_of")
    return value


def _number(value: object) -> object:
    try:
        number = float(value) if isinstance(value, str) else value  # A variable gives text.
    except ValueError:
        number = None
    if _kind(number) != "number":
        raise ValueError("it should be a number, such as 1000 or 19.99")
    return number


Scalar = Annotated[Any, AfterValidator(_scalar)]
Number = Annotated[Any, AfterValidator(_number)]

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
    "equals": operator.eq,
    "one_of": operator.eq,
    "matches": fnmatchcase,
}


class Comparison(Table):
    """A condition maps an argument's name to tests, as in `when.amount.above = 10`.

    A table holds if all its tests do, and a list of tables holds if any one does. A quoted name with dots
    reaches inside an object: `when."order.total".above = 50`.

    **A condition also holds if an argument is missing or of another type**, so such a call asks. The text
    `"5"` is not a number. Text is compared as written: `Prod` is not `prod`, and `drafts/../x` matches
    `drafts/*`. So name the values that are safe, with a `not_` test, rather than those that are not.
    """

    above: Number = None
    """The argument is greater."""
    at_least: Number = None
    """It is greater or equal."""
    below: Number = None
    """It is less."""
    at_most: Number = None
    """It is less or equal."""
    equals: Scalar = None
    """It is this value. `when.force = true` is short for this test."""
    not_equals: Scalar = None
    """It is any other value."""
    one_of: list[Scalar] = Field(default=[], min_length=1)
    """It is among these. `when.region = ["eu", "uk"]` is short for this test."""
    not_one_of: list[Scalar] = Field(default=[], min_length=1)
    """It is not among these."""
    matches: Strings = Field(default=[], min_length=1)
    """It matches one of these patterns, which may use `*`, `?` and `[abc]`."""
    not_matches: Strings = Field(default=[], min_length=1)
    """It matches none of them."""

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        """Refuse a comparison that can never hold, which would let its tool always run unasked."""
        if not self.model_fields_set:
            raise ValueError("it is empty: add a test, such as above = 10")
        floor = max((limit for limit in (self.above, self.at_least) if limit is not None), default=-math.inf)
        ceiling = min((limit for limit in (self.below, self.at_most) if limit is not None), default=math.inf)
        if floor > ceiling or (floor == ceiling and floor in (self.above, self.below)):
            raise ValueError("no number is within these limits. For either of them, make `when` a list")
        return self

    def holds(self, value: object) -> bool | None:
        """Whether a value passes every test, or None if it is of a kind that a test cannot compare."""
        verdicts = []
        for name, operand in self.set_fields().items():
            options = operand if isinstance(operand, list) else [operand]
            alike = [option for option in options if _kind(option) == _kind(value)]
            if not alike:
                return None
            test = _TESTS[name.removeprefix("not_")]
            verdicts.append(any(test(value, option) for option in alike) != name.startswith("not_"))
        return all(verdicts)


def _expand_shorthand(given: object) -> object:
    if isinstance(given, dict):
        return given
    return {"one_of" if isinstance(given, list) else "equals": given}


def _tables_like(example: str) -> BeforeValidator:
    """Take a list of tables, or one by itself."""

    def as_list(given: object) -> object:
        if not isinstance(given, dict | list):
            raise ValueError(f"write it as a table, such as {example}")
        return [given] if isinstance(given, dict) else given

    return BeforeValidator(as_list)


Clause = Annotated[dict[str, Annotated[Comparison, BeforeValidator(_expand_shorthand)]], Field(min_length=1)]
Condition = Annotated[list[Clause], Field(min_length=1), _tables_like("when.amount.above = 10")]
"""A list of clauses. It holds if every comparison in any one clause does."""


def holds(condition: Condition, arguments: Mapping[str, Any]) -> bool:
    """Whether to ask. A missing argument, or one of the wrong kind, also counts: a person should look."""
    clauses = [[test.holds(_find(path, arguments)) for path, test in clause.items()] for clause in condition]
    return any(None in verdicts or all(verdicts) for verdicts in clauses)


def _find(path: str, within: object) -> object:
    if not isinstance(within, Mapping):
        return None
    name, _, rest = path.partition(".")
    return within.get(path) if path in within or not rest else _find(rest, within.get(name))


def as_function(condition: Condition) -> Callable[..., bool]:
    """Make a `when` function. It declares the arguments that it reads, so a misspelt one gets a warning."""

    def when(**arguments: Any) -> bool:
        return holds(condition, arguments)

    names = {path for clause in condition for path in clause if path.isidentifier()} - {*keyword.kwlist, "_"}
    read = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in sorted(names)]
    when.__signature__ = inspect.Signature([*read, inspect.Parameter("_", inspect.Parameter.VAR_KEYWORD)])  # type: ignore[attr-defined]
    return when


Approvers = Annotated[Strings, AfterValidator(lambda entries: list(approver_list(",".join(entries))))]
NonEmptyApprovers = Annotated[Approvers, Field(min_length=1)]
Duration = Annotated[Any, AfterValidator(duration)]


class Escalation(Table):
    after: Duration
    to: NonEmptyApprovers


class DeskTable(Table):
    by: NonEmptyApprovers | None = None
    post_to: str | None = None
    expires: Duration = None
    remind: Duration = None
    escalate: Escalation | None = None

    def approval(self) -> Approval:
        chased: dict[str, Any] = (
            {"escalate": (self.escalate.after, self.escalate.to)} if self.escalate else {}
        )
        return Approval(**self.set_fields() | chased)


def _names_or_table(given: object, as_table: ValidatorFunctionWrapHandler) -> object:
    if isinstance(given, dict):
        return as_table(given)
    if isinstance(given, str) or (isinstance(given, list) and all(isinstance(each, str) for each in given)):
        return given
    raise ValueError('it should be a list such as ["@support", "#desk"], or a table with `by`')


Desk = Annotated[DeskTable | None, WrapValidator(_names_or_table)]
"""Or the names themselves, which `Agent` checks."""


class ConditionalApprovers(Table):
    when: Condition
    by: NonEmptyApprovers


class LimitTable(Table):
    """A limit caps a tool's calls over a sliding window, across all threads and workers.

    ```toml
    [mcp.shop.approval_for.give_credit]
    when = false  # Asks only past a limit.
    limits = [
      { most = 200, of = "amount", per = "1d", key = "customer" },
      { most = 5000, of = "amount", per = "1d", hard = true },
    ]
    ```
    """

    most: Number
    per: Duration
    of: str | None = Field(default=None, min_length=1)
    """The argument to add up. By default each call counts as 1."""
    key: str | None = Field(default=None, min_length=1)
    """The argument whose every value has a count of its own. By default there is one count."""
    hard: bool | None = None

    @field_validator("most")
    @classmethod
    def _is_an_amount(cls, most: float) -> float:
        if as_amount(most) is None:
            raise ValueError("it should be a number from 0, of up to 18 digits")
        return most


def _false_or_condition(given: object, as_condition: ValidatorFunctionWrapHandler) -> object:
    if given is True:
        raise ValueError("to ask about every call, leave `when` out")
    return False if given is False else as_condition(given)


class ApprovalTable(Table):
    """A rule says whether a call asks, and whom. It is `true`, `false` or a table.

    ```toml
    [mcp.shop.approval]
    by = ["@support-leads"]
    escalate = { after = "4h", to = ["@directors"] }

    [mcp.shop.approval_for]
    add_note = false
    "delete_*" = { quorum = 2 }

    [mcp.shop.approval_for.refund]
    when = [{ amount.above = 50 }, { currency.not_equals = "USD" }]
    by_when = [{ when.amount.above = 1000, by = ["@finance"] }]
    editable = ["amount"]
    ```

    A tool's rule inherits the keys that it leaves out from the server's `approval`, so here support leads
    approve a $60 refund. It never inherits `when`, and inherits `by_when` only if it has no `by`. Its
    `limits` and `then` add to those of the server and of any wider pattern.
    """

    misplaced: ClassVar = {
        **{
            key: f"beside `approval`, under the tool's name: {key}.TOOL"
            for key in ("title", "undo", "undo_after", "targets")
        },
        **{
            key: f'beside `approval`, as a list of tools: {key} = ["TOOL"]'
            for key in ("read_only", "atomic", "public", "untrusted", "trusted")
        },
        **dict.fromkeys(LimitTable.model_fields, 'in a limit, as limits = [{ most = 5, per = "1d" }]'),
    }

    when: Annotated[Condition | None, WrapValidator(_false_or_condition)] = None
    """Asks only if this [condition](#conditions) holds. With `false`, it asks only past a limit, or where
    Sayso itself requires it."""
    by: NonEmptyApprovers | None = None
    """Slack user ids, `@group` handles, email addresses and phone numbers."""
    by_when: list[ConditionalApprovers] = Field(default_factory=list)
    """Other approvers, each with a `when` and a `by`. The first entry that holds wins. Put the strictest
    first, since it also gets the calls that cannot be judged. `sayso doctor` does not check a rule that has
    it."""
    quorum: int | None = None
    allow_requester: bool | None = None
    """With `false`, nobody whose message started or steered the run may decide."""
    post_to: str | None = None
    expires: Duration = None
    remind: Duration = None
    escalate: Escalation | None = None
    """Adds the approvers in `to` once `after` has passed."""
    editable: Strings = Field(default_factory=list)
    allow_for: Duration = None
    limits: Annotated[list[LimitTable], _tables_like('{ most = 5, per = "1d" }')] = Field([], min_length=1)
    """How much may run unasked, or at all. See [Limits](#limits)."""
    then: Annotated[list["ApprovalTable"], _tables_like('{ by = ["@finance"] }')] = Field([], min_length=1)
    """Later stages, asked in order. Each is a rule, and takes no keys from the server's. Nobody votes in
    two."""
    batch: bool | None = None
    sms: bool | None = None


def _bool_or_table(given: object, as_table: ValidatorFunctionWrapHandler) -> object:
    if not isinstance(given, bool | dict):
        raise ValueError('it should be true, false, or a table such as { by = ["@leads"] }')
    return as_table({} if given is True else given) if given is not False else None


Rule = Annotated[ApprovalTable | None, WrapValidator(_bool_or_table)]
"""`true` is an empty table, and `false` is None."""


def approval(rule: Rule, key: KeyPath, *, within: Rule = None) -> Approval | bool:
    """Build an `Approval`. A tool's rule inherits from its server's, so a `when` alone keeps the `by`."""
    if rule is None:
        return False
    # `MCP` adds up the limits and the stages of all the rules that cover a tool.
    not_inherited = ["when", "limits", "then", *(["by_when"] if rule.by else [])]
    options = (within.set_fields(without=not_inherited) if within else {}) | rule.set_fields()
    if rule.when:
        options["when"] = as_function(rule.when)
    if escalation := options.get("escalate"):
        options["escalate"] = (escalation.after, escalation.to)
    options["limits"] = [Limit(**limit.set_fields()) for limit in rule.limits]
    options["then"] = [approval(stage, (*key, "then", index)) for index, stage in enumerate(rule.then)]
    with errors_at(*key):
        if others := options.pop("by_when", None):
            if not options.get("by"):
                raise ValueError("`by_when` needs a `by` beside it, for when none of its conditions holds")
            named = [*options["by"], *(name for other in others for name in other.by)]
            Approval(by=named, sms=options.get("sms", False))  # It cannot check whom a function names.
            options["by"] = partial(_choose, others, options["by"])
        return Approval(**options)


def _choose(others: list[ConditionalApprovers], usual: list[str], /, **arguments: Any) -> list[str]:
    return next((other.by for other in others if holds(other.when, arguments)), usual)
