"""What a program or an operator can do to a thread. The API, the console and the command line share these."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from sayso.channels.protocol import Author
from sayso.core import labels
from sayso.core.approvals import rules
from sayso.core.approvals.requests import Decision
from sayso.core.calls.undo import requests_by_call
from sayso.core.events import Admitted, Event, Forked, HumanResponse, MessageReceived, Paused, Resumed, dump
from sayso.core.people import CONSOLE, DIRECT, FORKS, Person, Place
from sayso.core.reduce import fold
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime import provenance, voters
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime
from sayso.store.index import read_thread_shelf, write_thread_shelf
from sayso.store.protocol import Appended, Store
from sayso.store.threads import latest_events, recent
from sayso.tools.secrecy import redact_json

_ADMIN = Author(ADMIN)
VIA = "via"
"""In the `origin` of an operator's stop: what they ordered it through."""


class Illegal(Exception):
    """The thread's or the request's state does not allow the operation. The message names that state."""


class Repeated(Illegal):
    """A response changes nothing because its author has given the same one, and that has counted."""


async def existing(store: Store, thread_id: str) -> Thread:
    """Return a thread's current state, or raise LookupError if there is no such thread."""
    thread = await recent(store, thread_id) if thread_id.count(":") >= 2 else None
    if thread is None or not thread.seq:
        raise LookupError(f"There is no thread {thread_id}.")
    return thread


async def _apply(runtime: Runtime, thread_id: str, decide: Callable[[Thread], Event]) -> None:
    """Append the event that `decide` gives. If the log grows meanwhile, decide again."""
    while True:
        thread = await existing(runtime.store, thread_id)
        if await runtime.receive(thread_id, decide(thread), expect=thread.seq) != "conflict":
            return


def _require_work(thread: Thread, verb: str) -> None:
    if not (thread.runs.active or any(isinstance(event, MessageReceived) for event in thread.inbox)):
        raise Illegal(f"The thread is {thread.status}, so there is nothing to {verb}.")


async def tell(runtime: Runtime, thread_id: str, author: Person, text: str, *, key: str = "") -> None:
    """Send a message to the thread's agent. Messages with the same `key` are stored once."""

    def message(thread: Thread) -> Event:
        if thread.has_no_model or thread.parent:
            raise Illegal("That thread holds no conversation of its own, so it takes no messages.")
        return MessageReceived(id=key, author=author, text=text, via=DIRECT)

    await _apply(runtime, thread_id, message)


async def pause(runtime: Runtime, thread_id: str, author: Person, reason: str = "", *, via: str = "") -> None:
    def paused(thread: Thread) -> Event:
        if thread.runs.paused:
            raise Illegal("The thread is already paused.")
        _require_work(thread, "pause")
        return Paused(author=author, text=reason, via=via)

    await _apply(runtime, thread_id, paused)


async def resume(runtime: Runtime, thread_id: str, author: Person, *, via: str = "") -> None:
    def resumed(thread: Thread) -> Event:
        if not thread.runs.paused:
            raise Illegal(f"The thread is {thread.status}, and only a paused one can be resumed.")
        return Resumed(author=author, via=via)

    await _apply(runtime, thread_id, resumed)


async def cancel(runtime: Runtime, thread_id: str, author: Person, *, via: str = "") -> None:
    def stop(thread: Thread) -> Event:
        if not thread.approvals.handover:
            _require_work(thread, "cancel")
        return MessageReceived(author=author, text="stop", intent="stop", via=DIRECT, origin={VIA: via})

    await _apply(runtime, thread_id, stop)


async def thread_of_request(store: Store, request_id: str) -> str:
    """Return the id of a request's thread. Only open requests can be found."""
    for thread_id, _ in await store.labelled(labels.of_request(request_id), limit=1):
        return thread_id
    raise LookupError(f"There is no open request {request_id}.")


