"""Small rules about text that hold in every channel."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Unicode counts these as letters, marks or symbols, and they show as nothing."""
_ACCENTS = re.compile("[\u0300-\u036f]")
_JOINERS = "\u200c\u200d\ufe0e\ufe0f"
_STOP = re.compile(r"(please[ ,]+)?stop( it| that| now)?([ ,]+please)?[ .!]*", re.IGNORECASE)
SIGN_IN_KEY = "sayso-link-"
"""What the key of a sign-in link begins with, so that it is redacted wherever it is quoted."""


def is_stop(text: str) -> bool:
    """Whether a message is the bare command to stop: "stop the nightly job" is a task for the model."""
    return _STOP.fullmatch(text.strip()) is not None


def clip(text: str, limit: int) -> str:
    """Keep `limit` characters, and mark the cut."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[cut: {len(text) - limit:,} more characters, past the limit of {limit:,}]"


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def caseless(text: str) -> str:
    """Return text without its case, to compare it. Accents go too, since capitals often drop them."""
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text).casefold().replace("\u0131", "i").replace("\u2019", "'")
    return unicodedata.normalize("NFC", _ACCENTS.sub("", plain))


def printable(text: str) -> str:
    """Return text that cannot move a terminal's cursor or retitle its window."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def is_invisible(character: str) -> bool:
    hidden = unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp") or _BLANK.match(character)
    return bool(hidden) and character not in "\n\t"


def visible(text: str, *, prose: bool = False) -> str:
    """Spell out invisible characters, so that they cannot disguise the text.

    With `prose`, the joiners that emoji and some scripts are written with stay as they are.
    """
    text = text.replace("\r\n", "\n") if prose else text
    if text.replace("\n", "").isprintable() and (text.isascii() or not _BLANK.search(text)):
        return text

    def shown(index: int, character: str) -> str:
        if not is_invisible(character) or (prose and _joins(text, index)):
            return character
        return f"\\u{ord(character):04x}"

    return "".join(shown(index, character) for index, character in enumerate(text))


def _joins(text: str, index: int) -> bool:
    before = text[max(0, index - 2) : index]
    before = before.removesuffix("\ufe0f") if text[index] == "\u200d" else before
    return text[index] in _JOINERS and not (before[-1:].isascii() or is_invisible(before[-1]))


def digest(data: str | bytes) -> str:
    """Return 128 bits of SHA-256 in hex. It is part of the stored format: stores look things up by it."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:32]


def spell_duration(length: timedelta) -> str:
    seconds = round(length.total_seconds())
    count, unit = next((seconds // size, unit) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"{count} {unit}{'' if count == 1 else 's'}"


def spell_amount(amount: Decimal) -> str:
    """Write an amount with its thousands marked, and with at least two decimals if it has any."""
    whole, point, fraction = f"{amount:,f}".partition(".")
    return f"{whole}.{fraction:0<2}" if point else whole


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)
