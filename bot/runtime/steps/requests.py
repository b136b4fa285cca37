"""Open a request, and put it before the people who may decide it.

Outsiders together may have only so many requests open, so that a flood cannot bury the approvers. The count
is a tally for each UTC day: one more as a request opens, and one less as it closes.
"""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NoReturn

from sayso.core.approvals import batches, rules
from sayso.core.approvals.requests import Action, Kind, Policy, Request, RequestKey
from sayso.core.delivery.routing import shared_place
from sayso.core.events import DraftDropped, Held, HumanRequested, RequestClosed, RunFailed
from sayso.core.people import Person, Place
from sayso.core.record import replace
from sayso.core.steps import AskForProgram, Conclude, ShowDraft, Step
from sayso.runtime import halting
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.steps.routing import Survey, survey

_TALLY_KEPT = timedelta(days=2)


class NoApprover(Exception):
    """A request cannot be put to anyone. The message says why, and what to change."""


async def ask(
    journal: Journal,
    step: Step,
    kind: Kind,
    policy: Policy,
    *,
    revises: RequestKey | None = None,
    places: Sequence[Place] = (),
    request_id: str = "",
    **about: Any,
) -> None:
    """Open a request, or its next revision, or raise `NoApprover`.

    Without `places`, its card goes wherever its approvers are. `about` holds further fields of the request.
    """
    thread = journal.thread
    previous = thread.approvals.requests[revises] if revises else None
    # An edit does not undo an escalation.
    was = previous and (previous.request.policy.escalate, previous.request.policy.stage or 1)
    added = previous.added if previous and was == (policy.escalate, policy.stage or 1) else ()
    call, run = thread.calls.by_id.get(about.get("call", "")), thread.runs.current
    assert run is not None
    # Random, so that a card left over from another store can never match a request in this one.
    request_id, revision = revises or (request_id or secrets.token_hex(8), 0)
    request = Request(id=request_id, revision=revision + 1, kind=kind, policy=policy, **about)
    if kind != "handover" and policy.by != (run.requester.id,) and journal.runtime.may_hand_over(thread):
        request = replace(request, may_hand_over=True)
    unrouted: tuple[str, ...] = ()
    if policy.batch and (rows := batches.gathered_with(thread, request, added)):
        places, unrouted = rows[0].places, rows[0].unrouted
    elif not places:
        found = await _find_approvers(journal, request, added, call.askers if call else run.askers)
        places, unrouted = found.places, found.unrouted
    opened = HumanRequested(
        request=request, places=tuple(places), here=thread.place in places, added=added, unrouted=unrouted
    )
    runtime, now = journal.runtime, journal.runtime.now()
    limited = _is_limited(runtime, request, call.requester if call else run.requester)
    if limited and not await _reserve_slot(runtime, request, now):
        most = runtime.limits.outsiders_open_requests
        _refuse(journal, f"Outsiders have {most} requests open, the limit of SAYSO_OUTSIDERS_OPEN_REQUESTS.")
    if await journal.decide(step, lambda _: [opened]) is None and limited:
        await _release_slot(runtime, request, now)


def approvers(journal: Journal, named: Sequence[str]) -> tuple[str, ...]:
    """Return the named approvers, or the default ones if none is named."""
    return rules.approvers(journal.thread, named, journal.runtime.approvers)


async def show_draft(journal: Journal, step: ShowDraft) -> None:
    """Ask for approval of a drafted answer, or drop the draft if nobody can approve it."""
    thread = journal.thread
    draft = thread.approvals.drafts[step.draft]
    files = {"files": [file.name for file in draft.files]} if draft.files else {}
    action = Action(tool="reply", summary="Send this answer.", arguments={"text": draft.text, **files})
    policy = thread.audience.draft_policy or Policy(by=())
    try:
        await ask(journal, step, "draft", policy, draft=step.draft, action=action)
    except NoApprover:
        await journal.decide(step, lambda _: [DraftDropped(draft=step.draft)])


