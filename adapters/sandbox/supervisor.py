"""Keep one worker process going, in an environment that cannot reach a real workspace, mailbox or store."""

import asyncio
import os
import random
import socket
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sayso.adapters.app.settings import Settings, read_dotenv
from sayso.adapters.sandbox.mail import MailServer
from sayso.adapters.sandbox.reports import CRASH_FLAG, OPERATOR, AppSummary, Report
from sayso.adapters.sandbox.slack.stand_in import SlackStandIn
from sayso.adapters.sandbox.twilio import TwilioStandIn
from sayso.errors import SetupError

_WORKER = (
    "import gc, runpy; gc.disable(); "
    "runpy.run_module('sayso.adapters.sandbox.worker', run_name='__main__', alter_sys=True)"
)
"""As `python -m`, with garbage collection off during the imports. The worker turns it on when it is ready."""
_DOWN_SECONDS = 1.0
"""The pause before a restart, which lets a person see that the worker died."""
_DRAIN_SECONDS = 10.0
_LONGEST_REPORT = 2**24
DOTENV = Path(".env")
_WITHHELD = (
    "SLACK_",
    "EMAIL_",
    "SMTP_",
    "IMAP_",
    "TWILIO_",
    "SMS_",
    "REDIS_",
    "DYNO",
    "SAYSO_DATABASE_URL",
    "SAYSO_ENCRYPTION_KEY",
    "SAYSO_PUBLIC_URL",
    "SAYSO_OIDC_",
    "SAYSO_AUDITORS",
    "SAYSO_REQUEST_EVENTS_",
    "SAYSO_ARCHIVE",
    "SAYSO_RETENTION",
)
_KEPT = (
    "EMAIL_MEMBERS",
    "EMAIL_DRAFT_APPROVERS",
    "EMAIL_DRAFT_POST_TO",
    "EMAIL_SENDS_PER_HOUR",
    "SMS_SENDS_PER_HOUR",
)
"""Settings that are not withheld, since they say how the bot behaves and lead nowhere."""
_PORTS = range(20_000, 30_000)
"""Ports below those that the system hands out, so that one stays free while the worker starts."""

State = Literal["starting", "running", "reloading", "crashed", "broken"]


@dataclass(eq=False)
class Supervisor:
    """Starts, kills and reloads the worker, and knows what state it is in."""

    app: str
    slack: SlackStandIn
    mail_server: MailServer
    twilio: TwilioStandIn
    data: Path
    on_report: Callable[[Report], None]
    summary: AppSummary | None = None
    problem: str = ""
    """Why the app is broken."""
    last_stop: str = ""
    """What ended the previous process."""
    starts: int = 0
    port: int = 0
    """Where the worker takes HTTP requests."""
    _process: Process | None = None
    _phase: State = "starting"
    _saved: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def state(self) -> State:
        return "running" if self._phase == "starting" and self.slack.connected else self._phase

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def will_crash(self) -> bool:
        return (self.data / CRASH_FLAG).exists()

    def crash_after_next_side_effect(self, *, enabled: bool, argument: str = "") -> None:
        """Order a crash, or call it off. With `argument`, only a call with that value sets it off."""
        if enabled:
            (self.data / CRASH_FLAG).write_text(argument)
        else:
            (self.data / CRASH_FLAG).unlink(missing_ok=True)
        self.slack.touch()

    def crash(self) -> None:
        if self._process:
            self._set_phase("crashed", "Killed on the spot.")
            _kill(self._process)

    def reload(self, saved: Path) -> None:
        """Start again from the files as they are now."""
        self._saved.set()
        if self._phase != "reloading":
            self._stop()
            self._set_phase("reloading", f"Reloaded when {saved.name} was saved.")

    async def supervise(self) -> None:
        while True:
            self._saved.clear()
            self.problem = ""
            try:
                await self._run_once()
            except SetupError as error:
                self.problem = str(error)
            if self._saved.is_set():
                continue
            if self.problem:
                print(f"sayso: {self.problem}", file=sys.stderr)
                self._set_phase("broken")
                await self._saved.wait()
            else:
                await asyncio.sleep(_DOWN_SECONDS)

    async def _run_once(self) -> None:
        self._set_phase("starting")
        self.port = free_port()
        self.twilio.webhook_url = f"{self.url}/sms/inbound"
        # -P keeps the user's files from shadowing our imports. Its own session keeps Ctrl-C for us.
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", _WORKER, self.app),
            env=worker_environment(
                self.slack, self.mail_server.settings | self.twilio.settings, self.data, self.port
            ),
            stdin=PIPE,
            stdout=PIPE,
            limit=_LONGEST_REPORT,
            start_new_session=True,
        )
        self.starts += 1
        self.slack.touch()
        try:
            loaded = not self._saved.is_set() and await self._read_reports(process)
        finally:
            self._stop()
            status = await process.wait()
            self._process = None
            await self.slack.drop_sockets()
        if self._phase == "starting" and not self.problem:
            if not loaded:
                raise SetupError(f"The worker ended with status {status} while it loaded {self.app}.")
            self._set_phase("crashed", f"Ended by itself, with status {status}.")

    async def _read_reports(self, process: Process) -> bool:
        """Take in the worker's reports until it ends. Return whether it got as far as loading the app."""
        assert process.stdout is not None
        loaded = False
        async for line in process.stdout:
            report = Report.model_validate_json(line)
            self.problem = report.problem
            if report.summary:
                self.summary, loaded = report.summary, True
            self.on_report(report)
            if tool := report.dying_after:
                self._set_phase("crashed", f"Killed after {tool} returned, before its outcome was recorded.")
        return loaded

    def _stop(self) -> None:
        """Stop the worker. If it is serving, it gets time to finish its actions in flight."""
        if self._process and self.state == "running":
            with suppress(ProcessLookupError):
                self._process.terminate()
            asyncio.get_running_loop().call_later(_DRAIN_SECONDS, _kill, self._process)
        else:
            _kill(self._process)

    def _set_phase(self, phase: State, because: str = "") -> None:
        self._phase, self.last_stop = phase, because or self.last_stop
        self.slack.touch()


def _kill(process: Process | None) -> None:
    if process:
        with suppress(ProcessLookupError):
            process.kill()


def user_environment() -> dict[str, str]:
    """Return the environment over `.env`. That is never loaded here, where it would outlive an edit."""
    return {**read_dotenv(DOTENV), **os.environ}


def free_port() -> int:
    """Pick a port: the same each time while it is free, so that a `ctx.callback_url` outlives the worker."""
    for port in random.Random(os.getpid()).sample(_PORTS, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise SetupError("The worker can find no free port on 127.0.0.1: close some programs.")


def worker_environment(
    slack: SlackStandIn, stand_ins: dict[str, str], data: Path, port: int
) -> dict[str, str]:
    """Return the user's environment, with the real services withheld and the stand-ins in their place."""
    given = user_environment()
    names = [*given, *(setting.alias or "" for setting in Settings.model_fields.values())]
    # Empty rather than absent: that counts as unset, and reading `.env` again cannot fill it in.
    withheld = {name: "" for name in names if name.startswith(_WITHHELD) and name not in _KEPT}
    return {
        **given,
        **withheld,
        **stand_ins,
        "SLACK_API_URL": slack.api_url,
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "SAYSO_DATA": str(data),
        "SAYSO_OPERATORS": OPERATOR,
        "HOST": "127.0.0.1",
        "PORT": str(port),
        "PYTHONUNBUFFERED": "1",
    }
