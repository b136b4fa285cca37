"""A checkpoint is a line that names one block. Kept outside the store, it reveals a rollback."""

import re
from typing import NamedTuple

from sayso.store.seals import SignedBlock

_LINE = re.compile(r"block\s+(\d{1,12})\s+([0-9a-f]{64})\b", re.IGNORECASE)


class Checkpoint(NamedTuple):
    number: int
    digest: str


def line_for(signed: SignedBlock) -> str:
    return (
        f"Sayso checkpoint {signed.block.at:%Y-%m-%d %H:%M} UTC: block {signed.block.number} {signed.digest}"
    )


def checkpoints_in(text: str) -> list[Checkpoint]:
    """Find the checkpoints in a file, or in text that was copied from a channel."""
    return [Checkpoint(int(number), digest.lower()) for number, digest in _LINE.findall(text)]
