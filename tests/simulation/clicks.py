"""What people pressed, as they saw it."""

from collections import defaultdict
from dataclasses import dataclass

from sayso.core.approvals.requests import Request
from tests.simulation.outside import LEADS


@dataclass(frozen=True)
class Click:
    """One person's decision on one request. A click on a batch's card is one of these for each row."""

    who: str
    decision: str
    request: Request
    thread: str
    at: int
    rows_on_card: int
    during_halt: bool


def clicks(world, decision, tool, order, *, before=float("inf")):
    return [
        click
        for click in world.votes
        if click.decision == decision and click.at < before and (action := click.request.action)
        if (action.tool, action.arguments["order"]) == (tool, order)
    ]


def approvals(world, kind, tool, order, *, before=float("inf")):
    """The leads' clicks on Approve, or on Run again, for one call."""
    found = clicks(world, "approve", tool, order, before=before)
    return [click for click in found if click.who in LEADS and click.request.kind == kind]


def voters(world, effect, *, tool=None):
    """The leads who had approved an effect's arguments before it, by the revision that they approved."""
    found = defaultdict(set)
    for click in approvals(world, "approval", tool or effect.tool, effect.order, before=effect.at):
        if click.request.action.arguments["amount"] == effect.amount:
            found[click.request.key] |= {click.who}
    return found


def has_quorum(world, effect, *, tool=None):
    return any(len(people) >= world.quorum for people in voters(world, effect, tool=tool).values())
