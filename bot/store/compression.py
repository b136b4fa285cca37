"""Compress the older part of a log. Events repeat each other, so they shrink far more together than alone.

A pack holds one stretch of `SIZE` events, and is the record in that stretch's last place. The places before
it are left empty. So every event keeps its position, and reading on from any of them reaches its pack.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence

from sayso.store.damage import Damaged

SIZE = 32
"""Part of the stored format."""

_PACKED = "zip1:"


def pack(texts: Sequence[str]) -> str:
    """Each text is JSON, which has no line break."""
    return _PACKED + b64encode(zlib.compress("\n".join(texts).encode())).decode()


def unpack(text: str, *, place: str) -> list[str]:
    """The events in a record, whether or not it is a pack."""
    if not text.startswith(_PACKED):
        return [text]
    try:
        return zlib.decompress(b64decode(text.removeprefix(_PACKED))).decode().split("\n")
    except (zlib.error, ValueError):
        raise Damaged(f"A pack in {place}", "it does not decompress") from None
