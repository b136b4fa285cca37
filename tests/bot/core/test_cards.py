"""What a card's model promises to every channel."""

from sayso import Approval
from sayso.testing import Call, Harness
from tests.support.shop import BIG, LEAD, cards, shop


def test_a_card_keeps_the_state_that_earlier_releases_drew_it_with():
    """A different state would have every stored card redrawn after an upgrade."""
    with Harness(shop(), script=[BIG, "Given."]) as h:
        h.say("a coupon")
        assert cards(h)[0].state == "open//1.0.1.0.0"
        h.approve(by=LEAD)
        assert cards(h)[0].state == "approved/ok/1.1.1.0.0"


def test_the_flat_arguments_of_a_batch_have_every_row():
    agent = shop(approval=Approval(by=[LEAD], batch=True))
    with Harness(agent, script=[[BIG, Call("coupon", amount=30)]]) as h:
        h.say("two coupons")
        (card,) = cards(h)
    assert card.arguments == [("Row 1, amount", "20.0"), ("Row 2, amount", "30.0")]
