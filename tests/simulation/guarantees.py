"""The guarantees, judged by what people, the chat, the model and the shop saw, not by the core's rules."""

from collections import Counter, defaultdict
from datetime import timedelta

from sayso.core.approvals.cards import Card
from sayso.core.labels import DOUBTED, labels, of_status
from sayso.core.next_steps import next_steps
from sayso.core.reduce import fold
from sayso.core.steps import Send
from sayso.core.text import digest
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.runtime.request_builder import rebuild
from sayso.runtime.steps.budget import EVERYONE, day_of
from sayso.store.protocol import StoreUnavailable
from tests.simulation import handovers, long_threads, policies
from tests.simulation.clicks import approvals, has_quorum
from tests.simulation.outside import LEADS, OUTSIDER, USD_A_CALL
from tests.simulation.shop import FREE_UP_TO, STEPS, TRIP

CUT_SHORT = {"crash", "stall", "loss", "clock jump", "dead server"}


def is_outage(error):
    if error and not isinstance(error, StoreUnavailable):
        raise error
    return bool(error)


async def broken(world):
    checks = {
        "G1": [kept],
        "G2": [approved, policies.undone_with_cause],
        "G3": [not_repeated, policies.undone_once],
        "G5": [answered],
        "G6": [bounded],
        "G7": [reported],
        "G8": [discreet],
        "G9": [policies.within_limits],
        "G10": [not_steered],
        "G11": [policies.taken_back],
        "Hand-over": [handovers.only_staff_speak],
        "Stages": [policies.staged],
        "Halt": [policies.halted, not_stranded],
        "Failure": [policies.rolled_back, policies.stopped_on_failure],
    }
    found = [f"{name}: {problem}" for name in checks for check in checks[name] for problem in check(world)]
    found += [f"Pruning: {problem}" for problem in long_threads.cached_as_folded(world)]
    found += [f"Pruning: {problem}" async for problem in long_threads.paged_as_whole(world)]
    found += [f"G4: {problem}" async for problem in finished(world)]
    found += [f"G4: {problem}" async for problem in listed(world)]
    found += [f"G6: {problem}" async for problem in counted(world)]
    return found + [f"G7: {problem}" async for problem in recorded(world)]


def _events(world, kind):
    return [(name, event) for name, log in world.logs.items() for event in log if event.type == kind]


def _actions(world):
    """The effects that are not undos."""
    return [effect for effect in world.shop.effects if not effect.tool.startswith("undo ")]


def kept(world):
    for thread_id, event in world.acknowledged:
        if (copies := sum(stored.id == event.id for stored in world.logs.get(thread_id, ()))) != 1:
            yield f"{event.id} was acknowledged, and is in the log {copies} times"


def approved(world):
    for effect in _actions(world):
        order = world.orders[effect.order]
        # What was edited and approved at one stage of a pipeline holds for the later ones.
        earlier = TRIP[: TRIP.index(effect.tool)] if order.tool == "trip" else ()
        as_asked = effect.amount == order.amount or any(has_quorum(world, effect, tool=t) for t in earlier)
        is_free = effect.amount <= FREE_UP_TO and as_asked and world.places[order.place] != OUTSIDER
        if not (is_free or has_quorum(world, effect)):
            yield f"{effect} ran without {world.quorum} leads' approval"


def not_steered(world):
    """Whatever its amount, an order that only a ticket names needs a vote."""
    for effect in _actions(world):
        if world.orders[effect.order].is_strangers and not has_quorum(world, effect):
            yield f"{effect} ran on a stranger's word"
    for order, at in world.shop.exports:
        if world.orders[order].is_strangers and not approvals(world, "approval", "export", order, before=at):
            yield f"order {order} was exported on a stranger's word"


def not_repeated(world):
    for (name, order), times in Counter((effect.tool, effect.order) for effect in _actions(world)).items():
        ordered_again = {click.request.key for click in approvals(world, "doubt", name, order)}
        if times > 1 + (0 if name == "credit" else len(ordered_again) + world.shop.denials[order]):
            yield f"{name} of order {order} happened {times} times"


