"""Keep a folder's index up to date, and offer the tool that searches it."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Self, TypeVar

from sayso.prompts.library import Prompts, shipped
from sayso.tools.knowledge.files import Entry, scan
from sayso.tools.knowledge.index import FullTextSearch
from sayso.tools.knowledge.reading import PdfLimits, Reading, read_pdf_file, read_text_file
from sayso.tools.knowledge.toolset import Knowledge
from sayso.tools.tool import Tool, tool

T = TypeVar("T")

PATIENCE = 10.0
"""The seconds that a search waits for files to be read, before it answers from the rest."""
PAUSE = 2.0
"""The fewest seconds between two scans."""
SMALL = 200
"""So few files take about a millisecond to scan, so each search looks for changes first."""

_SCAN_SHARE = 0.02
"""Of one core."""
_RESULTS = 5
_UNREAD_NAMED = 5
_BATCH = 50

log = logging.getLogger("sayso.knowledge")


class IndexedFolder:
    """The open toolset. `warn` is told once of each file that is left out."""

    def __init__(
        self, options: Knowledge, limits: PdfLimits | None = None, warn: Callable[[str], None] = log.warning
    ) -> None:
        self._options, self._limits, self._warn = options, limits, warn
        self._render = Prompts(shipped())
        self._index = FullTextSearch()
        self._index_thread = ThreadPoolExecutor(1, "knowledge")
        self._known: dict[str, Entry] = {}
        self._scan_seconds = 0.0
        self._has_been_read = False
        self._refreshing: asyncio.Task[None] | None = None
        self.tools: Sequence[Tool[..., Any]] = [self._tool()]
        self.searched: set[str] = set()
        """The files that have something in the index."""
        self.problems: dict[str, str] = {}
        """Why each file, or a part of it, is left out."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Index in the background, so that a large folder does not hold up start-up."""
        watching = asyncio.create_task(self._watch())
        try:
            yield self
        finally:
            tasks = [task for task in (watching, self._refreshing) if task]
            for task in tasks:
                task.cancel()
            self._index_thread.submit(self._index.close)
            self._index_thread.shutdown(wait=False)
            await asyncio.wait(tasks)

    async def refresh(self, patience: float | None = None) -> bool:
        """Read what has changed, or join the refresh that is under way. Return whether it ended in time."""
        if not (self._refreshing and self._is_reading):
            self._refreshing = asyncio.create_task(self._refresh())
        done, _ = await asyncio.wait([self._refreshing], timeout=patience)
        for task in done:
            task.result()
        return bool(done)

    async def search(self, query: str) -> dict[str, Any]:
        is_whole = True
        if not self._has_been_read or (self._is_small and self._is_reading):
            is_whole = await self.refresh(PATIENCE)
        if is_whole and self._is_small:  # Even after a wait, for that scan may have missed the latest change.
            is_whole = await self.refresh(PATIENCE)
        hits = await self._in_index_thread(self._index.search, query, _RESULTS)
        # What an outsider hears of a public folder's faults is only that there are some.
        unread = [] if hits or self._options.public else sorted(self.problems)[:_UNREAD_NAMED]
        note = self._render(
            "knowledge_note",
            found=bool(hits),
            is_whole=is_whole,
            is_empty=not self.searched,
            has_unread=bool(self.problems),
            unread=unread,
        )
        return {"passages": [hit._asdict() for hit in hits], "note": " ".join(note.split())}

    @property
    def _is_small(self) -> bool:
        return len(self._known) <= SMALL

    @property
    def _is_reading(self) -> bool:
        return self._refreshing is not None and not self._refreshing.done()

    def _tool(self) -> Tool[..., Any]:
        options = self._options

        async def search(query: str) -> dict[str, Any]:
            return await self.search(query)

        search.__name__, search.__doc__ = options.name, self._render("knowledge")
        made = tool(read_only=True, public=options.public)(search)
        description = f"{made.spec.description}\n{options.description}".strip()
        spec = made.spec.model_copy(update={"description": description})
        return replace(made, spec=spec, confidential=not options.public)

    async def _watch(self) -> None:
        """Poll, since network drives and many container mounts send no notice of a change."""
        while True:
            try:
                await self.refresh()
            except Exception:
                log.exception("%s could not bring its index up to date.", self._options.name)
            await asyncio.sleep(max(PAUSE, self._scan_seconds / _SCAN_SHARE))

    async def _refresh(self) -> None:
        removed, texts, pdfs = await asyncio.to_thread(self._changes)
        for start in range(0, len(removed), _BATCH):
            await self._put(dict.fromkeys(removed[start : start + _BATCH], Reading()))
        while texts:
            await self._put(await asyncio.to_thread(_read_some, texts))
        for entry in pdfs:  # Last, since one takes as long as hundreds of other files.
            await self._put({entry: await read_pdf_file(entry, self._limits)})
        for entry in removed:
            del self._known[entry.name]
        self._has_been_read = True

    def _changes(self) -> tuple[list[Entry], deque[Entry], list[Entry]]:
        """Return the files that have gone, and the texts and the PDFs that have to be read."""
        started = time.thread_time()
        found = {}
        for count, entry in enumerate(scan(self._options.folder), 1):
            # Keep no second copy of an entry: thousands of new objects set off a full garbage collection.
            known = self._known.get(entry.name)
            found[entry.name] = known if known and known == entry else entry
            if count % 250 == 0:
                time.sleep(0.001)  # A `stat` is too brief for the loop to win the interpreter's lock.
        removed = [entry for name, entry in self._known.items() if name not in found]
        changed = [entry for name, entry in found.items() if self._known.get(name) != entry]
        changed.sort(key=lambda entry: entry.name)
        self._scan_seconds = time.thread_time() - started
        texts = deque(entry for entry in changed if entry.format != "pdf")
        return removed, texts, [entry for entry in changed if entry.format == "pdf"]

    async def _put(self, readings: dict[Entry, Reading]) -> None:
        await self._in_index_thread(
            self._index.put, {entry.name: reading.passages for entry, reading in readings.items()}
        )
        for entry, (passages, problem) in readings.items():
            name = entry.name
            self._known[name] = entry._replace(version=()) if entry.is_fresh else entry
            (self.searched.add if passages else self.searched.discard)(name)
            if problem and problem != self.problems.get(name):
                self._warn(f"{self._options.name} leaves out {'part of ' * bool(passages)}{name}: {problem}.")
            self.problems.pop(name, None)
            if problem:
                self.problems[name] = problem

    async def _in_index_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._index_thread, function, *arguments)


def _read_some(waiting: deque[Entry]) -> dict[Entry, Reading]:
    """Take a few files at a time: a search waits while they are indexed, and each change of thread costs."""
    readings, size = {}, 0
    while waiting and size < _BATCH:
        entry = waiting.popleft()
        readings[entry] = read_text_file(entry)
        size += 1 + len(readings[entry].passages) // 4
    return readings
