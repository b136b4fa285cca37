"""Find the part of a mail that its sender typed, as opposed to what they forward, quote or paste.

A stranger can write anything, including what looks like the end of their text. So the sender's words end at
the first sign of someone else's, and never begin again. Only a `>` quote of our own mail is no such sign.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sayso.adapters.email.parsing import markers
from sayso.adapters.email.parsing.markers import is_quoted, plain
from sayso.adapters.email.parsing.quoted_history import MAX_LINES, SentText

_WRAP_WIDTH = 70


def own_part(body: str, sent: Sequence[str], *, is_inline_forward: bool) -> str:
    """Return a body down to where someone else's text may begin. `sent` is the text of our mails."""
    written = body.split("\n", MAX_LINES)[:MAX_LINES]
    lines = markers.with_usual_quote_marks([plain(line) for line in written], lambda _: True)
    unquoted = [line.lstrip("> ") for line in lines]
    header = min(markers.header_starts(unquoted), default=None)
    if is_inline_forward and header is None:
        return ""
    ends = [len(lines) if header is None else header, *_quote_starts(lines, unquoted, sent)]
    if is_inline_forward:
        ends += markers.divider_starts(unquoted)
    return "\n".join(written[: min(ends)])


def _quote_starts(lines: list[str], unquoted: list[str], sent: Sequence[str]) -> Iterator[int]:
    """Yield the start of each quote, unless it is of our mail and `>` marks show where it ends."""
    sent_text, all_sent = SentText(lines, sent), "\n".join(sent)
    # Where a client puts no marks on history, such a mail would seem to end with its opening quote.
    is_ambiguous = any(text.lstrip().startswith(">") for text in sent)
    introductions: dict[int, int] = {}
    for marker in markers.find_markers(unquoted):
        following = range(marker.end, len(lines))
        introductions[next((at for at in following if unquoted[at]), marker.end)] = marker.start
    harmless = set()
    for quoted, group in groupby(range(len(lines)), lambda at: is_quoted(lines[at])):
        run = list(group)
        if not quoted:
            first = run[0]
            is_wrapped = first and len(lines[first - 1] + lines[first]) > _WRAP_WIDTH
            if is_wrapped and lines[first] and lines[first] in all_sent:
                yield first
            continue
        start = next((at for at in run if at in introductions), run[0])
        if is_ambiguous or not sent_text.are_ours(start, run[-1] + 1):
            yield run[0]
        else:
            harmless.add(introductions.get(start))
    yield from (at for at in markers.attribution_starts(unquoted) if at not in harmless)
    if (copy := sent_text.first_copy()) is not None and not is_quoted(lines[copy]):
        yield copy
