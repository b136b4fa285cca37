from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.tools.durations import duration

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
quick = settings(derandomize=True, deadline=None)


@quick
@given(
    st.dictionaries(st.sampled_from(list(UNITS)), st.integers(1, 400), min_size=1), st.sampled_from(["", " "])
)
def test_the_parts_add_up(parts, gap):
    written = gap.join(f"{count}{unit}" for unit, count in parts.items())
    expected = timedelta(**{UNITS[unit]: count for unit, count in parts.items()})
    assert duration(written) == duration(f" {written.upper()} ") == expected


@quick
@given(st.text("0123456789smhdwy.-+e, ", max_size=12) | st.text())
def test_any_text_is_a_time_to_come_or_a_clear_error(text):
    try:
        found = duration(text)
    except ValueError as error:
        found = str(error)
    assert "write it like" in found if isinstance(found, str) else found > timedelta()


@pytest.mark.parametrize(
    "text", ["-5m", "5", "1y", "1e3s", "1,5h", "5ms", "0s", "0.0000001s", "9" * 400 + "d"]
)
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        duration(text)
