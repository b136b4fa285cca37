"""Which requests share a card, and which of them a response to that card is about."""

from sayso.core.approvals.requests import Decision, Request
from sayso.core.approvals.state import RequestState
from sayso.core.events import Admitted, Batched, HumanResponse
from sayso.core.thread import Thread

_FOR_EVERY_ROW = ("approve", "allow", "reject", "unclear")


def gathered_with(thread: Thread, request: Request, added: tuple[str, ...]) -> list[RequestState]:
    """Return the requests, still without a card, whose card this one belongs on."""

    def likeness(of: Request) -> object:
        call = thread.calls.by_id[of.call]
        return call.turn, call.proposal.name, of.policy, of.earlier

    gathering = (state for state in thread.approvals.open if state.is_gathering and state.added == added)
    return [state for state in gathering if likeness(state.request) == likeness(request)]


def complete(thread: Thread) -> Batched | None:
    """Return a batch that no further row can join. A call whose review is stuck is not waited for."""
    gathering = [state for state in thread.approvals.open if state.is_gathering]
    in_review = {
        (call.turn, call.proposal.name)
        for call in (thread.calls.open if gathering else ())
        if call.phase == "proposed" and ("call", call.id) not in thread.failures.retries
    }
    for state in gathering:
        call = thread.calls.by_id[state.request.call]
        if (call.turn, call.proposal.name) not in in_review:
            rows = gathered_with(thread, state.request, state.added)
            return Batched(rows=tuple(row.request.key for row in rows))
    return None


def addressed(thread: Thread, response: HumanResponse) -> list[RequestState]:
    """Return the requests that a response is about, the open ones first."""
    key = response.request, response.revision
    if key not in thread.approvals.requests:
        return []
    if response.alone or response.decision not in _FOR_EVERY_ROW:
        return [thread.approvals.requests[key]]
    return sorted(thread.approvals.rows(key), key=lambda row: row.closure is not None)


def counted(thread: Thread, response: HumanResponse, admitted: Admitted) -> list[RequestState]:
    """Return the requests for which an admitted response counts. A refusal is about them all."""
    return [
        row for row in addressed(thread, response) if not admitted.rows or row.request.id in admitted.rows
    ]


def decision_on(response: HumanResponse, row: RequestState) -> Decision:
    return "reject" if row.request.id in response.left_out else response.decision
