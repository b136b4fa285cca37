"""Replies to a batch, and wishes to undo. Whatever might be about some rows must not decide them all."""

import pytest

from sayso import Agent, Approval, tool
from sayso.adapters.email import replies
from sayso.adapters.email.parsing.quoted_history import new_text
from sayso.testing import Call, Harness
from tests.support.shop import cards

CUSTOMERS = ["Acme", "Globex", "Initech", "Hooli", "Umbrella", "Stark Industries", "Wayne", "Approve"]
QUOTE = "On Fri, Dec 25, 2026 at 9:41 AM bot@example.org wrote:\n> Rows:\n> 1. Acme\n{}> 2. Globex"


@tool(approval=Approval(by=["ULEAD"], batch=True), undo=lambda: None)
def refund(customer: str) -> None:
    """Refund a customer."""


def card_of(customers, *, approved=False):
    calls = [Call("refund", customer=customer) for customer in customers]
    with Harness(Agent("shop", tools=[refund]), script=[calls, "Done."]) as h:
        h.say("Refund them")
        if approved:
            h.approve(by="ULEAD")
        return cards(h)[0]


@pytest.fixture(scope="module")
def waiting():
    return card_of(CUSTOMERS)


@pytest.fixture(scope="module")
def done():
    return card_of(CUSTOMERS, approved=True)


def read(body, card):
    return replies.read(new_text(body), card, body=body, sender_name="Dana Reyes")


def numbers(card, ids):
    return [number for number, row in enumerate(card.rows, 1) if row.request.id in ids]


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("Approve", []),
        ("Approve all.", []),
        ("Hi,\n\nYes, approve them all, thanks\n\nDana Reyes\nFinance, 3 Main Street\n+1 555 010 0199", []),
        ("approve except 3, 7", [3, 7]),
        ("Approve all, except rows 3 and 7.", [3, 7]),
        ("APPROVED EXCEPT #3 #7\n\nSent from my iPhone", [3, 7]),
        ("approve all but 2-4, 8", [2, 3, 4, 8]),
        ("Yes, but not 1 to 3\nThanks,\nDana", [1, 2, 3]),
        ("Approve except\u00a0\uff13", [3]),
        (f"Approve except 2\n\n{QUOTE.format('')}\n\n-- \nDana Reyes", [2]),
    ],
)
def test_an_approval_leaves_out_the_rows_that_it_numbers(waiting, text, left_out):
    (reading,) = read(text, waiting)
    assert (reading.decision, numbers(waiting, reading.left_out)) == ("approve", left_out)


@pytest.mark.parametrize(("text", "reason"), [("Reject all", ""), ("No, wrong month.", "wrong month.")])
def test_a_rejection_is_of_every_row(waiting, text, reason):
    assert read(text, waiting) == [(waiting.request.key, "reject", reason, ())]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "Approve except",
            "Approve except ",
            "Approve except 0",
            "Approve except 3, 9",
            "Approve except 5-3",
        ),
        *(
            "Approve except 3.5",
            "Approve except 3?",
            "Approve except 3,",
            "Approve except 3 and",
            "Approve except 3-",
        ),
        *(
            "Approve except Acme",
            "Approve except 3 and Acme",
            "Approve except 3 or 4",
            "Approve except 3 onwards",
        ),
        *(
            "Approve except 3,\n7",
            "Approve except 3\n7",
            "Approve except 1\n2 3 4 5 6 7 8",
            "Approve except 3\nAcme",
        ),
        *("Approve except 3\nApprove except 4", "Approve\nexcept 3", "Approve except 3 if 4 is right"),
        *("Do not approve except 3", "Approve 3, 7", "Approve only 3", "Approve rows 1-4", "Approve, Globex"),
        *(
            "Approve\n\nDana\n3",
            "Approve\n\nDana\nRow 3",
            "Approve\n\nSkip Duplicates",
            "Yes\n\nStark Industries",
        ),
        *("Reject 3", "Reject all but 3", "Reject all except 3", "Reject Acme", "Approve all\nReject 3"),
        *("Undo", "", "Approve except " + "1, " * 4000 + "2"),
        "Approve\n\n" + QUOTE.format("Duplicate\n"),
    ],
    ids=lambda text: text[:40],
)
def test_what_might_be_about_some_rows_decides_none(waiting, text):
    assert [reading.decision for reading in read(text, waiting)] == ["unclear"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Undo 3, 7", [3, 7]),
        ("Please undo row 2.\n\nThanks", [2]),
        ("undo all", [*range(1, 9)]),
        *((text, []) for text in ("Undo", "Undo 9", "Undo all except 3", "Undo 3?", "Undo all\nAcme")),
    ],
)
def test_rows_are_undone_only_by_number_or_all_together(done, text, rows):
    readings = read(text, done)
    assert {reading.decision for reading in readings} == {"undo"}
    assert numbers(done, [reading.request[0] for reading in readings if not reading.text]) == rows


def test_only_a_plain_undo_of_one_action_counts():
    card = card_of(["Acme"], approved=True)
    for text in ("Undo", "Hi,\nplease undo it now, thanks\n\nDana"):
        assert read(text, card) == [(card.request.key, "undo", "", ())]
    for text in ("Undo?", "Undo 2", "Undo tomorrow", "Undo\nbut only half"):
        assert read(text, card) == [(card.request.key, "undo", text, ())]
    assert [reading.decision for reading in read("Do not undo", card)] == ["unclear"]
