"""The wording of the texts that we send. Each is plain, and has a limit in segments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from sayso.adapters.sms import segments
from sayso.adapters.sms.replies import keyword
from sayso.core.approvals.cards import Card
from sayso.core.approvals.layout import Field, as_lines
from sayso.core.approvals.requests import Question
from sayso.core.text import listed

ANSWER_SEGMENTS, REQUEST_SEGMENTS, NOTE_SEGMENTS = 6, 10, 3
_MARKDOWN_CHARS = 20_000
_SUBJECT_CHARS = 60
_MOST_LISTED = 3
_PLAINER = str.maketrans(
    dict.fromkeys("\u2018\u2019`", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2013\u2014\u2212\u2022\u00b7", "-")
    | dict.fromkeys("\t\u00a0\u2009\u202f", " ")
    | {"\u2026": "..."}
)


def cheaper(text: str) -> str:
    """Replace typographic marks, if they alone would put a text in UCS-2 and so double its cost."""
    plainer = text.translate(_PLAINER)
    return plainer if segments.is_gsm(plainer) else text


def answer(text: str, *, markdown: bool, files: Sequence[str] = ()) -> str:
    text = plain(text[:_MARKDOWN_CHARS]) if markdown else text
    unsent = f"\n(I cannot send files by text: {_short(', '.join(files))})" if files else ""
    cut = "... (Cut short. Ask me for the rest.)"
    return segments.fit(cheaper(text), ANSWER_SEGMENTS, cut=cut, end=unsent).strip()


def note(text: str) -> str:
    return segments.fit(cheaper(text), NOTE_SEGMENTS)


def question(asked: Question) -> str:
    """Return a question for the person whose conversation it is. It leads, since the end may be cut."""
    # Texted by itself, a choice such as "Cancel" would opt them out.
    choices = (f'{each} (reply "I choose {each}")' if keyword(each) else each for each in asked.choices)
    return _lines(asked.text, *(f"- {choice}" for choice in choices), asked.context)


def request(card: Card, code: str, *, elsewhere: str) -> str:
    """Return the text that asks an approver. What matters most comes first, since the end may be cut."""
    asked, requester = card.request.question, card.requester
    name = _short(requester.label) + " (an outsider)" * (not (requester.is_member or requester.is_trigger))
    edits = (Field(f"{label}, before the edit", old) for label, old, _ in card.changes)
    # A value is shown exactly. Only the mark that begins the line of its origin is ours to replace.
    fields = (
        re.sub(r"^( +)←", r"\1<-", re.sub(r"^( +)⚠️", r"\1WARNING:", line))
        for line in as_lines([*card.fields, *edits])
    )
    action = card.request.action
    tool = f" ({action.tool})" if action and action.title and card.request.call else ""
    essential = _lines(
        cheaper(card.headline + tool),
        "WARNING: a value comes only from untrusted text." if card.has_warning else "",
        question(asked) if asked else "",
        *fields,
        cheaper(_lines(card.explanation.partition(" Please check, then choose.")[0], *card.notes)),
    )
    needs = f"It needs {card.request.policy.quorum} approvals. " * (card.request.policy.quorum > 1)
    end = f"\n{needs}{how(card, code)} Open until {card.expires_at:%d %b %H:%M} UTC."
    said = card.conversation[-1][1] if card.relayed and card.conversation else card.quote
    origin = cheaper(f"\nFrom {name}")
    quoted = essential + origin + cheaper(f': "{_short(said, 2 * _SUBJECT_CHARS)}"') + end
    if said and segments.count(quoted) <= REQUEST_SEGMENTS:  # Their words must not crowd out a value.
        return quoted
    cut = f"...\nCUT SHORT. Before you decide, see all of it {elsewhere}"
    return segments.fit(essential, REQUEST_SEGMENTS, cut=cut, end=f"{origin}.{end}")


def how(card: Card, code: str) -> str:
    if card.request.question:
        return f"Reply {code} and then your answer."
    if card.request.kind == "doubt":
        return f"Reply {listed([f'{each.label.upper()} {code}' for each in card.request.choices], 'or')}."
    rows = " That decides every row." if card.rows else ""
    return f"Reply YES {code}, or NO {code} and a reason.{rows}"


def reminder(card: Card, code: str) -> str:
    return note(f"Still waiting: {_name(card)}. {how(card, code)}")


def outcome(card: Card) -> str:
    return note(f"{_name(card)}: {card.outcome}")


def unclear(card: Card, code: str) -> str:
    if card.verdict:
        return outcome(card)
    return note(f"I could not read that as a decision, so nothing has changed. {how(card, code)}")


def waiting(problem: str, cards: Mapping[str, Card]) -> str:
    """Say why a reply decided nothing, and what waits. Only the number's real owner is sent the codes."""
    lines = [f"{_name(card)}: {how(card, code)}" for code, card in cards.items()]
    more = f"And {len(lines) - _MOST_LISTED} more." if len(lines) > _MOST_LISTED else ""
    rest = _lines(*lines[:_MOST_LISTED], more) or "No request is waiting for you."
    return note(_lines(f"{problem}, so nothing has changed.", rest))


def locked(span: str) -> str:
    return (
        f"Too many wrong codes came from this number, so no vote from it counts for up to {span}. "
        "Ask another approver, or try again later."
    )


def _name(card: Card) -> str:
    return _short(card.as_asked().subject or card.asking)


def _short(text: str, chars: int = _SUBJECT_CHARS) -> str:
    line = " ".join(text.split())
    return line if len(line) <= chars else f"{line[: chars - 3]}..."


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def plain(markdown: str) -> str:
    """Return Markdown as plain text. Lists keep their marks, and a link its address."""
    return "\n\n".join(_blocks(SyntaxTreeNode(_parser().parse(markdown))))


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table")


def _blocks(parent: SyntaxTreeNode) -> Iterator[str]:
    for node in parent.children:
        match node.type:
            case "inline":
                yield _inline(node)
            case "fence" | "code_block":
                yield node.content.rstrip("\n")
            case "bullet_list" | "ordered_list":
                items = enumerate(node.children, int(node.attrs.get("start", 1)))
                mark = "- " if node.type == "bullet_list" else "{}. "
                yield "\n".join(
                    mark.format(n) + "\n".join(_blocks(item)).replace("\n", "\n  ") for n, item in items
                )
            case "table":
                yield "\n".join("; ".join(_blocks(row)) for row in node.walk() if row.type == "tr")
            case _:
                yield from _blocks(node)


def _inline(node: SyntaxTreeNode) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    text = "".join(map(_inline, node.children)) if node.children else node.content
    if node.markup.startswith("*") and _touches_a_word(node):  # 2*3*4 is not 234.
        return node.markup + text + node.markup
    address = str(node.attrs.get("href") or node.attrs.get("src") or "").removeprefix("mailto:")
    return f"{text} ({address})".strip() if address and address != text else text


def _touches_a_word(node: SyntaxTreeNode) -> bool:
    before, after = (each.content if each else "" for each in (node.previous_sibling, node.next_sibling))
    return bool(re.search("[A-Za-z0-9]", before[-1:] + after[:1]))
