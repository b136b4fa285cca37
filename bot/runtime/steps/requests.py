"""Put a request before the people who may decide it."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NoReturn

from sayso.core.approvals import rules
from sayso.core.approvals.requests import Action, Kind, Policy, Request, RequestKey
from sayso.core.delivery.routing import shared_place
from sayso.core.events import DraftDropped, HumanRequested, RequestClosed, RunFailed
from sayso.core.people import Person, Place
from sayso.core.steps import AskForProgram, Conclude, ShowDraft, Step
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.steps.routing import Survey, survey


class NoApprover(Exception):
    """The message says why, and what to change."""


def approvers(journal: Journal, named: Sequence[str]) -> tuple[str, ...]:
    return rules.approvers(journal.thread, named, journal.runtime.approvers)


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
    """Without `places`, the request goes wherever its approvers are."""
    thread = journal.thread
    previous = thread.approvals.requests[revises] if revises else None
    # An edit does not undo an escalation.
    added = previous.added if previous and previous.request.policy.escalate == policy.escalate else ()
    call, run = thread.calls.by_id.get(about.get("call", "")), thread.runs.current
    assert run is not None
    unrouted: tuple[str, ...] = ()
    if not places:
        found = await _reach(journal, policy, added, call.askers if call else run.askers)
        places, unrouted = found.places, found.unrouted
    # Random, so that a card left over from another store can never match a request in this one.
    request_id, revision = revises or (request_id or secrets.token_hex(8), 0)
    request = Request(id=request_id, revision=revision + 1, kind=kind, policy=policy, **about)
    opened = HumanRequested(
        request=request, places=tuple(places), here=thread.place in places, added=added, unrouted=unrouted
    )
    runtime, now = journal.runtime, journal.runtime.now()
    limited = is_limited(runtime, request, call.requester if call else run.requester)
    if limited and not await reserve(runtime, request, now):
        most = runtime.limits.outsiders_open_requests
        _refuse(journal, f"Outsiders have {most} requests open, the limit of SAYSO_OUTSIDERS_OPEN_REQUESTS.")
    if await journal.decide(step, lambda _: [opened]) is None and limited:
        await release(runtime, request, now)


async def _reach(
    journal: Journal, policy: Policy, added: tuple[str, ...], askers: Sequence[Person]
) -> Survey:
    """While a channel is down nobody can say that the quorum is out of reach, so whoever can be asked is."""
    if not policy.by:
        _refuse(journal, "Nobody may approve it here: name approvers with Approval(by=) or SAYSO_APPROVERS.")
    everyone = policy.model_copy(update={"by": (*policy.by, *added)})
    found = await survey(journal, everyone, askers, shared_place(journal.thread, policy))
    if found.errors and not found.places:
        raise found.errors[0]
    able = rules.count_people(contact.person for contact in found.contacts)
    if found.is_complete and able < policy.quorum:
        names, others = ", ".join(policy.by), "" if policy.allow_requester else " other than whoever asked"
        if policy.quorum > 1:
            _refuse(journal, f"It takes {policy.quorum} of {names}{others}, and only {able} can be reached.")
        _refuse(journal, f"None of {names}{others} can be reached; the bot's log may say why.")
    return found


def _refuse(journal: Journal, why: str) -> NoReturn:
    log.warning("%s: a request could not be made. %s", journal.thread.id, why)
    raise NoApprover("" if journal.thread.audience.exposed else why)


async def show_draft(journal: Journal, step: ShowDraft) -> None:
    thread = journal.thread
    draft = thread.approvals.drafts[step.draft]
    files = {"files": [file.name for file in draft.files]} if draft.files else {}
    action = Action(tool="reply", summary="Send this answer.", arguments={"text": draft.text, **files})
    try:
        await ask(
            journal,
            step,
            "draft",
            thread.audience.draft_policy or Policy(by=()),
            draft=step.draft,
            action=action,
        )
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


_KEEP = timedelta(days=2)


def is_limited(runtime: Runtime, request: Request, requester: Person) -> bool:
    """A doubt and a question to the outsider themselves are not counted."""
    return (
        runtime.limits.outsiders_open_requests is not None
        and not requester.is_member
        and request.kind not in ("doubt", "external")
        and request.policy.by != (requester.id,)
    )


async def reserve(runtime: Runtime, request: Request, opened: datetime) -> bool:
    """Count a request that is about to open. False, with nothing counted, if it is new and over the limit."""
    total = await _count(runtime, request, opened, +1)
    if request.revision > 1 or total <= (runtime.limits.outsiders_open_requests or 0):
        return True
    await release(runtime, request, opened)
    return False


async def release(runtime: Runtime, request: Request, opened: datetime) -> None:
    await _count(runtime, request, opened, -1)


async def release_closing(journal: Journal, step: Conclude) -> None:
    for event in step.events:
        if isinstance(event, RequestClosed):
            asked = journal.thread.approvals.requests[event.request, event.revision]
            if is_limited(journal.runtime, asked.request, asked.requester):
                await release(journal.runtime, asked.request, asked.at)


async def _count(runtime: Runtime, request: Request, opened: datetime, change: int) -> float:
    """Each change of each revision counts once, however often it is repeated."""
    window, entry = f"outsiders:{opened:%Y-%m-%d}", f"{request.id}.{request.revision}{change:+}"
    (total,) = await runtime.retry_store(
        lambda: runtime.store.count(window, entry, {"open": change}, keep=_KEEP)
    )
    return total