async def decide(
    runtime: Runtime,
    thread_id: str,
    request_id: str,
    revision: int,
    decision: Decision,
    text: str = "",
    *,
    whole_card: bool = False,
    left_out: Sequence[str] = (),
    changes: Mapping[str, Any] | None = None,
    voter: Author = _ADMIN,
    via: str = "",
    key: str = "",
) -> str:
    """Store a response, and return its id. One that would not count is refused now, and is not logged.

    A row of a batch is decided alone, unless it is for the `whole_card`, less the rows that are `left_out`.
    The same words with the same `key` are stored once, so that a reply cannot go out twice.
    """

    def vote(thread: Thread) -> HumanResponse:
        asked = thread.approvals.requests.get((request_id, revision))
        offered = dict.fromkeys(button.decision for button in asked.request.choices) if asked else {}
        if asked and asked.request.kind == "handover":
            offered["reply"] = None
            if decision == "answer" and text:
                raise Illegal("Here, answer hands it back and sends nothing: to send that, use reply.")
        if offered and decision in ("approve", "reject", "answer", "take") and decision not in offered:
            raise Illegal(f"That request takes only: {', '.join(offered)}.")
        return HumanResponse(
            id=key and digest(f"{decision} {voter.person.id} {request_id} {key} {text}"),
            author=voter.person,
            request=request_id,
            revision=revision,
            decision=decision,
            text=text,
            changes=dict(changes or {}),
            reply_to=_reply_to(voter.person, via),
            left_out=tuple(left_out),
            alone=bool(asked and asked.request.policy.batch and not whole_card),
            signed_in=via == CONSOLE and not voter.person.is_shared,
        )

    return await _respond(runtime, thread_id, voter, vote)


def check_staff(runtime: Runtime, thread: Thread) -> None:
    """Refuse a hand-over that nobody would get. Only a process that has loaded the agents can tell."""
    if not runtime.may_hand_over(thread):
        raise Illegal("That thread has no staff to go to: give its agent `hand_to`.")


async def hand_over(
    runtime: Runtime, thread_id: str, author: Person, note: str = "", *, via: str = ""
) -> None:
    """Ask for a conversation to be given to its agent's `hand_to`, as the Hand over button does."""
    reply_to = _reply_to(author, via)
    wish = HumanResponse(
        author=author, request="", revision=0, decision="hand_over", text=note, reply_to=reply_to
    )
    await _respond(runtime, thread_id, Author(author), lambda _: wish)


async def undo(
    runtime: Runtime, thread_id: str, author: Person, call_id: str, *, key: str = "", via: str = ""
) -> None:
    """Ask for an action to be undone, as its Undo button does. The tool's own policy then applies.

    Wishes with the same `key` are stored once, even if the first one's undo has already failed.
    """

    def wish(thread: Thread) -> HumanResponse:
        if call_id not in thread.calls.by_id:
            old = ", or it is too far back to be undone" if thread.remnant else ""
            raise LookupError(f"That thread has no call {call_id}{old}.")
        if (asked := requests_by_call(thread).get(call_id)) is None:
            raise Illegal("That call has not run, or its tool has no undo.")
        return HumanResponse(
            id=key and digest(f"undo {author.id} {call_id} {key}"),
            author=author,
            request=asked.request.id,
            revision=asked.request.revision,
            decision="undo",
            reply_to=_reply_to(author, via),
        )

    await _respond(runtime, thread_id, Author(author), wish)


def _reply_to(author: Person, via: str) -> Place:
    if via == CONSOLE:
        return Place(adapter=DIRECT, channel=CONSOLE, only_for=author.id)
    return Place(adapter=DIRECT, channel="operators", only_for=ADMIN.id)


async def _respond(
    runtime: Runtime, thread_id: str, voter: Author, make: Callable[[Thread], HumanResponse]
) -> str:
    """Store a response, unless the same one already waits to be admitted. Return its id."""

    while True:
        thread = await existing(runtime.store, thread_id)
        response = runtime.stamp(make(thread))
        gist = _gist(runtime, response)
        for waiting in (each for each in thread.inbox if isinstance(each, HumanResponse)):
            is_theirs = (waiting.author.id, waiting.reply_to) == (voter.person.id, response.reply_to)
            if is_theirs and _gist(runtime, waiting) == gist:
                return waiting.id
        asked = thread.approvals.requests.get((response.request, response.revision))
        standing = voters.standing(runtime, voter, asked.by if asked else (), response.decision)
        if refusal := rules.refusal(thread, response, standing):
            earlier = await responses_of(runtime.store, thread_id, voter.person)
            is_repeat = any(not why and _gist(runtime, each) == gist for each, why in earlier)
            # The same words may be meant again, so a reply that is refused must never look sent.
            raise Repeated(refusal) if is_repeat and response.decision != "reply" else Illegal(refusal)
        if await runtime.receive(thread_id, response, expect=thread.seq) != "conflict":
            return response.id


