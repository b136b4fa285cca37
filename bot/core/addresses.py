"""Parse the strings that name people, groups and rooms. The strings themselves are what is stored."""

import re
from dataclasses import dataclass

SLACK = "slack"

_REALM = re.compile(r"[a-z][a-z0-9_-]*(?=:)")
_PHONE = re.compile(r"\+[0-9][0-9 ().-]*")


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


@dataclass(frozen=True)
class Phone:
    """A phone number, such as `+15551230000`. It is weak proof of who wrote, and is tied to no account."""

    number: str


@dataclass(frozen=True)
class Room:
    """A place where many people read, by name, such as Slack's `#ops`."""

    realm: str
    name: str


Address = User | Group | Email | Phone | Room


def parse(text: str) -> Address:
    """Return what a string names. A bare id, such as `U1`, is taken for a Slack user's."""
    # The realm comes first, because another channel's ids may hold an `@`: `matrix:@ann:example.com`.
    if realm := _REALM.match(text):
        return User(realm[0], text)
    if text.startswith("@"):
        return Group(text)
    if "@" in text:
        return Email(text)
    if _PHONE.fullmatch(text):
        return Phone(text)
    return Room(SLACK, text) if text.startswith("#") else User(SLACK, text)


def is_group(text: str) -> bool:
    return isinstance(parse(text), Group)


def is_email(text: str) -> bool:
    return isinstance(parse(text), Email)


def is_phone(text: str) -> bool:
    return isinstance(parse(text), Phone)


def normalised(text: str) -> str:
    """Return a handle or an email address in lower case, and a number unspaced. Case matters in an id."""
    if is_phone(text):
        return re.sub(r"\(0\)|[ ().-]", "", text)
    return text.lower() if isinstance(parse(text), Group | Email) else text
