"""The base class of every store. It turns events into records of text: encoded, compressed and encrypted.

Events repeat each other, so they shrink far more together than alone. Each full chunk of 32 events
is compressed into one record, which error messages call a pack. It takes the chunk's last position, and the
others are left empty. So every event keeps its position, and a read from any of them reaches its record.

That record is `zip1:`, and then the events' lines under zlib and base64. So a search of the store itself can
miss the older part of a thread, which `sayso threads show` and an export give whole.
"""

import zlib
from abc import abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydantic_core import from_json

from sayso.core.events import Event, UnreadableEvent, dump, load
from sayso.core.text import digest
from sayso.store.damage import Damaged
from sayso.store.keyvalue import KeyValueStore
from sayso.store.protocol import Appended

CHUNK_SIZE = 32
"""Part of the stored format."""

_COMPRESSED = "zip1:"


def log_place(thread_id: str) -> str:
    """Return the location that the encryption of a log's records is bound to."""
    return f"log:{thread_id}"


def fingerprint(name: str) -> int:
    """Return a 64-bit digest. It tells apart a thread's events, or a tally's entries, in little space."""
    return int(digest(name)[:16], 16) - 2**63


class Backend(KeyValueStore):
    """The part of `Store` that is the same for every database."""

    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        texts = [(event.id, dump(event)) for event in events]
        return await self.append_texts(thread_id, texts, at=events[-1].at, expect=expect)

    async def append_texts(
        self, thread_id: str, texts: Sequence[tuple[str, str]], *, at: datetime, expect: int | None
    ) -> Appended:
        place = log_place(thread_id)
        records = [(fingerprint(id), self.cipher.seal(text, place=place)) for id, text in texts]
        return await self._append(thread_id, records, at.timestamp(), expect)

    async def read(self, thread_id: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        wanted = await self.texts(thread_id, after, limit)
        return [_event(thread_id, text, seq) for seq, text in enumerate(wanted, after + 1)]

    async def salvage(self, thread_id: str) -> list[Event]:
        events: list[Event] = []
        for seq, text in (await self.readable_texts(thread_id)).items():
            with suppress(UnreadableEvent):
                events.append(load(text, seq))
        return events

    async def texts(self, thread_id: str, after: int = 0, limit: int | None = None) -> list[str]:
        to_end_of_chunk = limit and limit + -(after + limit) % CHUNK_SIZE
        return self._texts(thread_id, await self.records(thread_id, after, to_end_of_chunk), after)[:limit]

    async def readable_texts(self, thread_id: str) -> dict[int, str]:
        found: dict[int, str] = {}
        with suppress(Damaged):
            for last, data in enumerate(await self.records(thread_id, 0, None), 1):
                with suppress(Damaged):
                    texts = self._decompressed(thread_id, data) if data else []
                    found.update(enumerate(texts, last - len(texts) + 1))
        return found

    async def compress(self, thread_id: str, *, after: int = 0) -> None:
        first = after - after % CHUNK_SIZE
        records = await self.records(thread_id, first, None)
        for offset in range(0, len(records) - CHUNK_SIZE + 1, CHUNK_SIZE):
            if all(chunk := records[offset : offset + CHUNK_SIZE]):
                after = first + offset
                lines = "\n".join(self._texts(thread_id, chunk, after))  # An event's JSON has no line break.
                text = _COMPRESSED + b64encode(zlib.compress(lines.encode())).decode()
                record = self.cipher.seal(text, place=log_place(thread_id))
                await self.swap_records(thread_id, after, chunk, [""] * (CHUNK_SIZE - 1) + [record])

    def _texts(self, thread_id: str, records: Sequence[str], after: int) -> list[str]:
        """Return the JSON of the event at each position after `after`. A gap raises, so no `seq` shifts."""
        texts: list[str] = []
        for positions, data in enumerate(records, 1):
            if data:
                held = self._decompressed(thread_id, data)
                held = held[max(0, len(held) - positions) :]  # A chunk may begin before `after`.
                if len(texts) + len(held) != positions:
                    break
                texts += held
        if len(texts) != len(records):
            raise Damaged(f"Event {after + len(texts) + 1} of {thread_id}", "it is missing")
        return texts

    def _decompressed(self, thread_id: str, data: str) -> list[str]:
        """Return the JSON of each event in a record, which holds either one or a whole chunk."""
        text = self.cipher.unseal(data, place=log_place(thread_id))
        if not text.startswith(_COMPRESSED):
            return [text]
        try:
            return zlib.decompress(b64decode(text.removeprefix(_COMPRESSED))).decode().split("\n")
        except (zlib.error, ValueError):
            raise Damaged(f"A pack in {log_place(thread_id)}", "it does not decompress") from None

    async def threads(self, *, limit: int) -> list[str]:
        return [thread_id for thread_id, _ in await self.written(limit=limit)]

    @abstractmethod
    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        """Return a log's records as stored at one instant. Bytes that are not UTF-8 come as surrogates."""

    @abstractmethod
    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        """Replace the records that follow `after`, if every one is still the old, or do nothing."""

    @abstractmethod
    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        """Do the atomic write of `append`. Each record is an id's fingerprint and its data."""

    @abstractmethod
    async def scrub(self) -> None:
        """Remove overwritten and erased text from the database's files."""


def _event(thread_id: str, text: str, seq: int) -> Event:
    try:
        return load(text, seq)
    except UnreadableEvent:
        # Every release writes an object with its version and its type, so this may be a newer one's.
        with suppress(ValueError):
            if isinstance(fields := from_json(text), dict) and {"v", "type"} <= fields.keys():
                raise
    raise Damaged(f"Event {seq} of {thread_id}", "it is not an event in JSON")
