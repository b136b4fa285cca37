"""Claim a delivery, hand it to its adapter, and record the receipt."""

from dataclasses import replace
from functools import partial

from sayso.core.approvals.cards import Card, card
from sayso.core.delivery import routing
from sayso.core.delivery.outbox import UNKNOWN_STATE, Answer, Delivery, Notice, Relay
from sayso.core.events import MessageSent, SendStarted
from sayso.core.inbox import admission
from sayso.core.steps import Send
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.adapter import Searchable, Sent
from sayso.runtime.journal import Journal
from sayso.runtime.stuck import Waiting
from sayso.store.threads import current


async def send(journal: Journal, step: Send) -> None:
    if isinstance(step.delivery.content, Relay):
        await _relay(journal, step.delivery.id, step.delivery.content)
        return
    adapter = journal.runtime.adapter(step.delivery.place.adapter)
    claim = await journal.decide(step, lambda _: [SendStarted(delivery=step.delivery.id)])
    thread = journal.thread
    delivery = thread.outbox.get(step.delivery.id)
    if claim is None or delivery is None or delivery.claim != claim.id:
        return
    content = _content(thread, delivery, discreet=await _needs_discretion(journal, thread, delivery))
    is_card, sent, drawn = isinstance(delivery.content, tuple), Sent(), ""
    if content:
        sent = await adapter.send(thread, delivery, content)
    elif is_card and delivery.unsure and isinstance(adapter, Searchable):
        sent = await adapter.find(thread, delivery)  # If it got through, it must still be closed one day.
    if is_card and sent.found:
        drawn = UNKNOWN_STATE  # A card that an earlier attempt posted may show an older state.
    elif isinstance(content, Card):
        drawn = content.state
    await journal.record(
        MessageSent(delivery=delivery.id, part=delivery.part, ref=sent.ref, more=sent.more, drawn=drawn)
    )


async def _needs_discretion(journal: Journal, thread: Thread, delivery: Delivery) -> bool:
    """Whether an outsider may read it. That is decided now, for an outage may have delayed it (G8)."""
    if not routing.is_confidential(thread, delivery):
        return False
    if thread.audience.exposed:
        return True
    top = thread
    if thread.parent:  # People write in the conversation's own thread, and a child hears of them late.
        top = await journal.runtime.retry_store(partial(current, journal.runtime.store, thread.place.id))
    if not (top.audience.exposed or admission.may_hide_outsider(top)):
        return False
    if isinstance(key := delivery.content, tuple) and not (
        delivery.drawn or thread.approvals.requests[key].closure
    ):
        raise Waiting("The card waits until it is known who has written in its thread.")
    return True


def _content(thread: Thread, delivery: Delivery, *, discreet: bool) -> Answer | Notice | Card | None:
    """None if there is no longer anything to say."""
    content = delivery.content
    assert not isinstance(content, Relay)
    if isinstance(content, Notice) and discreet:
        return replace(content, text=content.neutral, neutral=None) if content.neutral else None
    if not isinstance(content, tuple):
        return content
    if (discreet and not delivery.drawn) or routing.is_late_copy(thread, delivery):
        return None
    return card(thread, content, discreet=discreet)


async def _relay(journal: Journal, delivery_id: str, relay: Relay) -> None:
    """It needs no claim, for the other log drops a second copy."""
    copy = relay.event.model_copy(update={"id": digest(f"{journal.thread.id} {delivery_id}")})
    await journal.runtime.record(relay.thread, copy)
    journal.runtime.hint(relay.thread)
    await journal.record(MessageSent(delivery=delivery_id))
