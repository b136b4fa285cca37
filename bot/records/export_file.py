"""The file that an export or an archive is: gzipped JSON Lines, a header and then one item to a line.

Under a key, each item is compressed and then encrypted, and is bound to its file and its position.
"""

import gzip
import json
import os
import secrets
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter

from sayso.core.events import UnreadableEvent, dump, load
from sayso.core.record import Record
from sayso.errors import SetupError
from sayso.records.history import History, Progress
from sayso.store.cipher import NO_KEY, Cipher
from sayso.store.damage import Damaged
from sayso.store.threads import folded

_FORMAT = 1


class Header(Record):
    sayso_export: int
    id: str
    key_id: str


class Value(Record):
    kind: Literal["value"] = "value"
    key: str
    value: str


class Shelf(Record):
    """One that is no thread's, such as a person's memory."""

    kind: Literal["shelf"] = "shelf"
    name: str
    shelf: dict[str, str]


class Log(Record):
    kind: Literal["thread"] = "thread"
    id: str = Field(pattern=r"^[^:]+:[^:]*:")
    events: list[dict[str, Any]] = Field(min_length=1)
    shelf: dict[str, str]

    @classmethod
    def of(cls, history: History, shelf: dict[str, str]) -> Self:
        return cls(id=history.id, events=[json.loads(dump(event)) for event in history.events], shelf=shelf)

    @property
    def history(self) -> History:
        return History(self.id, [load(json.dumps(event), seq) for seq, event in enumerate(self.events, 1)])


class End(Record):
    kind: Literal["end"] = "end"
    items: int


Item = Value | Shelf | Log
_LINE: TypeAdapter[Item | End] = TypeAdapter(Annotated[Item | End, Field(discriminator="kind")])


@contextmanager
def writing(path: Path, cipher: Cipher) -> Iterator[Callable[[Item], None]]:
    """The file gets its name only once all of it is on the disk. Only its owner can read it."""
    header = Header(sayso_export=_FORMAT, id=secrets.token_hex(8), key_id=cipher.key_id)
    unfinished, items = path.with_name(f".{path.name}.{header.id}.part"), 0

    def write(item: Item | End) -> None:
        nonlocal items
        line, items = item.model_dump_json(), items + 1
        if cipher.key_id != NO_KEY:
            line = cipher.seal(b64encode(zlib.compress(line.encode())).decode(), place=_place(header, items))
        packed.write(f"{line}\n".encode())

    try:
        with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with gzip.GzipFile("", "wb", 6, file) as packed:
                packed.write(f"{header.model_dump_json()}\n".encode())
                yield write
                write(End(items=items))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise SetupError(f"{path} cannot be written ({error.strerror}): check its folder and disk.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _place(header: Header, position: int) -> str:
    return f"export:{header.id}:{position}"


class Bundle:
    """A file that has been read through once, and found whole."""

    def __init__(self, path: Path, cipher: Cipher, progress: Progress) -> None:
        self._path, self._cipher = path, cipher
        self.id = ""
        for item in self.items(progress):
            if isinstance(item, Log):
                self._check(item.history)

    def _check(self, history: History) -> None:
        try:
            folded(history.id, history.events)
        except Damaged:
            raise self._damaged(f"the events of {history.id} do not follow from each other") from None

    def _damaged(self, how: str) -> SetupError:
        return SetupError(f"{self._path} is damaged, or is no export ({how}): copy or export it again.")

    def items(self, progress: Progress) -> Iterator[Item]:
        try:
            with self._path.open("rb") as file, gzip.GzipFile(fileobj=file) as lines:
                header, size = self._header(lines.readline()), self._path.stat().st_size
                for position, line in enumerate(lines, 1):
                    item = self._item(line, header, position)
                    if isinstance(item, End):
                        # Reading to the end has gzip compare its checksum.
                        if lines.read(1) or item.items != position - 1:
                            raise self._damaged("lines were added or removed")
                        return
                    yield item
                    progress(file.tell(), size)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self._damaged(str(error)) from None
        except EOFError:
            pass
        except OSError as error:
            raise SetupError(f"{self._path} cannot be read ({error.strerror}): check the path.") from None
        raise self._damaged("it is cut short")

    def _header(self, line: bytes) -> Header:
        try:
            fields = json.loads(line)
            if fields["sayso_export"] > _FORMAT:
                raise SetupError(f"{self._path} was written by a later release: upgrade Sayso.")
            header = Header.model_validate(fields)
        except (ValueError, LookupError, TypeError):
            raise self._damaged("it has no header") from None
        if not self._cipher.can_read(header.key_id):
            raise SetupError(
                f"{self._path} is encrypted: add the key it was made with to SAYSO_ENCRYPTION_KEY."
            )
        self.id = header.id
        return header

    def _item(self, line: bytes, header: Header, position: int) -> Item | End:
        try:
            if header.key_id != NO_KEY:
                packed = self._cipher.unseal(line.decode().strip(), place=_place(header, position))
                line = zlib.decompress(b64decode(packed))
            return _LINE.validate_json(line)
        except (ValueError, UnreadableEvent):
            raise self._damaged(f"line {position + 1} cannot be read") from None
