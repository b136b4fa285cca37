"""Find the real programs that tests run against."""

import os
import shutil
import socket

import pytest

_given_ports = set()


def require(name):
    """The program's path. Without it the test is skipped, except in CI."""
    path = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    """Never the same one twice, for the program that was given it may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port
