"""The outbox's transitions: queueing a message, and then its claim, its receipt or its failure."""

from sayso.core.approvals.state import RequestState
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import UNKNOWN_STATE, Answer, Content, Delivery, Notice, Relay
from sayso.core.events import Diverted, Event, MessageSent, SendStarted, StepFailed, Triggered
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


def tell_staff(thread: Thread, topic: str, content: Answer | Notice) -> Thread:
    """Queue a message under a hand-over's cards. Once it has a holder, other people's copies are spared."""
    handover = thread.handover
    if handover is None or handover.request is None or thread.at is None:
        return thread
    key, holder = handover.request, handover.holder.names if handover.holder else set()
    state = thread.approvals.requests[key]
    places = [delivery.place for delivery in thread.outbox.values() if delivery.content == key]
    room = state.places[:1] if holder and state.request.policy.post_to else ()
    watched = [place for place in places if place in room or holder & {place.channel, place.only_for}]
    for index, place in enumerate(watched or places):
        name = f"{thread.seq}.{topic}{index}"
        thread = thread.with_delivery(
            Delivery(id=name, place=place, content=content, since=thread.at, under=key)
        )
    return thread


def diverted(thread: Thread, event: Diverted) -> Thread:
    return tell_staff(thread, "diverted", Notice(event.text))


def announce_waiting(thread: Thread) -> Thread:
    """Tell the conversation, once in a run, that someone has been asked elsewhere."""
    run = thread.runs.current
    if thread.parent or run is None or run.said_waiting:
        return thread
    return enqueue(thread.with_run(replace(run, said_waiting=True)), "waiting", notices.WAITING)


def triggered(thread: Thread, event: Triggered) -> Thread:
    """Queue a trigger. Its message is passed on once its announcement has been sent."""
    waiting = thread.runs.triggers
    thread = replace(thread, runs=replace(thread.runs, triggers=(*waiting, event)))
    return thread if waiting else _announce_trigger(thread)


def send_started(thread: Thread, event: SendStarted) -> Thread:
    delivery = thread.outbox.get(event.delivery)
    return thread.with_delivery(replace(delivery, claim=event.id)) if delivery else thread


def message_sent(thread: Thread, event: MessageSent) -> Thread:
    delivery = thread.outbox.get(event.delivery)
    if delivery is None or delivery.part != event.part:
        return thread
    thread = thread.with_progress(("send", delivery.id))
    if delivery.id.endswith(".trigger"):
        thread = _trigger_announced(thread, f"{delivery.place.adapter}:{event.ref}")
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
        return _trigger_refused(thread)
    if event.subject.endswith(".answer"):
        return _answer_lost(thread, event.message)
    if delivery is None or delivery.under or delivery.place == thread.place or thread.audience.exposed:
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
    outbox = dict(thread.outbox)
    outbox.pop(delivery_id, None)
    return replace(thread, outbox=outbox)


def _announce_trigger(thread: Thread) -> Thread:
    """Queue the next trigger's line: in the thread that an earlier one began, or else in its channel."""
    if not thread.runs.triggers:
        return thread
    trigger = thread.runs.triggers[0]
    text, place = trigger.text, trigger.place
    if thread.runs.announced:
        text, place = f"{trigger.message.author.name} sent an update.", Place.of(thread.runs.announced)
    return enqueue(thread, _topic(trigger, "trigger"), Notice(text), place)


def _trigger_announced(thread: Thread, post: str) -> Thread:
    under = thread.runs.announced or post
    return _pass_on_trigger(replace(thread, runs=replace(thread.runs, announced=under)), under)


def _trigger_refused(thread: Thread) -> Thread:
    """Begin a new thread if the old one takes no more posts. If the channel takes none, run in this log."""
    if thread.runs.announced:
        return _announce_trigger(replace(thread, runs=replace(thread.runs, announced="")))
    return _pass_on_trigger(thread, thread.id)


def _pass_on_trigger(thread: Thread, to: str) -> Thread:
    if not thread.runs.triggers:
        return thread
    trigger = thread.runs.triggers[0]
    thread = replace(thread, runs=replace(thread.runs, triggers=thread.runs.triggers[1:]))
    return _announce_trigger(relay(thread, _topic(trigger, "start"), to, trigger.message))


def _topic(trigger: Triggered, topic: str) -> str:
    """Put a keyed delivery's id in a topic. Its log can begin again once erased, and must repeat no id."""
    return trigger.id.removesuffix("trigger") + topic if trigger.id.endswith(".trigger") else topic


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
    notice = notices.undelivered(f"The answer to {run.requester.label}", why)
    if thread.handover:
        return tell_staff(thread, "lost", notice)
    cards = [delivery for delivery in thread.outbox.values() if isinstance(delivery.content, tuple)]
    copies = [card for card in cards if card.content == cards[-1].content and card.place != thread.place]
    for index, card in enumerate(copies):
        thread = enqueue(thread, f"lost{index}", notice, card.place)
    return thread.with_run(replace(run, ended="failed")) if run.ended else thread
