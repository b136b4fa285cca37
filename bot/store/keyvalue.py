"""Key-value data stored beside the logs."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple, cast, get_args

from pydantic import TypeAdapter, ValidationError

from sayso.core.text import digest
from sayso.store.cipher import Cipher
from sayso.store.damage import Damaged, collecting_skipped, skip, skippable
from sayso.store.protocol import Store

_TOPIC = re.compile(r"[a-z_]{1,20}:")


def topic(name: str) -> str:
    """The word before the first colon, such as `memory:`, or nothing."""
    return found[0] if (found := _TOPIC.match(name)) else ""


def masked(name: str) -> str:
    """The topic stays readable, so that a scan can be kept to it."""
    return f"{topic(name)}#{digest(name)}"


def fingerprint(name: str) -> int:
    """64 bits tell apart the events of a thread, or the entries of a tally, and take far less room."""
    return int(digest(name)[:16], 16) - 2**63


Kind = Literal["shelf", "value"]
Change = Callable[[str | None], str | None]
"""From a stored text to the next, with None for none. It may be called again on its own result."""

_NAMES = TypeAdapter(tuple[str, str])


class _Entry(NamedTuple):
    name: str
    key: str
    value: str


def cell_place(box: str, cell: str) -> str:
    return f"{box}:{cell}"


class Boxes(ABC):
    cipher = Cipher()

    async def shelve(self, shelf: str, key: str, value: str | None) -> None:
        await self._keep("shelf", shelf, key, value)

    async def reshelve(self, shelf: str, key: str, change: Change) -> None:
        await self._change("shelf", shelf, key, change)

    async def fetch(self, shelf: str, key: str) -> str | None:
        return await self._find("shelf", shelf, key)

    async def shelf(self, shelf: str) -> dict[str, str]:
        return {entry.key: entry.value for entry in await self._entries(self._box("shelf", shelf), shelf)}

    async def shelves(self, prefix: str) -> list[str]:
        return await self._names("shelf", prefix)

    async def put(self, key: str, value: str | None) -> None:
        await self._keep("value", key, "", value)

    async def update(self, key: str, change: Change) -> None:
        await self._change("value", key, "", change)

    async def get(self, key: str) -> str | None:
        return await self._find("value", key, "")

    async def keys(self, prefix: str) -> list[str]:
        return await self._names("value", prefix)

    async def damaged_cells(self, name: str) -> list[tuple[str, str]]:
        boxes, found = [self._box(kind, name) for kind in get_args(Kind)], []
        if "#" in name and name in await self.every_box():
            boxes = [name]
        for box in boxes:
            try:
                cells = await self.cells(box)
            except Damaged:
                cells = {"": ""}  # A box that cannot be opened at all counts as one cell.
            for cell, data in cells.items():
                try:
                    self._entry(box, cell, data)
                except Damaged:
                    found.append((box, cell))
        return found

    async def erase_damaged(self, name: str) -> None:
        for box, cell in await self.damaged_cells(name):
            await self._delete_cell(box, cell)

    async def every_box(self) -> list[str]:
        return [box for kind in get_args(Kind) for box in await self.boxes(f"{kind}:")]

    async def threads_by_box(self) -> dict[str, str]:
        """The thread that owns each shelf, for when a shelf's own cells cannot say."""
        return {self._box("shelf", thread_id): thread_id for thread_id in await self.every_thread()}

    def _box(self, kind: Kind, name: str) -> str:
        return f"{kind}:{masked(name)}"

    async def _keep(self, kind: Kind, name: str, key: str, value: str | None) -> None:
        box, cell = self._box(kind, name), digest(key)
        if value is None:
            await self._delete_cell(box, cell)
        else:
            await self._set_cell(box, cell, self._sealed(box, cell, _Entry(name, key, value)))

    async def _change(self, kind: Kind, name: str, key: str, change: Change) -> None:
        box, cell = self._box(kind, name), digest(key)
        while True:
            data = old = None
            with suppress(Damaged):
                data = await self._get_cell(box, cell)
                old = None if data is None else self._entry(box, cell, data).value
            if (new := change(old)) == old:
                return
            sealed = None if new is None else self._sealed(box, cell, _Entry(name, key, new))
            if await self.swap_cell(box, cell, data, sealed):
                return

    async def _find(self, kind: Kind, name: str, key: str) -> str | None:
        box, cell = self._box(kind, name), digest(key)
        data = await self._get_cell(box, cell)
        return None if data is None else self._entry(box, cell, data).value

    async def _names(self, kind: Kind, prefix: str) -> list[str]:
        """A box whose name cannot be found is skipped under the box's own."""
        names: set[str] = set()
        with collecting_skipped() as unreadable:
            for box in await self.boxes(f"{kind}:{topic(prefix)}"):
                if entries := await self._entries(box, box):
                    names.add(entries[0].name)
                    unreadable.pop(box, None)
        owners = await self.threads_by_box() if unreadable else {}
        for box, error in unreadable.items():
            if box in owners:
                names.add(owners[box])
            else:
                skip(box, error)
        return sorted(name for name in names if name.startswith(prefix))

    async def _entries(self, box: str, name: str) -> list[_Entry]:
        entries = []
        with skippable(name):
            for cell, data in (await self.cells(box)).items():
                with skippable(name):
                    entries.append(self._entry(box, cell, data))
        return sorted(entries)

    def _sealed(self, box: str, cell: str, entry: _Entry) -> str:
        text = f"{json.dumps([entry.name, entry.key])}\n{entry.value}"
        return self.cipher.seal(text, place=cell_place(box, cell))

    def _entry(self, box: str, cell: str, data: str) -> _Entry:
        names, newline, value = self.cipher.unseal(data, place=cell_place(box, cell)).partition("\n")
        with suppress(ValidationError):
            name, key = _NAMES.validate_json(names)
            if newline and box.endswith(masked(name)) and cell == digest(key):
                return _Entry(name, key, value)
        raise Damaged(f"A record in {cell_place(box, cell)}", "it does not begin with its own name")

    @abstractmethod
    async def every_thread(self) -> list[str]: ...

    @abstractmethod
    def ledgers(self) -> list[str]:
        """The boxes that count writes by key id. Each write counts itself, in the same transaction."""

    @abstractmethod
    async def boxes(self, prefix: str) -> list[str]: ...

    @abstractmethod
    async def cells(self, box: str) -> dict[str, str]:
        """Bytes that are not UTF-8 come as surrogates."""

    @abstractmethod
    async def swap_cell(self, box: str, cell: str, old: str | None, new: str | None) -> bool:
        """Write or delete a cell, if it still holds `old`. None stands for no cell."""

    @abstractmethod
    async def _get_cell(self, box: str, cell: str) -> str | None: ...

    @abstractmethod
    async def _set_cell(self, box: str, cell: str, data: str) -> None: ...

    @abstractmethod
    async def _delete_cell(self, box: str, cell: str) -> None: ...


def raw(store: Store) -> Boxes:
    return cast(Boxes, store)
