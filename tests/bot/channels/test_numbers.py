import re
from decimal import Decimal

import pytest

from sayso.channels.numbers import read_number

READ = {
    " 40 ": "40",
    "+40.10": "40.10",
    "\u221240,5": "-40.5",
    ".5": "0.5",
    "0,125": "0.125",
    "1,000.50": "1000.50",
    "1.000,50": "1000.50",
    "1\u202f000,50": "1000.50",
    "1\u2019000.50": "1000.50",
    "1 000": "1000",
    "1,000,000": "1000000",
    "1.000.000": "1000000",
    "1234.567": "1234.567",
    "1.2340": "1.2340",
    "1e-07": "1E-7",
    "12345678901234567890123456789012.01": "12345678901234567890123456789012.01",
}
REFUSED = {
    "$40": 'without "$"',
    "40 €": 'without "€"',
    "40k": 'without "k"',
    "15%": 'without "%"',
    "(40)": 'without "("',
    "2²": 'without "²"',
    "1e99999": 'without "e"',
    "1,000": "write 1000 or 1.",
    "1.250": "write 1250 or 1.25.",
    "-10.234": "write -10234 or -10.2340.",
    "1,00,0": "not one number",
    "1,000,50": "not one number",
    "1,000 000": "not one number",
    "40 50": "not one number",
    "40-": "not one number",
    "forty": "in digits",
    "NaN": "in digits",
    "": "in digits",
    "9" * 200: "in digits",
}


@pytest.mark.parametrize(("typed", "number"), READ.items())
def test_what_has_one_meaning_is_read(typed, number):
    assert str(read_number(typed)) == number


@pytest.mark.parametrize(("typed", "cause"), REFUSED.items())
def test_the_rest_is_refused_with_its_cause(typed, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read_number(typed)


def test_the_field_can_settle_what_a_separator_means():
    assert read_number("1,000", whole=True) == 1000
    assert read_number("40.00", whole=True) == 40
    assert read_number("1.250", point_is_decimal=True) == Decimal("1.25")
    for typed, cause in {"1.000": "write 1000 or 1.", "1.250": "write 1250.", "4,5": "not a whole"}.items():
        with pytest.raises(ValueError, match=re.escape(cause)):
            read_number(typed, whole=True)
