from collections.abc import Iterable
from datetime import date, timedelta
from functools import partial
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from sayso import Agent, Approval, Budget, Context, tool
from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.durations import duration


class Address(BaseModel):
    city: str
    weight: float = 1


@tool
def ship(
    context: Context,
    to: Address,
    on: date,
    schema: Literal["fast", "slow"] = "slow",
    boxes: Annotated[int, Field(ge=1)] = 1,
    note: Any = None,
) -> str:
    """Ship an order.

    Use it once.

    Args:
        on: The day of dispatch.
    """
    return to.city


def test_the_schema_comes_from_the_signature_and_the_docstring():
    schema = ship.spec.parameters
    assert ship.spec.description == "Ship an order.\n\nUse it once."
    assert (list(schema["properties"]), schema["required"]) == (
        ["to", "on", "schema", "boxes", "note"],
        ["to", "on"],
    )
    assert schema["properties"]["on"] == {
        "type": "string",
        "format": "date",
        "description": "The day of dispatch.",
    }
    assert schema["properties"]["boxes"] == {"type": "integer", "minimum": 1, "default": 1}


@pytest.mark.parametrize(
    "hint", [Context, Context[Address], "Context", "Context[Address]", "Context[Unknown]", Context["Unknown"]]
)
def test_a_context_is_known_by_its_type_whatever_its_deps(hint):
    def look(about, order: int): ...

    look.__annotations__["about"] = hint
    parameters = tool(look).parameters
    assert (parameters.context_name, parameters.names) == ("about", ("order",))


def test_arguments_become_typed_values_with_defaults():
    values, plain = ship.parameters.validate('{"to": {"city": "Oslo"}, "on": "2030-01-02", "boxes": "2"}')
    assert (values["to"], values["on"]) == (Address(city="Oslo"), date(2030, 1, 2))
    assert plain == {
        "to": {"city": "Oslo", "weight": 1},
        "on": "2030-01-02",
        "schema": "slow",
        "boxes": 2,
        "note": None,
    }


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("", "to: Field required; on: Field required"),
        ('{"to": {"city": "Os', "Invalid JSON"),
        ("[]", "should be an object"),
        ('{"to": {"city": "A"}, "on": "2030-01-02", "context": 1}', "context: Extra inputs"),
        ('{"to": {"city": "A", "weight": NaN}, "on": "2030-01-02"}', "finite"),
        ('{"to": {"city": "A", "weight": "inf"}, "on": "2030-01-02"}', "finite"),
        ('{"note": ' + "[" * 5000 + "]" * 5000 + "}", "recursion"),
        ('{"note": "' + "x" * 100_000 + '"}', "limit of 100,000"),
        ('{"to": {"city": "A"}, "on": "2030-01-02", "note": ' + "[" * 70 + "]" * 70 + "}", "limit of 64"),
    ],
    ids=range(9),
)
def test_bad_arguments_are_named(arguments, problem):
    with pytest.raises(InvalidArguments, match=problem):
        ship.parameters.validate(arguments)


def test_a_tool_is_still_a_function():
    assert ship(None, Address(city="Oslo"), date(2030, 1, 2)) == "Oslo"


def typed(amount: int): ...
def untyped(amount): ...
def variadic(*amounts: int): ...
def lazy(ids: Iterable[str]): ...
def yielding():
    yield


def opaque(lock: Exception): ...


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: tool(approval=None), "False to run without asking"),
        (lambda: tool(timeout=0), "above zero"),
        (lambda: tool(untyped), "needs a type for `amount`"),
        (lambda: tool(variadic), "a name that can be passed"),
        (lambda: tool(opaque), "JSON cannot carry"),
        (lambda: tool(lambda: None), "refuse the tool name"),
        (lambda: tool(approval=Approval(when=lambda amont: True))(typed), "takes `amont`.*amount, ctx"),
        (lambda: Approval(by=["support-leads"]), "a @group"),
        (lambda: Approval(by=[]), "is empty"),
        (lambda: Approval(expires="soon"), "not a duration"),
        (lambda: tool(lazy), "make it a list"),
        (lambda: tool(yielding), "would do nothing"),
        (lambda: tool(partial(typed)), "wrap it in a function"),
        (lambda: tool(approval=Approval(editable=["sum"]))(typed), "no `sum` to edit"),
        (lambda: Approval(quorum=2, allow_for="1h"), "get round the quorum"),
        (lambda: Approval(remind="8d"), "after the request expires"),
        (lambda: Approval(escalate="1h"), "a duration and approvers"),
        (lambda: Budget(usd=-1), "above zero"),
        (lambda: Agent("a", tools=[typed]), "decorate it with @tool"),
        (lambda: Agent("a", tools=[ship, ship]), "two tools called ship"),
        (lambda: Agent("a", transcript="json"), "native"),
    ],
)
def test_a_mistake_in_an_app_names_its_remedy(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()


@pytest.mark.parametrize(("text", "minutes"), [("90m", 90), ("1h 30m", 90), ("1.5H", 90), ("1w", 10_080)])
def test_durations(text, minutes):
    assert duration(text) == timedelta(minutes=minutes)


@pytest.mark.parametrize("text", ["", "7", "-1d", "0s", "1 month", "999999999w", 7])
def test_not_durations(text):
    with pytest.raises(ValueError, match="not a duration"):
        duration(text)


def test_types_that_exist_only_for_a_type_checker_do_not_matter():
    def act(ctx: "Missing", amount: "int") -> "Missing": ...  # noqa: F821

    assert tool(act).parameters.names == ("amount",)
