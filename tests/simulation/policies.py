"""Limits, stages, undo and halts, judged by what the shop did and by what people pressed and read."""

import json
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import combinations

from sayso.core.approvals.cards import Card
from tests.simulation.clicks import approvals, clicks, has_quorum, voters
from tests.simulation.process import LIMITS
from tests.simulation.shop import FREE_UP_TO, HARD_LIMIT, TRIP, UNASKED_FOR_A_CUSTOMER, WINDOW, customer_of

SLACK_OF_CLOCKS = timedelta(minutes=1)
"""More than the clock is ever set back."""


def _of(records, tool, order=None):
    return [each for each in records if each.tool == tool and order in (None, each.order)]


def _most_in_a_window(effects):
    """The largest sum that was surely charged within one window. A call counts once."""
    sums = [0]
    for first in effects:
        start = first.attempt.reviewed
        end = start + WINDOW - SLACK_OF_CLOCKS
        within = (e for e in effects if start <= e.attempt.reviewed and e.attempt.began < end)
        sums.append(sum(amount for _, amount in {(e.order, e.amount) for e in within}))
    return max(sums)


def within_limits(world):
    payouts, unasked = _of(world.shop.effects, "payout"), defaultdict(list)
    if (paid := _most_in_a_window(payouts)) > HARD_LIMIT:
        yield f"{paid} was paid out in one window, under a hard limit of {HARD_LIMIT}"
    for effect in payouts:
        if not has_quorum(world, effect):
            unasked[customer_of(effect.order)].append(effect)
    for customer, effects in unasked.items():
        if (paid := _most_in_a_window(effects)) > UNASKED_FOR_A_CUSTOMER:
            yield f"customer {customer} got {paid} unasked in one window"


def staged(world):
    effects = world.shop.effects
    for effect in _of(effects, "wire") + _of(effects, "payout") * world.is_combined:
        found = voters(world, effect)
        pairs = ((first, found.get((name, n + 1), set())) for (name, n), first in found.items())
        passed = any(len(first - {last}) >= world.quorum for first, second in pairs for last in second)
        if effect.amount > FREE_UP_TO and not (passed and len(set(effect.attempt.approvers)) > world.quorum):
            yield f"{effect} ran without two stages of different people"


def _was_asked_for(world, undo):
    """Whether a person pressed Undo, and the tool's policy let that through."""
    asked = clicks(world, "undo", undo.tool.removeprefix("undo "), undo.order, before=undo.at)
    is_covered = undo.amount <= FREE_UP_TO or undo.tool == "undo grant"
    return bool(asked) and (is_covered or has_quorum(world, undo))


def _is_due(world, undo):
    # An attempt that was cut short before it reached the shop is undone too, since nobody knows that.
    reached = (
        () if _cards(world, "doubt", "grant", undo.order) else _of(world.shop.attempts, "grant", undo.order)
    )
    since = min((grant.began for grant in reached), default=world.orders[undo.order].at)
    return undo.tool == "undo grant" and undo.began >= since + world.shop.undo_after - SLACK_OF_CLOCKS


def _is_rollback(world, undo):
    charges = _of(world.shop.attempts, TRIP[-1], undo.order)
    went_through = len(charges) == 1 and charges[0].ended and not _cards(world, "doubt", TRIP[-1], undo.order)
    return world.orders[undo.order].tool == "trip" and not (went_through and not world.faults["stall"])


def _cards(world, kind, tool, order):
    return [
        post
        for chat in world.chats
        for post in chat.posts
        if isinstance(post.content, Card) and (request := post.content.request).kind == kind
        if (request.action.tool, request.action.arguments["order"]) == (tool, order)
    ]


def _undos(records):
    return [each for each in records if each.tool.startswith("undo ")]


def undone_with_cause(world):
    for undo in _undos(world.shop.attempts):
        if not (_was_asked_for(world, undo) or _is_due(world, undo) or _is_rollback(world, undo)):
            yield f"{undo} ran though nobody asked, it was not due and no pipeline had failed"
        done = _of(world.shop.attempts, name := undo.tool.removeprefix("undo "), undo.order)
        is_sure = not (world.faults["crash"] or world.faults["stall"] or world.faults["clock jump"])
        if is_sure and all(attempt.declined for attempt in done):
            yield f"{undo} ran though the shop had declined {name}"