def _gist(runtime: Runtime, response: HumanResponse) -> object:
    """Return what a response decides, in the form in which it is stored. A reason decides nothing."""
    answer = runtime.inbound_text(response.text) if response.decision in ("answer", "reply") else ""
    changes = redact_json(response.changes, runtime.redact)
    return response.request, response.revision, response.decision, set(response.left_out), answer, changes


async def responses_of(store: Store, thread_id: str, person: Person) -> list[tuple[HumanResponse, str]]:
    """Return a person's latest admitted responses in any channel, each with why it did not count, or ""."""
    events = await latest_events(store, thread_id)
    theirs = (event for event in events if isinstance(event, Admitted) and event.person.is_same(person))
    responses = {event.seq: event for event in events if isinstance(event, HumanResponse)}
    return [(responses[admitted.of], admitted.refusal) for admitted in theirs if admitted.of in responses]


def gateway_thread(request_id: str) -> str:
    """Return the id of a gateway request's thread. Each such request has a thread to itself."""
    return Place(adapter=DIRECT, channel="requests", thread=request_id).id


def fork_id(name: str) -> str:
    return Place(adapter=DIRECT, channel=FORKS, thread=name).id


async def fork(
    runtime: Runtime, thread_id: str, author: Person, *, at: int | None = None, name: str = "", via: str = ""
) -> str:
    """Make a paused copy of a thread's first `at` events, or of all, and return its id.

    Calls with the same `name` make a single copy.
    """
    if (await existing(runtime.store, thread_id)).has_no_model:
        raise Illegal("That thread holds only a request, so there is nothing to fork: ask again.")
    store, events = runtime.store, await runtime.store.read(thread_id)
    if not events or not 1 <= (len(events) if at is None else at) <= len(events):
        raise LookupError(f"There is no such event: {thread_id} has {len(events)}.")
    copy = fork_id(name or secrets.token_hex(8))
    if not await store.length(copy):
        shelf = await read_thread_shelf(store, fold(thread_id, events, prunes=True).place.id)
        untrusted, unjudged = await _inherited(runtime, thread_id, events)
        forked = runtime.stamp(
            Forked(author=author, of=thread_id, via=via, untrusted=untrusted, unjudged=unjudged)
        )
        await write_thread(store, copy, [*events[:at], forked], shelf)
    runtime.hint(copy)
    return copy


async def _inherited(runtime: Runtime, thread_id: str, events: Sequence[Event]) -> tuple[bool, bool]:
    """Return whether a thread's parents had read untrusted text, and whether that cannot be judged here."""
    if earlier := next((event for event in events if event.type == "forked"), None):
        return earlier.untrusted, earlier.unjudged
    start = fold(thread_id, events[:1])  # Until its first event a thread has read nothing of its own.
    # The operators' commands do not load the app.
    return bool(await provenance.marks(runtime, start)), bool(start.parent and not runtime.bot.has_untrusted)


async def write_thread(
    store: Store,
    thread_id: str,
    events: Sequence[Event],
    shelf: Mapping[str, str],
    *,
    after: int = 0,
    texts: Sequence[str] = (),
) -> Appended:
    """Store a whole thread, of which `after` events are there already.

    `texts` is their JSON as it was sealed. The log goes last and in one piece, so that no worker meets it
    without its shelf.
    """
    numbered = (event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1))
    await store.label(thread_id, labels.labels(fold(thread_id, numbered, prunes=True)), at=events[-1].at)
    await write_thread_shelf(store, thread_id, shelf)
    records = [(event.id, text) for event, text in zip(events, texts or map(dump, events), strict=True)]
    appended = await store.append_texts(thread_id, records[after:], at=events[-1].at, expect=after)
    if appended == "written":
        await store.compress(thread_id)  # No worker may ever come.
    elif appended == "duplicate" and not await store.length(thread_id):
        await store.erase(thread_id, expect=0, keep=timedelta())  # A tombstone has turned it away.
    return appended
