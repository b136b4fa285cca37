"""An `Approval` as a table."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from sayso.adapters.app.config.conditions import Condition, as_function, holds
from sayso.adapters.app.config.reading import Table, Words
from sayso.tools.approval import Approval, approver_list, duration

People = Annotated[Words, AfterValidator(lambda entries: list(approver_list(",".join(entries))))]
Somebody = Annotated[People, Field(min_length=1)]
Duration = Annotated[Any, AfterValidator(duration)]


class Escalation(Table):
    after: Duration
    to: Somebody


class OtherApprovers(Table):
    when: Condition
    by: Somebody


class ApprovalTable(Table):
    when: Condition | None = None
    by: Somebody | None = None
    by_when: list[OtherApprovers] = Field(default_factory=list)
    quorum: int | None = None
    allow_requester: bool | None = None
    post_to: str | None = None
    expires: Duration = None
    remind: Duration = None
    escalate: Escalation | None = None
    editable: Words = Field(default_factory=list)
    allow_for: Duration = None


def _or_a_switch(given: object, as_table: ValidatorFunctionWrapHandler) -> object:
    if not isinstance(given, bool | dict):
        raise ValueError('it should be true, false, or a table such as { by = ["@leads"] }')
    return as_table({} if given is True else given) if given is not False else None


Rule = Annotated[ApprovalTable | None, WrapValidator(_or_a_switch)]
"""`true` is an empty table, and `false` is None."""


def approval(rule: Rule, *, within: Rule = None) -> Approval | bool:
    """A tool's rule takes the rest from its server's: a limit on an amount must not drop the approvers."""
    if rule is None:
        return False
    not_inherited = ("when", "by_when") if rule.by else ("when",)
    options = (within.given(without=not_inherited) if within else {}) | rule.given()
    if "when" in options:
        options["when"] = as_function(options["when"])
    if escalation := options.get("escalate"):
        options["escalate"] = (escalation.after, escalation.to)
    if others := options.pop("by_when", None):
        options["by"] = _chooser(others, options.get("by"))
    return Approval(**options)


def _chooser(others: list[OtherApprovers], usual: list[str] | None) -> Callable[..., list[str]]:
    if not usual:
        raise ValueError("`by_when` needs a `by` beside it, for when none of its conditions holds")
    return partial(_choose, others, usual)


def _choose(others: list[OtherApprovers], usual: list[str], /, **arguments: Any) -> list[str]:
    return next((other.by for other in others if holds(other.when, arguments)), usual)
