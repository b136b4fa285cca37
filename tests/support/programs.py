"""Find the real programs that tests run against."""

import os
import random
import shutil
import socket
from contextlib import suppress
from itertools import cycle, islice

import pytest

# The system hands out higher ports, to any connection, and could take one before its program listens.
# So each pytest worker has a thousand lower ones to itself. The sandbox's own start at 20,000.
_FIRST_PORT = 11_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw8").removeprefix("gw")) % 9)
_ports = cycle(random.SystemRandom().sample(range(_FIRST_PORT, _FIRST_PORT + 1000), 1000))


def require(name):
    """The program's path. Without it the test is skipped, except in CI."""
    path = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    """They are given in turn, for the program that got the last one may not be listening yet."""
    for port in islice(_ports, 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"Every port from {_FIRST_PORT} to {_FIRST_PORT + 999} is in use.")
