"""Routes by which other programs ask for approval. A handler's docstring is its OpenAPI description."""

import json
from collections.abc import Callable, Sequence

from sayso.adapters.http.api import schemas
from sayso.adapters.http.api.caller import Caller
from sayso.adapters.http.errors import Refusal
from sayso.core.approvals import rules
from sayso.core.approvals.requests import Action, Policy
from sayso.core.events import ApprovalAsked
from sayso.core.people import DIRECT, Place
from sayso.core.snapshot import RequestSnapshot
from sayso.core.thread import Thread
from sayso.records import listing, references
from sayso.runtime import operations
from sayso.runtime.voters import NO_ADMIN_VOTES
from sayso.store.catalogue import REQUEST_THREADS
from sayso.store.protocol import Store
from sayso.tools.approval import Approval, approver_list
from sayso.tools.secrecy import redact_json


async def ask(caller: Caller, params: schemas.Keyed, body: schemas.Ask) -> RequestSnapshot:
    """Ask people to approve something. Whoever asks can never decide it."""
    redact, request_id = caller.runtime.redact, caller.id_for(params.key, within="requests")
    details = body.details or {}
    caller.check_length(details if isinstance(details, str) else json.dumps(details, ensure_ascii=False))
    arguments = redact_json({"details": details} if isinstance(details, str) else details, redact)
    asked = ApprovalAsked(
        id=request_id,
        author=caller.person,
        request=request_id,
        action=Action(tool=redact(body.title), arguments=arguments),
        policy=_policy(body, has_default=bool(caller.runtime.approvers)),
    )
    thread_id = gateway_thread(request_id)
    await caller.start(thread_id, asked)
    return await _read_when(caller, thread_id, request_id, _is_opened)


async def list_requests(caller: Caller, params: schemas.Paged) -> schemas.RequestPage:
    """List open requests, those of the longest idle threads first. `limit` counts their threads."""
    page = await listing.waiting(caller.runtime.store, limit=params.limit, after=params.after)
    found = [RequestSnapshot.of(thread, asked) for thread in page.threads for asked in thread.approvals.open]
    return schemas.RequestPage(requests=found, next=page.next, unreadable=page.unreadable)


async def read(caller: Caller, params: schemas.Awaited) -> RequestSnapshot:
    """Read a request. With `wait`, it answers as soon as the request is no longer pending."""
    request = await _find(caller, params.id)

    def is_closed(threads: Sequence[Thread]) -> bool:
        return RequestSnapshot.latest(threads[0], request.id).status != "pending"

    thread, *_ = await caller.watch(request.thread, is_closed, params.wait)
    return RequestSnapshot.latest(thread, request.id)


async def withdraw(caller: Caller, params: schemas.Identified) -> RequestSnapshot:
    """Take back a request that was made through the gateway. A vote that got in first still counts."""
    request = await _find(caller, params.id)
    if request.kind != "external":
        raise Refusal("conflict", f"An agent made that request: cancel its thread, {request.thread}.")
    if request.status == "pending":
        await operations.cancel(caller.runtime, request.thread, caller.person, via="api")
    elif request.status != "withdrawn":
        raise Refusal("conflict", f"That request is already {request.status}, so nothing has changed.")
    return await _read_when(caller, request.thread, request.id, _is_tallied)


async def respond(caller: Caller, params: schemas.Identified, body: schemas.Response) -> RequestSnapshot:
    """Vote on any open request, as the administrator. In a batch, the vote is for this one row."""
    if not caller.runtime.admin_votes:
        raise Refusal("forbidden", NO_ADMIN_VOTES)
    caller.check_length(body.text)
    request = await _find(caller, params.id)
    if body.revision != request.revision:
        raise Refusal("conflict", f"That request is at revision {request.revision}: read it again.")
    await _read_when(caller, request.thread, request.id, _is_opened)
    await operations.decide(
        caller.runtime, request.thread, request.id, body.revision, body.decision, body.text
    )
    return await _read_when(caller, request.thread, request.id, _is_tallied)


def _policy(body: schemas.Ask, *, has_default: bool) -> Policy:
    if not (body.by or has_default):
        raise Refusal("invalid", "by: nobody could approve it, so name approvers here or in SAYSO_APPROVERS")
    try:
        approval = Approval(
            quorum=body.quorum,
            allow_requester=False,
            post_to=body.post_to,
            expires=body.expires,
            remind=body.remind,
            escalate=(body.escalate.after, body.escalate.to) if body.escalate else None,
        )
        return approval.policy(approver_list(body.by))
    except ValueError as error:
        raise Refusal("invalid", str(error)) from None


async def _find(caller: Caller, request_id: str) -> RequestSnapshot:
    try:
        thread = await caller.thread(
            await references.thread_of_request(caller.runtime.store, request_id) or ""
        )
    except LookupError:  # Whose thread it is in is none of the caller's business.
        raise LookupError(f"There is no request {request_id}.") from None
    request = RequestSnapshot.latest(thread, request_id)
    await remember_thread(caller.runtime.store, request)
    return request


async def _read_when(
    caller: Caller, thread_id: str, request_id: str, ready: Callable[[Thread], bool]
) -> RequestSnapshot:
    thread, *_ = await caller.watch(thread_id, lambda threads: ready(threads[0]))
    return RequestSnapshot.latest(thread, request_id)


def _is_opened(thread: Thread) -> bool:
    return bool(thread.approvals.requests) or not thread.runs.active


def _is_tallied(thread: Thread) -> bool:
    return not (thread.inbox or any(rules.closure_due(thread, asked) for asked in thread.approvals.open))


def gateway_thread(request_id: str) -> str:
    """Return the id of a gateway request's thread. Each such request has a thread to itself."""
    return Place(adapter=DIRECT, channel="requests", thread=request_id).id


async def remember_thread(store: Store, request: RequestSnapshot) -> None:
    """Index an agent's request by its id, so that a client can still read it long after it closes."""
    entry = REQUEST_THREADS.at(request.id)
    if request.thread != gateway_thread(request.id) and not await entry.get(store):
        await entry.put(store, request.thread)
