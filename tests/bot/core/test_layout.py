import pytest

from sayso.core.approvals.layout import Change, as_lines, changes_between, fields_of, fold, table_of


def lines(descriptions=None, /, **arguments):
    return list(as_lines(fields_of(arguments, descriptions or {})))


def test_objects_are_indented_and_lists_of_them_are_tables():
    address = {"zipCode": "1010", "lines": ["1 Main St", "Flat 2"], "phone": None}
    items = [{"sku": "A1", "amount": "0.10"}, {"sku": "B; 2", "amount": 1200.2, "options": {"gift": True}}]
    assert lines(order_id=7.0, address=address, items=items, note="one\nOrder ID: 8") == [
        "Order ID: 7",
        "Address:",
        "  Zip code: 1010",
        "  Lines: 1 Main St, Flat 2",
        "  Phone: (none)",
        "Items:",
        "  1. SKU: A1; Amount: 0.10",
        '  2. SKU: "B; 2"; Amount: 1200.2; Options / Gift: yes',
        "  In all, Amount: 1,200.30",
        "Note: one\n  | Order ID: 8",
    ]


def test_a_description_is_found_by_its_path():
    (payee,) = fields_of({"payee": {"iban": "X"}}, {"payee": "Who\n gets it.", "payee.iban": "No spaces."})
    assert (payee.hint, payee.fields[0].hint) == ("Who gets it.", "No spaces.")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (True, "yes"),
        (None, "(none)"),
        ("", "(empty)"),
        ("a", " a"),
        ("ab", "a\u200bb"),
        (["a", "b"], ["a, b"]),
        ({"a": 1, "b": 2}, {"a: 1\n  B": 2}),
        ({"api_key": 1}, {"API_KEY": 1}),
        ({"user_id": 1, "userId": 2}, {"userId": 1, "user_id": 2}),
        ([{"a": 1}, {"a": 2, "b": ""}], [{"a": 1}, {"a": 2}]),
    ],
)
def test_different_values_look_different(one, other):
    assert lines(value=one) != lines(value=other)


@pytest.mark.parametrize(
    "rows",
    [
        [{"amount": 1, "currency": "USD"}, {"amount": 2, "currency": "JPY"}],
        [{"amount": 1}, {"amount": "all"}],
        [{"unit_cost": 1, "order": 1001}, {"unit_cost": 2, "order": 1002}],
    ],
)
def test_no_total_is_given_where_it_would_mislead(rows):
    assert table_of(rows).totals == ()


def test_an_edit_names_each_changed_value_however_deep():
    old = {"to": {"name": "A", "city": "Rome"}, "items": [{"count": 1}, {"count": 2}], "code": 1}
    new = {"to": {"name": "B", "city": "Rome"}, "items": [{"count": 3}], "code": "1"}
    assert changes_between(old, new) == (
        ("To / Name", "A", "B"),
        ("Items / #1 / Count", "1", "3"),
        ("Items / #2", '{"count": 2}', "(not set)"),
        ("Code", "1", '"1"'),
    )


def test_a_change_late_in_a_long_text_stays_in_sight():
    change = Change("Body", "x" * 900 + " $5", "x" * 900 + " $500").from_the_difference()
    assert (len(change.old) < 40, change.new[-4:]) == (True, "$500")


def test_folding_hides_no_argument_behind_another_and_counts_what_it_hides():
    arguments = {"keys": dict.fromkeys(map(str, range(99)), 1), "rows": [{"a": 1}] * 50, "body": "x" * 999}
    fields = fields_of({**arguments, "amount": 9000}, {})
    keys, rows, body, amount = fold(fields, lines=12, chars=80)
    assert (len(keys.fields), keys.more, len(rows.table.rows), rows.more) == (4, 95, 4, 46)
    assert (body.text, amount.text) == ("x" * 80 + "…", "9000")
    assert fold(fields[-1:], lines=12, chars=80) == fields[-1:]
