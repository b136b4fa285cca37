"""AES-256-GCM under a list of keys: the first encrypts, and any decrypts.

Events, shelves and shared values are encrypted with AES-256-GCM. Each record is bound to its thread, shelf or
key, so one that is altered or moved does not decrypt. Someone who can write to the store can still remove or
reorder records, or add plain ones.

Someone with a copy of the store cannot read messages, arguments, results, prompts, files, memories or the
keys on a shelf. They can read:

- thread ids, which hold Slack channel ids or the bot's own mailbox;
- times, job names, counters' totals, and the number and size of records;
- the first word of each label and name.

The rest of a label or a name is a digest that takes no key, as is an event's id. So they can confirm a guess
at a thread's status, tools and people, or at whether an address has memories or is awaited.
"""

import hmac
import os
import re
from base64 import b64decode, b64encode, urlsafe_b64decode
from collections.abc import Iterable, Iterator

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import ciphers
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sayso.store.cipher import ENCRYPTED, Cipher, altered, in_base64, key_id_of

_NONCE_BYTES = 12


class Keyring(Cipher):
    def __init__(self, keys: str) -> None:
        """`keys` is a comma list. A ValueError names a bad one by its position, and never quotes it."""
        secrets = [
            _secret(key.strip(), position) for position, key in enumerate(keys.strip(", ").split(","), 1)
        ]
        self._keys = {_fingerprint(secret): AESGCM(secret) for secret in secrets}
        self.key_id, self._first = _fingerprint(secrets[0]), ciphers.algorithms.AES(secrets[0])

    def can_read(self, key_id: str) -> bool:
        return key_id in self._keys or super().can_read(key_id)

    def seal(self, text: str, *, place: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._keys[self.key_id].encrypt(nonce, text.encode(), place.encode())
        return f"{ENCRYPTED}{self.key_id}:{b64encode(nonce + sealed).decode()}"

    def seal_pieces(self, pieces: Iterable[bytes], *, place: str) -> Iterator[bytes]:
        def sealed() -> Iterator[bytes]:
            yield (nonce := os.urandom(_NONCE_BYTES))
            encryptor = ciphers.Cipher(self._first, ciphers.modes.GCM(nonce)).encryptor()
            encryptor.authenticate_additional_data(place.encode())
            yield from map(encryptor.update, pieces)
            yield encryptor.finalize() + encryptor.tag

        yield f"{ENCRYPTED}{self.key_id}:".encode()
        yield from in_base64(sealed())

    def unseal(self, data: str, *, place: str) -> str:
        if key := self._keys.get(key_id_of(data)):
            if (text := _decrypted(key, data, place)) is None:
                raise altered(place)
            return text
        if data.startswith(ENCRYPTED) and any(_decrypted(key, data, place) for key in self._keys.values()):
            raise altered(place)  # No key is missing: the damage is in the key's id.
        return super().unseal(data, place=place)


def _decrypted(key: AESGCM, data: str, place: str) -> str | None:
    try:
        sealed = b64decode(data.rpartition(":")[2])
        return key.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode()).decode()
    except (InvalidTag, ValueError):
        return None


def _secret(key: str, position: int) -> bytes:
    if re.fullmatch(r"[0-9a-fA-F]{64}", key):
        return bytes.fromhex(key)
    if re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", key):
        return urlsafe_b64decode(key.rstrip("=") + "=")
    raise ValueError(f"key {position} is not 32 bytes in base64 or hex")


def _fingerprint(secret: bytes) -> str:
    return hmac.new(secret, b"sayso key id", "sha256").hexdigest()[:12]
