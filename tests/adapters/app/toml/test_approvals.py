"""Properties of conditions, over the same generated values on every run."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.adapters.app.toml.approvals import Condition, holds
from sayso.adapters.app.toml.validation import validated

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
numbers = st.integers(-3, 3) | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
words = st.text("abAB/", max_size=3)
no_numbers = st.sampled_from([None, True, False, "5", "", [5], {"n": 5}, float("nan"), float("-inf")])
ORDERS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def asks(when, **arguments):
    return holds(validated(Condition, when), arguments)


@seeded
@given(numbers, numbers)
def test_numbers_compare_as_they_do_in_python(limit, value):
    for name, compare in (ORDERS | {"equals": operator.eq, "not_equals": operator.ne}).items():
        for n in (value, limit):
            assert asks({"n": {name: limit}}, n=n) == compare(n, limit)


@seeded
@given(st.sampled_from([*ORDERS, "equals", "not_equals"]), numbers, no_numbers)
def test_a_missing_or_ill_typed_argument_asks_whatever_else_is_so(name, limit, value):
    when = {"never": "this", "n": {name: limit}}
    assert asks(when, never="that", n=value)
    assert asks(when, never="that")


@seeded
@given(st.lists(words, min_size=1, max_size=3), words)
def test_each_test_on_text_is_the_opposite_of_its_not(options, value):
    for name in ("one_of", "matches"):
        assert asks({"s": {name: options}}, s=value) == (value in options)
        assert asks({"s": {f"not_{name}": options}}, s=value) == (value not in options)
    assert asks({"s": options}, s=value) == (value in options)
    assert asks({"s": {"matches": f"{options[0]}*"}}, s=value) == value.startswith(options[0])


@seeded
@given(numbers, numbers, st.booleans())
def test_a_table_needs_all_and_a_list_needs_any(limit, n, force):
    big, forced = {"n": {"above": limit}}, {"force": True}
    assert asks(big | forced, n=n, force=force) == (n > limit and force)
    assert asks([big, forced], n=n, force=force) == (n > limit or force)


def test_a_dotted_name_reaches_inside_an_argument():
    when = {"order.total": {"above": 10}}
    orders = [{"total": 10}, {"total": 11}, {}, 5, [{"total": 1}]]
    assert [asks(when, order=order) for order in orders] == [False, True, True, True, True]
