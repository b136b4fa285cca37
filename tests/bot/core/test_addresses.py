"""The strings that name people, groups and rooms."""

import pytest

from sayso.core.addresses import Email, Group, Phone, Room, User, is_room_id, parse


@pytest.mark.parametrize(
    "address",
    [
        User("slack", "U012AB3CD"),
        User("matrix", "matrix:@ann:example.com"),
        Group("@leads"),
        Email("ann@example.com"),
        Phone("+15551230000"),
        Room("slack", "#ops"),
        Room("slack", "C012AB3CD"),
    ],
)
def test_each_kind_is_told_from_the_others(address):
    *_, text = vars(address).values()
    assert parse(text) == address


def test_a_name_in_capitals_is_no_id():
    assert (is_room_id("C012AB3CD"), is_room_id("#OPS")) == (True, False)
