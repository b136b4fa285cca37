"""Find what a person newly wrote in a reply, without the history that their mail client added.

Losing new text is worse than keeping history, so whatever is doubtful stays. History is recognised in two
ways: by a *marker* above it, which is an attribution ("On Monday, Sam wrote:") or a block of headers, and by
comparing it with the text that we sent.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, takewhile
from operator import eq
from typing import Literal

from sayso.adapters.email.parsing import languages

MAX_TEXT = 100_000
_MAX_LINES = 10_000
_CUT = "\n[The rest was cut: it is too long.]"
_PREFIX = re.compile(r"(?:\[[^\]]{0,40}\]:? ?)*(\w+)(?:\[\d+\]|\(\d+\))? ?[:\uff1a]")
_MAX_LINE = 400  # no marker is longer, and the bound keeps every search here linear in the mail
_MAX_BLOCK = 30
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff*]")
_ADDRESS = re.compile(r"(?<![\w.+'=-])[\w.+'=-]+@[\w-]+(?:\.[\w-]+)+")
_BRACKETED = re.compile(r"[<\[(] ?(?:mailto:)?[^\s<>@\[(]+@[^\s<>]+ ?[>\])]")
_TIME = re.compile(r"(?<![\d.])\d{1,2}[:.h]\d\d(?::\d\d)?(?!\.?\d)(?: ?[ap]\.?m\b\.?)?", re.I)
_DATE = re.compile(r"(?<!\d)(?:\d{1,4}[./-]\d{1,2}[./-]\d{2,4}|(?:19|20|25)\d\d)(?!\d)")
_WORD = re.compile(r"[^\W\d_]+")
_PRONOUN = re.compile(r"\b(?:I|we|you|he|she|they|my|our|your)\b")
_FIELD = re.compile(r"([^\W\d_][^\d:\uff1a<>@,!?]{0,24}?) ?[:\uff1a](?!//) ?(.*)")
_RULE = re.compile(r"[-_=\u2014\u2500]{4,}")
_TITLE = re.compile(r"[-_=\u2014]{2,} ?([^-_=\u2014].{0,60}?) ?[-_=\u2014]{2,}")
_COLONS = (":", "\uff1a")
_DECORATION = re.compile(r"(?:https?://|mailto:)[^\s<>]*|^[ >]{0,20}\d{1,3}[.)]\s|^```\w*|[\W_]", re.M)
_DISTINCTIVE = 16  # fewer letters than this could be anyone's
_OPENING = 60
_MAX_SKIP = 1000
_MAX_TEXTS = 20
_MAX_SEARCHED = 100_000

Relation = Literal["first", "reply", "forward"]


@dataclass(frozen=True)
class _Marker:
    """The lines from `start` up to `end` that introduce history. That has `>` marks if it is `quoted`."""

    start: int
    end: int
    quoted: bool


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(0, limit - len(_CUT))] + _CUT


def relation_of(subject: str, *, has_parent: bool) -> Relation:
    """Say whether a mail is a reply or a forward. The subject decides, as forwards have In-Reply-To too."""
    prefix = match[1] if (match := _PREFIX.match(subject)) else ""
    if languages.FORWARD_PREFIX.fullmatch(prefix):
        return "forward"
    if prefix.lower() == languages.AMBIGUOUS_PREFIX:
        return "first"
    return "reply" if has_parent or languages.REPLY_PREFIX.fullmatch(prefix) else "first"


def new_text(body: str, relation: Relation = "reply", sent: Sequence[str] = ()) -> str:
    """Strip the quoted history from a mail's body.

    `sent` is the text of our earlier mails in the thread, oldest first. If there is any, even a mail that
    looks like a first one is read as a reply.
    """
    if relation == "forward" or (relation == "first" and not sent):
        return cut(body.strip(), MAX_TEXT)
    lines = body.split("\n", _MAX_LINES)
    if len(lines) > _MAX_LINES:
        lines[-1] = _CUT.strip()
    kept = (lines[at].rstrip() for at in _Reply(lines, sent).new_lines())
    return cut(re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip(), MAX_TEXT)


class _Reply:
    """Sorts the lines of one reply into new text and history."""

    def __init__(self, lines: list[str], sent: Sequence[str]) -> None:
        # A space before ">" is how clients show that the person typed it.
        self._lines = [
            _plain(line) if _is_quoted(line) or not _is_quoted(_plain(line)) else "." for line in lines
        ]
        self._sent_text = _SentText(lines, sent)
        self._knows_sent = bool(sent)
        self._markers = _find_markers(self._lines)

    def new_lines(self) -> Iterator[int]:
        at, in_history = 0, False
        markers = self._with_unmarked_copy()
        ends = [marker.start for marker in markers[1:]] + [len(self._lines)]
        for marker, end in zip(markers, ends, strict=False):
            if self._is_forward(marker):
                yield from self._outside_quotes(at, marker.start, in_history)
                yield from range(marker.start, len(self._lines))
                return
            inserted = None if marker.quoted else self._sent_text.insertions(marker.end, end)
            if not marker.quoted and inserted is None and self._is_pasted(marker):
                continue
            yield from self._outside_quotes(at, marker.start, in_history)
            if not marker.quoted:
                yield from (index for index in inserted or () if not _is_quoted(self._lines[index]))
                return
            at, in_history = marker.end, True
        yield from self._outside_quotes(at, len(self._lines), in_history)

    def _with_unmarked_copy(self) -> list[_Marker]:
        copy = self._sent_text.first_copy()
        if copy is None or _is_quoted(self._lines[copy]) or any(m.start <= copy for m in self._markers):
            return self._markers
        end = self._markers[0].start if self._markers else len(self._lines)
        is_copy = self._sent_text.insertions(copy, end) is not None
        return [_Marker(copy, copy, quoted=False), *self._markers] if is_copy else self._markers

    def _line_above(self, marker: _Marker) -> str:
        return next(filter(None, reversed(self._lines[max(0, marker.start - 4) : marker.start])), "")

    def _is_forward(self, marker: _Marker) -> bool:
        return _announces_forward(self._lines[marker.start]) or _announces_forward(self._line_above(marker))

    def _is_pasted(self, marker: _Marker) -> bool:
        """Whether the person introduces the marked text themselves, as in "This is the mail that I got:"."""
        above = self._line_above(marker)
        return above.endswith(":") and len(above.split()) >= 3 and not _is_quoted(above)

    def _outside_quotes(self, start: int, end: int, in_history: bool) -> Iterator[int]:
        last_written = max((at for at in range(start, end) if self._is_written(at)), default=-1)
        history_follows = end < len(self._lines)
        for quoted, group in groupby(range(start, end), lambda at: _is_quoted(self._lines[at])):
            run = list(group)
            if not quoted:
                yield from () if self._is_wrapped_quote(run) else run
            elif in_history or self._opens_with_marker(run):
                in_history = not self._opens_with_forward(run)
                yield from () if in_history else run
            elif self._is_own_quote(run, is_last=run[-1] > last_written, history_follows=history_follows):
                yield from run

    def _is_written(self, at: int) -> bool:
        return bool(self._lines[at]) and not _is_quoted(self._lines[at])

    def _is_own_quote(self, run: list[int], *, is_last: bool, history_follows: bool) -> bool:
        """Whether `>` lines that no client introduced are the person's own: a command, or another's words."""
        if self._sent_text.are_ours(run[0], run[-1] + 1):
            return False
        return history_follows or (self._knows_sent and not is_last)

    def _opens_with_marker(self, run: list[int]) -> bool:
        """Whether the marker is inside the quote, where Apple Mail and Hotmail put it."""
        return bool(_find_markers([self._lines[at].lstrip("> ") for at in run[:8]]))

    def _opens_with_forward(self, run: list[int]) -> bool:
        above = self._lines[max(0, run[0] - 2) : run[0]]
        return any(_announces_forward(line.lstrip("> ")) for line in [*above, self._lines[run[0]]])

    def _is_wrapped_quote(self, run: list[int]) -> bool:
        """Whether a line with no `>` is the end of a quoted line that a server has wrapped."""
        at = run[0]
        follows_long_line = at > 0 and len(self._lines[at - 1]) >= 60
        return len(run) == 1 and follows_long_line and self._sent_text.continues(at)


def _is_quoted(line: str) -> bool:
    # ">:" is the wrapped end of an address; ">From" is a mail server's escape.
    return line.startswith(">") and not line.startswith((">:", ">From "))


def _plain(line: str) -> str:
    """Remove the emphasis and direction marks that clients add to a line."""
    return " ".join(_INVISIBLE.sub("", line[: _MAX_LINE + 1]).split())


def _announces_forward(line: str) -> bool:
    announces = len(line) < 70 and (_TITLE.fullmatch(line) or line.endswith(_COLONS))
    return bool(announces and languages.FORWARDED.search(line))


def _find_markers(lines: Sequence[str]) -> list[_Marker]:
    """Return every marker outside `>` quotes, from the top. The lines must have been through `_plain`."""
    markers: list[_Marker] = []
    at = 0
    while at < len(lines):
        floor = markers[-1].end if markers else 0
        span = None
        if lines[at] and not _is_quoted(lines[at]):
            span = (
                _header_block(lines, at, floor)
                or _original_title(lines, at)
                or _attribution(lines, at, floor)
            )
        if span:
            markers.append(_Marker(*span, quoted=_quote_follows(lines, span[1])))
        at = span[1] if span else at + 1
    # A bare "Sam wrote:" with other history below it is the person's own way to bring in a quote.
    return [marker for marker in markers[:-1] if not _is_bare(lines, marker)] + markers[-1:]


def _is_bare(lines: Sequence[str], marker: _Marker) -> bool:
    return marker.quoted and not re.search(r"[\d@]", "".join(lines[marker.start : marker.end]))


def _quote_follows(lines: Sequence[str], at: int) -> bool:
    return _is_quoted(next(filter(None, lines[at : at + 8]), ""))


def _original_title(lines: Sequence[str], at: int) -> tuple[int, int] | None:
    title = _TITLE.fullmatch(lines[at])
    if not (title and languages.ORIGINAL_MESSAGE.fullmatch(title[1])):
        return None
    return at, _fields(lines, at + 1)[1]


def _header_block(lines: Sequence[str], at: int, floor: int) -> tuple[int, int] | None:
    fields, end = _fields(lines, at)
    if len(fields) < 3:
        return None
    # A person's own last line may have a colon too, so a block starts at its sender, date or subject.
    label, value = fields[0]
    is_sender = languages.FROM_LABEL.fullmatch(label) or _BRACKETED.search(value)
    above = next((index for index in range(at - 1, max(floor, at - 4) - 1, -1) if lines[index]), at)
    is_ruled = bool(_RULE.fullmatch(lines[above]) or _TITLE.fullmatch(lines[above]))
    if not (is_sender or is_ruled or languages.SUBJECT_LABEL.fullmatch(label) or _is_date_field(value)):
        return None
    if not is_sender and not is_ruled and _BRACKETED.search(fields[1][1]) and _starts_block(fields[1:]):
        return None
    return (above if is_ruled else at, end) if _is_mail_header(fields, is_ruled) else None


def _is_date_field(value: str) -> bool:
    return bool(_DATE.search(value) and _TIME.search(value))


def _starts_block(fields: list[tuple[str, str]]) -> bool:
    return any(_is_date_field(value) for _, value in fields) and _is_mail_header(fields, is_ruled=False)


def _fields(lines: Sequence[str], at: int) -> tuple[list[tuple[str, str]], int]:
    """Return the `label: value` lines that start at a line, and the index at which they end."""
    fields: list[tuple[str, str]] = []
    end = at
    is_spaced = at + 1 < len(lines) and not lines[at + 1]  # HTML with a paragraph for each field
    for index in range(at, min(at + _MAX_BLOCK, len(lines)), 2 if is_spaced else 1):
        line = lines[index]
        if index > end and lines[end]:
            break
        if (field := _FIELD.fullmatch(line)) and field[1].count(" ") < 3:
            fields.append((field[1], field[2]))
        elif fields and "@" in line and not (is_spaced or _is_quoted(line)):
            fields[-1] = (fields[-1][0], f"{fields[-1][1]} {line}"[:_MAX_LINE])
        else:
            break
        end = index + 1
    return fields, end


def _is_mail_header(fields: list[tuple[str, str]], is_ruled: bool) -> bool:
    """Whether fields are a mail's header. A form or an itinerary can have a "From" and a date as well."""
    senders = [value for label, value in fields if languages.FROM_LABEL.fullmatch(label)]
    has_subject = any(languages.SUBJECT_LABEL.fullmatch(label) for label, _ in fields)
    is_dated = any(_is_date_field(value) for _, value in fields)
    if senders:
        has_address = bool(_ADDRESS.search(senders[0]))
        return has_address + has_subject + is_dated >= 2 or (has_subject and len(fields) >= 4)
    addressed = sum("@" in value for _, value in fields)
    dates = (_is_date_field(value) for _, value in fields[1:3])
    in_order = bool(_BRACKETED.search(fields[0][1])) and any(dates)
    return in_order and len(fields) >= 4 and (is_ruled or addressed >= 2)


