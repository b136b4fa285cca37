"""What a program or an operator can do to a thread. The API, the console and the command line share these."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from sayso.core import labels
from sayso.core.approvals import rules
from sayso.core.approvals.requests import Decision
from sayso.core.calls.undo import requests_by_call
from sayso.core.events import Admitted, Event, Forked, HumanResponse, MessageReceived, Paused, Resumed, dump
from sayso.core.people import DIRECT, Person, Place
from sayso.core.reduce import fold
from sayso.core.thread import Thread
from sayso.runtime import provenance
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime
from sayso.store.index import read_thread_shelf, write_thread_shelf
from sayso.store.protocol import Appended, Store
from sayso.store.threads import current

_NOWHERE = Place(adapter=DIRECT, channel="operators", only_for=ADMIN.id)
VIA = "via"
"""In the `origin` of an operator's stop: what they ordered it through."""


class Illegal(Exception):
    """The thread's or the request's state does not allow the operation. The message names that state."""


async def existing(store: Store, thread_id: str) -> Thread:
    """Return a thread's current state, or raise LookupError if there is no such thread."""
    thread = await current(store, thread_id) if thread_id.count(":") >= 2 else None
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
        if thread.approvals.external or thread.parent:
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
) -> None:
    """Respond as the administrator. A response that would not count is refused now, and is not logged.

    A row of a batch is decided alone, unless it is for the `whole_card`, less the rows that are `left_out`.
    """
    response = HumanResponse(
        at=runtime.now(),
        author=ADMIN,
        request=request_id,
        revision=revision,
        decision=decision,
        text=text,
        reply_to=_NOWHERE,
        left_out=tuple(left_out),
    )

    def vote(thread: Thread) -> Event:
        asked = thread.approvals.requests.get((request_id, revision))
        offered = dict.fromkeys(button.decision for button in asked.request.choices) if asked else {}
        if offered and decision not in offered:
            raise Illegal(f"That request takes only: {', '.join(offered)}.")
        standing = Admitted(of=0, person=ADMIN, roles=asked.by if asked else ())
        alone = bool(asked and asked.request.policy.batch and not whole_card)
        cast = response.model_copy(update={"alone": alone})
        if refusal := rules.refusal(thread, cast, standing):
            raise Illegal(refusal)
        return cast

    await _apply(runtime, thread_id, vote)


async def undo(runtime: Runtime, thread_id: str, author: Person, call_id: str) -> None:
    """Ask for an action to be undone, as its Undo button does. The tool's own policy then applies."""

    def wish(thread: Thread) -> Event:
        if call_id not in thread.calls.by_id:
            raise LookupError(f"That thread has no call {call_id}.")
        if (asked := requests_by_call(thread).get(call_id)) is None:
            raise Illegal("That call has not run, or its tool has no undo.")
        request, revision = asked.request.key
        response = HumanResponse(
            author=author, request=request, revision=revision, decision="undo", reply_to=_NOWHERE
        )
        if refusal := rules.refusal(thread, response, Admitted(of=0, person=author)):
            raise Illegal(refusal)
        return response

    await _apply(runtime, thread_id, wish)


def fork_id(name: str) -> str:
    return Place(adapter=DIRECT, channel="forks", thread=name).id


async def fork(
    runtime: Runtime, thread_id: str, author: Person, *, at: int | None = None, name: str = "", via: str = ""
) -> str:
    """Make a paused copy of a thread's first `at` events, or of all, and return its id.

    Calls with the same `name` make a single copy.
    """
    if (await existing(runtime.store, thread_id)).approvals.external:
        raise Illegal("That thread holds only a request, so there is nothing to fork: ask again.")
    store, events = runtime.store, await runtime.store.read(thread_id)
    if not events or not 1 <= (len(events) if at is None else at) <= len(events):
        raise LookupError(f"There is no such event: {thread_id} has {len(events)}.")
    copy = fork_id(name or secrets.token_hex(8))
    if not await store.length(copy):
        shelf = await read_thread_shelf(store, fold(thread_id, events).place.id)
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
    await store.label(thread_id, labels.labels(fold(thread_id, numbered)), at=events[-1].at)
    await write_thread_shelf(store, thread_id, shelf)
    records = [(event.id, text) for event, text in zip(events, texts or map(dump, events), strict=True)]
    appended = await store.append_texts(thread_id, records[after:], at=events[-1].at, expect=after)
    if appended == "written":
        await store.compress(thread_id)  # No worker may ever come.
    elif appended == "duplicate" and not await store.length(thread_id):
        await store.erase(thread_id, expect=0, keep=timedelta())  # A tombstone has turned it away.
    return appended
