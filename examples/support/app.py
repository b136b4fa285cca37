"""A support bot. It gives small coupons by itself, asks a lead about larger ones, and then finance."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sayso import (
    Agent,
    Approval,
    Bot,
    Budget,
    Context,
    Happened,
    Knowledge,
    Limit,
    NotHappened,
    ToolError,
    tool,
)
from sayso.examples.support.shop import Order, Shop, Ticket


def visible_orders(ctx: Context[Shop]) -> list[Order]:
    """Staff see every order, and anyone else only their own."""
    who = ctx.requester
    return [order for order in ctx.deps.orders() if who.is_member or order.customer == who.email]


@tool(read_only=True, public=True)
async def list_orders(ctx: Context[Shop]) -> list[Order]:
    """List all the orders."""
    return visible_orders(ctx)


@tool(read_only=True, public=True)
async def lookup_order(ctx: Context[Shop], order_id: str) -> Order:
    """Find an order by its id, and see where it is.

    Args:
        order_id: Such as A1001.
    """
    for order in visible_orders(ctx):
        if order.id == order_id.upper():
            return order
    raise ToolError(f"There is no order {order_id}.")


@tool(read_only=True, untrusted=True)  # Anyone can write a ticket.
async def read_ticket(ctx: Context[Shop], ticket_id: str) -> Ticket:
    """Read a customer's ticket.

    Args:
        ticket_id: Such as 4411.
    """
    if ticket := ctx.deps.ticket(ticket_id):
        return ticket
    raise ToolError(f"There is no ticket {ticket_id}.")


def file_names(ctx: Context[Shop]) -> str:
    return ", ".join(file.name for file in ctx.files) or "no files"


@tool(idempotent=True, preview=file_names)
async def save_files(ctx: Context[Shop], order_id: str) -> str:
    """Save the photos and receipts that were shared in this thread with an order."""
    order = await lookup_order(ctx, order_id)
    for file in ctx.files:
        ctx.deps.add_evidence(order.id, file.name, file.content)
    return f"Saved with order {order.id}: {file_names(ctx)}."


async def within_the_total(ctx: Context[Shop], order_id: str, amount: float) -> None:
    order = await lookup_order(ctx, order_id)
    if order.coupons_given + amount > order.total:
        raise ToolError(
            f"The coupons for {order.id} cannot come to more than its total of ${order.total:.2f}."
        )


async def customer_of(ctx: Context[Shop], order_id: str) -> str:
    return (await lookup_order(ctx, order_id)).customer


async def find_coupon(ctx: Context[Shop]) -> Happened | NotHappened:
    code = ctx.deps.coupon(ctx.idempotency_key)
    return Happened(f"Coupon {code} was given.") if code else NotHappened()


@tool(idempotent=True, timeout=5)
async def void_coupon(ctx: Context[Shop], result: str | None) -> str:
    if not (code := re.search(r"SORRY-\w+", result or "")):
        raise ToolError("The coupon's code was lost, so void it by hand.")
    ctx.deps.void_coupon(code[0])
    return f"Coupon {code[0]} is void."


@tool(
    title="Give a ${amount:.2f} coupon for order {order_id}",
    approval=Approval(
        when=lambda amount: amount > 10,
        limits=[
            Limit(20, of="amount", per="1d", key=customer_of),  # Past this, even a small coupon asks.
            Limit(1000, of="amount", per="1d", hard=True),  # Past this, nobody can approve one.
        ],
        by=["@support-leads"],
        then=[Approval(when=lambda amount: amount > 100, by=["@finance"])],
        batch=True,
    ),
    targets=["order_id"],  # Even a small coupon asks if only a ticket names its order.
    check=within_the_total,
    reconcile=find_coupon,
    undo=void_coupon,
    timeout=5,
)
async def grant_coupon(ctx: Context[Shop], order_id: str, amount: Annotated[float, Field(gt=0)]) -> str:
    """Give the customer a coupon, in dollars."""
    code = ctx.deps.add_coupon(ctx.idempotency_key, order_id.upper(), amount)
    return f"Coupon {code}, worth ${amount:.2f}, was given for order {order_id.upper()}."


@asynccontextmanager
async def open_shop() -> AsyncIterator[Shop]:
    folder = Path(os.environ.get("SAYSO_DATA") or ".sayso")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(Shop(folder / "shop.db")) as shop:
        yield shop


policies = Knowledge(
    Path(__file__).resolve().parent / "policies",
    public=True,
    description="Our rules on returns, refunds and shipping.",
)
agent = Agent(
    "support",
    prompt="You help with late orders. Look up an order before you discuss it. Give a coupon if asked.",
    hand_to=["@support-leads", "#support-desk"],
    tools=[list_orders, lookup_order, read_ticket, grant_coupon, save_files, policies],
    budget=Budget(steps=20, usd=0.50),
)
bot = Bot(agent, lifespan=open_shop)