def _attribution(lines: Sequence[str], last: int, floor: int) -> tuple[int, int] | None:
    """Return the span of an attribution that ends on line `last`, with as few lines as make it whole."""
    ending = lines[last].rstrip("- ")
    last_words = ending.rstrip(": ")[-20:]
    ends_in_verb = any(verb.end() == len(last_words) for verb in languages.WROTE.finditer(last_words))
    if len(lines[last]) > _MAX_LINE or not (ending.endswith(_COLONS) or ends_in_verb):
        return None
    quoted = _quote_follows(lines, last + 1)
    for first in range(last, max(floor, last - 2) - 1, -1):
        if first < last and (not lines[first] or _is_quoted(lines[first])):
            break
        is_wrapped = first == last or len(lines[first]) >= 40 or lines[first + 1].startswith("<")
        if is_wrapped and _is_dated_attribution(" ".join(lines[first : last + 1]), quoted):
            return first, last + 1
    is_undated = quoted and ends_in_verb and not _prose_words(ending) and len(ending.split()) <= 8
    return (last, last + 1) if is_undated else None


def _is_dated_attribution(text: str, quoted: bool) -> bool:
    """Whether text is a date, a name and little else. The test is stricter if no `>` quote follows."""
    bare = _ADDRESS.sub("@", text)
    dates, times = list(_DATE.finditer(bare)), list(_TIME.finditer(bare))
    digit = re.search(r"\d", bare)
    if not digit:
        return False
    lead, tail = bare[: digit.start()], bare[max((m.end() for m in dates + times), default=digit.end()) :]
    has_verb, has_address = bool(languages.WROTE.search(bare)), "@" in bare
    name_comes_first = "@" in lead or languages.WROTE.search(lead)
    if _prose_words(lead) > 3 or (len(_WORD.findall(lead)) > 4 and not name_comes_first):
        return False
    signs = bool(dates) + bool(times) + has_verb + has_address
    if quoted:
        return signs >= 2 and _prose_words(tail) <= (5 if has_verb else 2 if has_address else 0)
    if _PRONOUN.search(bare) or _prose_words(tail) > (4 if signs == 4 else 2 if has_address else 1):
        return False
    return signs >= 3 and (has_verb or bool(_BRACKETED.search(text)))


