"""Read a reply to a card: a vote, a vote on some rows of a batch, or a wish to undo.

Each longer phrase is swapped for a plain "approve", and counts only if the mail would then be a plain yes. So
all are as strict as `votes` is about what else the mail may say.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from sayso.adapters.email import wording
from sayso.channels.votes import is_condition, is_hedged, read_decision, read_vote, without_notices
from sayso.core.approvals.cards import Card
from sayso.core.approvals.layout import walk
from sayso.core.approvals.requests import Decision, RequestKey
from sayso.core.text import digest, well_formed

_LONGEST = 10_000
_MOST_BOILERPLATE = 100
_RANGE = re.compile(r"#?([0-9]{1,4})(?:(?: ?[-\u2013] ?| to )#?([0-9]{1,4}))?", re.I)
_ROWS = rf"(?P<rows>(?:rows? )?{_RANGE.pattern}(?:(?:,? (?:and|&) | ?, ?| )(?:row )?{_RANGE.pattern})*)"
_ALL = r"(?:all(?: rows| of them)?|them all|everything)"
_END = r"(?=[.!]?$|[.,!]? (?:thank|please))"
_EXCEPT = r"(?:,? (?:except(?: for)?|but not|without)|(?<=all) but):?"
_APPROVE = re.compile(rf"\b(?:approved?|yes)(?: {_ALL})?(?:{_EXCEPT} {_ROWS})?{_END}", re.I | re.M)
_REJECT_ALL = re.compile(rf"\b(reject(?:ed)?) {_ALL}(?=$|[.,:!])", re.I | re.M)
_UNDO = re.compile(
    rf"\b(?:please )?undo(?: it| this| that| (?P<all>{_ALL})| {_ROWS})?(?: now)?{_END}", re.I | re.M
)
_OPENS_WITH_UNDO = re.compile(
    r"^[^\w\n]*(?:(?:hi|hello|please|kindly|can you|could you)\W{1,3}){0,3}undo\b", re.I | re.M
)
_SINGLES_OUT = re.compile(
    r"#\d|\b(?:rows?|lines?|items?) ?\d|\b(?:skip\w*|omit\w*|drop|remove|leave|minus|apart|aside)\b", re.I
)
_ONLY_NUMBERS = re.compile(r"(?:\W|\d|and\b|to\b)+", re.I)
_LETTER = re.compile(r"[^\W\d]")
_VERDICTS = {f" {word} " for word in ("yes", "no", "approve", "approved", "reject", "rejected")}
_TAG = re.compile(r"\[[^\[\]]*\]|\b(?!RE:|FWD?:)[A-Z]{3,}\b")
_END_OF_REPLY = re.compile(r"\s+".join(map(re.escape, wording.END_OF_REPLY.split())))


class Reading(NamedTuple):
    request: RequestKey
    decision: Decision
    text: str = ""
    """The answer or the reason. For an undo, the words that could not be read, so that it must not count."""
    left_out: tuple[str, ...] = ()


def speaks_of_undo(text: str) -> bool:
    return bool(_OPENS_WITH_UNDO.search(_tidy(text)))


def pressed(subject: str, card: Card) -> str:
    """Return the words of the button that wrote a subject, or "". A gateway may have added tags to it."""
    for prepared, words in wording.prepared_subjects(card).items():
        pattern = r"\W*".join(map(re.escape, re.findall(r"\w+", prepared)))
        before, *after = re.split(pattern, subject, maxsplit=1)
        added = " ".join([before, *after])
        if after and not is_hedged(added) and not re.search(r"\w", _TAG.sub("", added)):
            return words
    return ""


def split_prepared(text: str, words: str) -> tuple[str, list[str]]:
    """Split the mail of a button that wrote `words` into what is read and the lines put around it."""
    upper, *lower = (part.splitlines() for part in _END_OF_REPLY.split(text, maxsplit=1))
    start = next((at for at, line in enumerate(upper) if _words(line).startswith(_words(words))), None)
    if start is None or not lower:  # It has been rewritten, so all of it is read.
        return "\n".join([*([words] if start is None else []), _END_OF_REPLY.sub("", text)]), []
    above, below = ([line.strip() for line in part if line.strip()] for part in (upper[:start], lower[0]))
    typed = [line for line in above[-1:] + below[:1] if is_condition(line)]
    return "\n".join(upper[start:] + typed), [] if typed else above + below


def fingerprints(boilerplate: Sequence[str]) -> list[str]:
    """Return what to remember of the lines that were put around a prepared reply."""
    lines = (line[:_LONGEST] for line in boilerplate[:_MOST_BOILERPLATE] if _LETTER.search(line))
    return [
        _fingerprint(line)
        for line in lines
        if read_vote(line).decision == "unclear" and not is_condition(line)
    ]


def without_boilerplate(text: str, known: Collection[str]) -> str:
    """Blank out the lines whose `fingerprints` are known."""
    lines = _END_OF_REPLY.sub("", text).split("\n")
    return "\n".join("" if known and _fingerprint(line) in known else line for line in lines)


def _fingerprint(line: str) -> str:
    return digest(well_formed(" ".join(line.split())))[:16]


def read(text: str, card: Card, *, body: str, sender_name: str) -> list[Reading]:
    """Return what a reply says of a card. `text` is what is new in the mail, and `body` is all of it."""
    key, action = card.request.key, card.request.action
    is_plain = len(text) <= _LONGEST and not (card.rows and _has_notes_inside(text, body))
    if card.verdict and action and speaks_of_undo(text):
        rows = _to_undo(_tidy(text), card, sender_name) if is_plain else []
        return [Reading(row.request.key, "undo") for row in rows] or [Reading(key, "undo", text)]
    if not card.rows:
        return [Reading(key, *read_decision(text, card.request, sender_name=sender_name))]
    vote = _vote_on_batch(_tidy(text), card, sender_name) if is_plain else None
    return [vote or Reading(key, "unclear", text)]


def _vote_on_batch(text: str, card: Card, sender_name: str) -> Reading | None:
    left_out: Sequence[Card] = ()
    if phrase := _APPROVE.search(text):
        text = _as_a_yes(phrase)
        if phrase["rows"] and not (left_out := _numbered(phrase["rows"], card)):
            return None
    decision, reason = read_decision(_REJECT_ALL.sub(r"\1", text), card.request, sender_name=sender_name)
    if decision == "unclear" or _points_at_rows(text, card):
        return None
    if decision == "reject" and (left_out or re.match(r"all\b", reason, re.I)):  # As in "reject all but 3".
        return None
    return Reading(card.request.key, decision, reason, tuple(row.request.id for row in left_out))


def _to_undo(text: str, card: Card, sender_name: str) -> Sequence[Card]:
    """Return the cards or rows whose undo a reply plainly asks for."""
    if not (phrase := _UNDO.search(text)):
        return ()
    if read_vote(rest := _as_a_yes(phrase), sender_name=sender_name).decision != "approve":
        return ()
    if not card.rows:
        return () if phrase["rows"] else [card]
    if _points_at_rows(rest, card):
        return ()
    if phrase["all"]:  # If none can be undone, the first says why.
        return [row for row in card.rows if row.may_undo] or card.rows[:1]
    rows = _numbered(phrase["rows"] or "", card)
    # Each refusal is a mail, so one stands for the rest.
    return [row for row in rows if row.may_undo] + [row for row in rows if not row.may_undo][:1]


def _as_a_yes(phrase: re.Match[str]) -> str:
    return f"{phrase.string[: phrase.start()]}approve{phrase.string[phrase.end() :]}"


def _numbered(words: str, card: Card) -> list[Card]:
    """Return the rows that a list such as "3, 7-9" names, or none if any of it is not on the card."""
    spans = [(int(first), int(last or first)) for first, last in _RANGE.findall(words)]
    if not all(1 <= first <= last <= len(card.rows) for first, last in spans):
        return []
    return [row for n, row in enumerate(card.rows, 1) if any(first <= n <= last for first, last in spans)]


def _points_at_rows(text: str, card: Card) -> bool:
    """Whether a reply may single out a row, by its number or a value, in what would pass for a signature."""
    lines = without_notices(text.splitlines())
    for line in filter(_ONLY_NUMBERS.fullmatch, lines):
        if (numbers := re.findall(r"\d+", line)) and all(
            len(n) < 5 and int(n) <= len(card.rows) for n in numbers
        ):
            return True
    values = [{field.text for _, field in walk(row.fields)} for row in card.rows]
    own = {_words(value) for value in set.union(*values) - set.intersection(*values)} - _VERDICTS
    said = _words(rest := "\n".join(lines))
    return bool(_SINGLES_OUT.search(rest)) or any(value in said for value in own if _LETTER.search(value))


def _has_notes_inside(text: str, body: str) -> bool:
    """Whether anything was typed into the quoted mail, and not only above or below it."""
    written, whole = ([line.strip() for line in each.split("\n") if line.strip()] for each in (text, body))
    above = sum(takewhile(bool, map(str.__eq__, written, whole)))
    return written[above:] != whole[len(whole) - len(written) + above :]


def _tidy(text: str) -> str:
    lines = unicodedata.normalize("NFKC", text[:_LONGEST]).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines)


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
