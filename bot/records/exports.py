"""Export threads to a file, and import them from one. An archive is the same kind of file.

The file is gzipped JSON Lines: a header, and then one item to a line. Under a key, each item is compressed
and then encrypted, and is bound to its file and its position.

An import overwrites nothing, so it can be repeated after any interruption.
"""

import gzip
import json
import logging
import os
import secrets
import zlib
from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter

from sayso.core.events import (
    ChildStarted,
    Forked,
    ModelReplied,
    ModelStarted,
    Summarised,
    UnreadableEvent,
    load,
)
from sayso.core.next_steps import next_steps, wake_at
from sayso.core.record import Record
from sayso.core.runs.budget import charge
from sayso.core.text import digest
from sayso.errors import SetupError
from sayso.records import paging
from sayso.records.history import History, Progress
from sayso.records.signed import moving
from sayso.records.signed.chain import last_block
from sayso.records.signed.sealing import Sealer
from sayso.records.spool import Spool
from sayso.runtime import operation_log
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import fork_id, write_thread
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import DAYS_KEPT, day_of, spenders
from sayso.store.catalogue import BLOCKS, IMPORTS, SETUPS, index_of
from sayso.store.cipher import NO_KEY, Cipher, in_base64
from sayso.store.damage import Damaged, skippable
from sayso.store.index import Index, ShelfIndex, ThreadIndex, ValueIndex, read_thread_shelf
from sayso.store.keyvalue import Change, raw
from sayso.store.protocol import Appended, Store
from sayso.store.seals import Operation
from sayso.store.threads import folded

_FORMAT = 1


class Header(Record):
    sayso_export: int
    id: str
    key_id: str
    since: AwareDatetime | None = None
    """An auditor's export may lack the threads that were last sealed before this."""


class Value(Record):
    kind: Literal["value"] = "value"
    key: str
    value: str


class Shelf(Record):
    """A shelf that belongs to no thread, such as a person's memory."""

    kind: Literal["shelf"] = "shelf"
    name: str
    shelf: dict[str, str]


class Log(Record):
    kind: Literal["thread"] = "thread"
    id: str = Field(pattern=r"^[^:]+:[^:]*:")
    events: list[dict[str, Any]] = Field(min_length=1)
    shelf: dict[str, str]

    @property
    def texts(self) -> list[str]:
        return [json.dumps(event, ensure_ascii=False, separators=(",", ":")) for event in self.events]

    @property
    def history(self) -> History:
        return History(self.id, [load(text, seq) for seq, text in enumerate(self.texts, 1)])


def log_item(thread_id: str, texts: Sequence[str], shelf: dict[str, str]) -> Log:
    """Make an item from a log's JSON as it was stored, which is what its seals vouch for."""
    try:
        return Log(id=thread_id, events=[json.loads(text) for text in texts], shelf=shelf)
    except ValueError:
        raise Damaged(f"The log of {thread_id}", "it holds something that is no event") from None


@dataclass(frozen=True)
class LongLog:
    """A `Log` whose events wait on disk. It must be written before the next item is asked for."""

    kind: ClassVar[str] = "thread"
    id: str
    pages: Iterable[str]
    """Each is the JSON of some events, with commas between them."""
    shelf: dict[str, str]

    def pieces(self) -> Iterator[str]:
        """Yield the line that a `Log` would be."""
        bare = Log.model_construct(id=self.id, events=[], shelf=self.shelf).model_dump_json()
        start, opening, end = bare.partition('"events":[')
        yield start + opening
        yield from ("," * bool(index) + page for index, page in enumerate(self.pages))
        yield end


async def paged_log(
    thread_id: str, pages: AsyncIterator[list[str]], shelf: dict[str, str], stack: ExitStack
) -> Log | LongLog | None:
    """Read all of a log's pages, so that no damage is met in the middle of its line."""
    if (first := await anext(pages, None)) is None or (page := await anext(pages, None)) is None:
        return log_item(thread_id, first, shelf) if first else None
    spool, texts = stack.enter_context(Spool[str]()), first + page
    while texts:
        events = log_item(thread_id, texts, {}).model_dump_json(include={"events"})
        spool.add(events.removeprefix('{"events":[').removesuffix("]}"))
        texts = await anext(pages, [])
    return LongLog(thread_id, spool, shelf)


