"""Put past calls before today's policies. It runs no tool and writes nothing.

Each thread's calls first pass the worker's own gate. Limits span threads, so all the calls are then replayed
in time order, against ledgers in memory.
"""

from collections.abc import AsyncIterator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from sayso.core.approvals.requests import Action, Policy, Request
from sayso.core.calls.ledger import Ledger
from sayso.core.calls.state import Call
from sayso.core.events import Held, HumanRequested, ToolCleared, ToolFinished, ToolStarted
from sayso.core.steps import RunTool
from sayso.core.thread import Thread
from sayso.errors import SetupError
from sayso.records.history import Period, Progress, active_threads, own_events
from sayso.records.paging import Moment, with_hindsight
from sayso.runtime.built_ins import CARRIES_THE_MARK, CHANGE_MEMORY
from sayso.runtime.journal import Journal
from sayso.runtime.ledgers import Charge
from sayso.runtime.provenance import readable_relatives
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.charges import charges_of
from sayso.runtime.steps.gate import gate
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.store.threads import interpreting
from sayso.tools.durations import duration

_CONVERSATIONS_KEPT = 16


class Stage(BaseModel):
    by: list[str]
    quorum: int


class Treatment(BaseModel):
    verdict: Literal["asked", "let_through", "refused"]
    by: list[str] = []
    quorum: int = 0
    later: list[Stage] = []
    """The stages after the first."""
    reason: str = ""
    """Why it is refused, or which limit or untrusted text makes it ask."""
    cards: int = 0
    """The cards that it takes if every stage approves. A batch's are counted on its first row."""

    def differs_from(self, other: "Treatment") -> bool:
        details = {"reason", "cards"}
        return self.model_dump(exclude=details) != other.model_dump(exclude=details)


class Trial(BaseModel):
    at: datetime
    thread: str
    tool: str
    arguments: dict[str, Any]
    then: Treatment
    decision: str
    """How the request ended, where there was one."""
    decided_by: str
    now: Treatment
    changed: bool
    conversation: str
    """The thread that people see, which for a child is its topmost parent."""
    untrusted: bool
    """Untrusted text makes it ask, where its tool's own rule would not."""
    untrusted_cards: int
    """The cards that this adds. A batch's is counted on its first row."""


@dataclass(frozen=True)
class _Ruling:
    """What a policy makes of a call."""

    stages: Sequence[Policy] = ()
    is_granted: bool = False
    """A standing approval passes the first stage."""
    refusal: str = ""
    reason: str = ""
    """The limit or the untrusted text that makes it ask."""
    untrusted: bool = False
    skips_first: bool = False
    """Past an ordinary limit, the first stage would be asked too."""

    @property
    def asked(self) -> Sequence[Policy]:
        return self.stages[self.is_granted :]


@dataclass(kw_only=True)
class _Review:
    """A call as the model first proposed it. It holds no thread, since every review is kept."""

    at: datetime
    thread: str
    conversation: str
    call: str
    turn: int
    tool: str
    arguments: dict[str, Any]
    happened: bool
    then: _Ruling
    decision: str
    decided_by: str
    now: _Ruling = _Ruling()
    past_limit: _Ruling = _Ruling()
    """What takes the place of `now` if the call would exceed an ordinary limit."""
    unmarked: _Ruling | None = None
    """What would take the place of `now` if nothing were untrusted, where untrusted text makes it ask."""
    charges: Sequence[Charge] = ()


@dataclass(frozen=True)
class _Start:
    """A call that happened, as it ran. That may be long after its review, and after an edit."""

    at: datetime
    thread: str
    call: str
    charges: Sequence[Charge]
    """Its hard limits."""


async def backtest(runtime: Runtime, period: Period, progress: Progress) -> list[Trial]:
    """Judge each call of the period as the model first proposed it, oldest first."""
    app, window = _App(runtime), _longest_window(runtime)
    timeline: list[_Review | _Start] = []
    async for moment, thread in _moments(runtime.store, _widened(period, window), progress):
        if review := await _review(app, thread, moment):
            timeline.append(review)
        if window and (start := await _start(app, thread, moment)):
            timeline.append(start)
    timeline.sort(key=lambda entry: entry.at)
    # A call that asks uses none of an ordinary limit, so the tools' own rules need a replay of their own.
    own = list(_replayed(map(_unmarked, timeline)))
    cards = _Cards(own={_first_card(each) for each in own if each.now.asked and not each.now.skips_first})
    pairs = zip(_replayed(timeline), own, strict=True)
    return [_trial(review, unmarked.now, cards) for review, unmarked in pairs if review.at in period]


