"""An app that the last release and today's code both run, from a copy in the test's folder."""

import os
from pathlib import Path

from sayso import Agent, Approval, tool


def give(amount):
    with Path(__file__).with_name("ledger").open("a") as ledger:
        print(amount, os.getpid(), file=ledger)
    return f"gave {amount}"


@tool(approval=Approval(by=["@leads"]))
async def coupon(amount: int) -> str:
    """Give a coupon."""
    return give(amount)


@tool(approval=Approval(by=["@leads"], quorum=2))
async def refund(amount: int) -> str:
    """Refund an order."""
    return give(amount)


agent = Agent("shop", tools=[coupon, refund], may_ask=["ULEAD"])
