"""`sayso chat`: read lines from the terminal, and run the worker until it is the person's turn again."""

import asyncio
import getpass
import os

from rich.console import Console

from sayso.adapters.cli.terminal import Terminal
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import SWEEP_SECONDS, Worker
from sayso.store.threads import current, family
from sayso.tools.user_code import call


async def hold_chat(runtime: Runtime, console: Console) -> None:
    """Hold one conversation, until the input ends."""
    terminal = runtime.adapters[Terminal.name] = Terminal(console, runtime.host, _user_name())
    worker = Worker(runtime)
    runtime.hint = worker.offer
    try:
        while (line := await call(_read_line, {"console": console})) not in (None, "exit", "quit"):
            if line:
                await terminal.take(line)
                await _settle(runtime, worker, terminal.place.id)
    finally:
        # Nobody could ever answer what is left open here.
        if (await current(runtime.store, terminal.place.id)).runs.active:
            await terminal.take("stop")
            await worker.idle()
        await worker.drain()


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return f"uid{os.getuid()}"


def _read_line(console: Console) -> str | None:
    try:
        return console.input("[bold cyan]you>[/] ").strip()
    except EOFError:
        return None


async def _settle(runtime: Runtime, worker: Worker, thread_id: str) -> None:
    """Work until it is the person's turn. It does not sweep, for the store's other threads are not ours."""
    while True:
        await worker.idle()
        threads = await family(runtime.store, thread_id)
        if threads[-1].status not in ("running", "awaiting_tool", "sleeping"):
            return
        await asyncio.sleep(SWEEP_SECONDS)
        for thread in threads:
            worker.offer(thread.id)
