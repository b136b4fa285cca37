"""The job that every contestant does: one prompt, two tools and three kinds of message.

The peers' environment imports this too, so it uses the standard library alone.
"""

import os
import signal
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

MODEL = "gpt-4.1"
PROMPT = "You help with late orders."
ANSWER = "That is all done for"
LEDGER = Path("ledger")
"""A line for each coupon that was really given: its order, and when."""
STALLS = Path("stalls")
"""A line for each time that Sayso's event loop was late: by how many milliseconds, and the CPU meanwhile."""
FATAL_ORDER = "fatal"
"""The first coupon for this order kills its process, after the effect and before any record of it."""

on_lookup: list[Callable[[], Awaitable[None]]] = []
"""Awaited in each look-up, so that a long run can be held between its steps."""


def coupon(order: str) -> str:
    """Three model calls: a look-up, a coupon that needs approval, and the answer."""
    return f"Give a coupon for order {order}."


def survey(order: str, steps: int) -> str:
    """A look-up in each of `steps` model calls, and the answer."""
    return f"Check {steps} parcels for order {order}."


def question(order: str, *, seconds: int = 0) -> str:
    """One model call."""
    return f"Think {seconds} seconds for order {order}."


async def lookup_order(order_id: str) -> str:
    """Find an order by its id."""
    for observer in on_lookup:
        await observer()
    return f"Order {order_id} is late. " + "The parcel is at the depot. " * 8


async def grant_coupon(order_id: str, amount: int) -> str:
    """Give the customer a coupon, in dollars."""
    now = time.monotonic()
    fatal = order_id == FATAL_ORDER and not given(Path(), order_id)
    with LEDGER.open("a") as ledger:
        print(order_id, now, file=ledger)
    if fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"Order {order_id} has a ${amount} coupon."


def given(folder: Path, order: str) -> list[float]:
    """When each of the order's coupons was given, by the monotonic clock that all processes share."""
    lines = (folder / LEDGER).read_text().splitlines() if (folder / LEDGER).exists() else []
    return [float(when) for name, when in map(str.split, lines) if name == order]
