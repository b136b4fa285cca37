"""Count the segments that a text is sent and billed in, and cut a text to a number of them."""

from bisect import bisect_right

_GSM = frozenset(
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
_GSM_ESCAPED = frozenset("\f^{}\\[~]|€")
MOST_CHARS = 1600
"""Twilio takes no longer text. Ten segments hold less."""


def is_gsm(text: str) -> bool:
    """Return whether a text goes in GSM-7. One other character puts all of it in UCS-2."""
    return set(text) <= _GSM | _GSM_ESCAPED


def count(text: str) -> int:
    if is_gsm(text):
        alone, each, sizes = 160, 153, [1 + (character in _GSM_ESCAPED) for character in text]
    else:
        alone, each, sizes = 70, 67, [1 + (ord(character) > 0xFFFF) for character in text]
    if sum(sizes) <= alone:
        return 1
    segments, room = 1, each
    for size in sizes:  # No character is split between two segments.
        segments, room = (segments, room - size) if size <= room else (segments + 1, each - size)
    return segments


def fit(text: str, segments: int, *, cut: str = "...", end: str = "") -> str:
    """Return `text + end` within that many segments. If the text must be shortened, `cut` follows it."""
    if len(text) <= MOST_CHARS and count(text + end) <= segments:
        return text + end
    lengths = range(1, min(len(text), MOST_CHARS))
    kept = bisect_right(lengths, segments, key=lambda length: count(text[:length] + cut + end))
    # Half of an amount or an address would read as another, so the cut goes back to a space near by.
    space = max(text.rfind(each, max(kept - 40, 0), kept + 1) for each in " \n")
    return text[: space if space > 0 else kept].rstrip() + cut + end