def undone_once(world):
    """An undo is repeated only on a person's word, or because the action itself may have come after it."""
    for (name, order), times in Counter((e.tool, e.order) for e in _undos(world.shop.effects)).items():
        action = name.removeprefix("undo ")
        doubts = {post.content.request.key for post in _cards(world, "doubt", name, order)}
        again = len({click.request.key for click in approvals(world, "doubt", name, order)})
        afresh = min(len(doubts), len(clicks(world, "undo", action, order)) + (action == "grant"))
        attempts = _of(world.shop.attempts, action, order)
        reruns = {click.request.key for click in approvals(world, "doubt", action, order)}
        if times > 1 + again + afresh + len(reruns) + sum(_was_late(world, each) for each in attempts):
            yield f"{name} of order {order} happened {times} times"


def _was_late(world, attempt):
    """Whether an attempt reported back only after it had been put in doubt."""
    end = attempt.ended or attempt.raised
    overran = end and end - attempt.began >= timedelta(seconds=LIMITS.tool_timeout)
    doubted = attempt.ended and _cards(world, "doubt", attempt.tool, attempt.order)
    return bool(end and (overran or doubted or world.faults["stall"]))


def _is_told(world, grant):
    """Whether a person has read, since a grant, that its undo has failed or is in doubt."""
    notices = (
        post
        for post in world.chat.posts
        if not isinstance(post.content, Card) and post.place == world.orders[grant.order].place
        if f'"Grant {grant.order}"' in (text := post.content.text) and not text.startswith("I have undone")
        if "rejected" not in text and "expired" not in text and "cancelled" not in text
    )
    return any(
        post.order > grant.at for post in (*notices, *_cards(world, "doubt", "undo grant", grant.order))
    )


def taken_back(world):
    yield from world.overdue
    for grant in _of(world.shop.effects, "grant"):
        undos = _of(world.shop.effects, "undo grant", grant.order)
        if not (any(undo.at > grant.at for undo in undos) or _is_told(world, grant)):
            yield f"{grant} was never taken back, and nobody was told"


def overdue(world, grants):
    """Once their time is up, the undo of each of these grants has begun, even during a halt."""
    for grant in grants:
        # If its claim was lost, the card waits for an author's look-up. `taken_back` sees that it comes.
        waits = (world.dead or "").startswith("look-up") and any(
            e.type == "human_requested"
            and e.request.kind == "doubt"
            and e.request.action.tool == "undo grant"
            for e in world.logs[grant.thread]
        )
        if not (_of(world.shop.attempts, "undo grant", grant.order) or _is_told(world, grant) or waits):
            yield f"the undo of {grant} did not begin when it was due"


def halted(world):
    for attempt in world.shop.attempts:
        is_timed = attempt.tool == "undo grant" and (
            _is_due(world, attempt) or _was_asked_for(world, attempt)
        )
        if attempt.during_halt and not is_timed:
            yield f"{attempt} started during a halt"


def rolled_back(world):
    """When the last stage is declined, the booking is cancelled, and after the grant is revoked."""
    attempts = world.shop.attempts
    for charge in _of(attempts, TRIP[-1]):
        log, order = world.logs[charge.thread], charge.order
        # A stop, a lost worker or a claim that went stale can each keep an undo from reaching the shop.
        was_cut_short = any(
            e.type in ("message_received", "worker_lost")
            or (e.type == "tool_finished" and e.status == "timeout")
            for e in log
        )
        if was_cut_short or not all(each.declined for each in _of(attempts, TRIP[-1], order)):
            continue
        cancels, revokes = (_of(attempts, f"undo {name}", order) for name in TRIP[:2])
        if not (cancels and revokes):
            yield f"the trip of order {order} was not rolled back"
        elif cancels[0].at < revokes[0].at and not clicks(world, "undo", "book", order):
            yield f"the trip of order {order} was not rolled back in reverse"


def stopped_on_failure(world):
    """No effect follows an earlier call of another tool, from the same reply, that did not happen."""
    happened = {(effect.tool, effect.order) for effect in world.shop.effects}
    replies = (e for name, log in world.logs.items() for e in log if e.type == "model_replied")
    for reply in replies if world.shop.stops_on_failure else ():
        calls = [(call.name, json.loads(call.arguments).get("order")) for call in reply.calls]
        for first, later in combinations(calls, 2):
            # These can succeed with no effect of their own name.
            no_effect = ("lookup", "ticket", "export", "clerk", "trip", "build")
            if first[0] in (*no_effect, later[0]) or later not in happened:
                continue
            if first not in happened and not clicks(world, "answer", *first):
                yield f"{later} ran though {first} did not"
