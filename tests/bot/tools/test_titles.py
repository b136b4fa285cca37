"""A call's title, and the descriptions of its arguments."""

from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from sayso import Agent, tool
from sayso.testing import Call, Harness
from sayso.tools.titles import descriptions


def asked(title, **arguments):
    @tool(title=title)
    def refund(customer: str, amount: Decimal, note: str | None = None): ...

    call = Call("refund", **{"customer": "Acme", "amount": "45", **arguments})
    with Harness(Agent("shop", tools=[refund]), script=[call, "Done."]) as h:
        h.say("Go")
        request = h.request
        h.approve()
        assert len(h.ran) == 1
        return request


def test_a_title_is_a_format_string_or_a_callback():
    assert asked("Refund ${amount:.2f} to {customer}").title == "Refund $45.00 to Acme"
    assert asked(lambda customer, ctx: f"{customer} for {ctx.requester.id}").title == "Acme for UREQUESTER"


def test_a_title_is_one_short_line_and_an_argument_is_not_formatted_again():
    title = asked("To {customer}", customer="A\n{amount}\t" + "b" * 500).title
    assert (title[:16], len(title), title[-1]) == ("To A {amount} bb", 150, "…")


def test_a_vast_number_is_not_spelled_out():
    assert asked("Refund {amount:.2f}", amount="1e999999999").title == "Refund 1E+999999999"


def test_a_title_that_fails_leaves_the_card_without_one(caplog):
    assert asked("{note:.2f}").title == ""
    assert "the `title` of refund raised" in caplog.text


def test_a_title_that_changes_does_not_undo_the_approval():
    counter = iter(range(10))
    assert asked(lambda: f"Try {next(counter)}").title == "Try 0"


@pytest.mark.parametrize(
    ("title", "cause"),
    [
        ("To {client.name}", "no `client` for its title: it takes customer"),
        ("To {}", "no `` for its title"),
        ("To {customer", "is malformed"),
        (lambda client: client, "The `title` of refund takes `client`"),
    ],
)
def test_a_title_that_cannot_work_is_refused_at_once(title, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        asked(title)


class Line(BaseModel):
    price: int = Field(description="In cents")
    parts: list["Line"] = []


def test_descriptions_follow_the_arguments_into_lists_and_references():
    @tool
    def order(lines: list[Line] | None, note: str = ""):
        """Order.

        Args:
            lines: What to buy
            note: Not given
        """

    found = descriptions(order.spec.parameters, {"lines": [{"price": 1, "parts": [{"price": 2}]}]})
    assert found == {"lines": "What to buy", "lines.price": "In cents", "lines.parts.price": "In cents"}
