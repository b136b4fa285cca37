"""Draw a card in Block Kit, and in two plainer forms for when Slack refuses to draw it.

No form of a card lets anyone approve what it does not show.
"""

from collections.abc import Mapping, Sequence

from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import Pointer, button, code, header, label, line, quote, rich, shorten, text
from sayso.adapters.slack.markdown import as_rich_text, escape
from sayso.adapters.slack.workspace import is_user
from sayso.core.addresses import is_email
from sayso.core.approvals.cards import Card
from sayso.core.people import Person

SHOW_ALL = "show_all"
_ICONS = {"": "⏳", "Approved": "✅", "Answered": "✅", "Confirmed as done": "✅", "Rejected": "⛔"}
_WRITE_MARKDOWN = ("The bot", "Staff")
_MOST_ARGUMENTS = 12
_ARGUMENT_BYTES = 4_000
_ONE_ARGUMENT_BYTES = 2_500
_MOST_MESSAGES = 4
_MOST_APPROVERS = 30
_SECTION_CHARS = 2_900
_MOST_BYTES = 8_000
_MOST_SECTIONS = 40
_HARMLESS = ("reject", "revoke", "reply")
_ELSEWHERE = "Decide it in the app's Home tab, in the console, or with `sayso requests`."


def summary(card: Card) -> str:
    """Return the text of the card's notification."""
    action = card.request.action
    return escape(f"{card.title}: {action.tool}" if action else card.title)


def blocks(card: Card, groups: Mapping[str, str]) -> list[Json]:
    """Return a card's blocks. `groups` has the id of each `@handle` that is known."""
    drawn: list[Json] = [header(f"{_ICONS.get(card.verdict, '▫️')} {card.title}")]
    question = card.request.question
    talk, all_talk = _talk(card)
    what, all_of_it = _what(card)
    if not (question and card.by == (card.requester.id,)):
        drawn += [{"type": "section", "text": _mrkdwn(f"{_name(card.requester)} asked:")}, *map(rich, talk)]
    drawn += what
    if card.explanation:
        drawn.append(rich(line(text(shorten(card.explanation, 1200)))))

    if card.verdict:
        drawn.append(rich(line(text(shorten(card.outcome, 1200), bold=True))))
    else:
        drawn += [rich(line(text(shorten(card.tally, 1000), bold=True)))] if card.tally else []
        at, verb = card.expires_at, "answer" if question else "decide"
        when = f"<!date^{int(at.timestamp())}^{{date_short}} {{time}}|{at:%d %b %H:%M} UTC>"
        drawn.append(
            {
                "type": "context",
                "elements": [_mrkdwn(f"{mention(card.by, groups)} may {verb} · expires {when}")],
            }
        )

    offered = buttons(card)
    if not (all_of_it and all_talk):
        offered.append(button("Show all", SHOW_ALL, Pointer.to(card).encoded()))
    return [*drawn, {"type": "actions", "elements": offered}] if offered else drawn


