"""Read a number as people type it. What could mean two different amounts is refused, and never guessed."""

import re
from decimal import Decimal

_MOST_CHARS = 100
_SPELLINGS = str.maketrans({"\u2212": "-", "\u2019": "'"})
_SCIENTIFIC = re.compile(r"[+-]?\d+(?:\.\d+)?e[+-]?\d{1,3}", re.I)
_NUMBER = re.compile(
    r"""(?P<sign>[+-]?)
    (?P<whole>\d*|[1-9]\d{0,2}(?P<between>[., '_])\d{3}(?:(?P=between)\d{3})*)
    (?:(?P<point>[.,])(?P<fraction>\d+))?""",
    re.X,
)
_EITHER_WAY = re.compile(r"([+-]?(?!0)\d{1,3})([.,])(\d{3})")
"""A thousand and more in one country, and a little over one in the next."""
_UNIT = re.compile(r"[^\d\s.,'_+-]+")


def read_number(typed: str, *, whole: bool = False, point_is_decimal: bool = False) -> Decimal:
    """Return the number in a text, or raise ValueError with the cause and what to write instead.

    Args:
        whole: Only a whole number will do.
        point_is_decimal: The person has seen a value with three decimals here, so "1.250" is no thousand.
    """
    text = " ".join(typed.translate(_SPELLINGS).split())
    if len(text) > _MOST_CHARS or not re.search(r"\d", text):
        raise ValueError(f"Write a number in digits, such as {_example(whole)}.")
    if parts := _EITHER_WAY.fullmatch(text):
        before, mark, after = parts.groups()
        if whole and mark == ",":
            return Decimal(before + after)
        if whole or not (mark == "." and point_is_decimal):
            small = f"{before}.{after}".rstrip("0").rstrip(".") if after[-1] == "0" else f"{before}.{after}0"
            other = "" if whole and "." in small else f" or {small}"
            raise ValueError(f"{text} can be read in two ways: write {before}{after}{other}.")
    number = _parse(text, whole)
    if whole and number != number.to_integral_value():
        raise ValueError(f"{text} is not a whole number.")
    return number


def _parse(text: str, whole: bool) -> Decimal:
    if _SCIENTIFIC.fullmatch(text):
        return Decimal(text)
    # A unit may not be the tool's: "$40" in a field of cents, or "40 €" in one of dollars.
    if unit := _UNIT.search(text):
        raise ValueError(f'Write only the number, without "{unit[0]}", in the unit that this field has.')
    parts = _NUMBER.fullmatch(text)
    if parts is None or (parts["point"] and parts["point"] == parts["between"]):
        raise ValueError(f"{text} is not one number: write it like {_example(whole)}.")
    digits = re.sub(r"\D", "", parts["whole"]) or "0"
    return Decimal(parts["sign"] + digits + (f".{parts['fraction']}" if parts["point"] else ""))


def _example(whole: bool) -> str:
    return "1200" if whole else "1200.50"
