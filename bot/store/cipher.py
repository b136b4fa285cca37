"""How text is written down: as it is, unless `sayso.store.keyring` encrypts it."""

from sayso.core.events import UnreadableEvent
from sayso.core.text import well_formed

ENCRYPTED = "aes1:"
"""Nothing else starts like this, for a store's plain text always starts with JSON or is a pack."""

NO_KEY = "none"


class Undecryptable(UnreadableEvent):
    """A worker postpones the thread, for another may have the key."""


def key_id_of(data: str) -> str:
    return data.split(":", 2)[1] if data.startswith(ENCRYPTED) else NO_KEY


class Cipher:
    key_id = NO_KEY
    """Names the key that new writes are under."""

    def can_read(self, key_id: str) -> bool:
        return key_id == NO_KEY

    def seal(self, text: str, *, place: str) -> str:
        """What is sealed for one place cannot be unsealed in another."""
        return text

    def unseal(self, data: str, *, place: str) -> str:
        if data.startswith(ENCRYPTED):
            raise Undecryptable(
                f"A record in {place} needs a key that this process lacks: add it to SAYSO_ENCRYPTION_KEY."
            )
        if not data.isascii() and well_formed(data) != data:
            raise UnreadableEvent(f"A record in {place} is damaged: restore it from a backup.")
        return data
