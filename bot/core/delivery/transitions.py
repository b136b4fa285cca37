"""A delivery, from its claim to its receipt."""

from sayso.core.approvals import transitions as requests
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import UNKNOWN_STATE, Delivery
from sayso.core.edits import edit_delivery, edit_run, say, succeeded, without
from sayso.core.events import MessageSent, SendStarted, StepFailed
from sayso.core.record import replace
from sayso.core.runs import transitions as lifecycle
from sayso.core.thread import Thread


def started(thread: Thread, event: SendStarted) -> Thread:
    delivery = thread.outbox.get(event.delivery)
    return edit_delivery(thread, delivery, claim=event.id) if delivery else thread


def sent(thread: Thread, event: MessageSent) -> Thread:
    delivery = thread.outbox.get(event.delivery)
    if delivery is None or delivery.part != event.part:
        return thread
    thread = succeeded(thread, ("send", delivery.id))
    if delivery.id.endswith(".trigger"):
        thread = lifecycle.announced(thread, f"{delivery.place.adapter}:{event.ref}")
    if event.more:
        return edit_delivery(thread, delivery, claim="", unsure=False, part=delivery.part + 1)
    if event.drawn:
        return edit_delivery(thread, delivery, claim="", unsure=False, ref=event.ref, drawn=event.drawn)
    thread = replace(thread, outbox=without(thread.outbox, delivery.id))
    if isinstance(delivery.content, tuple) and delivery.place == thread.place:
        return requests.withheld(thread, delivery, delivery.content)
    return thread


def interrupted(thread: Thread, delivery: Delivery) -> Thread:
    """It may have got through. If it was a redraw, nobody knows what the card now shows."""
    return edit_delivery(thread, delivery, claim="", unsure=True, drawn=delivery.drawn and UNKNOWN_STATE)


def failed(thread: Thread, event: StepFailed) -> Thread:
    """A bounce fails a message after it was sent, when only a card is still in the outbox."""
    delivery = thread.outbox.get(event.subject)
    if event.retry_at is not None:
        if delivery and event.fault in ("not_sent", "waiting"):
            return edit_delivery(thread, delivery, claim="")
        return interrupted(thread, delivery) if delivery else thread
    thread = replace(thread, outbox=without(thread.outbox, event.subject))
    if event.subject.endswith(".trigger"):
        return lifecycle.announced(thread, thread.id)
    if event.subject.endswith(".answer"):
        return _answer_lost(thread, event.message)
    if (
        delivery
        and isinstance(delivery.content, tuple)
        and delivery.place != thread.place
        and not thread.exposed
    ):
        notice = notices.undelivered(f"The request to {delivery.place.channel}", event.message)
        return thread if thread.requests[delivery.content].closure else say(thread, "lost", notice)
    return thread


def _answer_lost(thread: Thread, why: str) -> Thread:
    """The requester cannot be told, so tell whoever was shown the thread's last request."""
    cards = [delivery for delivery in thread.outbox.values() if isinstance(delivery.content, tuple)]
    places = [
        card.place for card in cards if card.content == cards[-1].content and card.place != thread.place
    ]
    if thread.run:
        notice = notices.undelivered(f"The answer to {thread.run.requester.label}", why)
        for index, place in enumerate(places):
            thread = say(thread, f"lost{index}", notice, place)
    return thread if thread.active_run else edit_run(thread, ended="failed")