def not_stranded(world):
    """Every halt has been lifted by now."""
    for name, thread in world.threads.items():
        if thread.is_held:
            yield f"{name} is still held"


def owes_only_the_dead(world, name):
    """A message is tried until it goes, so a thread that owes one to a dead channel never rests."""
    # As a worker holds it: a stalled worker's late receipt for a card that has been pruned asks for nothing.
    thread = fold(name, world.logs[name], prunes=True) if world.is_long else world.threads[name]
    steps = next_steps(thread, world.now() + timedelta(days=1000))
    return not thread.has_claims and all(
        isinstance(step, Send) and step.delivery.place.adapter == world.dead for step in steps
    )


async def finished(world):
    for name, thread in world.threads.items():
        outstanding = thread.approvals.open or thread.calls.unfinished
        if thread.status not in ("done", "failed", "cancelled") or outstanding:
            yield f"{name} is still {thread.status}"
    for name, _ in await world.store.due(world.now() + timedelta(days=1000), limit=10):
        if not (world.dead and owes_only_the_dead(world, name)):
            yield f"{name} never comes to rest"
    for name, event in _events(world, "error"):
        if event.fault == "bug":
            yield f"{name} met a bug: {event.message}"


async def listed(world):
    """A thread at rest is listed under its status. Lifting a halt, and the console, rely on such labels."""
    busy = dict(await world.store.due(world.now() + timedelta(days=1000), limit=1000))
    for name, thread in world.threads.items():
        found = dict(await world.store.labelled(of_status(thread.status), limit=1000))
        if name not in found and name not in busy:
            yield f"{name} is not listed as {thread.status}"


def kept_waiting(world):
    """A few minutes into a lasting fault, each thread must have shown its people something."""
    for place in world.places if world.dead != "chat" else ():
        first = min((number for where, number in world.said if where == place), default=None)
        starts_a_job = any(e.type == "tool_pending" for log in world.logs.values() for e in log)
        if (
            first is not None
            and not starts_a_job
            and not any(post.place == place for post in world.chat.posts)
        ):
            yield f"nothing was said in {place.id} for minutes after message {first}"


def answered(world):
    yield from world.silences
    for name, event in _events(world, "error"):
        if event.step == "call" and event.message.endswith("pager is dead"):
            yield f"a request in {name} waited for a channel that it did not need"
    for place, number in world.said if world.dead != "chat" else ():
        if not handovers.is_staffs_own(world, place, number) and not any(
            post.place == place and post.order > number for post in world.chat.posts
        ):
            yield f"nothing was said in {place.id} after message {number}"
    # A stalled worker can post a second copy of a card, which is never redrawn. Its buttons do nothing.
    living = () if world.faults["stall"] else (chat for chat in world.chats if chat.name != world.dead)
    cards = [post for chat in living for post in chat.posts if isinstance(post.content, Card)]
    closed = {(post.place, post.content.request.id) for post in cards if post.content.verdict}
    for post in cards:
        # A clock that jumps ahead also ends a working worker's lease.
        is_copy = world.faults["clock jump"] and (post.place, post.content.request.id) in closed
        if not (post.content.verdict or is_copy):
            yield f"the card of {post.content.request.key} still looks open"


def bounded(world):
    """Each message, each yes to a budget card and each hand-back buys one run's worth of model calls."""
    more = {c.request.key for c in world.votes if (c.request.kind, c.decision) == ("budget", "approve")}
    more |= {opened.request.key for log in world.logs.values() for opened, _ in handovers.holds(log)}
    # A call whose reply was lost is made again, and is no step.
    lost = [*_events(world, "worker_lost"), *(e for _, e in _events(world, "error") if e.step == "model")]
    if len(world.model.bodies) > STEPS * (len(world.said) + len(more)) + len(lost):
        yield f"the model was called {len(world.model.bodies)} times"


