"""Decide what a thread needs, from its state and the time alone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

from sayso.core import pruning, steps
from sayso.core.approvals import batches, rules
from sayso.core.approvals.drawing import state_of
from sayso.core.approvals.requests import Closure, RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.calls import jobs, rollback
from sayso.core.calls.rules import WITHDRAW_TOOL, given_up_duplicates, withdraw
from sayso.core.calls.state import Call
from sayso.core.delivery import routing
from sayso.core.events import (
    Event,
    GrantEnded,
    Pruned,
    Reminded,
    RequestClosed,
    RunFailed,
    ToolFinished,
    ToolInDoubt,
    UndoOpened,
)
from sayso.core.identity_cache import IdentityCache
from sayso.core.inbox import admission
from sayso.core.steps import Step
from sayso.core.thread import Thread

CRASH_LIMIT = 5
_UNDOS_AT_ONCE = 8
_AT_ONCE = datetime.min.replace(tzinfo=UTC)

Schedule = Iterator[tuple[datetime, Step]]
_SCHEDULES: IdentityCache[Thread, list[tuple[datetime, Step]]] = IdentityCache()


def next_steps(thread: Thread, now: datetime) -> list[Step]:
    """Return every step that may start now, side by side. What is already claimed is not listed."""
    return [step for when, step in _cached_schedule(thread) if when <= now]


def wake_at(thread: Thread, after: datetime) -> datetime | None:
    """Return when time alone will give the thread something new to do."""
    return min((when for when, _ in _cached_schedule(thread) if when > after), default=None)


def _cached_schedule(thread: Thread) -> list[tuple[datetime, Step]]:
    """Return each step with its earliest time. Starting a step and claiming it both ask, hence the cache."""
    return _SCHEDULES.get(thread, lambda thread: list(_after_retries(thread)))


def _after_retries(thread: Thread) -> Schedule:
    for when, step in _schedule(thread):
        retry = thread.failures.retries.get(step.key)
        yield (max(when, retry.at) if retry else when), step


def _schedule(thread: Thread) -> Schedule:
    if conclusions := _conclusions(thread):
        yield _AT_ONCE, steps.Conclude(conclusions)
        return
    if sum(thread.failures.crashes) < 2 * CRASH_LIMIT:  # Past that, even saying so kills the worker.
        yield from _sends(thread)
    if thread.inbox:
        admissible = list(admission.admissible(thread))
        yield from ((_AT_ONCE, steps.Admit(event)) for event in admissible)
        if not all(map(thread.failures.is_stuck, admissible)):
            return  # A vote that came in time must count before the request expires.
    for state in () if rules.is_withheld(thread) else thread.approvals.open_cards:
        yield from _timers(thread, state)
    for grant in thread.approvals.grants.values():
        yield grant.until, steps.Conclude((GrantEnded(request=grant.request[0], revision=grant.request[1]),))
    for call in thread.calls.timed:
        yield call.undo_due or _AT_ONCE, steps.Conclude((UndoOpened(call=call.id, cause="timed"),))
    for call in thread.calls.unfinished:
        if call.followed:
            yield jobs.next_step(thread, call, call.followed)
        elif call.until and call.phase in ("pending", "sleeping", "signing_in"):
            yield call.until, steps.Conclude((_time_is_up(call),))
    for state in thread.approvals.open_cards:
        yield from _copies(thread, state)
    yield from _undos(thread, timed=True)
    if (handover := thread.approvals.handover) and not handover.request:
        yield _AT_ONCE, steps.OpenHandover(handover.asked)
        return
    if admission.holds_up_work(thread):
        return
    shown = {state.request.draft for state in thread.approvals.open}
    yield from ((_AT_ONCE, steps.ShowDraft(draft)) for draft in thread.approvals.drafts if draft not in shown)
    if thread.runs.paused:
        return
    if thread.approvals.external and thread.runs.active and not thread.approvals.requests:
        yield _AT_ONCE, steps.AskForProgram(thread.approvals.external)
    if thread.runs.unreported:
        yield _AT_ONCE, steps.AfterTurn(thread.runs.unreported[0])
    yield from _undos(thread, timed=False)
    yield from _work(thread)


def _time_is_up(call: Call) -> Event:
    if call.phase == "signing_in" and call.sign_in:
        why = f"It expired, because the sign-in to {call.sign_in[0].server} did not come in time."
        return ToolFinished(call=call.id, status="not_signed_in", text=why)
    if call.attempt is None:
        return ToolFinished(call=call.id, status="woke")
    if call.read_only:
        return ToolFinished(call=call.id, attempt=call.attempt.id, status="timeout")
    reason = "the job that it started has not called back in time"
    return ToolInDoubt(call=call.id, attempt=call.attempt.id, reason=reason, still_running=True)


def _timers(thread: Thread, state: RequestState) -> Schedule:
    card = state.card
    undecided = (row for row in thread.approvals.rows(card) if not row.closure)
    yield state.expires_at, steps.Conclude(tuple(_close(row, "expired") for row in undecided))
    reminder = steps.Conclude((Reminded(request=card[0], revision=card[1]),))
    if when := rules.escalates_at(thread, state):
        yield when, reminder if state.added else steps.Escalate(card)
    if when := rules.reminds_at(thread, state):
        yield when, reminder


def _copies(thread: Thread, state: RequestState) -> Schedule:
    """Route a card to more approvers. That can be slow, so the main card gets its first try before."""
    key = state.card
    for channel in state.unrouted:
        unsent = (d for d in thread.outbox.values() if d.content == key and not d.drawn)
        if all(d.place.adapter != channel or ("send", d.id) in thread.failures.retries for d in unsent):
            yield _AT_ONCE, steps.RouteCard(key, channel)


def _conclusions(thread: Thread) -> tuple[Event, ...]:
    if skipped := [call for call in thread.calls.open if call.skip_after]:
        return tuple(ToolFinished(call=call.id, status="skipped", text=call.skip_after) for call in skipped)
    for state in thread.approvals.open:
        if rules.closure_due(thread, state):
            rows = (row for row in thread.approvals.rows(state.request.key) if not row.closure)
            return tuple(_close(row, verdict) for row in rows if (verdict := rules.verdict(thread, row)))
    if event := batches.complete(thread) or rollback.next_event(thread):
        return (event,)
    crashes = thread.failures.crashes
    if sum(crashes) >= CRASH_LIMIT and (thread.runs.active or thread.inbox or thread.approvals.drafts):
        times = len(crashes)
        detail = f"This conversation broke the bot {times} times in a row; the bot's log has the cause."
        return (RunFailed(cause="crashes", detail=detail),)
    for call in thread.calls.open:
        if call.proposal.name == WITHDRAW_TOOL:
            return withdraw(thread, call)
    return (Pruned(),) if pruning.is_due(thread) else ()


def _close(state: RequestState, closure: Closure) -> RequestClosed:
    return RequestClosed(request=state.request.id, revision=state.request.revision, closure=closure)


def _sends(thread: Thread) -> Schedule:
    """New messages go one at a time to each place, in order. Cards are redrawn whenever they are stale."""
    queued, states = set(), dict[RequestKey, str]()
    unvetted = admission.may_hide_outsider(thread) and not thread.audience.exposed
    blocked = admission.is_blocked(thread)
    for delivery in thread.outbox.values():
        content, held = delivery.content, unvetted and routing.is_confidential(thread, delivery)
        if delivery.drawn:
            assert isinstance(content, tuple)
            states[content] = states.get(content) or state_of(thread, content)
            due = delivery.drawn != states[content]
        elif held and blocked and isinstance(content, tuple):
            continue  # It waits for as long as the look-up does. The rest goes on, in neutral words.
        else:
            due = delivery.place not in queued
            queued.add(delivery.place)
        if due and not delivery.claim and (blocked or not held):
            yield _AT_ONCE, steps.Send(delivery)


def _work(thread: Thread) -> Schedule:
    """Calls come first, then the model, and last the calls that have waited.

    That order means the model reads every message, and can withdraw a call, before that call starts.
    """
    fresh: list[steps.RunTool] = []
    waited: list[Call] = []
    for _, turn in groupby(thread.calls.open, key=lambda call: call.turn):
        head_of_turn = True
        for call in turn:
            if call.phase == "proposed":
                fresh.append(_run(thread, call, may_start=call.read_only or head_of_turn))
            elif call.phase == "ready" and (call.read_only or head_of_turn):
                waited.append(call)
            elif call.phase == "in_doubt":
                yield _doubt(thread, call)
            head_of_turn = head_of_turn and call.read_only

    running = [call for call in thread.calls.open if call.phase == "running"]
    reads = [step for step in fresh if step.call.read_only]
    effects = [step for step in fresh if not step.call.read_only]
    yield from ((_AT_ONCE, step) for step in reads)
    if effects and all(call.read_only for call in running):
        yield _AT_ONCE, effects[0]
    if fresh or running or thread.model.claim:
        return
    if thread.model_is_due:
        if thread.runs.current and not (thread.runs.current.halted_by or thread.runs.rolling_back):
            yield _AT_ONCE, steps.CallModel(thread.runs.current)
    elif waited:
        call = min(waited, key=lambda call: _earliest_start(thread, call))
        yield _earliest_start(thread, call), _run(thread, call, may_start=True)


def _undos(thread: Thread, *, timed: bool) -> Schedule:
    """Undos go beside the run's work. Nothing that holds up a run holds up a timed one."""
    undos = [undo for undo in thread.calls.undoing if (undo.cause == "timed") == timed]
    yield from (_doubt(thread, undo) for undo in undos if undo.phase == "in_doubt")
    room = _UNDOS_AT_ONCE - sum(undo.phase == "running" for undo in undos)
    for undo in [undo for undo in undos if undo.phase in ("proposed", "ready")][: max(room, 0)]:
        start = undo.attempt.deadline if undo.attempt and undo.doubt else _AT_ONCE
        yield start, _run(thread, undo, may_start=True)


def _doubt(thread: Thread, call: Call) -> tuple[datetime, Step]:
    """An attempt that can be settled without a person first gets its full time."""
    waits = call.attempt and call.attempt.recoverable and not (call.failure or thread.is_request)
    return (call.attempt.deadline if call.attempt and waits else _AT_ONCE), steps.ResolveDoubt(call)


def _run(thread: Thread, call: Call, *, may_start: bool) -> steps.RunTool:
    grant, audience = thread.approvals.grants.get(call.proposal.name), thread.audience
    return steps.RunTool(call, may_start, outsider=audience.outsider, exposed=audience.exposed, grant=grant)


def _earliest_start(thread: Thread, call: Call) -> datetime:
    """Return when a call may start. An attempt that may still be running gets its full time first."""
    if call.read_only or call.action is None or thread.is_request:
        return _AT_ONCE
    same = [call, *given_up_duplicates(thread, call, call.action)]
    unsettled = [c for c in same if c is call or (c.outcome and c.outcome.status == "unknown")]
    return max((c.attempt.deadline for c in unsettled if c.attempt), default=_AT_ONCE)