async def _moments(store: Store, period: Period, progress: Progress) -> AsyncIterator[tuple[Moment, Thread]]:
    """Yield each log's own moments in the period, with how its calls ended. An unreadable log is skipped."""
    async for thread_id, is_new in active_threads(store, period.since, progress):
        with skippable(thread_id):
            is_own = await own_events(store, thread_id, is_new)
            async for moment, thread in with_hindsight(store, thread_id):
                if is_own(moment.event.seq) and moment.event.at in period:
                    yield moment, thread


def _widened(period: Period, window: timedelta) -> Period:
    """Begin a window early, since the calls just before a period count towards its limits."""
    try:
        return replace(period, since=period.since and period.since - window)
    except OverflowError:
        return replace(period, since=None)


def _longest_window(runtime: Runtime) -> timedelta:
    tools = (tool for name in runtime.bot.agents for tool in runtime.agent(name).tools.values())
    limits = (limit for tool in tools if tool.approval for limit in tool.approval.limits)
    return max((duration(limit.per) for limit in limits), default=timedelta())


# One call at a time.


class _App:
    """Today's app, to which past calls are bound."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._conversations: dict[str, list[Thread] | None] = {}
        """The latest that were read for a child, since its siblings need the same logs."""

    async def invocation(self, thread: Thread, call: Call) -> Invocation:
        journal, tool = Journal(self._runtime, thread.id), call.proposal.name
        journal.thread = thread
        if tool not in journal.agent.tools and journal.agent.is_incomplete:
            raise SetupError(f"An MCP server has not listed its tools, so {tool} cannot be judged: start it.")
        invocation = await Invocation.of(journal, call)
        return invocation.with_relatives(await self._relatives(thread)) if thread.parent else invocation

    async def _relatives(self, child: Thread) -> list[Thread] | None:
        """Read them whole, since a parent may have pruned what the child's task followed from."""
        top, known = child.place.id, self._conversations
        if top not in known:
            if len(known) >= _CONVERSATIONS_KEPT:
                del known[next(iter(known))]
            # With no id, the child is not left out.
            known[top] = await readable_relatives(self._runtime, replace(child, id="", prunes=False))
        threads = known[top]
        return threads and [each for each in threads if each.id != child.id]


async def _review(app: _App, thread: Thread, moment: Moment) -> _Review | None:
    """If an event is the first review of a call, return what came of it then, and what the gate says now."""
    review = None
    with skippable(thread.id), interpreting(thread.id):
        if not (call := _first_reviewed(moment)):
            return None
        then, decision, decided_by = _then(thread, moment)
        review = _Review(
            at=moment.event.at,
            thread=thread.id,
            conversation=thread.place.id,
            call=call.id,
            turn=call.turn,
            tool=call.proposal.name,
            arguments=call.action.arguments if call.action else call.given,
            happened=_may_have_happened(thread.calls.by_id[call.id]),
            then=then,
            decision=decision,
            decided_by=decided_by,
        )
    if review and call:
        await _judge(app, moment.before, call, review)
    return review


def _first_reviewed(moment: Moment) -> Call | None:
    """Return the call with its action, so that a generated default, such as the date, stays as it was."""
    action: Action | None
    match moment.event:
        case (
            HumanRequested(request=Request(kind="approval", call=call_id, action=Action() as action))
            | ToolCleared(call=call_id, action=action)
            | ToolStarted(call=call_id, action=action)
            | Held(call=call_id, action=Action() as action)
        ):
            pass
        case ToolFinished(call=call_id, status="over_limit"):
            action = None
        case ToolFinished(call=call_id, status="ok" | "tool_error") if (
            moment.before.calls.by_id[call_id].proposal.name in CHANGE_MEMORY
        ):
            action = None  # A built-in tool has no claim, so its outcome may be its only event.
        case _:
            return None
    call = moment.before.calls.by_id[call_id]
    return None if call.action else replace(call, action=action)


