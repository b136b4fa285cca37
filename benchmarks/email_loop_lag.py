"""How long the event loop stalls while a large mail is parsed and verified.

Run it with: python -m benchmarks.email_loop_lag
"""

import asyncio
import os
import time
from collections.abc import Awaitable

from sayso.adapters.email.authentication import Authenticator
from sayso.adapters.email.offload import off_loop
from sayso.adapters.email.parsing.mail import parse
from tests.support.mail_client import write
from tests.support.mail_dkim import Dns, sign

MAILS = {
    "attachment": lambda: write("Hi", files=[("scan.pdf", "application/pdf", os.urandom(18_000_000))]),
    "text": lambda: write("a few words on a line\n" * 1_050_000),
    "html": lambda: write(html="<p>a <b>few</b> words</p>\n" * 900_000),
    "small enough for a thread": lambda: write(html="<p>a <b>few</b> words</p>\n" * 8_000),
}


async def measure(work: Awaitable[object]) -> str:
    task = asyncio.ensure_future(work)
    start, worst = time.perf_counter(), 0.0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        worst = max(worst, time.perf_counter() - before)
    await task
    return f"worst lag {worst * 1000:4.0f} ms in {time.perf_counter() - start:4.1f} s"


async def main() -> None:
    authenticator = Authenticator("dkim", resolver=Dns())
    for name, make in MAILS.items():
        raw = sign(make())
        print(f"{name}, {len(raw) / 1e6:.1f} MB")
        print("  parse in a thread ", await measure(asyncio.to_thread(parse, raw)))
        print("  parse, off loop   ", await measure(off_loop(parse, raw)))
        print("  DKIM              ", await measure(authenticator.check(raw)))


if __name__ == "__main__":
    asyncio.run(main())
