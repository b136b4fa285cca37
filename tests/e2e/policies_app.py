"""The bot that `test_policies.py` deploys. Each effect is a line in a file, which Sayso never reads."""

import asyncio
import os
from datetime import datetime, timedelta
from pathlib import Path

from sayso import Agent, Approval, Limit, ToolError, tool
from sayso.runtime import runtime


class Clock(datetime):
    """The real time, and as many seconds more as the test has moved it, for every process alike."""

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(seconds=Path("ahead").stat().st_size)


runtime.datetime = Clock


def record(name, subject):
    with Path("effects").open("a") as effects:
        effects.write(f"{name} {subject} {os.getpid()}\n")


LIMITS = [Limit(200, of="amount", per="1d", key="customer"), Limit(300, of="amount", per="1d", hard=True)]


@tool(approval=Approval(when=False, by=["@leads"], limits=LIMITS))
async def refund(ticket: int, customer: str, amount: int) -> None:
    """Give money back."""
    record("refund", ticket)
    while Path("hold").exists():
        await asyncio.sleep(0.02)


@tool(approval=False)
async def ping(host: str) -> None:
    """Act unasked."""
    record("ping", host)
    await asyncio.sleep(0.2)


@tool(approval=Approval(by=["@leads"]))
async def restart(host: str) -> None:
    """Act once approved."""
    record("restart", host)


async def revoke(who: str) -> None:
    if who == "locked":
        raise ToolError("The directory is locked.")
    record("revoke", who)


@tool(approval=Approval(by=["@leads"]), undo=revoke, undo_after="2h")
async def grant(who: str) -> None:
    """Give access for two hours."""
    record("grant", who)


@tool(approval=Approval(by=["@leads"], batch=True))
async def credit(account: int) -> None:
    """Credit one of many accounts."""
    record("credit", account)


@tool(approval=Approval(by=["@leads"], editable=["amount"], then=[Approval(by=["@leads"])]))
async def pay(amount: int) -> None:
    """Pay, once two different leads have approved in turn."""
    record("pay", amount)


agent = Agent("ops", prompt="Help.", tools=[refund, ping, restart, grant, credit, pay])
