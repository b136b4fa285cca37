"""What is posted instead of a card that Slack refuses to draw. Neither form lets anyone approve unseen."""

from sayso.adapters.slack import cards
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.kit import Pointer, button, label, shorten
from sayso.adapters.slack.markdown import escape
from sayso.core.approvals.cards import Card

_SECTION_CHARS = 2_900
_MOST_BYTES = 8_000
_MOST_SECTIONS = 40
_HARMLESS = ("reject", "revoke", "reply")
_ELSEWHERE = "Decide it in the app's Home tab, in the console, or with `sayso requests`."


def in_plain_text(card: Card) -> list[Json]:
    """Sections with the whole call. If that does not fit, none of it, and no button that says yes."""
    rows = [*cards.question_rows(card), *card.arguments]
    sections = [part for name, value in rows for part in _marked(f"{name}: {value}")]
    fits = len(sections) <= _MOST_SECTIONS and len("".join(sections).encode()) <= _MOST_BYTES
    if not fits:
        sections = [f"It is too long to show here. {'' if card.verdict else _ELSEWHERE}".strip()]
    asked = _marked(f"{cards.plain_name(card.requester)} asked: {shorten(card.quote, 600)}")
    state = card.outcome if card.verdict else card.tally
    texts = [_heading(card), *asked, *sections, shorten(card.explanation, 1200), shorten(state, 1200)]
    buttons = [
        *(drawn for drawn in cards.buttons(card) if fits or drawn["action_id"] in _HARMLESS),
        button("Show all", cards.SHOW_ALL, Pointer.to(card).encoded()),
    ]
    return [
        *({"type": "section", "text": label(words) | {"emoji": False}} for words in texts if words),
        {"type": "actions", "elements": buttons},
    ]


def without_blocks(card: Card) -> str:
    """It has no buttons, and none of the call's words: an edit cannot stop Slack from fetching a link."""
    if card.verdict:
        return cards.summary(card)
    where = escape(f"It is request {card.request.id}. {_ELSEWHERE}")
    return f"{cards.summary(card)}\nSlack refuses to draw this card. {where}"


def _heading(card: Card) -> str:
    action = card.request.action
    return shorten(f"{card.title}: {action.tool}" if action else card.title, 300)


def _marked(row: str) -> list[str]:
    """Each further line or section of a row starts with a bar, so that it cannot pass for another row."""
    whole = "\n| ".join(row.splitlines())
    starts = range(0, len(whole), _SECTION_CHARS)
    return [("| " if start else "") + whole[start : start + _SECTION_CHARS] for start in starts]
