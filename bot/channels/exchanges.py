"""What a thread has sent and received, for a channel in which a reply quotes all that came before it."""

from typing import NamedTuple

from sayso.core.approvals.cards import Card
from sayso.core.approvals.drawing import card
from sayso.core.delivery.outbox import Answer, Notice
from sayso.core.events import Event, MessageReceived, SendStarted
from sayso.core.reduce import fold, reduce
from sayso.core.thread import Thread
from sayso.store.protocol import Store
from sayso.store.threads import PAGE, event_pages, interpreting

_MOST_KEPT = 32


class Exchange(NamedTuple):
    """What has been said in a thread's own place, oldest first. A reply there may quote any of it."""

    sent: list[str | Card]
    received: list[str]


class Exchanges:
    """Reads exchanges from logs. It keeps its place in the latest long ones, and reads on from there."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Thread, Event, Exchange]] = {}

    async def read(self, store: Store, thread_id: str) -> Exchange:
        thread, last, earlier = self._kept.get(thread_id, (None, None, None))
        # The log may have been erased since, and another begun under its id.
        if not (thread and earlier and await store.read(thread_id, after=thread.seq - 1, limit=1) == [last]):
            thread, last, earlier = fold(thread_id, (), prunes=True), None, Exchange([], [])
        found = Exchange([*earlier.sent], [*earlier.received])
        async for events in event_pages(store, thread_id, after=thread.seq):
            for last in events:
                _note(found, thread, last)
                with interpreting(thread_id):
                    thread = reduce(thread, last)
        self._kept.pop(thread_id, None)
        if last and thread.seq >= PAGE:
            self._kept[thread_id] = thread, last, found
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return found


def _note(found: Exchange, thread: Thread, event: Event) -> None:
    """Add what an event says, given the thread as it was just before."""
    if isinstance(event, MessageReceived):
        found.received.append(event.text)
    delivery = thread.outbox.get(event.delivery) if isinstance(event, SendStarted) else None
    match delivery.content if delivery and delivery.place == thread.place else None:
        case Answer(text=text):
            found.sent.append(text)
        case Notice(text=text, neutral=neutral):
            found.sent.append(neutral if neutral and thread.audience.exposed else text)
        case (str(request), int(revision)):
            found.sent.append(card(thread, (request, revision)))
