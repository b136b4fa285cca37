"""Start a command in a real process of its own, forked from one that has Sayso and its libraries loaded.

Loading them is nearly all of a start, and the tests start hundreds. Each installed copy of Sayso has one fork
server, which pytest's workers share.
"""

import asyncio
import fcntl
import hashlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support import fork_server

PROGRAMS = Path(sys.executable).parent
_RUN = os.environ.get("PYTEST_XDIST_TESTRUNUID") or uuid.uuid4().hex
_servers = []
"""Each ends when this process does. A pytest worker lasts until all have finished."""


def warm(programs=PROGRAMS):
    """A folder with a `sayso`, `python` and `pytest` that work as those in `programs` do, but start at once.

    Each stands for a fork: it passes on SIGINT and SIGTERM, and if either is killed then so is the other.
    """
    name = hashlib.sha256(f"{_RUN} {programs}".encode()).hexdigest()[:16]
    folder = Path(tempfile.gettempdir(), f"sayso-{name}")  # A socket's path must be short.
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "socket").exists():
            _start_server(programs, folder)
    return folder


def _start_server(programs, folder):
    python, source = programs / "python", fork_server.__file__
    for name, script in {
        "python": [],
        "sayso": [programs / "sayso"],
        "pytest": [programs / "pytest"],
    }.items():
        words = [python, "-IS", source, "stand-for", folder, python, *script]
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        (folder / name).chmod(0o700)
    # Commands queue at the socket while the server loads.
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        command = [python, "-P", source, "serve", folder, str(listener.fileno())]
        # Forks inherit Python's objects for these streams, which must not think that they can seek.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        _servers.append(subprocess.Popen(command, cwd=folder, env={}, start_new_session=True, **pipes))


class Forked:
    """The fork itself, for any signal. It is as much of `asyncio.subprocess.Process` as the tests use."""

    def __init__(self, script, *arguments, cwd, env, output):
        command = [*map(str, (script.with_name("python"), script, *arguments))]
        with Path(os.devnull).open() as nothing:
            streams = [nothing.fileno(), output.fileno(), output.fileno()]
            self.pid, self._connection = fork_server.start(
                warm(script.parent), command, str(cwd), env, streams
            )
        self._connection.setblocking(False)
        self._code = None

    @property
    def returncode(self):
        if self._code is None:
            with suppress(BlockingIOError):
                self._code = fork_server.receive(self._connection)
                self._connection.close()
        return self._code

    def send_signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.02)
        return self.returncode
