"""Events, as the records of text that Redis and SQLite keep."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sayso.core.events import Event, dump, load
from sayso.store import packs
from sayso.store.cipher import Cipher
from sayso.store.names import fingerprint
from sayso.store.protocol import Appended, Row


def log_place(thread_id: str) -> str:
    return f"log:{thread_id}"


class Logs(ABC):
    cipher: Cipher

    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        place = log_place(thread_id)
        records = [(fingerprint(event.id), self.cipher.seal(dump(event), place=place)) for event in events]
        return await self._append(thread_id, records, events[-1].at.timestamp(), expect)

    async def read(self, thread_id: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        to_end_of_stretch = limit and limit + -(after + limit) % packs.SIZE
        records = await self.records(thread_id, after, to_end_of_stretch)
        texts = self._texts(thread_id, records)
        # A pack may begin before `after`.
        wanted = texts[len(texts) - len(records) :][:limit]
        return [load(text, seq) for seq, text in enumerate(wanted, after + 1)]

    async def pack(self, thread_id: str) -> None:
        records = await self.records(thread_id, 0, None)
        for after in range(0, len(records) - packs.SIZE + 1, packs.SIZE):
            if all(stretch := records[after : after + packs.SIZE]):
                packed = self.cipher.seal(
                    packs.pack(self._texts(thread_id, stretch)), place=log_place(thread_id)
                )
                await self.swap_records(thread_id, after, stretch, [""] * (packs.SIZE - 1) + [packed])

    def _texts(self, thread_id: str, records: Sequence[str]) -> list[str]:
        unsealed = (self.cipher.unseal(data, place=log_place(thread_id)) for data in records if data)
        return [text for each in unsealed for text in packs.unpack(each)]

    async def threads(self, *, limit: int) -> list[str]:
        return [thread_id for thread_id, _ in await self.written(limit=limit)]

    @abstractmethod
    async def written(
        self, *, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]: ...

    @abstractmethod
    async def every_thread(self) -> list[str]: ...

    @abstractmethod
    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        """As they were at one instant."""

    @abstractmethod
    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        """Replace the records that follow `after`, if every one is still the old, or do nothing."""

    @abstractmethod
    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        """Each record is an id's fingerprint and its data."""
