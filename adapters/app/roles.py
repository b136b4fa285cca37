"""Read SAYSO_OPERATORS and SAYSO_AUDITORS, and match people against them, for the console and for Slack."""

import re
from collections.abc import Collection, Iterable

from sayso.core.people import Person

_SLACK_ID = re.compile(r"[UW][A-Z0-9_]+")
_ENTRY = re.compile(r"[^\s@<>*;]+@[^\s@<>*;]+\.[^\s@<>*;]+|@[^\s@<>*;]+|[^@<>*;#]+")


def role_entries(text: str) -> tuple[str, ...]:
    """Check and normalise a comma list of addresses, `@domain`s, groups and Slack ids."""
    entries = list(filter(None, map(str.strip, text.split(","))))
    for entry in entries:
        if not _ENTRY.fullmatch(entry):
            raise ValueError(
                f"write {entry!r} as an address, @domain, @group or Slack user id, with commas between"
            )
    return tuple(dict.fromkeys(each if _SLACK_ID.fullmatch(each) else each.lower() for each in entries))


def is_domain(entry: str) -> bool:
    return entry.startswith("@") and "." in entry


def groups_in(entries: Iterable[str]) -> list[str]:
    """Return the `@group` entries."""
    return [entry for entry in entries if entry.startswith("@") and not is_domain(entry)]


def bare_groups_in(entries: Iterable[str]) -> list[str]:
    """Return the entries with no `@` that are no Slack id. They can only name a sign-in provider's groups."""
    return [entry for entry in entries if "@" not in entry and not _SLACK_ID.fullmatch(entry)]


def is_named(
    person: Person, entries: Collection[str], *, groups: Iterable[str] = (), claimed: Iterable[str] = ()
) -> bool:
    """Whether an entry is this person's Slack id, their verified address or its domain, or a group of theirs.

    `groups` are their Slack groups, as `@handle`. `claimed` is the sign-in provider's `groups` claim.
    """
    names = {person.id} if _SLACK_ID.fullmatch(person.id) else set()
    if person.email:
        names |= {person.email, "@" + person.email.rpartition("@")[2]}
    # A group that is named like an address, a domain or an id must not pass for one.
    claimed = [name.lower() for name in claimed]
    names.update(groups_in([*groups, *(f"@{name}" for name in claimed)]), bare_groups_in(claimed))
    return not names.isdisjoint(entries)