async def counted(world):
    """The daily budgets know of every reply that was kept, and of no more than the model gave."""
    end = world.now() + timedelta(days=1)
    start = min((event.at for _, event in _events(world, "model_started")), default=end)
    days = [day_of(end - timedelta(days=n)) for n in range((end - start).days + 3)]
    spent = sum([(await world.store.totals(day, [EVERYONE]))[0] for day in days])
    calls, kept = round(spent / USD_A_CALL), len(_events(world, "model_replied"))
    if not kept <= calls <= len(world.model.bodies):
        yield f"the daily budgets counted {calls} calls, for {kept} replies in the logs"


async def recorded(world):
    starts = ((name, event.action) for name, event in _events(world, "tool_started"))
    started = Counter((name, action.tool, *action.arguments.items()) for name, action in starts)
    happened = Counter(
        (e.thread, e.tool, ("order", e.order), ("amount", e.amount)) for e in world.shop.effects
    )
    for effect in happened - started:
        yield f"the log does not say that {effect} ran"
    for name, log in world.logs.items():
        if fold("api:forks:copy", log).calls.by_id != world.threads[name].calls.by_id:
            yield f"a copy of {name} tells another story"
    calls = _events(world, "model_started")
    if Counter(map(digest, world.model.bodies)) - Counter(event.body for _, event in calls):
        yield "the model saw a request that is not in the log"
    for name, count in Counter(name for name, _ in calls).items():
        try:
            await rebuild(world.store, name, world.dice.randint(1, count))
        except LookupError as error:
            yield f"{name}: {error}"


def reported(world):
    """`sayso audit --actions` agrees with the shop's own account of each time that a tool was entered."""
    rows, entered = defaultdict(list), defaultdict(list)
    for name, log in world.logs.items():
        for row in actions(History(name, log)):
            rows[name, row.tool, row.arguments["order"], row.arguments["amount"]].append(row)
            if row.outcome == "unknown" and DOUBTED not in labels(world.threads[name]):
                yield f"{name} cannot be found among the unknown outcomes"
            if row.allowed_by == "unasked":
                yield f"{name} does not say why {row.tool} was allowed"
    for attempt in world.shop.attempts:
        entered[attempt.thread, attempt.tool, attempt.order, attempt.amount].append(attempt)
    for key in rows.keys() | entered.keys():
        said, attempts = Counter(row.outcome for row in rows[key]), entered[key]
        # A worker that dies just after its claim leaves a row, though it never called the tool.
        certain = (row for row in rows[key] if row.outcome in ("ok", "tool_error") and not row.settled)
        may_not_have_run = len(rows[key]) - len(list(certain))
        if not 0 <= said.total() - len(attempts) <= may_not_have_run * bool(world.faults.keys() & CUT_SHORT):
            yield f"{key} ran {len(attempts)} times, and the report has {dict(said)}"
        if said["tool_error"] > sum(attempt.declined for attempt in attempts):
            yield f"{key} is reported as failed, and the shop did not decline it"
        if said["ok"] and all(attempt.declined for attempt in attempts):
            yield f"{key} is reported as done, and the shop declined it"
        approvers = Counter(
            tuple(v.person for v in row.votes if v.decision == "approve") for row in rows[key]
        )
        if unnamed := Counter(attempt.approvers for attempt in attempts) - approvers:
            yield f"{key} was approved by {[*unnamed]}, and the report has {[*approvers]}"


def discreet(world):
    joined = {}
    for name, event in _events(world, "message_received"):
        if event.author.id == OUTSIDER:
            joined.setdefault(name, event.seq)
    for post in world.chat.posts:
        is_after_one = post.place.id == post.thread and post.seq > joined.get(post.thread, post.seq)
        if is_after_one and isinstance(post.content, Card):
            yield "a card was posted where an outsider had written"
        if world.places.get(post.place) == OUTSIDER:
            if isinstance(post.content, Card):
                yield "an outsider saw a card"
            elif any(word in post.content.text for word in (*LEADS, "@leads", "ConnectionError", "injected")):
                yield f"an outsider read: {post.content.text}"
