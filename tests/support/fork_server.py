"""A server that has Sayso loaded and forks a process for each command, and its client. See `forking`.

It runs in a bare Python too, so it imports only the standard library.
"""

import atexit
import gc
import marshal
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress

_LIBRARIES = """
    anyio._backends._asyncio dkim dns.asyncresolver genai_prices.data httpcore2 jinja2.sandbox markdown_it
    mcp.server.stdio openai rich.console
"""
_NOT_LOADED = ("examples", "testing", "template", "a2a", "telemetry", "sandbox.worker", "documents")
"""Parts that are programs of their own, or are slow to load and seldom run. A fork loads what it lacks."""


def start(folder, command, cwd, env, streams):
    """Return the process's id, and a connection that gets its exit code. Closing that kills the process."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(f"{folder}/socket")
    socket.send_fds(connection, [b"."], streams)
    connection.sendall(marshal.dumps((command, cwd, env)))
    return receive(connection), connection


def receive(connection):
    number = connection.recv(4)
    assert number, "The fork server has ended"
    return int.from_bytes(number, signed=True)


def stand_for(folder, *command):
    """Have a fork run the command. Pass signals on to it, and end as it ends."""
    if "PYTHONPATH" in os.environ:  # It is too late for a fork to obey that.
        os.execv(command[0], command)
    pid, connection = start(folder, list(command), os.path.realpath("."), dict(os.environ), [0, 1, 2])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(pid, number))
    if (code := receive(connection)) < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def serve(folder, descriptor):
    """Serve until standard input closes."""
    import select
    import shutil

    listener = socket.socket(fileno=int(descriptor))
    try:
        _load()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as connection:
                if not os.fork():
                    listener.close()
                    _exit_after(_watch, folder, connection)
    finally:
        shutil.rmtree(folder)
    os._exit(0)


def _load():
    gc.disable()
    for name in _LIBRARIES.split():
        __import__(name)
    _load_package("sayso")
    gc.freeze()  # A walk of what is loaded would copy every page of it.
    gc.enable()


def _load_package(name):
    import importlib
    import pkgutil

    for module in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", []), f"{name}."):
        if not module.name.endswith(_NOT_LOADED):
            _load_package(module.name)


def _watch(folder, connection):
    """Be the process's parent, who alone can learn how it ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(connection, 1, 3)[1]
    with connection.makefile("rb") as request:
        command, cwd, env = marshal.load(request)
    if not (pid := os.fork()):
        connection.close()
        _exit_after(_become, folder, command, cwd, env, streams)
    for stream in streams:
        os.close(stream)

    def kill_with_client():
        with suppress(OSError):
            connection.recv(1)
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_with_client, daemon=True).start()
    with suppress(OSError):
        connection.sendall(pid.to_bytes(4))
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        connection.sendall(code.to_bytes(4, signed=True))


def _become(folder, command, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdout.reconfigure(line_buffering="PYTHONUNBUFFERED" in env)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.executable = f"{folder}/python"  # So the sandbox's worker is a fork too.
    _, *arguments = command
    match arguments:
        case ["-P", "-c", code, *rest]:
            sys.argv = ["-c", *rest]
            exec(code, {"__name__": "__main__"})
        case ["-m", module, *rest]:
            sys.argv = ["-m", *rest]
            sys.path.insert(0, cwd)
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            sys.argv = arguments
            runpy.run_path(script, run_name="__main__")
        case _:
            os.execv(command[0], command)


def _exit_after(function, *arguments):
    """End as Python does, but take no module apart, since that would copy every page."""
    code = 1
    try:
        function(*arguments)
        code = 0
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            code = ending.code or 0
        else:
            print(ending.code, file=sys.stderr)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        try:
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)


if __name__ == "__main__":
    {"serve": serve, "stand-for": stand_for}[sys.argv[1]](*sys.argv[2:])
