"""Find what a person newly wrote in a reply, without the history that their mail client added.

Losing new text is worse than keeping history, so whatever is doubtful stays. History is recognised in two
ways: by a marker above it, and by comparing it with the text that we sent. What the thread's log lacks of
it is then put back for the model.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby, pairwise, takewhile
from operator import eq
from typing import Literal

from sayso.adapters.email.parsing import languages, markers
from sayso.adapters.email.parsing.markers import Marker, find_markers, is_quoted, plain
from sayso.channels.votes import is_notice

MAX_TEXT = 100_000
MAX_LINES = 10_000
_CUT = "\n[The rest was cut: it is too long.]"
_PREFIX = re.compile(r"(?:\[[^\]]{0,40}\]:? ?)*(\w+)(?:\[\d+\]|\(\d+\))? ?[:\uff1a]")
_FORWARD_TAG = re.compile(r"\bfwd?:|\(fwd\)$", re.I)
_DECORATION = re.compile(
    r"(?:https?://|mailto:|tel:)[^\s<>]*|\[(?:cid|image):[^\]\n]{0,200}\]"
    r"|^[ >|]{0,20}(?:[^\s<>@]+>|(?=\S*%[0-9A-F]{2})[^\s<>]+)[ \r]*$"  # the rest of a wrapped link
    r"|^[ >|]{0,20}(?:\w{1,20}>|\d{1,3}[.)]\s)|^```\w*|[\W_]",
    re.M,
)
_DISTINCTIVE = 16  # fewer letters than this could be anyone's
_OPENING = 60
_SHINGLE = 12
_LONG_COPY = 200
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


def new_text(
    body: str, relation: Relation = "reply", sent: Sequence[str] = (), logged: Sequence[str] | None = None
) -> str:
    """Strip the quoted history from a mail's body.

    `sent` is the text of our earlier mails in the thread, oldest first. If there is any, even a mail that
    looks like a first one is read as a reply. Given all the texts that are `logged` there, it strips only
    the history that they have.
    """
    if relation == "forward" or (relation == "first" and not sent):
        return cut(body.strip(), MAX_TEXT)
    lines = body.split("\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        lines[-1] = _CUT.strip()
    reply = _Reply(lines, sent)
    shown = set(reply.new_lines())
    if logged is not None:
        room = MAX_TEXT - len(_CUT) - sum(len(lines[at]) + 1 for at in shown)
        for at in list(reply.unseen_lines(shown, logged)):
            shown.add(at)
            if (room := room - len(lines[at]) - 1) < 0:  # History must not crowd out an answer below it.
                lines[at] = _CUT.strip()
                break
    kept = (lines[at].rstrip() for at in sorted(shown))
    return cut(re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip(), MAX_TEXT)


class _Reply:
    """Sorts the lines of one reply into new text and history."""

    def __init__(self, lines: list[str], sent: Sequence[str]) -> None:
        # A space before ">" is how clients show that the person typed it.
        tidy = [plain(line) if is_quoted(line) or not is_quoted(plain(line)) else "." for line in lines]
        self._written = lines
        self._sent_text = SentText(lines, sent)
        self._lines = markers.with_usual_quote_marks(tidy, self._sent_text.has_line)
        self._bare = [plain(line.lstrip("> ")) for line in self._lines]
        self._knows_sent = bool(sent)

    def unseen_lines(self, new: Collection[int], logged: Sequence[str]) -> Iterator[int]:
        """Yield the lines of each quoted mail that says more than the log has, with the marker above it."""
        bare = self._bare
        letters = ["" if at in new else letters_of(line) for at, line in enumerate(self._written)]
        is_seen = _find_in(logged, letters)
        for marker, end in self._sections([Marker(0, 0, quoted=False), *find_markers(bare)]):
            history = [at for at in range(marker.end, end) if at not in new]
            written = [at for at in history if letters[at]]
            runs = [(seen, list(run)) for seen, run in groupby(written, is_seen.__getitem__)]
            # A gateway may have put a notice on a mail of ours. In anyone else's, such words may be meant.
            is_ours = any(self._sent_text.has_line(at) for at in written[:_OPENING])
            unseen = ([bare[at] for at in run] for seen, run in runs if not seen)
            is_news = any(not (_is_attribution(run) or (is_ours and is_notice(run))) for run in unseen)
            if is_news or (not written and any("/" in bare[at] for at in history)):  # It may be only a link.
                copies = (
                    run for seen, run in runs if seen and sum(len(letters[at]) for at in run) > _LONG_COPY
                )
                copied = {at for run in copies for at in range(run[0], run[-1] + 1)}
                yield from (at for at in range(marker.start, end) if at not in new and at not in copied)

    def new_lines(self) -> Iterator[int]:
        at, in_history = 0, False
        for marker, end in self._sections(self._markers()):
            yield from self._outside_quotes(at, marker.start, in_history)
            if any(map(markers.announces_forward, self._lines[max(0, marker.start - 3) : marker.start + 1])):
                yield from range(marker.start, len(self._lines))  # Nothing shows where a forward ends.
                return
            if not marker.quoted:
                inserted = self._sent_text.insertions(marker.end, end)
                yield from (index for index in inserted or () if not is_quoted(self._lines[index]))
                return
            at, in_history = marker.end, True
        yield from self._outside_quotes(at, len(self._lines), in_history)

    def _sections(self, found: list[Marker]) -> Iterator[tuple[Marker, int]]:
        return zip(found, [*(marker.start for marker in found[1:]), len(self._lines)], strict=False)

    def _markers(self) -> list[Marker]:
        """Return the markers, and one more for a copy of our mail that stands above them with none."""
        found, copy = find_markers(self._lines), self._sent_text.first_copy()
        end = found[0].start if found else len(self._lines)
        if copy is None or is_quoted(self._lines[copy]) or self._sent_text.insertions(copy, end) is None:
            return found
        start = markers.attribution_above(self._bare, copy)
        return [Marker(copy if start is None else start, copy, quoted=False), *found]

    def _outside_quotes(self, start: int, end: int, in_history: bool) -> Iterator[int]:
        last_written = max((at for at in range(start, end) if self._is_written(at)), default=-1)
        history_follows = end < len(self._lines)
        for quoted, group in groupby(range(start, end), lambda at: is_quoted(self._lines[at])):
            run = list(group)
            if not quoted:
                yield from () if self._is_wrapped_quote(run) else run
            elif in_history or self._opens_with_marker(run):
                in_history = True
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
        return bool(find_markers([self._bare[at] for at in run[:8]]))

    def _is_wrapped_quote(self, run: list[int]) -> bool:
        """Whether a line with no `>` is the end of a quoted line that a server has wrapped."""
        at = run[0]
        follows_long_line = at > 0 and len(self._lines[at - 1]) >= 60
        return len(run) == 1 and follows_long_line and self._sent_text.continues(at)


def letters_of(text: str) -> str:
    return _DECORATION.sub("", text).casefold()


def _is_attribution(lines: list[str]) -> bool:
    return markers.attribution_above(lines, len(lines)) == 0


def _find_in(texts: Sequence[str], lines: Sequence[str]) -> list[bool]:
    """Say of each line's letters whether the texts have them, however wrapped, in linear time."""
    whole = "".join(lines)
    missing = {whole[at : at + _SHINGLE] for at in range(len(whole) - _SHINGLE + 1)}
    known_lines: set[str] = set()
    for text in texts if whole else ():
        known_lines.update(map(letters_of, text.split("\n")))
        # Once a link is wrapped, its second line looks like words.
        for letters in {letters_of(text), letters_of(text.replace(":", ""))}:
            missing.difference_update(letters[at : at + _SHINGLE] for at in range(len(letters)))
    covered = bytearray(len(whole))
    for at in range(len(whole) - _SHINGLE + 1):
        if whole[at : at + _SHINGLE] not in missing:
            covered[at : at + _SHINGLE] = b"\1" * _SHINGLE
    spans = pairwise(accumulate(map(len, lines), initial=0))
    return [
        line in known_lines or all(covered[slice(*span)]) for line, span in zip(lines, spans, strict=True)
    ]


class SentText:
    """Recognises our own words in a reply by letters and digits alone, however a client restyled them.

    Unlike `_find_in`, it minds their order: a "Reject" typed into our mail is also a line of that mail.
    """

    def __init__(self, lines: Sequence[str], sent: Sequence[str]) -> None:
        self._sent = [letters for text in reversed(sent[-_MAX_TEXTS:]) if (letters := letters_of(text))]
        self._recent = " ".join(self._sent)[:_MAX_SEARCHED]
        self._lines = [letters_of(line) if self._sent else "" for line in lines]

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

    def has_line(self, at: int) -> bool:
        return len(self._lines[at]) >= _DISTINCTIVE and self.are_ours(at, at + 1)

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