def _may_have_happened(call: Call) -> bool:
    return call.worked or call.is_in_flight or bool(call.doubt)


def _then(thread: Thread, moment: Moment) -> tuple[_Ruling, str, str]:
    """Return how a call was treated, how the last stage that it reached ended, and who ended it."""
    event, requests = moment.event, thread.approvals.requests
    if isinstance(event, HumanRequested):
        state, policy = requests[event.request.key], event.request.policy
        while state.closure == "approved" and state.request.policy.then:
            if not (following := requests.get((state.request.id, state.request.revision + 1))):
                break
            state = following
        passed = _granted_policy(thread, moment, event.request.action) if policy.stage > 1 else ()
        ruling = _Ruling((*passed, policy, *policy.then), is_granted=bool(passed))
        return ruling, state.closure or "pending", state.deciders
    if isinstance(event, ToolStarted) and event.granted:
        ruling = _Ruling(_granted_policy(thread, moment, event.action), is_granted=True)
        return ruling, "allowed beforehand", moment.before.approvals.grants[event.action.tool].by.label
    if isinstance(event, ToolFinished) and event.status == "over_limit":
        return _Ruling(refusal=f"over_limit: {event.text}"), "", ""
    return _Ruling(), "", ""


def _granted_policy(thread: Thread, moment: Moment, action: Action | None) -> tuple[Policy, ...]:
    grant = moment.before.approvals.grants.get(action.tool) if action else None
    return (thread.approvals.requests[grant.request].request.policy,) if grant else ()


async def _judge(app: _App, thread: Thread, call: Call, review: _Review) -> None:
    """Put a call before the worker's own gate, so that the two cannot differ."""
    audience, grant = thread.audience, thread.approvals.grants.get(review.tool)
    step = RunTool(call, False, outsider=audience.outsider, exposed=audience.exposed, grant=grant)
    try:
        invocation = await app.invocation(thread, call)
    except Refused as error:
        review.now = _refused(error)
        return
    review.charges = await charges_of(invocation, call.id)
    review.now = await _ruling(invocation, step, review.at)
    own_rule = partial(_ruling, invocation, step, review.at, heeds_mark=False)
    if review.now.untrusted:
        review.unmarked = await own_rule()
    if (review.unmarked or review.now).skips_first and any(not charge.hard for charge in review.charges):
        review.past_limit = await own_rule(why="It would exceed a limit.")


async def _ruling(
    invocation: Invocation, step: RunTool, at: datetime, *, why: str = "", heeds_mark: bool = True
) -> _Ruling:
    try:
        needs = await gate(invocation, step, at, why=why, heeds_mark=heeds_mark)
    except Refused as error:
        return _refused(error)
    if not all(stage.by for stage in needs.stages):
        is_kept = invocation.tool.name == CARRIES_THE_MARK
        return _Ruling() if is_kept else _Ruling(refusal="no_approver", untrusted=needs.untrusted)
    return _Ruling(
        needs.stages,
        is_granted=bool(needs.grant),
        skips_first=needs.skips_first,
        reason=needs.why if needs.untrusted else "",
        untrusted=needs.untrusted,
    )


def _refused(error: Refused) -> _Ruling:
    return _Ruling(refusal=f"{error.status}: {error}".removesuffix(": "))


async def _start(app: _App, thread: Thread, moment: Moment) -> _Start | None:
    event = moment.event
    call = thread.calls.attempted(event.call, event.id) if isinstance(event, ToolStarted) else None
    if call is None or call.undoes or not _may_have_happened(call):
        return None
    try:
        invocation = await app.invocation(moment.before, moment.after.calls.by_id[call.id])
    except Refused:
        return None
    hard = [charge for charge in await charges_of(invocation, call.id) if charge.hard]
    return _Start(event.at, thread.id, call.id, hard) if hard else None


# All calls, in time order.


