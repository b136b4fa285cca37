"""Find the *markers* that mail clients put above another mail's text.

A marker is an attribution ("On Monday, Sam wrote:") or a block of headers.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from sayso.adapters.email.parsing import languages

_MAX_LINE = 400  # no marker is longer, and the bound keeps every search here linear in the mail
_MAX_BLOCK = 30
_MAX_WRAPPED = 6
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff*]")
_ADDRESS = re.compile(r"(?<![\w.+'=-])[\w.+'=-]+@[\w-]+(?:\.[\w-]+)+")
_BRACKETED = re.compile(r"[<\[(] ?(?:mailto:)?[^\s<>@\[(]+@[^\s<>]+ ?[>\])]")
_TIME = re.compile(r"(?<![\d.])\d{1,2}[:.h]\d\d(?::\d\d)?(?!\.?\d)(?: ?[ap]\.?m\b\.?)?", re.I)
_DATE = re.compile(r"(?<!\d)(?:\d{1,4}[./-]\d{1,2}[./-]\d{2,4}|(?:19|20|25)\d\d)(?!\d)")
_WORD = re.compile(r"[^\W\d_]+")
_PRONOUN = re.compile(r"\b(?:I|we|you|he|she|they|my|our|your)\b")
_FIELD = re.compile(r"([^\W\d_][^\d:\uff1a<>@,!?]{0,24}?) ?[:\uff1a](?!//) ?(.*)")
_DIVIDER = re.compile(r"[-_=\u2014\u2500]{4,}|[-_=\u2014]{2,} ?([^-_=\u2014].{0,60}?) ?[-_=\u2014]{2,}")
# A table's row also ends with a bar.
_OTHER_QUOTE_MARK = re.compile(r"\|(?![ |]*[^ |].*\|$)|[^\W\d]{1,20}>(?= |$)")
_COLONS = (":", "\uff1a")


@dataclass(frozen=True)
class Marker:
    """The lines from `start` up to `end` that introduce history. That has `>` marks if it is `quoted`."""

    start: int
    end: int
    quoted: bool


def is_quoted(line: str) -> bool:
    # ">:" is the wrapped end of an address; ">From" is a mail server's escape.
    return line.startswith(">") and not line.startswith((">:", ">From "))


def plain(line: str) -> str:
    """Remove the emphasis and direction marks that clients add to a line."""
    return " ".join(_INVISIBLE.sub("", line[: _MAX_LINE + 1]).split())


def with_usual_quote_marks(lines: Sequence[str], is_known: Callable[[int], bool]) -> list[str]:
    """Write ">" for the quote marks "|" and "Name>".

    People also sign inline answers and paste prompts that way. So a mark counts from where it first follows
    an attribution, or stands on a line that `is_known`.
    """
    usual, marks = list(lines), set()
    for at, line in enumerate(lines):
        mark = _OTHER_QUOTE_MARK.match(line)
        if mark and (mark[0] in marks or is_known(at) or attribution_above(lines, at) is not None):
            marks.add(mark[0])
            usual[at] = f">{line[mark.end() :]}"
    return usual


def attribution_above(lines: Sequence[str], quote: int) -> int | None:
    """Return the start of the attribution above a line that is taken to begin a quote."""
    top = max(0, quote - _MAX_WRAPPED)
    window = [*lines[top:quote], ">"]
    last = next((at for at in reversed(range(quote - top)) if window[at]), None)
    span = None if last is None else _attribution(window, last, 0)
    return top + span[0] if span else None


def announces_forward(line: str) -> bool:
    is_heading = len(line) < 70 and (_DIVIDER.fullmatch(line) or line.endswith(_COLONS))
    return bool((is_heading or line.startswith("--")) and languages.FORWARDED.search(line))


def find_markers(lines: Sequence[str]) -> list[Marker]:
    """Return every marker outside `>` quotes, from the top. The lines must have been through `plain`."""
    markers: list[Marker] = []
    at = 0
    while at < len(lines):
        floor = markers[-1].end if markers else 0
        span = None
        if lines[at] and not is_quoted(lines[at]):
            span = _header_block(lines, at, floor) or _attribution(lines, at, floor)
        if span:
            markers.append(Marker(*span, quoted=_quote_follows(lines, span[1])))
        at = span[1] if span else at + 1
    # A bare "Sam wrote:" with other history below it is the person's own way to bring in a quote.
    return [marker for marker in markers[:-1] if not _is_bare(lines, marker)] + markers[-1:]


def _is_bare(lines: Sequence[str], marker: Marker) -> bool:
    return marker.quoted and not re.search(r"[\d@]", "".join(lines[marker.start : marker.end]))


def _quote_follows(lines: Sequence[str], at: int) -> bool:
    return is_quoted(next(filter(None, lines[at : at + 8]), ""))


def _header_block(lines: Sequence[str], at: int, floor: int) -> tuple[int, int] | None:
    """Return the span of a mail's header, or of a title such as "Original Message" with any fields below."""
    title = _DIVIDER.fullmatch(lines[at])
    if title and languages.ORIGINAL_MESSAGE.fullmatch(title[1] or ""):
        return at, _fields(lines, at + 1)[1]
    fields, end = _fields(lines, at)
    if len(fields) < 3:
        return None
    above = next((index for index in range(at - 1, max(floor, at - 4) - 1, -1) if lines[index]), at)
    if _DIVIDER.fullmatch(lines[above]):
        return (above, end) if _is_mail_header(fields, is_ruled=True) else None
    return (at, end) if _opens_header(fields) and _is_mail_header(fields, is_ruled=False) else None