class End(Record):
    kind: Literal["end"] = "end"
    items: int


Item = Value | Shelf | Log
_LINE: TypeAdapter[Item | End] = TypeAdapter(Annotated[Item | End, Field(discriminator="kind")])


@contextmanager
def writing(
    path: Path, cipher: Cipher, *, since: datetime | None = None
) -> Iterator[Callable[[Item | LongLog], None]]:
    """Yield a function that writes an item. The file is private, and gets its name once it is all on disk."""
    header = Header(sayso_export=_FORMAT, id=secrets.token_hex(8), key_id=cipher.key_id, since=since)
    unfinished, items = path.with_name(f".{path.name}.{header.id}.part"), 0

    def write(item: Item | LongLog | End) -> None:
        nonlocal items
        texts, items = item.pieces() if isinstance(item, LongLog) else [item.model_dump_json()], items + 1
        line: Iterable[bytes] = map(str.encode, texts)
        if cipher.key_id != NO_KEY:
            line = cipher.seal_pieces(in_base64(_deflated(line)), place=_place(header, items))
        compressed.writelines(chain(line, [b"\n"]))

    try:
        with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with gzip.GzipFile("", "wb", 6, file) as compressed:
                compressed.write(f"{header.model_dump_json(exclude_none=True)}\n".encode())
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


