"""Ask about one call, and block it on any fault.

An agent runs the tool if its hook crashes or takes too long. So whatever can hang, such as stdin, DNS or the
server, does so in another thread, and this one keeps the deadline.
"""

import argparse
import json
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

from sayso.adapters.cli.hook import Blocked, formats
from sayso.adapters.cli.hook.formats import BLOCK, SHORTEST_TIMEOUT, Call, Json
from sayso.adapters.cli.hook.server import Down, Server

T = TypeVar("T")

_GRACE_SECONDS = 2
"""How long a hook that has failed may spend on withdrawing its request."""
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, name)]
_STDIN, _STDOUT, _STDERR = range(3)


def main(words: list[str]) -> int:
    """Answer the event on stdin, and return the exit status."""
    started, reading = time.monotonic(), _Task(_read_call)
    try:
        try:
            for number in _SIGNALS:
                signal.signal(number, _stop)
            options = _options(words)
            call = reading.result(started + (options.timeout or SHORTEST_TIMEOUT), "No whole input came")
            return _answer(call, _verdict(call, options, started + (options.timeout or call.timeout)))
        finally:
            _ignore_signals()
    except BaseException as error:
        cause = error if isinstance(error, Blocked) else f"The hook failed ({type(error).__name__})."
        reason = f"Sayso blocked this call. {cause}"
        with suppress(Exception):
            _write(_STDERR, reason)
        with suppress(Exception):  # Claude Code's PermissionRequest heeds only this, and no exit status.
            _print(reading.result(started + 1).deny(reason))
        return BLOCK


def _verdict(call: Call, options: argparse.Namespace, deadline: float) -> Json:
    """Make the request, and wait until it is closed. If that fails, withdraw it."""
    server = Server()
    body = {
        "title": call.title,
        "details": call.details,
        "policy": options.policy,
        "on_behalf_of": options.on_behalf_of,
        "editable": call.editable,
    }
    asking = _Task(lambda: server.ask(body, call.key(body)))
    try:
        request = asking.result(deadline, "The Sayso server did not answer")
        if request["status"] == "pending":
            return _Task(lambda: _wait(server, request)).result(deadline, "No decision came")
        return request
    except BaseException:
        grace = time.monotonic() + _GRACE_SECONDS
        with suppress(Exception):
            _Task(lambda: server.withdraw(asking.result(grace)["id"])).result(grace)
        raise


def _wait(server: Server, request: Json) -> Json:
    """Poll, through any restart of the server, since the card outlives that."""
    while True:
        try:
            request = server.poll(request["id"])
        except Down:
            time.sleep(0.5)
        if request["status"] != "pending":
            return request
        time.sleep(0.1)  # A server that is stopping answers at once.


def _answer(call: Call, verdict: Json) -> int:
    who = f" by {verdict['decided_by']}" if verdict["decided_by"] else ""
    reason = f"The request in Sayso was {verdict['status']}{who}. {verdict['text']}".strip()
    if verdict["status"] != "approved":
        _print(call.deny(reason))
        _write(_STDERR, reason)
        return call.denial_status
    edited = call.edited(verdict["changes"]) if verdict["changes"] else None
    if verdict["approvers"]:
        _print(call.allow(reason, edited))
    elif edited:
        raise Blocked("It was edited, and nobody approved the edit.")
    else:
        _print(call.no_opinion())  # An `allow` would skip the agent's own prompt.
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Blocked(f"The hook's command line is wrong ({message}): see `sayso hook --help`.")


def _options(words: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--policy", required=True)
    parser.add_argument("--on-behalf-of")
    parser.add_argument("--timeout", type=float)
    options = parser.parse_args(words)
    if options.timeout is not None and not 0 < options.timeout <= threading.TIMEOUT_MAX:
        parser.error("--timeout takes a number of seconds above 0")
    return options


class _Task(Generic[T]):
    """Work in a thread that, unlike an executor's, cannot keep the process from ending."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._done = threading.Event()
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self._error = error
        self._done.set()

    def result(self, deadline: float, otherwise: str = "") -> T:
        # In short waits, since a signal that lands in another thread does not wake this one.
        while not self._done.wait(0.1):
            if time.monotonic() >= deadline:
                raise Blocked(f"{otherwise} within the hook's --timeout.")
        if self._error:
            raise self._error
        return self._value


def _stop(number: int, _: object) -> NoReturn:
    _ignore_signals()
    raise Blocked(f"The hook was stopped by {signal.Signals(number).name}.")


def _ignore_signals() -> None:
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


# Not through sys.stdin or sys.stdout: a buffer that is locked or cannot be flushed changes the exit status.


def _read_call() -> Call:
    return formats.parse(b"".join(iter(lambda: os.read(_STDIN, 1 << 16), b"")))


def _print(answer: Json | None) -> None:
    if answer is not None:
        _write(_STDOUT, json.dumps(answer))


def _write(descriptor: int, line: str) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(f"{line}\n".encode(errors="replace"))
