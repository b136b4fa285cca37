"""Routes by which other programs ask for approval. A handler's docstring is its OpenAPI description."""

import json
from collections.abc import Callable, Sequence
from typing import Literal

from sayso.adapters.http.api import schemas
from sayso.adapters.http.api.caller import ApiCaller
from sayso.adapters.http.errors import Refusal
from sayso.agent import POLICIES
from sayso.channels.protocol import ChannelError
from sayso.core.addresses import is_email, is_phone
from sayso.core.approvals import rules
from sayso.core.approvals.requests import Action, Policy
from sayso.core.context.messages import ToolCall, call_id
from sayso.core.events import ApprovalAsked, ProgramCalled
from sayso.core.people import Person
from sayso.core.snapshot import RequestSnapshot
from sayso.core.thread import Thread
from sayso.records import listing, references
from sayso.runtime import operations
from sayso.runtime.operations import gateway_thread
from sayso.runtime.voters import NO_ADMIN_VOTES
from sayso.store.catalogue import REQUEST_THREADS
from sayso.store.protocol import Store
from sayso.tools.approval import Approval, approver_list
from sayso.tools.secrecy import redact_json

_SET_BY_A_POLICY = {"by", "post_to", "quorum", "expires", "remind", "escalate"}


async def ask(caller: ApiCaller, params: schemas.Keyed, body: schemas.Ask) -> RequestSnapshot:
    """Ask people to approve something. Whoever asks can never decide it."""
    redact, request_id = caller.runtime.redact, caller.id_for(params.key, within="requests")
    details = body.details or {}
    caller.check_length(details if isinstance(details, str) else json.dumps(details, ensure_ascii=False))
    arguments = redact_json({"details": details} if isinstance(details, str) else details, redact)
    action = Action(tool=redact(body.title), arguments=arguments)
    asked: ApprovalAsked | ProgramCalled
    if caller.listed or body.policy is not None:
        asked = await _under_a_policy(caller, body, request_id, action)
    else:
        policy = _policy(body, has_default=bool(caller.runtime.approvers))
        asked = ApprovalAsked(
            id=request_id, author=caller.person, request=request_id, action=action, policy=policy
        )
    thread_id = gateway_thread(request_id)
    await caller.start(thread_id, asked)
    return await _read_when(caller, thread_id, request_id, _is_opened)


async def list_requests(caller: ApiCaller, params: schemas.Paged) -> schemas.RequestPage:
    """List open requests, those of the longest idle threads first. `limit` counts their threads."""
    page = await listing.waiting(caller.runtime.store, limit=params.limit, after=params.after)
    found = [RequestSnapshot.of(thread, asked) for thread in page.threads for asked in thread.approvals.open]
    return schemas.RequestPage(requests=found, next=page.next, unreadable=page.unreadable)


async def read(caller: ApiCaller, params: schemas.Awaited) -> RequestSnapshot:
    """Read a request. With `wait`, it answers as soon as the request is no longer pending."""
    request = await _find(caller, params.id)

    def is_closed(threads: Sequence[Thread]) -> bool:
        return RequestSnapshot.latest(threads[0], request.id).status != "pending"

    thread, *_ = await caller.watch(request.thread, is_closed, params.wait)
    return RequestSnapshot.latest(thread, request.id)


async def withdraw(caller: ApiCaller, params: schemas.Identified) -> RequestSnapshot:
    """Take back a request that was made through the gateway. A vote that got in first still counts."""
    request = await _find(caller, params.id)
    if request.thread != gateway_thread(request.id):
        raise Refusal("conflict", f"An agent made that request: cancel its thread, {request.thread}.")
    if request.status == "pending":
        await operations.cancel(caller.runtime, request.thread, caller.person, via="api")
    elif request.status != "withdrawn":
        raise Refusal("conflict", f"That request is already {request.status}, so nothing has changed.")
    return await _read_when(caller, request.thread, request.id, _is_tallied)