async def ask_for_program(journal: Journal, step: AskForProgram) -> None:
    external = step.event
    policy = external.policy.model_copy(update={"by": approvers(journal, external.policy.by)})
    try:
        await ask(journal, step, "external", policy, request_id=external.request, action=external.action)
    except NoApprover as error:
        failure = RunFailed(cause="errors", detail=str(error))
        await journal.decide(step, lambda _: [failure])


async def conclude(journal: Journal, step: Conclude) -> None:
    """Record what follows from the log, and stop counting the outsiders' requests that this closes."""
    runtime, approvals = journal.runtime, journal.thread.approvals
    closing = [event for event in step.events if isinstance(event, RequestClosed)]
    # Another program acts as soon as it hears "approved", so that answer waits like a side effect.
    lets_act = approvals.external and any(event.closure == "approved" for event in closing)
    if lets_act and (halt := await halting.last_look(runtime)):
        await journal.decide(step, lambda _: [Held(halt=halt)])
        return
    for asked in (approvals.requests[event.request, event.revision] for event in closing):
        if _is_limited(runtime, asked.request, asked.requester):
            await _release_slot(runtime, asked.request, asked.at)
    await journal.decide(step, lambda _: step.events)


async def _find_approvers(
    journal: Journal, request: Request, added: tuple[str, ...], askers: Sequence[Person]
) -> Survey:
    """Find where the approvers can be reached, and raise `NoApprover` if too few can be.

    While a channel is down nobody can say that the quorum is out of reach, so whoever can be asked is.
    """
    policy = request.policy
    if not policy.by:
        _refuse(journal, "Nobody may approve it here: name approvers with Approval(by=) or SAYSO_APPROVERS.")
    everyone = policy.model_copy(update={"by": (*policy.by, *added)})
    barred = policy.barring(askers, request.earlier)
    found = await survey(journal, everyone, barred, shared_place(journal.thread, request))
    if found.errors and not found.places:
        raise found.errors[0]
    able = rules.count_people(contact.person for contact in found.contacts)
    if found.is_complete and able < policy.quorum:
        who = [*["asked"] * (not policy.allow_requester), *["approved before"] * bool(request.earlier)]
        names, others = ", ".join(policy.by), f" other than whoever {' or '.join(who)}" if who else ""
        if policy.quorum > 1:
            _refuse(journal, f"It takes {policy.quorum} of {names}{others}, and only {able} can be reached.")
        _refuse(journal, f"None of {names}{others} can be reached; the bot's log may say why.")
    return found


def _refuse(journal: Journal, why: str) -> NoReturn:
    log.warning("%s: a request could not be made. %s", journal.thread.id, why)
    raise NoApprover("" if journal.thread.audience.exposed else why)


def _is_limited(runtime: Runtime, request: Request, requester: Person) -> bool:
    """Whether a request counts towards the outsiders' limit.

    A doubt, another program's request and a question to the outsider themselves do not.
    """
    return (
        runtime.limits.outsiders_open_requests is not None
        and not requester.is_member
        and request.kind not in ("doubt", "external")
        and request.policy.by != (requester.id,)
    )


async def _reserve_slot(runtime: Runtime, request: Request, opened: datetime) -> bool:
    """Count a request that is about to open. If it is new and over the limit, undo that and return False."""
    total = await _count(runtime, request, opened, +1)
    if request.revision > 1 or total <= (runtime.limits.outsiders_open_requests or 0):
        return True
    await _release_slot(runtime, request, opened)
    return False


async def _release_slot(runtime: Runtime, request: Request, opened: datetime) -> None:
    await _count(runtime, request, opened, -1)


async def _count(runtime: Runtime, request: Request, opened: datetime, change: int) -> float:
    """Change the tally and return it. Each change of each revision counts once, even if it is repeated."""
    window, entry = f"outsiders:{opened:%Y-%m-%d}", f"{request.id}.{request.revision}{change:+}"
    (total,) = await runtime.retry_store(
        lambda: runtime.store.count(window, entry, {"open": change}, keep=_TALLY_KEPT)
    )
    return total
