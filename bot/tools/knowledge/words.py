"""Prepare a text or a query for FTS5's tokenizer, which folds only some letters and splits only at gaps."""

import re
import unicodedata

from sayso.core.text import caseless

TOKENIZER = "porter unicode61 remove_diacritics 0 categories 'L* N* M*'"

_MOST_TERMS = 64
_QUERY_CHARS = 2000
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
    "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\U00020000-\U000323af"  # Japanese and Chinese
    "\uac00-\ud7a3]+"  # Korean, which joins its particles to the word
)
_IGNORED = re.compile(
    "[\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f"  # Hebrew and Arabic vowels
    "\u00ad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]"  # Invisible characters
)
_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"}
_STOP_WORDS = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|by|can|could|d|did|do|does|for|from|had|has|have|how|i|if|in|is|"
    "it|its|ll|m|me|my|of|on|or|our|please|re|s|should|so|t|that|the|their|there|they|this|to|us|ve|was|we|"
    "were|what|when|where|which|who|why|will|with|would|you|your"
)


def searchable(text: str) -> str:
    """Return text as it is indexed. A script with no spaces becomes overlapping pairs of characters."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", _folded(text))


def terms(query: str) -> list[str]:
    """Return a query's words as FTS5 strings. They hold only letters and digits, so none is an operator."""
    query = query[:_QUERY_CHARS]
    acronyms = {word.lower() for word in re.findall(r"\b[A-Z]{2,}\b", query) if not query.isupper()}
    spaced = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in _folded(query))
    words = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0])) or run[0]} ", spaced).split()
    telling = [word for word in words if word in acronyms or not _STOP_WORDS.fullmatch(word)]
    # A single character is found at the start of a pair.
    return [
        f'"{word}"*' if len(word) == 1 and _UNSPACED.match(word) else f'"{word}"'
        for word in dict.fromkeys(telling or words)
    ][:_MOST_TERMS]


def _folded(text: str) -> str:
    text = _IGNORED.sub("", caseless(text))
    for letter, plain in _LETTERS.items():
        text = text.replace(letter, plain)
    return text


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
