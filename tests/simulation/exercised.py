"""Count how often a run really met each policy, since a check proves nothing about what never happened."""

from collections import Counter

from tests.simulation.clicks import approvals


def _passed_all_at_once(world, effect):
    """Whether a payout under limits took two stages, and was voted on in a batch and during a halt."""
    votes = approvals(world, "approval", "payout", effect.order, before=effect.at)
    is_staged = effect.tool == "payout" and len(effect.attempt.approvers) > world.quorum
    return is_staged and any(v.rows_on_card > 1 for v in votes) and any(v.during_halt for v in votes)


def _undos_after_a_ticket(log):
    tools = [event.action.tool for event in log if event.type == "tool_started"]
    return (
        sum(name.startswith("undo ") for name in tools[tools.index("ticket") :]) if "ticket" in tools else 0
    )


def exercised(world):
    effects, attempts = world.shop.effects, world.shop.attempts
    events = [event for log in world.logs.values() for event in log]
    requests = [event.request for event in events if event.type == "human_requested"]
    endings = Counter(event.status for event in events if event.type == "tool_finished")
    threads = world.threads.values()
    undos = Counter(call.cause for thread in threads for call in thread.calls.by_id.values() if call.worked)
    votes = [vote for thread in threads for row in thread.approvals.requests.values() for vote in row.votes]
    refusals = [event.refusal for event in events if event.type == "admitted"]
    strangers = {number for number, order in world.orders.items() if order.is_strangers}
    carded = {(r.action.tool, r.action.arguments["order"]) for r in requests if r.kind == "approval"}
    return Counter(
        {
            "prunings": sum(event.type == "pruned" for event in events),
            "checkpoints loaded": len(world.cached),
            "effects": len(effects),
            "effects of a program's call": sum(bool(world.threads[e.thread].program) for e in effects),
            "calls that a program withdrew": sum(t.status == "cancelled" for t in threads if t.program),
            "batched, staged payouts voted on in a halt": sum(_passed_all_at_once(world, e) for e in effects),
            "undos in a marked thread": sum(map(_undos_after_a_ticket, world.logs.values())),
            "votes": len({click.at for click in world.votes}),
            "payouts under limits": sum(effect.tool == "payout" for effect in effects),
            "cards raised by a limit": sum("would exceed" in request.detail for request in requests),
            "calls refused by a hard limit": endings["over_limit"],
            "payouts in doubt": sum(r.kind == "doubt" and r.action.tool == "payout" for r in requests),
            "effects after two stages": sum(len(e.attempt.approvers) > world.quorum for e in effects),
            "votes refused in a second stage": sum("an earlier stage" in refusal for refusal in refusals),
            "batches of several rows": sum(e.type == "batched" and len(e.rows) > 1 for e in events),
            "rows left out": sum("left out" in vote.text for vote in votes),
            "calls skipped after a failure": endings["skipped"],
            "calls for a stranger's order that asked": sum(order in strangers for _, order in carded),
            "effects and undos on a stranger's order": sum(effect.order in strangers for effect in effects),
            "exports of a stranger's order": sum(order in strangers for order, _ in world.shop.exports),
            "hand-overs": sum(request.kind == "handover" for request in requests),
            "hand-overs taken": sum(vote.decision == "take" for vote in votes),
            "notices diverted to staff": sum(event.type == "diverted" for event in events),
            "undos by a person": undos["person"],
            "timed undos": undos["timed"],
            "undos in a rollback": undos["rollback"],
            "timed undos that failed": sum(request.failed for request in requests),
            "timed undos during a halt": sum(attempt.during_halt for attempt in attempts),
            "calls held by a halt": sum(event.type == "held" and bool(event.call) for event in events),
            "claims taken back by a halt": sum(e.type == "held" and bool(e.attempt) for e in events),
        }
    )
