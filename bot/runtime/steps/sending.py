"""Claim a delivery, turn it into a `Post` for its channel, and record the receipt."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sayso.channels.ids import Ids
from sayso.channels.inbox import buttons_of
from sayso.channels.progress import Progress
from sayso.channels.protocol import ChatAdapter, DetailedPost, Post, Searchable, SentCard, Splitting, call
from sayso.core.approvals.cards import Card
from sayso.core.approvals.drawing import card, drawn_open
from sayso.core.approvals.layout import Field, as_lines
from sayso.core.context.messages import Attachment
from sayso.core.delivery import routing
from sayso.core.delivery.outbox import UNKNOWN_STATE, Answer, Delivery, Notice, Relay
from sayso.core.events import Diverted, MessageSent, OutsiderJoined, SendStarted
from sayso.core.inbox import admission
from sayso.core.record import replace
from sayso.core.steps import Send
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime
from sayso.runtime.stuck import Waiting
from sayso.store import files
from sayso.tools.context import File


async def send(journal: Journal, step: Send) -> None:
    if isinstance(step.delivery.content, Relay):
        await _relay(journal, step.delivery.id, step.delivery.content)
        return
    if await _divert(journal, step.delivery):
        return
    adapter = journal.runtime.adapter(step.delivery.place.adapter)
    claim = await journal.decide(step, lambda _: [SendStarted(delivery=step.delivery.id)])
    thread = journal.thread
    delivery = thread.outbox.get(step.delivery.id)
    if claim is None or delivery is None or delivery.claim != claim.id:
        return
    content = _content(thread, delivery, discreet=await _needs_discretion(journal, thread, delivery))
    receipt = MessageSent(delivery=delivery.id, part=delivery.part)
    place = routing.beneath(thread, delivery) if delivery.under else delivery.place
    if content and place:
        receipt = await deliver(
            journal.runtime, thread, replace(delivery, place=place), content, journal.progress
        )
    elif isinstance(delivery.content, tuple):
        # A withheld card may have got through already, and must then still be closed one day.
        post = _next_part(adapter, thread, delivery, card(thread, delivery.content, discreet=True)).post
        receipt = await _find_card(adapter, delivery, post) or receipt
    await journal.record(receipt)


async def deliver(
    runtime: Runtime, thread: Thread, delivery: Delivery, content: Answer | Notice | Card, progress: Progress
) -> MessageSent:
    """Give a delivery's next part to its channel, and return the receipt."""
    adapter = runtime.adapter(delivery.place.adapter)
    post, attached, more = _next_part(adapter, thread, delivery, content)
    load = partial(files.content, runtime.store, thread.place.id)
    loaded = [File(file.name, await runtime.retry_store(partial(load, file))) for file in attached]
    if isinstance(post, DetailedPost) and post.attempt:
        post = replace(post, may_hand_over=runtime.may_hand_over(thread))
    post, drawn = replace(post, files=loaded), content.state if isinstance(content, Card) else ""
    if isinstance(content, Answer) and post.text and (stream := await progress.finish(delivery, post)):
        return MessageSent(delivery=delivery.id, part=delivery.part, ref=stream, more=more)
    if drawn and isinstance(adapter, Searchable):
        if found := await _find_card(adapter, delivery, post):
            return found
        post = replace(post, retry=False)
    post_id = str(await call(adapter, adapter.send(post)))
    ref = delivery.ref or Ids(adapter).stored_post(delivery.place, post_id)
    if drawn and post.retry and ref and not delivery.ref:
        drawn = UNKNOWN_STATE  # The channel may have kept an earlier attempt, which shows an older state.
    return MessageSent(delivery=delivery.id, part=delivery.part, ref=ref, more=more, drawn=drawn)


async def _find_card(adapter: ChatAdapter, delivery: Delivery, post: Post) -> MessageSent | None:
    """Return a receipt for a card that an earlier attempt posted. Nobody knows what state that shows."""
    if not (isinstance(adapter, Searchable) and delivery.unsure and not delivery.ref):
        return None
    assert isinstance(post, DetailedPost)
    if not (post_id := await call(adapter, adapter.find(post))):
        return None
    ref = Ids(adapter).stored_post(delivery.place, post_id)
    return MessageSent(delivery=delivery.id, ref=ref, drawn=UNKNOWN_STATE)


async def _divert(journal: Journal, delivery: Delivery) -> bool:
    """Give a notice to the staff if they hold the conversation that it was meant for."""
    thread, notice = journal.thread, delivery.content
    if not (routing.is_bots_own_notice(thread, delivery) and (await journal.conversation()).handover):
        return False
    assert isinstance(notice, Notice)
    await _relay(journal, delivery.id, Relay(thread.place.id, Diverted(text=notice.text)))
    return True


async def _needs_discretion(journal: Journal, thread: Thread, delivery: Delivery) -> bool:
    """Return whether an outsider may read a delivery. It is asked now, for an outage may have delayed it."""
    if not routing.is_confidential(thread, delivery):
        return False
    if thread.audience.exposed:
        return True
    top = await journal.conversation()
    if top.audience.exposed:
        # Its parent tells only the children that it waits for, and a timed undo outlives that.
        await journal.record(OutsiderJoined(has_written=top.audience.outsider, can_read=True))
        return True
    if not admission.may_hide_outsider(top):
        return False
    if isinstance(key := delivery.content, tuple) and not (
        delivery.drawn or thread.approvals.shown(key).closure
    ):
        raise Waiting("The card waits until it is known who has written in its thread.")
    return True


