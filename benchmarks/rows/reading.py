"""The peak memory of the commands that read every log, at ten times the threads and ten times the runs.

A run has one approved action and 20 events. The store is encrypted and signed, and no log has a `pruned`
event. `--verify` still holds about 12 bytes for each event of one thread, and 300 for each of its seals.
"""

import json
import re
import secrets
import sys
from asyncio import to_thread
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from benchmarks.results import Result, Target
from benchmarks.suite import QUICK, STORES, Site, Suite
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store, signer_of
from sayso.core.events import dump
from sayso.core.text import digest
from sayso.records.signed.sealing import Sealer
from sayso.testing import Harness
from tests.support.shop import BIG, LEAD, shop

RUNS = 100
_RUNS_IN_A_SEAL = 10
_COMMANDS = ("audit", "audit --actions", "audit --verify", "threads export FILE", "audit --export FILE")
# A child's peak starts at its parent's size, so a small process comes between.
_METER = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(status, used.ru_maxrss / 1000, used.ru_utime + used.ru_stime)"""


async def reading(suite: Suite) -> Result:
    names = (f"`{command.removesuffix(' FILE')}`" for command in _COMMANDS)
    result = Result(columns=[*names, "Most memory, MB", "Most growth of CPU time"])
    runs, worst = RUNS // 10 if suite.sizes == QUICK else RUNS, dict[str, float | None]()
    for store in STORES:
        for shape in ("threads", "runs in one thread"):
            name = f"{store}, {shape}"
            worst[name] = None
            with result.attempt(name):
                small, large = [
                    await _measure(suite, store, count, shape == "threads") for count in (runs, 10 * runs)
                ]
                memory, cpu = ([b[n] / a[n] for a, b in zip(small, large, strict=True)] for n in (0, 1))
                result.lines[name], worst[name] = [*memory, max(large)[0], max(cpu)], max(memory)
    result.targets = [Target.at_most("Reading ten times the data: at most 1.2 times the memory", 1.2, worst)]
    return result


async def _measure(suite: Suite, store: str, runs: int, apart: bool) -> list[tuple[float, float]]:
    with suite.site_on(store) as site:
        site.env.update(SAYSO_AUDIT_KEY=secrets.token_hex(32), SAYSO_ENCRYPTION_KEY=secrets.token_hex(32))
        await fill(site, runs, apart=apart)
        return [await used(site, command) for command in _COMMANDS]


async def used(site: Site, command: str) -> tuple[float, float]:
    """Return a command's peak megabytes and its seconds of CPU."""
    words = command.replace("FILE", f"{secrets.token_hex(4)}.gz").split()
    async with site.process(
        command, sys.executable, "-c", _METER, Path(sys.executable).with_name("sayso"), *words
    ) as meter:
        status, megabytes, seconds = map(float, (await meter.stdout.read()).split())
        await meter.wait()
    if status:
        raise site.failure(f"`sayso {command}` failed.")
    return megabytes, seconds


async def fill(site: Site, runs: int, *, apart: bool) -> None:
    """Store runs with one approved action each. No log has a `pruned` event, as with an earlier release's."""
    settings, first = Settings.read(site.env), await to_thread(_one_run)
    async with open_store(settings) as store:
        sealer = Sealer(
            SimpleNamespace(store=store, signer=signer_of(settings), now=lambda: datetime.now(UTC))
        )
        await sealer.seal()
        for start in range(0, runs, _RUNS_IN_A_SEAL):
            logs: dict[str, list[tuple[str, str]]] = {}
            for run in range(start, start + _RUNS_IN_A_SEAL):
                events = _again(first, run, after=0 if apart else run * len(first))
                logs.setdefault(f"test:general:{run * apart}", []).extend(events)
            for name, texts in logs.items():
                await store.append_texts(name, texts, at=datetime.now(UTC), expect=None)
                await store.compress(name, after=0 if apart else start * len(first))
            await sealer.seal_only(list(logs))


@cache
def _one_run() -> list[str]:
    with Harness(shop(), script=[BIG, "The coupon is on its way."]) as chat:
        chat.say("Please give me a coupon for my late order")
        chat.approve(by=LEAD)
        return list(map(dump, chat._deployment.events))


def _again(texts: list[str], run: int, *, after: int) -> Iterator[tuple[str, str]]:
    """Repeat a run under new ids, dated now and further on in its log."""
    at = datetime.now(UTC).isoformat()
    for text in texts:
        text = re.sub(r'"([0-9a-f]{16}|c[0-9]{8})"', lambda id: f'"{digest(f"{run} {id[1]}")[:16]}"', text)
        text = re.sub(
            r'("(?:of|seen)":|"delivery":")(\d+)', lambda seq: f"{seq[1]}{int(seq[2]) + after}", text
        )
        event = json.loads(text) | {"at": at}
        yield event["id"], json.dumps(event)
