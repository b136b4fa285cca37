"""The base class of every store. It turns events into records of text: encoded, compressed and encrypted.

Events repeat each other, so they shrink far more together than alone. Each full chunk of `CHUNK_SIZE` events
is compressed into one record, which error messages call a pack. It takes the chunk's last position, and the
others are left empty. So every event keeps its position, and a read from any of them reaches its pack.
"""

import zlib
from abc import abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress

from pydantic_core import from_json

from sayso.core.events import Event, UnreadableEvent, dump, load
from sayso.store.damage import Damaged
from sayso.store.keyvalue import Boxes, fingerprint
from sayso.store.protocol import Appended, Row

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


def log_place(thread_id: str) -> str:
    return f"log:{thread_id}"


def _event(thread_id: str, text: str, seq: int) -> Event:
    try:
        return load(text, seq)
    except UnreadableEvent:
        if _may_be_newer(text):
            raise
    raise Damaged(f"Event {seq} of {thread_id}", "it is not an event in JSON")


def _may_be_newer(text: str) -> bool:
    """Every release writes an object with its version and its type."""
    try:
        fields = from_json(text)
    except ValueError:
        return False
    return isinstance(fields, dict) and {"v", "type"} <= fields.keys()


class Backend(Boxes):
    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        place = log_place(thread_id)
        records = [(fingerprint(event.id), self.cipher.seal(dump(event), place=place)) for event in events]
        return await self._append(thread_id, records, events[-1].at.timestamp(), expect)

    async def read(self, thread_id: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        to_end_of_stretch = limit and limit + -(after + limit) % SIZE
        records = await self.records(thread_id, after, to_end_of_stretch)
        wanted = self._texts(thread_id, records, after)[:limit]
        return [_event(thread_id, text, seq) for seq, text in enumerate(wanted, after + 1)]

    async def salvage(self, thread_id: str) -> list[Event]:
        events: list[Event] = []
        with suppress(Damaged):
            for last, data in enumerate(await self.records(thread_id, 0, None), 1):
                texts = self._salvaged(thread_id, data)
                for seq, text in enumerate(texts, last - len(texts) + 1):
                    with suppress(UnreadableEvent):
                        events.append(load(text, seq))
        return events

    def _salvaged(self, thread_id: str, data: str) -> list[str]:
        try:
            return self._unpacked(thread_id, data) if data else []
        except Damaged:
            return []

    async def pack(self, thread_id: str) -> None:
        records = await self.records(thread_id, 0, None)
        for after in range(0, len(records) - SIZE + 1, SIZE):
            if all(stretch := records[after : after + SIZE]):
                packed = self.cipher.seal(
                    pack(self._texts(thread_id, stretch, after)), place=log_place(thread_id)
                )
                await self.swap_records(thread_id, after, stretch, [""] * (SIZE - 1) + [packed])

    def _texts(self, thread_id: str, records: Sequence[str], after: int) -> list[str]:
        """An event for each of the places that follow `after`. None is ever given another's `seq`."""
        texts: list[str] = []
        for places, data in enumerate(records, 1):
            if data:
                held = self._unpacked(thread_id, data)
                held = held[max(0, len(held) - places) :]  # A pack may begin before `after`.
                if len(texts) + len(held) != places:
                    break
                texts += held
        if len(texts) != len(records):
            raise Damaged(f"Event {after + len(texts) + 1} of {thread_id}", "it is missing")
        return texts

    def _unpacked(self, thread_id: str, data: str) -> list[str]:
        place = log_place(thread_id)
        return unpack(self.cipher.unseal(data, place=place), place=place)

    async def threads(self, *, limit: int) -> list[str]:
        return [thread_id for thread_id, _ in await self.written(limit=limit)]

    @abstractmethod
    async def written(
        self, *, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]: ...

    @abstractmethod
    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        """As they were at one instant. Bytes that are not UTF-8 come as surrogates."""

    @abstractmethod
    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        """Replace the records that follow `after`, if every one is still the old, or do nothing."""

    @abstractmethod
    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        """Each record is an id's fingerprint and its data."""

    @abstractmethod
    async def scrub(self) -> None:
        """Rid the files of what has been overwritten."""
