"""What Slack adds to a hand-over: quotes under its card, and buttons for drafts and for handing over."""

from sayso.adapters.slack.api import NAME, Json
from sayso.adapters.slack.blocks import (
    Pointer,
    actions,
    button,
    line,
    quote,
    rich,
    shorten,
    small_print,
    text,
)
from sayso.adapters.slack.cards import DRAFT
from sayso.adapters.slack.markdown import escape, inert
from sayso.adapters.slack.modals import INPUT_CHARS
from sayso.adapters.slack.workspace import is_user
from sayso.channels.host import Host
from sayso.channels.protocol import DetailedPost, UnderCard
from sayso.core.delivery.outbox import Quote
from sayso.core.events import MessageReceived
from sayso.core.people import Person, Place
from sayso.store.catalogue import CardPointer

_QUOTE_CHARS = 2_900


async def is_handover(host: Host, card: CardPointer) -> bool:
    """Return whether a card is a hand-over's. Staff talk under that, and the bot answers only if asked."""
    request = (await host.view(card.thread)).request((card.request, card.revision))
    return request is not None and request.kind == "handover"


def quoted(passed_on: Quote) -> Json:
    """Return the fields of a message that passes on someone's words."""
    ping = [text(" "), {"type": "user", "user_id": passed_on.mention}] if is_user(passed_on.mention) else []
    words = shorten(passed_on.words, _QUOTE_CHARS)
    rest = (
        []
        if words == passed_on.words
        else [line(text("For the rest, press Show all on the card.", italic=True))]
    )
    return {
        "text": escape(inert(shorten(f"{passed_on.lead} {passed_on.words}", 300))),
        "blocks": [rich(line(text(passed_on.lead, bold=True), *ping), quote(text(words)), *rest)],
    }


def under_answer(post: DetailedPost) -> list[Json]:
    """Return the button that an answer gets, if any: to hand over, or at a desk to make a reply of it."""
    under = UnderCard.of(post.last_message)
    if post.may_hand_over:
        offered = button("Hand over", "hand_over", Pointer(thread=post.log, request="", revision=0).encoded())
    elif under and under.is_handover and len(post.text) <= INPUT_CHARS:
        pointer = Pointer(**dict(under.card))
        offered = button("Use in a reply", "reply", pointer.encoded(draft=post.attempt))
    else:
        return []
    unsent = [] if post.may_hand_over else [small_print("This has not been sent to the customer.")]
    return [*unsent, actions(offered)]


async def ask_for_draft(host: Host, pointer: Pointer, body: Json) -> None:
    """Ask the bot under the card, as if the person who pressed had typed it there."""
    container, pressed = body["container"], body["actions"][0]["action_ts"]
    card = CardPointer(thread=pointer.thread, request=pointer.request, revision=pointer.revision)
    message = MessageReceived(
        id=f"slack:{pressed}:{DRAFT}",
        author=Person(id=body["user"]["id"]),
        text="Draft a reply to them.",
        origin={"ts": pressed, **UnderCard(card, is_handover=True).as_origin()},
    )
    await host.receive(
        Place(adapter=NAME, channel=container["channel_id"], thread=container["message_ts"]).id, message
    )


async def draft_of(host: Host, pointer: Pointer) -> str:
    """Return the answer whose "Use in a reply" was pressed."""
    if not (pointer.draft and pointer.reply_to):
        return ""
    return (await host.view(pointer.reply_to.id)).answer(pointer.draft)