def _deflated(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj()
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _place(header: Header, position: int) -> str:
    return f"export:{header.id}:{position}"


class ExportFile:
    """An export file to read from."""

    def __init__(self, path: Path, cipher: Cipher) -> None:
        self._path, self._cipher = path, cipher
        self.id = ""
        self.since: datetime | None = None

    def check(self, progress: Progress) -> None:
        """Read the file through, and raise if it is damaged."""
        for item in self.items(progress):
            if isinstance(item, Log):
                try:
                    folded(item.id, item.history.events)
                except Damaged:
                    raise self._damaged(f"the events of {item.id} do not follow from each other") from None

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
            if str(error).startswith("Not a gzipped file (b'{"):  # Safari unpacks what it downloads.
                raise SetupError(f"{self._path} has been unpacked: compress it again with gzip.") from None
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
        self.id, self.since = header.id, header.since
        return header

    def _item(self, line: bytes, header: Header, position: int) -> Item | End:
        try:
            if header.key_id != NO_KEY:
                compressed = self._cipher.unseal(line.decode().strip(), place=_place(header, position))
                line = zlib.decompress(b64decode(compressed))
            return _LINE.validate_json(line)
        except (ValueError, UnreadableEvent):
            raise self._damaged(f"line {position + 1} cannot be read") from None


Result = Literal["imported", "already_here", "erased_here", "differs"]
_RESULTS: dict[Appended, Result] = {"written": "imported", "duplicate": "erased_here", "conflict": "differs"}


class ImportResult(BaseModel):
    source: str
    id: str
    result: Result


async def copy_in(runtime: Runtime, source: ExportFile, progress: Progress) -> list[ImportResult]:
    """Import each thread as a fork. Memory and the channels' indexes stay out, for they would act here."""
    results = []
    for item in source.items(progress):
        if isinstance(item, Log):
            results.append(await _copy(runtime, item))
        elif isinstance(item, Value) and _exported(ValueIndex, item.key) == "with_threads":
            await _import_shared(runtime.store, item)
    return results


async def move_in(runtime: Runtime, source: ExportFile, progress: Progress) -> list[ImportResult]:
    """Import everything. Each thread keeps its id, and goes on from where it was."""
    store, results, receipt = runtime.store, [], IMPORTS.at(source.id)
    # Otherwise a repeat would bring back a memory that has been forgotten since.
    repeated = await receipt.get(store)
    own_operations = await _make_room_for_record(runtime, source)
    for item in source.items(progress):
        if isinstance(item, Log):
            with skippable(item.id):  # This store has an unreadable log under that id.
                results.append(ImportResult(source=item.id, id=item.id, result=await _move(runtime, item)))
        elif not repeated and (own_operations is not None or not moving.is_part_of_record(_name(item))):
            await _import_shared(store, item)
    for old in own_operations or ():  # The record would not take them under their old dates.
        detail = f"{old.detail} (at {old.at:%Y-%m-%d %H:%M} UTC, before the move)".strip()
        await operation_log.record(runtime, old.action, old.by, old.via, detail)
    if own_operations is None:
        await Sealer(runtime).seal_only([result.id for result in results])
    await receipt.put(store, "yes")
    return results


async def _make_room_for_record(runtime: Runtime, source: ExportFile) -> list[Operation] | None:
    """If the file's record is to come along, return the store's own operations, which then follow it.

    Otherwise return None, after signing that the file's threads are coming.
    """
    store, digests, first_events = runtime.store, dict[int, str](), list[tuple[str, str]]()
    for item in source.items(lambda *_: None):
        if isinstance(item, Log):
            first_events.append((item.id, item.texts[0]))
        elif isinstance(item, Shelf) and BLOCKS.covers(item.name):
            signed = (BLOCKS.at(key, shelf=item.name).parse(text) for key, text in item.shelf.items())
            digests |= {each.block.number: each.digest for each in signed}
    if await moving.continues(store, digests):
        return []
    if (digests or not await last_block(store)) and (operations := await moving.give_way(store)) is not None:
        return operations
    await Sealer(runtime).allow_import(first_events)
    if digests:
        logging.getLogger("sayso").warning(
            "This store is in use, so the file's signed record stays behind. Keep the file to verify it."
        )
    return None


def _name(item: Value | Shelf) -> str:
    return item.name if isinstance(item, Shelf) else item.key


async def _import_shared(store: Store, item: Value | Shelf) -> None:
    if isinstance(item, Shelf):
        for key, value in item.shelf.items():
            await raw(store).update(item.name, _unless_present(value), key=key)
    else:
        await raw(store).update(item.key, _unless_present(item.value))


def _unless_present(value: str) -> Change:
    return lambda ours: value if ours is None else ours


async def _copy(runtime: Runtime, log: Log) -> ImportResult:
    events = log.history.events
    copy = fork_id(digest(f"{log.id} {events[-1].id}")[:16])
    if await runtime.store.length(copy):
        return ImportResult(source=log.id, id=copy, result="already_here")
    unjudged = log.history.thread.parent is not None
    forked = runtime.stamp(Forked(author=ADMIN, of=log.id, via="import", unjudged=unjudged))
    appended = await write_thread(runtime.store, copy, [*events, forked], log.shelf)
    return ImportResult(source=log.id, id=copy, result=_RESULTS[appended])


async def _move(runtime: Runtime, log: Log) -> Result:
    history, here = log.history, await runtime.store.read(log.id)
    if any(ours.id != theirs.id for ours, theirs in zip(here, history.events, strict=False)):
        return "differs"
    if len(here) >= len(history.events):
        return "already_here"
    await _count_spend(runtime, history)
    appended = await write_thread(
        runtime.store, log.id, history.events, log.shelf, after=len(here), texts=log.texts
    )
    if appended == "written":
        await _clear_due(runtime, history)
    return _RESULTS[appended]


async def _count_spend(runtime: Runtime, history: History) -> None:
    """Add a log's model calls to the daily spend, each under its own id, so none is counted twice."""
    for moment in history.moments():
        event, thread = moment.event, moment.before
        keep = event.at + timedelta(days=DAYS_KEPT) - runtime.now()
        if isinstance(event, ModelReplied | Summarised) and thread.runs.current and keep > timedelta():
            amounts = dict.fromkeys(spenders(thread, thread.runs.current), charge(event.usage))
            await runtime.store.count(day_of(event.at), event.attempt, amounts, keep=keep)


async def _clear_due(runtime: Runtime, history: History) -> None:
    """Take an idle thread off the due index, where its import would queue it ahead of today's work."""
    store, thread, now, me = runtime.store, history.thread, runtime.now(), secrets.token_hex(8)
    if thread.has_claims or next_steps(thread, now):
        return
    until = now + timedelta(seconds=runtime.limits.lease)
    if await store.lease(thread.id, me, now=now, until=until) == "refused":
        return
    if not await store.release(thread.id, me, seen=thread.seq, wake_at=wake_at(thread, now)):
        await store.release(thread.id, me, seen=None, wake_at=now)


async def export_all(store: Store, progress: Progress) -> AsyncIterator[Item | LongLog]:
    """Yield the whole store. Shared data comes first, so that an import has it before a thread needs it."""
    with Spool[str]() as thread_ids:
        shelves = set(await raw(store).shelves(""))
        for thread_id in await store.every_thread():
            thread_ids.add(thread_id)
            shelves.discard(thread_id)
        given = set[str]()
        for key in await raw(store).keys(""):
            if _exported(ValueIndex, key) != "never":
                given.update([key] if SETUPS.covers(key) else ())
                if value := await _value(store, key):
                    yield value
        for name in sorted(shelves):
            if _exported(ShelfIndex, name) != "never":
                yield Shelf(name=name, shelf=await raw(store).shelf(name))
        for done, thread_id in enumerate(thread_ids, 1):
            async for item in _thread(store, thread_id, given, []):
                yield item
            progress(done, thread_ids.count)


async def export_threads(store: Store, thread_ids: Sequence[str]) -> AsyncIterator[Item | LongLog]:
    """Yield these threads and their children."""
    given, done = set[str](), set[str]()
    for thread_id in thread_ids:
        waiting = []
        with skippable(thread_id):
            if thread_id.count(":") < 2 or not await store.length(thread_id):
                raise LookupError(f"There is no thread {thread_id}.")
            waiting.append(thread_id)
        for name in (name for name in waiting if name not in done):
            done.add(name)
            async for item in _thread(store, name, given, waiting):
                yield item


async def _thread(
    store: Store, thread_id: str, given: set[str], children: list[str]
) -> AsyncIterator[Item | LongLog]:
    """Yield what `items_of` would for a log, unless it is unreadable, and add its own to `children`."""
    setups, own, length = set[str](), list[str](), 0
    items: list[Item | LongLog] = []
    with ExitStack() as stack:
        with skippable(thread_id):
            async for page in paging.pages(store, thread_id):
                for moment in page.moments:
                    match event := moment.event:
                        case ModelStarted():
                            setups.add(event.setup)
                        case ChildStarted():
                            own.append(event.child)
                        case Forked():
                            own.clear()
                    length = event.seq
            children += own
            shelf, texts = await _shelf(store, thread_id), paging.text_pages(store, thread_id, length)
            if log := await paged_log(thread_id, texts, shelf, stack):
                items = [*await _setups(store, setups, given), log]
        for item in items:
            yield item


async def items_of(store: Store, histories: Iterable[History], given: set[str]) -> list[Item]:
    """Return each log, after the setups that it refers to. `given` holds those already exported."""
    items: list[Item] = []
    for each in histories:
        items += await _setups(
            store, {one.setup for one in each.events if isinstance(one, ModelStarted)}, given
        )
        if each.events:
            shelf = await _shelf(store, each.id)
            items.append(log_item(each.id, await store.texts(each.id, 0, len(each.events)), shelf))
    return items


async def _setups(store: Store, digests: Iterable[str], given: set[str]) -> list[Value]:
    keys = set(map(SETUPS.name, digests)) - given
    given |= keys
    return [value for key in keys if (value := await _value(store, key))]


async def _shelf(store: Store, thread_id: str) -> dict[str, str]:
    shelf = await read_thread_shelf(store, thread_id)
    return {key: text for key, text in shelf.items() if _exported(ThreadIndex, key) != "never"}


def _exported(kind: type[Index[Any]], name: str) -> str:
    """Return when a name is exported. One that no index declares is a later release's: a move keeps it."""
    return index.exported if (index := index_of(kind, name)) else "with_store"


async def _value(store: Store, key: str) -> Value | None:
    with skippable(key):
        if (value := await raw(store).get(key)) is not None:
            return Value(key=key, value=value)
    return None
