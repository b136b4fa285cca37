"""Names and ids can hold a person's address, so a store looks things up by their digests.

The digests take no key. They therefore stay the same when encryption is turned on or its key changes.
"""

import re

from sayso.core.text import digest

_TOPIC = re.compile(r"[a-z_]{1,20}:")


def topic(name: str) -> str:
    """The word before the first colon, such as `memory:`, or nothing."""
    return found[0] if (found := _TOPIC.match(name)) else ""


def masked(name: str) -> str:
    """The topic stays readable, so that a scan can be kept to it."""
    return f"{topic(name)}#{digest(name)}"


def fingerprint(name: str) -> int:
    """64 bits tell apart the events of a thread, or the entries of a tally, and take far less room."""
    return int(digest(name)[:16], 16) - 2**63
