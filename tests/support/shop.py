"""Small agents for tests of the core and the loop."""

import json

from sayso import Agent, Approval, tool
from sayso.core.people import Place
from sayso.testing import Call

LEAD = "ULEAD"
BIG = Call("coupon", amount=20)
SMALL = Call("coupon", amount=5)
LOOKUP = Call("lookup", order="A1")
WITHDRAW = Call("withdraw_request")
ABOVE_TEN = Approval(when=lambda amount: amount > 10, by=[LEAD])


@tool(read_only=True)
def lookup(order: str) -> dict:
    """Find an order."""
    return {"order": order, "late": True}


def shop(effect=lambda amount: f"gave {amount:g}", *, agent=None, **options):
    @tool(**{"approval": ABOVE_TEN, **options})
    def coupon(amount: float) -> str:
        """Give a coupon."""
        return effect(amount)

    return Agent("shop", tools=[lookup, coupon], **(agent or {}))


def told(harness):
    """The last thing that the model was told about a call that did not simply work."""
    text = next(m.text for m in reversed(harness.seen) if '"retryable"' in m.text)
    return json.loads(text[text.index("{") :])


def cards(harness):
    return [post.card for post in posts(harness) if post.card]


def posts(harness):
    return list(harness._deployment.channel.posts.values())


def place_of(post):
    return Place(adapter="test", channel=post.channel, thread=post.thread, only_for=post.person)


def types(harness):
    return [event["type"] for event in harness.events]
