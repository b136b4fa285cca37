"""What signing the record costs, beside the conversations. Run it with `python -m benchmarks.signing`."""

import asyncio
import os
import secrets
import statistics
import time
from collections.abc import Awaitable
from contextlib import chdir
from unittest import mock

from benchmarks import job
from benchmarks.contestants.with_sayso import contestant
from benchmarks.suite import Site, Sizes, open_suite
from sayso.records.signed.sealing import Sealer
from sayso.records.signed.verifying import verify
from sayso.store.signing import Signer

TURNS = 10
IN_A_PASS = (1, 5, 30)
"""How many conversations go on between two passes, which are 10 s apart."""


async def cpu(work: Awaitable[object]) -> float:
    start = time.process_time()
    await work
    return time.process_time() - start


async def measure(site: Site, count: int) -> str:
    """Each conversation is sealed twice, as it would be if its approver took more than a few seconds."""
    with chdir(site.folder), mock.patch.dict(os.environ, site.env, clear=True):
        async with contestant() as sayso:
            runtime = sayso._runtime
            runtime.signer = Signer(secrets.token_urlsafe(32))
            sealer, shares, talk, stored = Sealer(runtime), [], [], site.stored_megabytes

            async def start(names: list[str]) -> None:
                for name in names:
                    await sayso.start(name, job.coupon(name))

            async def approve(names: list[str]) -> None:
                for name in names:
                    await sayso.approve(name)

            await sealer.seal()
            added = 0.0
            for turn in range(TURNS):
                names, talking, sealing = [f"{turn}-{number}" for number in range(count)], 0.0, 0.0
                for half in (start, approve):
                    talking += await cpu(half(names))
                    await asyncio.sleep(1.1)  # A pass looks again at what was written in its last second.
                    before = stored()
                    sealing += await cpu(sealer.seal())
                    added += stored() - before
                shares.append(sealing / talking)
                talk.append(talking / count)
            start_time = time.process_time()
            verdict = await verify(runtime.store, runtime.signer.public_keys, lambda *_: None)
            checking = (time.process_time() - start_time) / verdict.threads / statistics.median(talk)
    assert verdict.ok
    assert not verdict.unsealed_events
    size = added * 1000 / (TURNS * count)
    return f"| {count} | {statistics.median(shares):.1%} | {checking:.1%} | {size:.1f} kB |"


async def main() -> None:
    print(
        "| Store | Conversations in a pass | Sealing | Verifying | Stored for each |\n|---|---|---|---|---|"
    )
    async with open_suite(Sizes()) as suite:
        for name in ("Redis", "SQLite"):
            for count in IN_A_PASS:
                with suite.site(redis=name == "Redis") as site:
                    print(f"| {name} {await measure(site, count)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
