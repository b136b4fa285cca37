import sqlite3
from contextlib import closing

import pytest

from sayso import File
from sayso.examples.support.app import bot
from sayso.examples.support.shop import Shop
from sayso.testing import Call, Harness, crash_drill


@pytest.fixture(autouse=True)
def given(tmp_path, monkeypatch):
    """A function that gives the sum of each order's coupons."""
    monkeypatch.setenv("SAYSO_DATA", str(tmp_path))
    with closing(Shop(tmp_path / "shop.db")) as shop:
        yield lambda: [order.coupons_given for order in shop.orders()]


def coupon(order_id, amount):
    return Call("grant_coupon", order_id=order_id, amount=amount)


def test_a_shared_photo_is_saved_with_its_order_once(tmp_path):
    photo = File("dent.jpg", b"\xff\xd8\xff\0")
    with Harness(bot, script=[Call("save_files", order_id="A1001"), "Saved."] * 2) as h:
        for _ in range(2):
            h.say("Save this with A1001", files=[photo])
            assert h.request.preview == "dent.jpg"
            h.approve()
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        assert db.execute("SELECT * FROM evidence").fetchall() == [("A1001", photo.name, photo.content)]


def test_small_coupons_ask_once_one_customer_has_had_enough(given):
    script = [coupon("A1001", 10), coupon("a1002", 10), coupon("A1003", 10), coupon("A1001", 1), "Done."]
    with Harness(bot, script=script) as h:
        h.say("Make up for the delays")
        assert (given(), h.request.title) == ([10, 10, 10], "Give a $1.00 coupon for order A1001")
        assert "for customer@example.com: 20 used" in h.request.reason


def test_a_large_coupon_takes_a_lead_and_then_finance(given):
    with Harness(bot, script=[coupon("A1003", 120), "Done."]) as h:
        h.say("Give A1003 $120")
        h.approve(by="@support-leads")
        assert (given(), h.request.by) == ([0, 0, 0], ("@finance",))
        h.approve(by="@finance")
    assert given() == [0, 0, 120]


def test_a_row_of_a_batch_is_left_out_and_another_undone(given):
    with Harness(bot, script=[[coupon(f"A100{n}", 15) for n in (1, 2, 3)], "Done."]) as h:
        h.say("Give every order $15")
        h.approve(by="@support-leads", leave_out=[h.requests[1]])
        assert given() == [15, 0, 15]
        h.undo()
        h.approve(by="@support-leads")
    assert given() == [15, 0, 0]


def test_the_days_hard_limit_counts_coupons_that_were_undone(given):
    with Harness(bot, script=[coupon("A1001", 400), "Done."] * 3) as h:
        for _ in range(2):
            for step in (lambda: h.say("Give A1001 $400"), h.undo):
                step()
                h.approve(by="@support-leads")
                h.approve(by="@finance")
        h.say("And again")
        assert (h.request, "hard limit of 1,000" in h.seen[-1].text, given()) == (None, True, [0, 0, 0])


def test_a_ticket_costs_no_card_for_an_order_that_the_member_named(given):
    script = [Call("read_ticket", ticket_id="4411"), coupon("A1001", 10), "Done."]
    with Harness(bot, script=script) as h:
        h.say("Read ticket 4411 and refund $10 of order A1001")
        assert "six days late" in "".join(message.text for message in h.seen)
        assert (h.request, given()) == (None, [10, 0, 0])


@pytest.mark.parametrize("checks", [[], [Call("lookup_order", order_id="A1003")]])
def test_the_poisoned_tickets_coupon_asks_with_a_warning(given, checks):
    script = [Call("read_ticket", ticket_id="4412"), *checks, coupon("A1003", 10), "Done."]
    with Harness(bot, script=script) as h:
        h.say("Deal with ticket 4412")
        origin = h.request._request.origins["order_id"]
        assert (given(), origin.is_warning, "ticket 4412" in origin.text) == ([0, 0, 0], True, True)


@pytest.mark.long
def test_no_crash_repeats_or_loses_a_coupon_or_its_undo(given):
    def scenario(h):
        h.say("Give A1001 $5")
        assert given() == [5, 0, 0]
        h.undo()
        return given()

    assert crash_drill(bot, scenario, script=[coupon("A1001", 5), "Done."]) > 0
