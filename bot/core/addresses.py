"""Parse the strings that name people, groups and rooms. The strings themselves are what is stored."""

import re
from dataclasses import dataclass

SLACK = "slack"

_REALM = re.compile(r"[a-z][a-z0-9_-]*(?=:)")
_ROOM_ID = re.compile(r"[CGD][A-Z0-9_]+")
_ROOM_NAME = re.compile(r"#[^\s#]+")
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
    """A place where many people read, by name or by id, such as Slack's `#ops` or `C012AB3CD`."""

    realm: str
    name: str


Address = User | Group | Email | Phone | Room


def parse(text: str) -> Address:
    """Return what a string names. A bare id, such as `U1` or `C1`, is taken for one of Slack's."""
    # The realm comes first, because another channel's ids may hold an `@`: `matrix:@ann:example.com`.
    if realm := _REALM.match(text):
        return User(realm[0], text)
    if text.startswith("@"):
        return Group(text)
    if "@" in text:
        return Email(text)
    if _PHONE.fullmatch(text):
        return Phone(text)
    return Room(SLACK, text) if text.startswith("#") or is_room_id(text) else User(SLACK, text)


def realm_of(text: str) -> str:
    """Return the name of the one channel that can know an address, or "" if any may."""
    address = parse(text)
    return address.realm if isinstance(address, User | Room) else ""


def is_room(text: str) -> bool:
    """Whether a string is a room's id, or a well-formed name of one."""
    return is_room_id(text) or bool(_ROOM_NAME.fullmatch(text))


def is_room_id(text: str) -> bool:
    return bool(_ROOM_ID.fullmatch(text))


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
