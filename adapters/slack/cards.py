"""Draw a card in Block Kit, and in two plainer forms for when Slack refuses to draw it.

No form of a card lets anyone approve what it does not show.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from sayso.adapters.slack import fields
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import (
    Pointer,
    actions,
    button,
    header,
    line,
    paragraph,
    quote,
    rich,
    shorten,
    small_print,
    text,
    verbatim,
)
from sayso.adapters.slack.markdown import as_rich_text, escape, inert
from sayso.adapters.slack.workspace import is_user
from sayso.core.addresses import is_email
from sayso.core.approvals.cards import Card, titled
from sayso.core.approvals.layout import origin_line
from sayso.core.approvals.outcomes import Tone
from sayso.core.people import Person
from sayso.core.provenance.origins import Origin
from sayso.core.record import replace

SHOW_ALL = "show_all"
LEAVE_OUT = "leave_out"
DRAFT = "draft"
_ICONS: dict[Tone, str] = {
    "waiting": "⏳",
    "under_way": "▶️",
    "good": "✅",
    "refused": "⛔",
    "warning": "⚠️",
    "neutral": "▫️",
}
_WRITE_MARKDOWN = ("The bot", "Staff")
_MOST_MESSAGES = 4
_MOST_NOTES = 4
_MOST_APPROVERS = 30
_SECTION_CHARS = 2_900
_MOST_BYTES = 8_000
_MOST_SECTIONS = 40
_HARMLESS = ("reject", "revoke", "reply", "hand_over")
_ELSEWHERE = "Decide it in the app's Home tab, in the console, or with `sayso requests`."


def summary(card: Card) -> str:
    """Return the text of the card's notification."""
    return escape(inert(shorten(card.headline, 300)))


def blocks(card: Card, groups: Mapping[str, str], *, on_home: bool = False) -> list[Json]:
    """Return a card's blocks: what would happen, why it needs a person, who asked, and who may decide.

    `groups` has the id of each `@handle` that is known.
    """
    what, all_of_it = _what(card)
    who, all_talk = _who(card)
    notes, all_notes = _notes(card)
    drawn = [header(f"{_ICONS[card.tone]} {card.heading}")]
    drawn += [small_print(shorten(card.caption, 300))] if card.caption else []
    why = [*_sentence(card.explanation), *_sentence("\n".join(notes))]
    # Once a batch is decided, the rows that stand out matter more than its table.
    drawn += [*_outcome(card), *([*why, *what] if card.rows and card.verdict else [*what, *why]), *who]
    if not card.verdict:
        at, verb = card.expires_at, "answer" if card.request.question else "decide"
        verb = "reply" if card.request.kind == "handover" else verb
        until = f"{mention(card.by, groups)} may {verb} · expires {_date(at)}"
        drawn += [*_sentence(card.tally, bold=True), {"type": "context", "elements": [_mrkdwn(until)]}]
    if card.request.kind == "handover" and not (card.verdict or on_home):
        drawn.append(
            small_print("Their messages and drafts appear in this card's thread. Talk freely there.")
        )
    offered = buttons(card)
    if card.rows and not card.verdict:
        offered.insert(1, button("Leave some out", LEAVE_OUT, Pointer.to(card).encoded()))
    if card.request.kind == "handover" and not (card.verdict or on_home):
        offered.insert(2, button("Draft a reply", DRAFT, Pointer.to(card).encoded()))
    if not (all_of_it and all_talk and all_notes):
        offered.append(button("Show all", SHOW_ALL, Pointer.to(card).encoded()))
    return [*drawn, actions(*offered)] if offered else drawn


def buttons(card: Card) -> list[Json]:
    return [
        button(
            words,
            f"{decision}:{index}" if answer else decision,
            Pointer.to(card).encoded(text=answer),
            styled=card.request.kind != "doubt" and not card.holder,
        )
        for index, (decision, words, answer) in enumerate(card.buttons)
    ]


def question_rows(card: Card) -> list[tuple[str, str]]:
    question = card.request.question
    return [("Question", question.text), ("Context", question.context)] if question else []


def mention(approvers: Sequence[str], groups: Mapping[str, str]) -> str:
    def one(entry: str) -> str:
        if entry in groups:
            return f"<!subteam^{groups[entry]}|{escape(entry)}>"
        return f"<@{entry}>" if is_user(entry) else escape(entry)

    more = len(approvers) - _MOST_APPROVERS
    return ", ".join(map(one, approvers[:_MOST_APPROVERS])) + (f" and {more} more" if more > 0 else "")


def row_buttons(row: Card) -> list[Json]:
    """Return what can be done to one row of a batch alone."""
    return [each for each in buttons(row) if each["action_id"] in ("edit", "undo")]


def _notes(card: Card) -> tuple[list[str], bool]:
    """Return the first few notes, and whether Show all would add nothing to them."""
    notes = card.notes
    shown = [shorten(note, 300) for note in notes[:_MOST_NOTES]]
    if notes[_MOST_NOTES:]:
        shown.append(f"… and {len(notes) - _MOST_NOTES} more.")
    if verbs := sorted({each["action_id"] for row in card.rows for each in row_buttons(row)}):
        shown.append(f"To {' or '.join(verbs)} one row, press Show all.")
    return shown, shown == notes


def _sentence(words: str, **style: bool) -> list[Json]:
    return [paragraph(shorten(words, 1600), **style)] if words else []


