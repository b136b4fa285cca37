"""Find what a person newly wrote in a reply, without the history that their mail client added.

Losing new text is worse than keeping history, so whatever is doubtful stays. History is recognised in two
ways: by a marker above it, and by comparing it with the text that we sent.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, takewhile
from operator import eq
from typing import Literal

from sayso.adapters.email.parsing import languages
from sayso.adapters.email.parsing.markers import Marker, announces_forward, find_markers, is_quoted, plain

MAX_TEXT = 100_000
MAX_LINES = 10_000
_CUT = "\n[The rest was cut: it is too long.]"
_PREFIX = re.compile(r"(?:\[[^\]]{0,40}\]:? ?)*(\w+)(?:\[\d+\]|\(\d+\))? ?[:\uff1a]")
_FORWARD_TAG = re.compile(r"\bfwd?:|\(fwd\)$", re.I)
_DECORATION = re.compile(r"(?:https?://|mailto:)[^\s<>]*|^[ >]{0,20}\d{1,3}[.)]\s|^```\w*|[\W_]", re.M)
_DISTINCTIVE = 16  # fewer letters than this could be anyone's
_OPENING = 60
_MAX_SKIP = 1000
_MAX_TEXTS = 20
_MAX_SEARCHED = 100_000

Relation = Literal["first", "reply", "forward"]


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


def hints_at_forward(subject: str, *, is_answer_to_us: bool) -> bool:
    """Whether a subject may be a forward's, also behind a gateway's tag or in an older client's style."""
    at = 0
    while (match := _PREFIX.match(subject, at)) and not languages.REPLY_PREFIX.fullmatch(match[1]):
        is_ambiguous = match[1].lower() == languages.AMBIGUOUS_PREFIX
        if languages.FORWARD_PREFIX.fullmatch(match[1]) or (is_ambiguous and not is_answer_to_us):
            return True
        at = match.end() + subject.startswith(" ", match.end())
    return not match and bool(_FORWARD_TAG.search(subject))


def new_text(body: str, relation: Relation = "reply", sent: Sequence[str] = ()) -> str:
    """Strip the quoted history from a mail's body.

    `sent` is the text of our earlier mails in the thread, oldest first. If there is any, even a mail that
    looks like a first one is read as a reply.
    """
    if relation == "forward" or (relation == "first" and not sent):
        return cut(body.strip(), MAX_TEXT)
    lines = body.split("\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        lines[-1] = _CUT.strip()
    kept = (lines[at].rstrip() for at in _Reply(lines, sent).new_lines())
    return cut(re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip(), MAX_TEXT)


class _Reply:
    """Sorts the lines of one reply into new text and history."""

    def __init__(self, lines: list[str], sent: Sequence[str]) -> None:
        # A space before ">" is how clients show that the person typed it.
        self._lines = [
            plain(line) if is_quoted(line) or not is_quoted(plain(line)) else "." for line in lines
        ]
        self._sent_text = SentText(lines, sent)
        self._knows_sent = bool(sent)
        self._markers = find_markers(self._lines)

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
                yield from (index for index in inserted or () if not is_quoted(self._lines[index]))
                return
            at, in_history = marker.end, True
        yield from self._outside_quotes(at, len(self._lines), in_history)

    def _with_unmarked_copy(self) -> list[Marker]:
        copy = self._sent_text.first_copy()
        if copy is None or is_quoted(self._lines[copy]) or any(m.start <= copy for m in self._markers):
            return self._markers
        end = self._markers[0].start if self._markers else len(self._lines)
        is_copy = self._sent_text.insertions(copy, end) is not None
        return [Marker(copy, copy, quoted=False), *self._markers] if is_copy else self._markers

    def _line_above(self, marker: Marker) -> str:
        return next(filter(None, reversed(self._lines[max(0, marker.start - 4) : marker.start])), "")

    def _is_forward(self, marker: Marker) -> bool:
        return announces_forward(self._lines[marker.start]) or announces_forward(self._line_above(marker))

    def _is_pasted(self, marker: Marker) -> bool:
        """Whether the person introduces the marked text themselves, as in "This is the mail that I got:"."""
        above = self._line_above(marker)
        return above.endswith(":") and len(above.split()) >= 3 and not is_quoted(above)

    def _outside_quotes(self, start: int, end: int, in_history: bool) -> Iterator[int]:
        last_written = max((at for at in range(start, end) if self._is_written(at)), default=-1)
        history_follows = end < len(self._lines)
        for quoted, group in groupby(range(start, end), lambda at: is_quoted(self._lines[at])):
            run = list(group)
            if not quoted:
                yield from () if self._is_wrapped_quote(run) else run
            elif in_history or self._opens_with_marker(run):
                in_history = not self._opens_with_forward(run)
                yield from () if in_history else run
            elif self._is_own_quote(run, is_last=run[-1] > last_written, history_follows=history_follows):
                yield from run

    def _is_written(self, at: int) -> bool:
        return bool(self._lines[at]) and not is_quoted(self._lines[at])

    def _is_own_quote(self, run: list[int], *, is_last: bool, history_follows: bool) -> bool:
        """Whether `>` lines that no client introduced are the person's own: a command, or another's words."""
        if self._sent_text.are_ours(run[0], run[-1] + 1):
            return False
        return history_follows or (self._knows_sent and not is_last)

    def _opens_with_marker(self, run: list[int]) -> bool:
        """Whether the marker is inside the quote, where Apple Mail and Hotmail put it."""
        return bool(find_markers([self._lines[at].lstrip("> ") for at in run[:8]]))

    def _opens_with_forward(self, run: list[int]) -> bool:
        above = self._lines[max(0, run[0] - 2) : run[0]]
        return any(announces_forward(line.lstrip("> ")) for line in [*above, self._lines[run[0]]])

    def _is_wrapped_quote(self, run: list[int]) -> bool:
        """Whether a line with no `>` is the end of a quoted line that a server has wrapped."""
        at = run[0]
        follows_long_line = at > 0 and len(self._lines[at - 1]) >= 60
        return len(run) == 1 and follows_long_line and self._sent_text.continues(at)


def _letters(text: str) -> str:
    return _DECORATION.sub("", text).casefold()


class SentText:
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
