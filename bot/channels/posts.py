"""Turn a delivery in a thread's outbox into the `Post` that a channel is given."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.channels.ids import Ids
from sayso.channels.inbox import buttons_of
from sayso.channels.protocol import ChatAdapter, DetailedPost, Post, SentCard, Splitting
from sayso.core.approvals.cards import Card, card, drawn_open
from sayso.core.context.messages import Attachment
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.text import digest
from sayso.core.thread import Thread


class Part(NamedTuple):
    """The part of a delivery that is to be sent next."""

    post: Post
    files: Sequence[Attachment]
    """The post's files, whose content has yet to be loaded."""
    more: bool


def next_part(
    adapter: ChatAdapter, thread: Thread, delivery: Delivery, content: Answer | Notice | Card
) -> Part:
    """Return the next post. In a `Splitting` channel an answer has several: its texts, then its files."""
    ids, place, number = Ids(adapter), delivery.place, delivery.part
    shown = content if isinstance(content, Card) else None
    answer = content if isinstance(content, Answer) else None
    text = _spelled_out(content) if isinstance(content, Card) else content.text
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
        buttons=buttons_of(adapter, shown) if shown else {},
        replaces=ids.own_post(delivery.ref),
    )
    if not adapter.wants_details:
        return Part(post, files, more)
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
        last_shown="open" if drawn_open(delivery) else "closed" if delivery.drawn else "",
        reminder=isinstance(content, Notice) and content.about is not None,
        follows=_card_above(ids, thread, delivery, content) if isinstance(content, Notice) else None,
    )
    return Part(post, files, more)


def _card_above(ids: Ids, thread: Thread, delivery: Delivery, notice: Notice) -> SentCard | None:
    """Return the card that a reminder is about, or that began an exchange with an approver."""
    if not notice.about and delivery.place == thread.place:
        return None
    here = (each for each in thread.outbox.values() if each.place == delivery.place)
    first = next((each for each in here if notice.about in (None, each.content)), None)
    if first is None or not isinstance(first.content, tuple):
        return None
    return SentCard(card(thread, first.content), first.id, ids.own_post(first.ref))


def _spelled_out(shown: Card) -> str:
    """Return a card as plain text. A value's further lines are indented, so none passes for an argument."""
    action, question = shown.request.action, shown.request.question
    rows = [(f"Asked by {shown.requester.label}", shown.quote), *shown.conversation, *shown.arguments]
    lines = [
        shown.title,
        *((question.text, question.context) if question else ()),
        f"{action.tool}  {action.summary}".strip() if action else "",
        *(f"{name}: " + "\n    ".join(value.splitlines()) for name, value in rows if value),
        shown.explanation,
        shown.outcome
        or f"For {', '.join(shown.by)}, until {shown.expires_at:%d %b %H:%M} UTC. {shown.tally}".strip(),
    ]
    return "\n".join(filter(None, lines))