def _outcome(card: Card) -> list[Json]:
    """Return what became of it. A time has its own block, where Slack shows it in the reader's zone."""
    drawn = _sentence(replace(card, undo_due=None).outcome, bold=True)
    if card.undo_due:
        drawn.append({"type": "section", "text": _mrkdwn(f"⏱️ It will be undone on {_date(card.undo_due)}.")})
    return drawn


def _date(at: datetime) -> str:
    return f"<!date^{int(at.timestamp())}^{{date_short}} {{time}}|{at:%d %b %H:%M} UTC>"


def _who(card: Card) -> tuple[list[Json], bool]:
    """Return who asked with the last few messages, and whether that is all that they said."""
    if card.request.question and card.by == (card.requester.id,):
        return [], True
    whole = [*([] if card.relayed or not card.quote else [("", card.quote)]), *card.conversation]
    shown = [(who, shorten(said, 400)) for who, said in whole[-_MOST_MESSAGES:]]
    note = shorten(card.quote_note, 400)
    drawn = [{"type": "section", "text": _mrkdwn(card.origin.format(_name(card.requester)))}]
    for who, said in shown:  # Each needs a block, or Slack joins them.
        name = [text(f"{shorten(who, 80)}: ", bold=True)] if who else []
        drawn.append(rich(quote(*name, *_spoken(who, said or "(no text)"))))
        drawn += _sentence(f"⚠️ {note}", italic=True) if note and not who else []
    return drawn, shown == whole and note == card.quote_note


def _spoken(who: str, said: str) -> list[Json]:
    """Return a message as rich text. What others wrote is evidence, so its Markdown is not rendered."""
    return as_rich_text(said) if who in _WRITE_MARKDOWN else [text(said)]


def _what(card: Card) -> tuple[list[Json], bool]:
    """Return the blocks for the question or the action, and whether all of it fits."""
    if question := card.request.question:
        asked, context = shorten(question.text, 2500), shorten(question.context, 2500)
        lines = [line(text(asked, bold=True)), *([line(text(context))] if context else [])]
        return [rich(*lines)], (asked, context) == (question.text, question.context)
    arguments, all_arguments = fields.folded(card.fields)
    changes, all_changes = fields.folded_changes(card.changes)
    drawn = [rich(*elements) for elements in (arguments, changes) if elements]
    if not (all_arguments or card.verdict):
        drawn += _sentence("This is not all of it: press Show all before you decide.", italic=True)
    return drawn, all_arguments and all_changes


def _mrkdwn(markup: str) -> Json:
    return {"type": "mrkdwn", "text": markup, "verbatim": True}


def _name(person: Person) -> str:
    return _with_standing(f"<@{person.id}>", person) if is_user(person.id) else escape(plain_name(person))


def _with_standing(name: str, person: Person) -> str:
    return name if person.is_member else f"{name} (an outsider)"


def plain_name(person: Person) -> str:
    """Return a person's name, or their address for a mail, since anyone can choose the name on that."""
    if person.is_trigger:
        return person.label[:200]
    name = person.id if is_email(person.id) or not person.is_member else person.label
    return _with_standing(name[:200], person)


def in_plain_text(card: Card) -> list[Json]:
    """Return plain sections with the whole call. If it does not fit, offer no button that says yes."""
    rows, origins = [*question_rows(card), *card.arguments], card.origins
    sections = [part for name, value in rows for part in _marked(f"{name}: {value}", origins.get(name))]
    fits = len(sections) <= _MOST_SECTIONS and len("".join(sections).encode()) <= _MOST_BYTES
    if not fits:
        sections = [f"It is too long to show here. {'' if card.verdict else _ELSEWHERE}".strip()]
    said = shorten(f"{card.quote}\n{card.quote_note}".strip(), 900)
    asked = _marked(f"{card.origin.format(plain_name(card.requester))} {said}".strip())
    state = card.outcome if card.verdict else card.tally
    texts = [
        _heading(card),
        *sections,
        shorten(" ".join([card.explanation, *card.notes]).strip(), 1200),
        *asked,
        shorten(state, 1200),
    ]
    offered = [
        *(drawn for drawn in buttons(card) if fits or drawn["action_id"] in _HARMLESS),
        button("Show all", SHOW_ALL, Pointer.to(card).encoded()),
    ]
    return [
        *({"type": "section", "text": verbatim(words)} for words in texts if words),
        actions(*offered),
    ]


def without_blocks(card: Card) -> str:
    """Return a card as bare text. It omits the call, since an edit cannot stop Slack fetching a link."""
    named = escape(inert(_heading(card)))
    if card.verdict:
        return named
    where = escape(f"It is request {card.request.id}. {_ELSEWHERE}")
    return f"{named}\nSlack refuses to draw this card. {where}"


def _heading(card: Card) -> str:
    action = card.request.action
    return shorten(titled(card.title, action.tool if action else ""), 300)


def _marked(row: str, origin: Origin | None = None) -> list[str]:
    """Split a row into sections. Each further line starts with a bar, so none passes for another row."""
    whole = "\n| ".join(row.splitlines()) + (f"\n{origin_line(origin)}" if origin else "")
    starts = range(0, len(whole), _SECTION_CHARS)
    return [("| " if start else "") + whole[start : start + _SECTION_CHARS] for start in starts]
