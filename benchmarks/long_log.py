"""The log of a very long Slack thread. A real `sayso run` writes it, and it is kept for next time."""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from benchmarks import job
from benchmarks.suite import OUTPUT, Site, Suite
from benchmarks.workspace import CHANNEL, Workspace, deployed, ts_of
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.core.people import Place
from sayso.store.protocol import Store

_APPROVAL_EVERY = 10
_EVENTS_A_WRITE = 1024
_RESTORED = "SAYSO_STEPS", "SAYSO_USD", "SAYSO_CONTEXT_TOKENS", "SAYSO_TOOL_TIMEOUT"


@contextmanager
def default_site(suite: Suite, store: str) -> Iterator[Site]:
    """Only the limits on a minute's messages and a day's spend stay lifted."""
    with suite.site_on(store) as site:
        for name in _RESTORED:
            del site.env[name]
        yield site


def thread_of(order: str) -> str:
    return Place(adapter="slack", channel=CHANNEL, thread=ts_of(order)).id


async def converse(workspace: Workspace, order: str, *, approval: bool) -> None:
    """One more run in a thread: a look-up, and perhaps a coupon that needs a click."""
    message = workspace.new_order()
    about = f"{order}-{message[-9:]}"
    await workspace.mention(message, job.coupon(about) if approval else job.survey(about, 1), under=order)
    if card := await workspace.next_post(order):
        await workspace.click(card)


async def released(store: Store, order: str) -> None:
    while thread_of(order) in dict(await store.due(datetime.now(UTC) + timedelta(minutes=5), limit=9)):
        await asyncio.sleep(0.01)


async def recorded(suite: Suite) -> tuple[str, dict[int, list[str]]]:
    """Return a thread's order, and its events after each number of runs."""
    runs = suite.sizes.runs
    path = OUTPUT / f"thread-{'-'.join(map(str, runs))}.json"
    if not path.exists():
        print(f"Holding {runs[-1]:,} runs, to be kept in {path}.", file=sys.stderr)
        path.write_text(json.dumps(await _record(suite)))
    order, lengths, texts = json.loads(path.read_text())
    return order, {count: texts[:length] for count, length in zip(runs, lengths, strict=True)}


async def _record(suite: Suite) -> tuple[str, list[int], list[str]]:
    with default_site(suite, "Redis") as site:
        async with (
            deployed("filling", site, "all") as workspace,
            open_store(Settings.read(site.env)) as store,
        ):
            order, lengths = workspace.new_order(), []
            await workspace.mention(order, job.survey(order, 1))
            await workspace.next_post(order)
            for number in range(2, suite.sizes.runs[-1] + 1):
                await converse(workspace, order, approval=number % _APPROVAL_EVERY == 0)
                if number in suite.sizes.runs:
                    await released(store, order)
                    lengths.append(await store.length(thread_of(order)))
            return order, lengths, await store.texts(thread_of(order))


async def copy(store: Store, texts: list[str], *, old: str, new: str) -> None:
    """Store a log as another order's thread, compressed as its worker left it, and with no checkpoint."""
    thread, now = thread_of(new), datetime.now(UTC)
    for start in range(0, len(texts), _EVENTS_A_WRITE):
        page = [text.replace(ts_of(old), ts_of(new)) for text in texts[start : start + _EVENTS_A_WRITE]]
        await store.append_texts(thread, [(json.loads(it)["id"], it) for it in page], at=now, expect=start)
        await store.compress(thread, after=start)
    await store.lease(thread, "copier", now=now, until=now + timedelta(minutes=1))
    await store.release(thread, "copier", seen=None, wake_at=None)
