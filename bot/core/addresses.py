"""Parse the strings that name approvers and people. The strings themselves are what is stored."""

import re
from dataclasses import dataclass

SLACK = "slack"

_REALM = re.compile(r"[a-z][a-z0-9_-]*(?=:)")


@dataclass(frozen=True)
class User:
    """An account in one channel, which is its realm: `U012AB3CD` in Slack, or `rooms:ann` in `rooms`."""

    realm: str
    id: str


@dataclass(frozen=True)
class Group:
    """A handle such as `@leads`. Each chat channel may have a group by that name."""

    handle: str


@dataclass(frozen=True)
class Email:
    """An email address. Its owner may also have an account in a chat channel."""

    address: str


Address = User | Group | Email


def parse(text: str) -> Address:
    """A realm comes first, because another channel's ids may hold an `@`, as in `matrix:@ann:example.com`."""
    if realm := _REALM.match(text):
        return User(realm[0], text)
    if text.startswith("@"):
        return Group(text)
    return Email(text) if "@" in text else User(SLACK, text)


def is_group(text: str) -> bool:
    return isinstance(parse(text), Group)


def is_email(text: str) -> bool:
    return isinstance(parse(text), Email)


def normalised(text: str) -> str:
    """Case matters only in an account's id."""
    return text if isinstance(parse(text), User) else text.lower()
