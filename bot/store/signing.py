"""The Ed25519 keys that sign the record. Each comes from one secret in `SAYSO_AUDIT_KEY`."""

import hmac
from collections.abc import Collection

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from sayso.store.seals import Block, SignedBlock

_SHORTEST_SECRET = 32
_CONTEXT = b"sayso record 1\n"


class Signer:
    def __init__(self, secrets: str) -> None:
        """`secrets` is a comma list, newest first. A ValueError names a bad one by its position."""
        listed = [secret.strip().encode() for secret in secrets.strip(", ").split(",")]
        for position, secret in enumerate(listed, 1):
            if len(secret) < _SHORTEST_SECRET:
                raise ValueError(f"key {position} has fewer than {_SHORTEST_SECRET} characters")
        keys = [Ed25519PrivateKey.from_private_bytes(_derived(secret, "signing")) for secret in listed]
        self._key, self._digest_key = keys[0], _derived(listed[0], "thread ids")
        self.public_keys = [key.public_key().public_bytes_raw().hex() for key in keys]
        """The first is that of new blocks."""

    def sign(self, block: Block) -> SignedBlock:
        text = block.model_dump_json(exclude_defaults=True)
        signature = self._key.sign(_CONTEXT + text.encode())
        return SignedBlock(text=text, key=self.public_keys[0], signature=signature.hex())

    def digest(self, thread_id: str) -> str:
        return hmac.digest(self._digest_key, thread_id.encode(), "sha256").hex()[:32]


def is_signed(signed: SignedBlock, public_keys: Collection[str]) -> bool:
    """Whether one of these keys has signed a block."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signed.key))
        key.verify(bytes.fromhex(signed.signature), _CONTEXT + signed.text.encode())
    except (InvalidSignature, ValueError):
        return False
    return signed.key in public_keys


def _derived(secret: bytes, purpose: str) -> bytes:
    return hmac.digest(secret, f"sayso audit {purpose}".encode(), "sha256")