@dataclass
class _Ledgers:
    by_name: dict[str, Ledger] = field(default_factory=dict)

    def excess(self, charges: Iterable[Charge], at: datetime) -> str:
        return next(filter(None, (each.excess(self.by_name.get(each.ledger), at) for each in charges)), "")

    def count(self, charges: Iterable[Charge], at: datetime) -> None:
        for charge in charges:
            self.by_name[charge.ledger] = charge.added_to(self.by_name.get(charge.ledger), charge.call, at)


@dataclass
class _Cards:
    """The cards that are already counted, since the rows of a batch share one."""

    own: set[Hashable]
    """The first stages' cards that the tools' own rules raise, and those since put down to untrusted text."""
    then: set[Hashable] = field(default_factory=set)
    now: set[Hashable] = field(default_factory=set)


def _unmarked(entry: _Review | _Start) -> _Review | _Start:
    return replace(entry, now=entry.unmarked or entry.now) if isinstance(entry, _Review) else entry


def _replayed(timeline: Iterable[_Review | _Start]) -> Iterable[_Review]:
    """Apply the limits. A call that runs unasked counts at once, and one that asks counts when it ran."""
    ledgers, reviews = _Ledgers(), dict[tuple[str, str], _Review]()
    for entry in timeline:
        if isinstance(entry, _Review):
            reviews[entry.thread, entry.call] = entry
            entry.now = _within_limits(entry, ledgers)
            if entry.happened and not (entry.now.asked or entry.now.refusal):
                ledgers.count(entry.charges, entry.at)
        # It has no review if that came before the first window.
        elif (review := reviews.get((entry.thread, entry.call))) is None or review.now.asked:
            if not (excess := ledgers.excess(entry.charges, entry.at)):
                ledgers.count(entry.charges, entry.at)
            elif review:  # Others took the room while it waited.
                review.now = replace(review.now, refusal=f"over_limit: {excess}")
    return reviews.values()


def _within_limits(review: _Review, ledgers: _Ledgers) -> _Ruling:
    if excess := ledgers.excess((charge for charge in review.charges if charge.hard), review.at):
        return _Ruling(refusal=f"over_limit: {excess}")
    if not review.now.skips_first or not (excess := ledgers.excess(review.charges, review.at)):
        return review.now
    return replace(review.past_limit, reason=excess)


def _first_card(review: _Review) -> Hashable:
    """Identify the card of a call's first stage, whatever stages follow it."""
    first = review.now.asked[0]
    return (
        (review.thread, review.turn, review.tool, first.by) if first.batch else (review.thread, review.call)
    )


def _trial(review: _Review, unmarked: _Ruling, cards: _Cards) -> Trial:
    # The mark brings in the first stage, and no other.
    untrusted = review.now.untrusted and unmarked.skips_first
    if review.now.untrusted and not untrusted:
        review.now = replace(review.now, reason=unmarked.reason)
    then, now = _treatment(review, review.then, cards.then), _treatment(review, review.now, cards.now)
    added = {_first_card(review)} - cards.own if untrusted and review.now.asked else set()
    cards.own |= added
    return Trial(
        at=review.at,
        thread=review.thread,
        tool=review.tool,
        arguments=review.arguments,
        then=then,
        decision=review.decision,
        decided_by=review.decided_by,
        now=now,
        changed=now.differs_from(then),
        conversation=review.conversation,
        untrusted=untrusted,
        untrusted_cards=len(added),
    )


def _treatment(review: _Review, ruling: _Ruling, shared: set[Hashable]) -> Treatment:
    """Describe a ruling. `shared` has the batches' cards that are already counted, and gains this call's."""
    batches = {(review.thread, review.turn, review.tool, stage) for stage in ruling.asked if stage.batch}
    cards = len(ruling.asked) - len(batches & shared)
    shared |= batches
    if ruling.refusal:
        return Treatment(verdict="refused", reason=ruling.refusal, cards=cards)
    if not ruling.stages:
        return Treatment(verdict="let_through")
    first, *later = (Stage(by=sorted(stage.by), quorum=stage.quorum) for stage in ruling.stages)
    return Treatment(verdict="asked", **dict(first), later=later, reason=ruling.reason, cards=cards)
