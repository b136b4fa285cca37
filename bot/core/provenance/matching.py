"""Whether a value appears whole in a text.

Every doubt is settled as "no", which costs a card at worst. Letters are never folded into those that they
look like, and nothing is trimmed from the value, since the tool gets it as it is.

An address or a UUID may differ in the case of ASCII letters. A URL may differ in the case of its scheme and
host, a default port or an empty path. Numbers are compared by value, so 1200 is in "$1,200.00".
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

Value = str | int | float

_SPACES = " \t\r\n\xa0\u2002\u2003\u2009\u200a\u2028\u2029\u202f\u3000"
_QUOTES = '"`\u201c\u201d\u201e\xab\xbb\u2039\u203a'
_WIDE_PUNCTUATION = "、。《》「」『』【】\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
_DELIMITERS = frozenset(f"<>|{_SPACES}{_QUOTES}{_WIDE_PUNCTUATION}")
_REST_OF_CHUNK = re.compile(f"[^{re.escape(''.join(_DELIMITERS))}]*")
_INVISIBLE = "\u200b\u200e\u200f\ufeff"
_OPENERS = f"([{{':\u2018\u201a¿¡•№{_INVISIBLE}"
_CLOSERS = f")]}}'.,;:!?\u2018\u2019\u2026\u060c\u061b\u061f\u0964{_INVISIBLE}"
_EMOJI = "\u2600-\u27bf\ufe0f\U0001f300-\U0001faff"
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af"
_BETWEEN_ITEMS = re.compile(rf"[,;()\[\]{{}}\u060c\u2014\u2026{_EMOJI}{_UNSPACED_SCRIPTS}]+|\.{{3,}}")
_DECORATED = re.compile(
    r"(\*{1,2}|_{1,2}|~)(.+)\1"
    r"|(?:[@$€£]|\*{1,2}|(?i:mailto|to|b?cc):|[A-Za-z]*#|[A-Za-z_]+=)(.+)"
    r"|(.+?)(?:['\u2019]s|\*{1,2})"  # Stars may be around several words, so that this has them on one side.
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"[$€£]?(-?(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?)", re.ASCII)
_URL = re.compile(r"(https?)://([^/?#@\\]+)([/?#].*)?", re.IGNORECASE | re.ASCII)
_WITHOUT_SCHEME = re.compile(r"www\.[\w.-]+|[\w-]+(\.[\w-]+)+/.*", re.ASCII)
_DESTINATION = re.compile(r"https?://.+|[^@]+@[^@]+\.[^@]+", re.IGNORECASE)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_CUT = "\n[cut: "


class Text:
    """A text in which values are looked for. In JSON, they are looked for in its strings and numbers."""

    def __init__(self, text: str) -> None:
        self._given = text

    def has(self, value: Value) -> bool:
        """Whether the value is one of its words, in normal form, or a run of whole words."""
        if (part := _fixed_part(value)) not in self._lowered:
            return False
        if not isinstance(value, str):
            number = Decimal(str(value))
            return any(as_number(word) == number for word in self._words_with(part))
        if not value.strip():
            return False
        if not _DELIMITERS.isdisjoint(value):
            return self._has_phrase(value)
        wanted, words = normal(value), self._words_with(part)
        return any(wanted in (normal(word), _as_url(word)) for word in words)

    def contains(self, value: Value) -> bool:
        """Whether the value is anywhere in it, even inside a word or in other capitals."""
        return _lower(str(value)) in self._lowered

    def destinations(self) -> list[str]:
        """Return its addresses and URLs."""
        chunks = (chunk for chunk in _REST_OF_CHUNK.findall(self._text) if "@" in chunk or "://" in chunk)
        words = (_trimmed(word) for chunk in chunks for word in _items(chunk))
        return [word for word in dict.fromkeys(words) if _DESTINATION.fullmatch(word)]

    @cached_property
    def _text(self) -> str:
        if "\\" in self._given:  # Without an escape, JSON reads the same as it stands.
            with suppress(ValueError, RecursionError):
                return "\n".join(map(str, values_in(json.loads(self._given))))
        return self._given

    @cached_property
    def _lowered(self) -> str:
        return _lower(self._text)

    def _words_with(self, part: str) -> Iterator[str]:
        """Yield each way of reading the words that hold `part`. The rest of the text is never split."""
        text, end = self._text, 0
        while part and (start := self._lowered.find(part, end)) >= 0:
            end = _end_of_chunk(text, start)
            while start and text[start - 1] not in _DELIMITERS:
                start -= 1
            if not text.startswith(_CUT, end):
                yield from _readings(text[start:end])

    def _has_phrase(self, phrase: str) -> bool:
        text, end = self._text, 0
        while (start := text.find(phrase, end)) >= 0:
            end = _end_of_chunk(text, start + len(phrase))
            before = text[max(start - 8, 0) : start].rstrip("'*")[-1:]
            starts_word = not before or before in _DELIMITERS or before in "([{\u2018"
            ends_word = text[start + len(phrase) : end].rstrip(f"{_CLOSERS}*") in ("", "'s", "\u2019s")
            if starts_word and ends_word and not text.startswith(_CUT, end):
                return True
        return False


@lru_cache(maxsize=32)  # One value is looked for in thousands of texts.
def _fixed_part(value: Value) -> str:
    """Return what every spelling of a value has in it, in lower case. A text without it lacks the value."""
    if not isinstance(value, str):
        return f"{abs(Decimal(str(value))):f}".partition(".")[0][-3:]
    url = _URL.fullmatch(value)
    return _lower(url[2].partition(":")[0] if url else value)


def normal(word: str) -> str:
    """Return an address, a URL or a UUID in its one spelling. Anything else is left as it is."""
    if url := _URL.fullmatch(word):
        scheme, rest = url[1].lower(), url[3] or ""
        host = _lower(url[2]).removesuffix(_DEFAULT_PORTS[scheme])
        return f"{scheme}://{host}/{rest.removeprefix('/')}"
    return _lower(word) if ("@" in word[1:] and "/" not in word) or _UUID.fullmatch(word) else word


def as_number(word: str) -> Decimal | None:
    number = _NUMBER.fullmatch(word)
    return Decimal(number[1].replace(",", "")) if number else None


def values_in(data: Any, field_names: Collection[str] = ()) -> Iterator[Value]:
    """Yield the strings and numbers in some JSON. A key is one too, unless a schema has it as a field."""
    waiting = [data]
    while waiting:
        match item := waiting.pop():
            case dict():
                for key, value in reversed(item.items()):
                    waiting += [value] if key in field_names else [value, key]
            case list() | tuple():
                waiting += reversed(item)
            case str() | int() | float() if item != "" and not isinstance(item, bool):
                yield item


def _readings(chunk: str) -> Iterator[str]:
    """Yield what its writer may have meant by the text between two delimiters."""
    for word in dict.fromkeys((chunk, *_items(chunk))):
        yield word
        yield (word := _trimmed(word))
        for _ in range(2):  # As in **#4411**.
            if decorated := _DECORATED.fullmatch(word):
                yield (word := _trimmed(decorated[2] or decorated[3] or decorated[4]))


def _items(chunk: str) -> Iterator[str]:
    """Split a list that has no spaces. A URL or a path stays whole, or its query could name anything."""
    for part in chunk.split("]("):
        word = _trimmed(part)
        if "/" in word or "?" in word or _NUMBER.fullmatch(word.strip("*_")):
            yield part
        else:
            yield from _BETWEEN_ITEMS.split(word)


def _trimmed(word: str) -> str:
    """Remove the punctuation of the sentence around a word, and not a bracket that the word itself opened."""
    word = word.lstrip(_OPENERS)
    bare = word.rstrip(_CLOSERS)
    return f"{bare})" if bare.count("(") > bare.count(")") and word.startswith(")", len(bare)) else bare


def _as_url(word: str) -> str | None:
    """Read a word as a link without its scheme. A bare name will not do: report.zip is a host too."""
    return normal(f"https://{word}") if _WITHOUT_SCHEME.fullmatch(word) else None


def _end_of_chunk(text: str, start: int) -> int:
    rest = _REST_OF_CHUNK.match(text, start)
    return rest.end() if rest else start


def _lower(text: str) -> str:
    """Lower the case of ASCII letters alone. `str.lower` turns the Kelvin sign into a k."""
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
