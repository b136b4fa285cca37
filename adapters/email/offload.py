"""Run slow work on a mail in a thread or, for a large mail, in a child process.

A thread is not enough for large mail: one regular expression or split over megabytes keeps the interpreter's
lock throughout. `multiprocessing` is no use either, as it imports the user's main file again.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar, cast

from sayso.adapters.email.errors import Malformed, Postponed

LARGE_MAIL_BYTES = 250_000
_TIME_LIMIT = 120

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(
    work: Callable[Concatenate[bytes, P], T], raw: bytes, /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run `work(raw, ...)` without holding up the event loop.

    Its arguments and result must be fit to pickle. A child imports its module, so keep that module light.
    """
    job = partial(work, raw, *args, **kwargs)
    if len(raw) < LARGE_MAIL_BYTES:
        return await asyncio.to_thread(job)
    outcome = pickle.loads(await _in_child(pickle.dumps(job)))
    if isinstance(outcome, Malformed):
        raise outcome
    return cast(T, outcome)


async def _in_child(job: bytes) -> bytes:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    try:
        async with asyncio.timeout(_TIME_LIMIT):
            output, _ = await child.communicate(job)
    except TimeoutError:
        raise Malformed(f"reading it took more than {_TIME_LIMIT} seconds") from None
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise Postponed(f"the process that read it ended with status {child.returncode}")
    return output


def _serve() -> None:
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except Malformed as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