def _opens_header(fields: list[tuple[str, str]]) -> bool:
    """A person's own last line may have a colon too, so a header starts at its sender, date or subject."""
    (label, value), *rest = fields
    if languages.FROM_LABEL.fullmatch(label) or _BRACKETED.search(value):
        return True
    is_whole_below = _BRACKETED.search(rest[0][1]) and any(_is_date_field(each) for _, each in rest)
    if is_whole_below and _is_mail_header(rest, is_ruled=False):
        return False
    return bool(languages.SUBJECT_LABEL.fullmatch(label)) or _is_date_field(value)


def _is_date_field(value: str) -> bool:
    return bool(_DATE.search(value) and _TIME.search(value))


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
        elif fields and "@" in line and not (is_spaced or is_quoted(line)):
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
    if len(lines[last]) > _MAX_LINE or not (ending.endswith(_COLONS) or _ends_in_verb(ending)):
        return None
    quoted = _quote_follows(lines, last + 1)
    wrapped = [last]
    for first in range(last - 1, max(floor, last - 2) - 1, -1):
        if not lines[first] or is_quoted(lines[first]):
            break
        if len(lines[first]) >= 40 or lines[first + 1].startswith("<") or _is_tail(lines[first + 1]):
            wrapped.append(first)
    for is_attribution in (_is_dated_attribution, _is_undated_attribution):
        for first in wrapped:
            lacks_name = first - 1 in wrapped and _is_tail(" ".join(lines[first : last + 1]))
            if not lacks_name and is_attribution(" ".join(lines[first : last + 1]), quoted):
                return first, last + 1
    return None


def _is_tail(line: str) -> bool:
    """Whether a line holds no more than the end of an attribution: an address, or its verb."""
    return not re.search(r"\w", languages.WROTE.sub("", _ADDRESS.sub("", line)))


def _is_undated_attribution(text: str, quoted: bool) -> bool:
    """Whether text is a name with a verb or an address. It needs both if no `>` quote follows."""
    has_verb = _ends_in_verb(text)
    has_address = bool(_BRACKETED.search(text)) and (has_verb or text.rstrip(": ").endswith(">"))
    return has_verb + has_address + quoted >= 2 and not _prose_words(text) and len(text.split()) <= 10


def _ends_in_verb(line: str) -> bool:
    last_words = line.rstrip(": ")[-20:]
    return any(verb.end() == len(last_words) for verb in languages.WROTE.finditer(last_words))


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


# The tests below are looser. They are for where it is worse to miss another's text than to suspect too much.


def header_starts(lines: Sequence[str]) -> Iterator[int]:
    """Yield each line on which a forward's announcement or another mail's header seems to begin."""
    for at, line in enumerate(lines):
        if announces_forward(line):
            yield at
        elif span := _header_block(lines, at, 0):
            yield span[0]
        elif _has_label(line, languages.FROM_LABEL) and "@" in line:
            # Its author chose the subject, which can come first, and can be made to spoil the block.
            above = range(max(0, at - _MAX_BLOCK), at)
            yield next((each for each in above if _has_label(lines[each], languages.SUBJECT_LABEL)), at)


def attribution_starts(lines: Sequence[str]) -> Iterator[int]:
    """Yield each line on which an attribution seems to begin, whatever the name in it."""
    for last, line in enumerate(lines):
        if span := _attribution(lines, last, 0):
            yield span[0]
        if line.endswith(_COLONS) and not (span and _DATE.search(" ".join(lines[slice(*span)]))):
            paragraph = takewhile(lines.__getitem__, range(last, max(-1, last - _MAX_WRAPPED), -1))
            dated = [at for at in paragraph if _DATE.search(lines[at])]
            text = " ".join(lines[min(dated, default=last) : last + 1])
            if _ends_in_verb(line) or (dated and (languages.WROTE.search(text) or _BRACKETED.search(text))):
                yield min(dated, default=last)


def divider_starts(lines: Sequence[str]) -> Iterator[int]:
    """Yield each line that could begin a forward in any language: a rule, or fields with an address."""
    for at, line in enumerate(lines):
        fields = _fields(lines, at)[0]
        if _DIVIDER.fullmatch(line) or (fields[1:] and "@" in str(fields)):
            yield at


def _has_label(line: str, label: re.Pattern[str]) -> bool:
    return bool((field := _FIELD.fullmatch(line)) and label.fullmatch(field[1]))
