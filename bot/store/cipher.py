"""The cipher of a store with no key, which leaves text as it is. `keyring.py` has the one that encrypts."""

import re

from sayso.core.text import well_formed
from sayso.store.damage import Damaged, MissingKey

ENCRYPTED = "aes1:"
"""Nothing else starts like this, for a store's plain text always starts with JSON or `zip1:`."""

NO_KEY = "none"

_SEALED = re.compile(ENCRYPTED + r"[0-9a-f]{12}:[A-Za-z0-9+/]{38,}={0,2}")
"""A key's id, then at least a nonce and a tag."""


def key_id_of(data: str) -> str:
    return data.split(":", 2)[1] if data.startswith(ENCRYPTED) else NO_KEY


class Cipher:
    key_id = NO_KEY
    """The id of the key that new writes are under."""

    def can_read(self, key_id: str) -> bool:
        return key_id == NO_KEY

    def seal(self, text: str, *, place: str) -> str:
        """Return the text to store. `place` names its location, and it cannot be unsealed in any other."""
        return text

    def unseal(self, data: str, *, place: str) -> str:
        if _SEALED.fullmatch(data):
            raise MissingKey(
                f"A record in {place} needs a key that this process lacks: add it to SAYSO_ENCRYPTION_KEY."
            )
        if data.startswith(ENCRYPTED):
            raise altered(place)
        if not data.isascii() and well_formed(data) != data:
            raise Damaged(f"A record in {place}", "it is not UTF-8")
        return data


def altered(place: str) -> Damaged:
    return Damaged(f"A record in {place}", "it was altered or moved after it was encrypted")