def buttons(card: Card) -> list[Json]:
    return [
        button(
            words,
            f"{decision}:{index}" if answer else decision,
            Pointer.to(card).encoded(text=answer),
            styled=card.request.kind != "doubt",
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


def _talk(card: Card) -> tuple[list[Json], bool]:
    """Return the last few messages, and whether that is all. Each needs a block, or Slack joins them."""
    shown = [(who, shorten(said, 500)) for who, said in card.conversation[-_MOST_MESSAGES:]]
    quotes = [
        quote(text(f"{shorten(who, 80)}: ", bold=True), *_spoken(who, said or "…")) for who, said in shown
    ]
    if card.relayed:
        return quotes, shown == list(card.conversation)
    return [quote(text(shorten(card.quote, 600) or "…")), *quotes], True


def _spoken(who: str, said: str) -> list[Json]:
    """Return a message as rich text. What others wrote is evidence, so its Markdown is not rendered."""
    return as_rich_text(said) if who in _WRITE_MARKDOWN else [text(said)]


def _what(card: Card) -> tuple[list[Json], bool]:
    """Return the blocks for the question or the action, and whether all of it fits."""
    question, action = card.request.question, card.request.action
    if question:
        asked, context = shorten(question.text, 2500), shorten(question.context, 2500)
        lines = [line(text(asked, bold=True)), *([line(text(context))] if context else [])]
        return [rich(*lines)], (asked, context) == (question.text, question.context)
    if action is None:
        return [], True
    about = [text(f"  {shorten(action.summary, 300)}")] if action.summary else []
    arguments, complete = _fitted(card.arguments)
    return [
        rich(line(text(action.tool, code=True), *about)),
        *([rich(*arguments)] if arguments else []),
    ], complete


def _fitted(arguments: list[tuple[str, str]]) -> tuple[list[Json], bool]:
    """Return the arguments, and whether they are whole. Equal shares keep one from hiding another."""
    shown = arguments[:_MOST_ARGUMENTS]
    elements: list[Json] = []
    complete = len(shown) == len(arguments)
    for name, value in shown:
        short = shorten(value, min(_ARGUMENT_BYTES // len(shown), _ONE_ARGUMENT_BYTES))
        complete = complete and short == value
        title = text(f"{shorten(name, 80)}: ", bold=True)
        # Boxed, so that a value with line breaks cannot pass for further arguments.
        elements += (
            [line(title), code(short)] if "\n" in short or len(short) > 80 else [line(title, text(short))]
        )
    if not complete:
        elements.append(line(text("This is not all of it: press Show all before you decide.", italic=True)))
    return elements, complete


def _mrkdwn(markup: str) -> Json:
    return {"type": "mrkdwn", "text": markup, "verbatim": True}


def _name(person: Person) -> str:
    return _with_standing(f"<@{person.id}>", person) if is_user(person.id) else escape(plain_name(person))


def _with_standing(name: str, person: Person) -> str:
    return name if person.is_member else f"{name} (an outsider)"


def plain_name(person: Person) -> str:
    """Return a person's name, or their address for a mail, since anyone can choose the name on that."""
    name = person.id if is_email(person.id) or not person.is_member else person.label
    return _with_standing(name[:200], person)


def in_plain_text(card: Card) -> list[Json]:
    """Return plain sections with the whole call. If it does not fit, offer no button that says yes."""
    rows = [*question_rows(card), *card.arguments]
    sections = [part for name, value in rows for part in _marked(f"{name}: {value}")]
    fits = len(sections) <= _MOST_SECTIONS and len("".join(sections).encode()) <= _MOST_BYTES
    if not fits:
        sections = [f"It is too long to show here. {'' if card.verdict else _ELSEWHERE}".strip()]
    asked = _marked(f"{plain_name(card.requester)} asked: {shorten(card.quote, 600)}")
    state = card.outcome if card.verdict else card.tally
    texts = [_heading(card), *asked, *sections, shorten(card.explanation, 1200), shorten(state, 1200)]
    offered = [
        *(drawn for drawn in buttons(card) if fits or drawn["action_id"] in _HARMLESS),
        button("Show all", SHOW_ALL, Pointer.to(card).encoded()),
    ]
    return [
        *({"type": "section", "text": label(words) | {"emoji": False}} for words in texts if words),
        {"type": "actions", "elements": offered},
    ]


def without_blocks(card: Card) -> str:
    """Return a card as bare text. It omits the call, since an edit cannot stop Slack fetching a link."""
    if card.verdict:
        return summary(card)
    where = escape(f"It is request {card.request.id}. {_ELSEWHERE}")
    return f"{summary(card)}\nSlack refuses to draw this card. {where}"


def _heading(card: Card) -> str:
    action = card.request.action
    return shorten(f"{card.title}: {action.tool}" if action else card.title, 300)


def _marked(row: str) -> list[str]:
    """Split a row into sections. Each further line starts with a bar, so none passes for another row."""
    whole = "\n| ".join(row.splitlines())
    starts = range(0, len(whole), _SECTION_CHARS)
    return [("| " if start else "") + whole[start : start + _SECTION_CHARS] for start in starts]
