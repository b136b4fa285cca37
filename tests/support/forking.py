"""Start an installed command in a real process of its own, forked from one that has the libraries loaded.

Loading them is most of a start, and tests that kill a process start many. Sayso itself is loaded afresh.
"""

import asyncio
import gc
import multiprocessing
import os
import runpy
import signal
import sys

_LIBRARIES = [
    "aiohttp.web",
    "aiosmtplib",
    "asyncpg",
    "dkim",
    "dns.asyncresolver",
    "docket",
    "docstring_parser",
    "genai_prices.data",
    "httpcore2",
    "imapclient",
    "jinja2.sandbox",
    "markdown_it",
    "mcp",
    "openai",
    "slack_bolt.async_app",
    "typer",
]
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([*_LIBRARIES, __name__])


class Forked:
    """As much of `asyncio.subprocess.Process` as the tests use."""

    def __init__(self, command, *arguments, cwd, env, log):
        log.touch()
        self.log = log
        self._process = _FORKS.Process(target=_become, args=(command, arguments, cwd, env, log))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.01)
        return self.returncode


def _become(command, arguments, cwd, env, log):
    assert "sayso" not in sys.modules
    gc.freeze()  # A walk of the libraries would copy every page of them.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    # The command's own environment comes first, so that its Sayso is the one that runs.
    sys.path[:0] = map(str, command.parents[1].glob("lib/python*/site-packages"))
    sys.argv = [str(command), *arguments]
    runpy.run_path(str(command), run_name="__main__")