def _prose_words(text: str) -> int:
    """Count the words that are neither part of a name or an address, nor the verb "wrote"."""
    rest = languages.WROTE.sub(" ", _ADDRESS.sub(" ", text).replace("mailto:", " "))
    return sum(word.islower() for word in _WORD.findall(rest))


def _letters(text: str) -> str:
    return _DECORATION.sub("", text).casefold()


class _SentText:
    """Recognises our own words in a reply by letters and digits alone, however a client restyled them."""

    def __init__(self, lines: Sequence[str], sent: Sequence[str]) -> None:
        self._sent = [letters for text in reversed(sent[-_MAX_TEXTS:]) if (letters := _letters(text))]
        self._recent = " ".join(self._sent)[:_MAX_SEARCHED]
        self._lines = [_letters(line) if self._sent else "" for line in lines]

    def first_copy(self) -> int | None:
        """Return the line on which a copy of one of our mails begins."""
        whole = "".join(self._lines)
        openings = tuple(text[:_OPENING] for text in self._sent if len(text) >= _DISTINCTIVE)
        offsets = zip(self._lines, accumulate(map(len, self._lines), initial=0), strict=False)
        return next(
            (at for at, (line, i) in enumerate(offsets) if line and whole.startswith(openings, i)), None
        )

    def are_ours(self, start: int, end: int) -> bool:
        letters = "".join(self._lines[start:end])[:_OPENING]
        return bool(self._sent) and letters in self._recent

    def continues(self, at: int) -> bool:
        """Whether a line carries on from the line above in a text that we sent."""
        joined = self._lines[at - 1] + self._lines[at]
        return bool(self._lines[at]) and joined in self._recent

    def insertions(self, start: int, end: int) -> list[int] | None:
        """Return the lines typed into a copy of one of our mails, or None if these lines are no such copy."""
        matched, size, inserted = max(
            (self._align(text, start, end) for text in self._sent), default=(0, 0, [])
        )
        return inserted if matched and matched >= min(size, max(_DISTINCTIVE, size // 2), 200) else None

    def _align(self, text: str, start: int, end: int) -> tuple[int, int, list[int]]:
        position = matched = 0
        inserted = []
        for at in range(start, end):
            if not (line := self._lines[at]):
                continue
            reach = _MAX_SKIP if len(line) >= _DISTINCTIVE else 0
            found = text.find(line, position, position + reach + len(line))
            if found >= 0:
                position, matched = found + len(line), matched + len(line)
                continue
            shared = sum(takewhile(bool, map(eq, line, text[position : position + len(line)])))
            if shared >= min(_DISTINCTIVE // 2, len(text) - position):  # an answer at the end of our line
                position, matched = position + shared, matched + shared
            if matched:  # above our first word there is only a gateway's banner
                inserted.append(at)
        return matched, len(text), inserted
