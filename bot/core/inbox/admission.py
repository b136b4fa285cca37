"""Decide which waiting messages and responses may be admitted.

They go one at a time, in order. When a look-up fails, its event is stuck and is tried again later.
Others then go ahead of it, unless the order of the two matters.
"""

from collections.abc import Iterator

from sayso.core.approvals import batches
from sayso.core.approvals.requests import RequestKey
from sayso.core.events import Admitted, HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person
from sayso.core.thread import Thread

_APPROVING = ("approve", "allow")
_OBJECTING = ("reject", "edit", "answer")
_NOT_VOTES = ("reply", "revoke", "undo", "hand_over")


def admissible(thread: Thread) -> Iterator[Inbound]:
    if not is_blocked(thread):
        yield from thread.inbox[:1]
        return
    trying = message_ahead = False
    contested: set[RequestKey] = set()
    for event in thread.inbox:
        if isinstance(event, MessageReceived):
            urgent, behind = event.intent == "stop", message_ahead
            message_ahead = True
        else:
            key = _card_of(thread, event)
            urgent = event.is_by_token
            behind = event.decision in _APPROVING and key in contested
            contested |= {key} if _objects(event) else set()
        if urgent or not (behind or (trying and not thread.failures.is_stuck(event))):
            yield event
            trying = trying or not thread.failures.is_stuck(event)


def held_by(thread: Thread, vote: HumanResponse) -> list[HumanResponse]:
    """Return the approvals that wait because this earlier vote may be an objection."""
    return [
        later
        for later in (thread.inbox if _objects(vote) else ())
        if isinstance(later, HumanResponse)
        and later.seq > vote.seq
        and _card_of(thread, later) == _card_of(thread, vote)
        and later.decision in _APPROVING
        and not later.is_by_token
    ]


def is_moot(thread: Thread, event: Inbound) -> bool:
    """Whether an event is a vote on a request that has ended, which could not count whoever cast it."""
    if not isinstance(event, HumanResponse) or event.decision in _NOT_VOTES:
        return False
    asked = next(iter(batches.addressed(thread, event)), None)
    return asked is None or asked.closure is not None


def _objects(vote: HumanResponse) -> bool:
    return vote.decision in _OBJECTING or bool(vote.left_out)


def _card_of(thread: Thread, vote: HumanResponse) -> RequestKey:
    key = vote.request, vote.revision
    return thread.approvals.requests[key].card if key in thread.approvals.requests else key


def is_blocked(thread: Thread) -> bool:
    return bool(thread.failures.retries) and any(map(thread.failures.is_stuck, thread.inbox))


def holds_up_work(thread: Thread) -> bool:
    """Whether the inbox blocks work. A message may be "stop" or an outsider's; a stuck vote can wait."""
    if not is_blocked(thread):
        return bool(thread.inbox)
    return any(not isinstance(event, HumanResponse) or event.decision == "revoke" for event in thread.inbox)


def may_hide_outsider(thread: Thread) -> bool:
    """Whether someone has written in the thread, and nobody knows yet who they are."""
    return any(isinstance(event, MessageReceived) and not event.via for event in thread.inbox)


def known_author(thread: Thread, event: Inbound) -> Person | None:
    """Return an event's author as the log knows them, if they have voted or written to the current run."""
    askers = thread.runs.current.askers if thread.runs.current else ()
    voters = (vote.person for state in thread.approvals.requests.values() for vote in state.votes)
    return next((person for person in (*askers, *voters) if person.id == event.author.id), None)


def without_look_up(thread: Thread, event: Inbound, *, refusal: str = "") -> Admitted:
    """Admit an event on what the log knows. A new author has only the standing that they came with."""
    return Admitted(
        of=event.seq,
        person=known_author(thread, event) or event.author,
        relayed=thread.audience.relayed,
        venue=thread.audience.venue,
        public=thread.audience.public,
        draft_policy=thread.audience.draft_policy,
        refusal=refusal,
    )
