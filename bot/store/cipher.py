"""The cipher of a store with no key, which leaves text as it is. `keyring.py` has the one that encrypts."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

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

    def seal_pieces(self, pieces: Iterable[bytes], *, place: str) -> Iterator[bytes]:
        """Do as `seal` does, for a text that is too long to hold."""
        yield from pieces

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


def in_base64(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Encode pieces as if they were joined."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % 3
        yield b64encode(data[:whole])
        rest = data[whole:]
    yield b64encode(rest)


def altered(place: str) -> Damaged:
    return Damaged(f"A record in {place}", "it was altered or moved after it was encrypted")
