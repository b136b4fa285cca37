"""The outbox's transitions: queueing a message, and then its claim, its receipt or its failure."""

from sayso.core.approvals.state import RequestState
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import UNKNOWN_STATE, Content, Delivery, Notice, Relay
from sayso.core.events import Event, MessageSent, SendStarted, StepFailed, Triggered
from sayso.core.people import DIRECT, Place
from sayso.core.record import replace
from sayso.core.thread import Thread


def enqueue(thread: Thread, topic: str, content: Content, place: Place | None = None) -> Thread:
    """Queue a message. The log refers to it by an id made of the current event's `seq` and `topic`."""
    assert thread.at is not None
    return thread.with_delivery(
        Delivery(id=f"{thread.seq}.{topic}", place=place or thread.place, content=content, since=thread.at)
    )


def relay(thread: Thread, topic: str, to: str, event: Event) -> Thread:
    """Queue an event for another thread's log."""
    return enqueue(thread, topic, Relay(to, event), Place(adapter=DIRECT, channel="threads", thread=to))


def tell_children(thread: Thread, event: Event) -> Thread:
    for index, child in enumerate(thread.calls.children):
        thread = relay(thread, f"{event.type}{index}", child, event)
    return thread


def announce_waiting(thread: Thread) -> Thread:
    """Tell the conversation, once in a run, that someone has been asked elsewhere."""
    run = thread.runs.current
    if thread.parent or run is None or run.said_waiting:
        return thread
    return enqueue(thread.with_run(replace(run, said_waiting=True)), "waiting", notices.WAITING)


def triggered(thread: Thread, event: Triggered) -> Thread:
    """Queue a trigger's announcement. Its run starts once that has been sent."""
    thread = replace(thread, runs=replace(thread.runs, trigger=event))
    return enqueue(thread, "trigger", Notice(event.text), event.place)


def send_started(thread: Thread, event: SendStarted) -> Thread:
    delivery = thread.outbox.get(event.delivery)
    return thread.with_delivery(replace(delivery, claim=event.id)) if delivery else thread


def message_sent(thread: Thread, event: MessageSent) -> Thread:
    delivery = thread.outbox.get(event.delivery)
    if delivery is None or delivery.part != event.part:
        return thread
    thread = thread.with_progress(("send", delivery.id))
    if delivery.id.endswith(".trigger"):
        thread = _start_triggered_run(thread, f"{delivery.place.adapter}:{event.ref}")
    delivery = replace(delivery, claim="", unsure=False)
    if event.more:
        return thread.with_delivery(replace(delivery, part=delivery.part + 1))
    if event.drawn:
        return thread.with_delivery(replace(delivery, ref=event.ref, drawn=event.drawn))
    thread = _dequeue(thread, delivery.id)
    if isinstance(delivery.content, tuple) and delivery.place == thread.place:
        return _card_withheld(thread, thread.approvals.shown(delivery.content))
    return thread


def send_failed(thread: Thread, event: StepFailed) -> Thread:
    # A bounce fails a message after it was sent, when only a card is still in the outbox.
    delivery = thread.outbox.get(event.subject)
    if event.retry_at is not None:
        if delivery and event.fault in ("not_sent", "waiting"):
            return thread.with_delivery(replace(delivery, claim=""))
        return interrupted(thread, delivery) if delivery else thread
    thread = _dequeue(thread, event.subject)
    if event.subject.endswith(".trigger"):
        return _start_triggered_run(thread, thread.id)
    if event.subject.endswith(".answer"):
        return _answer_lost(thread, event.message)
    if delivery is None or delivery.place == thread.place or thread.audience.exposed:
        return thread
    if event.subject.endswith(".sign_in"):
        return enqueue(thread, "lost", notices.undelivered("The link to sign in", event.message))
    if isinstance(delivery.content, tuple) and not thread.approvals.shown(delivery.content).closure:
        what = f"The request to {delivery.place.channel}"
        return enqueue(thread, "lost", notices.undelivered(what, event.message))
    return thread


def interrupted(thread: Thread, delivery: Delivery) -> Thread:
    """Release a send that may have got through. If it was a redraw, nobody knows what the card shows."""
    drawn = delivery.drawn and UNKNOWN_STATE
    return thread.with_delivery(replace(delivery, claim="", unsure=True, drawn=drawn))


def _dequeue(thread: Thread, delivery_id: str) -> Thread:
    return replace(thread, outbox={id: each for id, each in thread.outbox.items() if id != delivery_id})


def _start_triggered_run(thread: Thread, under: str) -> Thread:
    """Start a trigger's run under its announcement or, if that could not be posted, in this very thread."""
    trigger = thread.runs.trigger
    if trigger is None:
        return thread
    return relay(replace(thread, runs=replace(thread.runs, trigger=None)), "start", under, trigger.message)


def _card_withheld(thread: Thread, state: RequestState) -> Thread:
    """Route a card to its approvers in private, since an outsider came before it was posted in the thread."""
    if state.closure:
        return thread
    unrouted = state.also_unrouted([thread.place.adapter])
    return announce_waiting(thread.with_card(state.card, here=False, unrouted=unrouted))


def _answer_lost(thread: Thread, why: str) -> Thread:
    """Tell whoever was shown the thread's last request, since the requester cannot be reached."""
    run = thread.runs.current
    if run is None:
        return thread
    cards = [delivery for delivery in thread.outbox.values() if isinstance(delivery.content, tuple)]
    copies = [card for card in cards if card.content == cards[-1].content and card.place != thread.place]
    notice = notices.undelivered(f"The answer to {run.requester.label}", why)
    for index, card in enumerate(copies):
        thread = enqueue(thread, f"lost{index}", notice, card.place)
    return thread.with_run(replace(run, ended="failed")) if run.ended else thread