async def respond(
    caller: ApiCaller, params: schemas.KeyedIdentified, body: schemas.Response
) -> RequestSnapshot:
    """Vote on any open request, as the administrator. In a batch, the vote is for this one row."""
    if not caller.runtime.admin_votes:
        raise Refusal("forbidden", NO_ADMIN_VOTES)
    caller.check_length(body.text)
    request = await _find(caller, params.id)
    if body.revision != request.revision:
        raise Refusal("conflict", f"That request is at revision {request.revision}: read it again.")
    await _read_when(caller, request.thread, request.id, _is_opened)
    await operations.decide(
        caller.runtime, request.thread, request.id, body.revision, body.decision, body.text, key=params.key
    )
    return await _read_when(caller, request.thread, request.id, _is_tallied)


async def _under_a_policy(
    caller: ApiCaller, body: schemas.Ask, request_id: str, action: Action
) -> ProgramCalled:
    allowed = list((caller.listed or caller.runtime.bot).policies)
    refusal: Literal["forbidden", "invalid"] = "forbidden" if caller.listed else "invalid"
    if chosen := sorted(body.model_fields_set & _SET_BY_A_POLICY):
        raise Refusal(refusal, f"{chosen[0]}: the server's policy decides that, so send `policy` without it")
    if body.policy not in allowed:
        raise Refusal(
            refusal, f"policy: name one that this token may ask under: {', '.join(allowed) or 'none'}"
        )
    return ProgramCalled(
        id=request_id,
        author=caller.person,
        on_behalf_of=await _person(caller, body.on_behalf_of) if body.on_behalf_of else None,
        agent=POLICIES,
        call=ToolCall(id=call_id(1, 0), name=body.policy, arguments=json.dumps(action.arguments)),
        request=request_id,
        title=action.tool,
        editable=body.editable,
        untrusted=await caller.marked_by(),
    )


async def _person(caller: ApiCaller, name: str) -> Person:
    """Return whom a program acts for. A Slack id gets its address, which bars a vote by email too."""
    if is_email(name):
        return Person(id=name, email=name)
    try:
        known = (await caller.runtime.recognise(Person(id=name))).person
    except ChannelError as error:
        raise Refusal("unavailable", f"on_behalf_of: Slack did not say who {name} is ({error})") from None
    return Person(id=name, name=known.name, email=known.email)


def _policy(body: schemas.Ask, *, has_default: bool) -> Policy:
    if body.on_behalf_of:
        raise Refusal("invalid", "on_behalf_of: it goes with `policy`, which says whether they may vote")
    if not (body.by or has_default):
        raise Refusal("invalid", "by: nobody could approve it, so name approvers here or in SAYSO_APPROVERS")
    if any(map(is_phone, [*approver_list(body.by), *(body.escalate.to if body.escalate else ())])):
        raise Refusal("invalid", "by: a phone number votes only under a named `policy` that has sms=True")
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


async def _find(caller: ApiCaller, request_id: str) -> RequestSnapshot:
    try:
        thread = await caller.own(await references.thread_of_request(caller.runtime.store, request_id) or "")
    except LookupError:  # Whose thread it is in is none of the caller's business.
        raise LookupError(f"There is no request {request_id}.") from None
    request = RequestSnapshot.latest(thread, request_id)
    await remember_thread(caller.runtime.store, request)
    return request


async def _read_when(
    caller: ApiCaller, thread_id: str, request_id: str, ready: Callable[[Thread], bool]
) -> RequestSnapshot:
    thread, *_ = await caller.watch(thread_id, lambda threads: ready(threads[0]))
    return RequestSnapshot.latest(thread, request_id)


def _is_opened(thread: Thread) -> bool:
    return bool(thread.approvals.requests or thread.is_held or not thread.runs.active)


def _is_tallied(thread: Thread) -> bool:
    if (call := thread.programs_call) and call.phase in ("proposed", "ready", "running"):
        return bool(thread.runs.paused and not thread.inbox)
    return not (thread.inbox or any(rules.closure_due(thread, asked) for asked in thread.approvals.open))


async def remember_thread(store: Store, request: RequestSnapshot) -> None:
    """Index an agent's request by its id, so that a client can still read it long after it closes."""
    entry = REQUEST_THREADS.at(request.id)
    if request.thread != gateway_thread(request.id) and not await entry.get(store):
        await entry.put(store, request.thread)
