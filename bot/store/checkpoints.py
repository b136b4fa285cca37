"""A cache of each long thread's folded state, so that a visit reads only the end of its log.

It can be deleted at any time. One that other code made, that is damaged, or whose last event is no longer in
the log is ignored, and the log is folded from its start.
"""

import asyncio
import zlib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from pydantic import ConfigDict

from sayso.core.approvals.state import RequestState
from sayso.core.events import UnreadableEvent, dump
from sayso.core.record import Record, replace
from sayso.core.runs.state import Retry, StepKey
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.store.catalogue import CHECKPOINTS
from sayso.store.protocol import Store

_CODE = digest(b"".join(map(Path.read_bytes, sorted(Path(str(files("sayso.core"))).rglob("*.py"))))).encode()
"""A digest of the core's source. It is read at import, before an upgrade can replace the files."""


class _Checkpoint(Record):
    """JSON's keys are strings, so the two mappings that have other keys are kept as lists."""

    model_config = ConfigDict(defer_build=True)

    last: str
    """The digest of the last event that is folded in."""
    thread: Thread
    requests: list[RequestState]
    retries: list[tuple[StepKey, Retry]]


def can_hold(thread: Thread) -> bool:
    """Whether all that the thread has to send is cards. An answer and a notice can look alike in JSON."""
    return all(isinstance(delivery.content, tuple) for delivery in thread.outbox.values())


async def save(store: Store, thread: Thread) -> None:
    entry = CHECKPOINTS.at(thread.id)
    if last := await _last(store, thread):
        await entry.put(store, await asyncio.to_thread(encoded, thread, last))
        if await _last(store, thread) != last:  # The thread has been erased meanwhile.
            await entry.delete(store)


async def load(store: Store, thread_id: str) -> Thread | None:
    with suppress(UnreadableEvent, ValueError, zlib.error):
        if data := await CHECKPOINTS.at(thread_id).get(store):
            thread, last = await asyncio.to_thread(decoded, data)
            return thread if thread.id == thread_id and await _last(store, thread) == last else None
    return None


def encoded(thread: Thread, last: str) -> bytes:
    approvals, failures = thread.approvals, thread.failures
    bare = replace(thread, approvals=replace(approvals, requests={}), failures=replace(failures, retries={}))
    checkpoint = _Checkpoint.model_construct(
        last=last,
        thread=bare,
        requests=list(approvals.requests.values()),
        retries=list(failures.retries.items()),
    )
    return _CODE + zlib.compress(checkpoint.model_dump_json(exclude_defaults=True).encode(), level=3)


def decoded(data: bytes) -> tuple[Thread, str]:
    if not data.startswith(_CODE):
        raise ValueError("Another version of the core made this checkpoint.")
    found = _Checkpoint.model_validate_json(zlib.decompress(data.removeprefix(_CODE)))
    thread, requests = found.thread, {state.request.key: state for state in found.requests}
    approvals = replace(thread.approvals, requests=requests)
    failures = replace(thread.failures, retries=dict(found.retries))
    return replace(thread, approvals=approvals, failures=failures), found.last


async def _last(store: Store, thread: Thread) -> str:
    """Return the digest of the event that the log has at a thread's `seq`, or nothing."""
    found = await store.read(thread.id, after=thread.seq - 1, limit=1)
    return digest(dump(found[0])) if found else ""
