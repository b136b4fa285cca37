"""Run the sandbox until Ctrl-C."""

import asyncio
import signal
import threading
import webbrowser
from contextlib import suppress

from aiohttp import web

from sayso.adapters.sandbox.routes import application
from sayso.adapters.sandbox.stage import open_stage
from sayso.errors import SetupError

USUAL_PORT = 3000
_HOST = "127.0.0.1"


async def serve(app: str, *, port: int | None, open_browser: bool) -> None:
    async with open_stage(app) as stage:
        # A browser that has moved on leaves a request waiting for a change: cancel it.
        runner = web.AppRunner(
            application(stage), access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            url = await listen(runner, port)
            running = asyncio.create_task(stage.run())
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                with suppress(NotImplementedError, AttributeError):  # Windows
                    asyncio.get_running_loop().add_signal_handler(getattr(signal, name), running.cancel)
            print(f"The sandbox is at {url} (Ctrl-C stops it).", flush=True)
            if open_browser:
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            with suppress(asyncio.CancelledError):
                await running
        finally:
            await runner.cleanup()


async def listen(runner: web.AppRunner, port: int | None) -> str:
    """Only a port that was asked for must be free. Gives the page's address."""
    try:
        await web.TCPSite(runner, _HOST, USUAL_PORT if port is None else port).start()
    except OSError as error:
        if port is None:
            return await listen(runner, 0)
        raise SetupError(f"Cannot listen on port {port} ({error.strerror}): give another --port.") from None
    return f"http://{_HOST}:{runner.addresses[0][1]}/"