def _content(thread: Thread, delivery: Delivery, *, discreet: bool) -> Answer | Notice | Card | None:
    """Return what to send now, or None if there is no longer anything to say."""
    content = delivery.content
    assert not isinstance(content, Relay)
    if isinstance(content, Notice) and content.about and thread.approvals.shown(content.about).closure:
        return None
    if isinstance(content, Notice) and discreet:
        return replace(content, text=content.neutral, neutral=None) if content.neutral else None
    if not isinstance(content, tuple):
        return content
    if (discreet and not delivery.drawn) or routing.is_late_copy(thread, delivery):
        return None
    return card(thread, content, discreet=discreet)


async def _relay(journal: Journal, delivery_id: str, relay: Relay) -> None:
    """Append an event to another thread's log. That needs no claim, for the log drops a second copy."""
    copy = relay.event.model_copy(update={"id": digest(f"{journal.thread.id} {delivery_id}")})
    await journal.runtime.record(relay.thread, copy)
    journal.runtime.hint(relay.thread)
    await journal.record(MessageSent(delivery=delivery_id))


class _Part(NamedTuple):
    """The part of a delivery that is to be sent next."""

    post: Post
    files: Sequence[Attachment]
    """The post's files, whose content has yet to be loaded."""
    more: bool


def _next_part(
    adapter: ChatAdapter, thread: Thread, delivery: Delivery, content: Answer | Notice | Card
) -> _Part:
    """Return the next post. In a `Splitting` channel an answer has several: its texts, then its files."""
    ids, place, number = Ids(adapter), delivery.place, delivery.part
    shown = content if isinstance(content, Card) else None
    answer = content if isinstance(content, Answer) else None
    text = "" if isinstance(content, Card) else content.text
    buttons: dict[str, str] = {}
    if shown and not adapter.wants_details:
        text, buttons = spelled_out(shown), buttons_of(adapter, shown)
    files, more, is_last_text = answer.files if answer else (), False, True
    name = f"{thread.id} {delivery.id}"
    if isinstance(adapter, Splitting):
        name += f" {number}"
        if answer:
            texts = adapter.split(text)
            more, is_last_text = number + 1 < len(texts) + len(files), number + 1 == len(texts)
            text, files = (texts[number], ()) if number < len(texts) else ("", (files[number - len(texts)],))
    post = Post(
        key=digest(f"{name} {shown.state}" if shown and delivery.ref else name),
        retry=delivery.unsure,
        channel=ids.own_place(place.channel),
        thread=ids.own_place(place.thread),
        person=ids.own_person(place.only_for),
        text=text,
        markdown=answer is not None,
        buttons=buttons,
        replaces=ids.own_post(delivery.ref),
    )
    if not adapter.wants_details:
        return _Part(post, files, more)
    post = DetailedPost(
        **vars(post),
        card=shown,
        log=thread.id,
        seq=thread.seq,
        delivery=delivery.id,
        since=delivery.since.timestamp(),
        in_thread=place == thread.place,
        last_message=thread.audience.last_message,
        interim=not isinstance(content, Card) and content.interim,
        attempt=answer.attempt if answer and is_last_text and not answer.interim else "",
        by_staff=bool(answer and answer.by_staff),
        last_shown="open" if drawn_open(delivery) else "closed" if delivery.drawn else "",
        reminder=isinstance(content, Notice) and content.about is not None,
        subject=content.subject if isinstance(content, Notice) else "",
        quote=content.quote if isinstance(content, Notice) else None,
        follows=_card_above(ids, thread, delivery, content) if isinstance(content, Notice) else None,
    )
    return _Part(post, files, more)


def _card_above(ids: Ids, thread: Thread, delivery: Delivery, notice: Notice) -> SentCard | None:
    """Return the card that a reminder is about, or that began an exchange with an approver."""
    if not notice.about and delivery.place == thread.place:
        return None
    here = (each for each in thread.outbox.values() if each.place == delivery.place)
    first = next((each for each in here if notice.about in (None, each.content)), None)
    if first is None or not isinstance(first.content, tuple):
        return None
    return SentCard(card(thread, first.content), first.id, ids.own_post(first.ref))


def spelled_out(shown: Card) -> str:
    """Return a card as plain text, with nothing folded."""
    question = shown.request.question
    edits = [Field(f"{label}, before the edit", old) for label, old, _ in shown.changes]
    origin = shown.origin.format(shown.requester.label)
    said = [Field(origin.removesuffix(":"), shown.quote)] if shown.quote else []
    said += [Field(*message) for message in shown.conversation]
    lines = [
        shown.heading,
        shown.caption,
        *((question.text, question.context) if question else ()),
        *as_lines([*shown.fields, *edits]),
        shown.explanation,
        *shown.notes,
        "" if shown.quote else origin,
        *as_lines(said),
        " ".join(shown.quote_note.split()),
        shown.outcome
        or f"For {', '.join(shown.by)}, until {shown.expires_at:%d %b %H:%M} UTC. {shown.tally}".strip(),
    ]
    return "\n".join(filter(None, lines))
