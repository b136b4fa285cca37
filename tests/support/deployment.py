"""Real `sayso` processes in a user's project folder."""

import asyncio
import itertools
import json
import os
import signal
import sqlite3
from contextlib import closing, contextmanager

from tests.support.forking import Forked, warm
from tests.support.programs import free_port

LEASE = 2

APP = '''
import asyncio, os
from pathlib import Path

import bot as my_own_module
from sayso import Agent, Approval, tool

assert my_own_module.MINE

@tool(approval=Approval(when=lambda amount: amount > 10, by=os.environ.get("BY", "@leads"), post_to=os.environ.get("POST_TO")))
async def coupon(amount: int) -> str:
    """Give a coupon."""
    with open("ledger", "a") as ledger:
        print(amount, os.getpid(), file=ledger)
    while Path("hold").exists():
        await asyncio.sleep(0.02)
    return f"gave {amount}"

@tool(read_only=True)
def poison() -> None:
    """Kill the worker."""
    os._exit(9)

agent = Agent("shop", prompt="Help.", tools=[coupon, poison])
'''  # noqa: E501


class Deployment:
    def __init__(self, command, folder, slack, model, redis=None, postgres=None):
        self.command, self.folder, self.slack, self.model, self.redis = command, folder, slack, model, redis
        self.postgres = postgres
        self.processes, self.app = [], ["app.py"]
        self.cold = False
        """Whether to start the command itself, which takes seconds, and not a fork."""
        self._numbers = itertools.count()
        self.env = {
            "PATH": os.environ["PATH"],
            "SLACK_BOT_TOKEN": slack.bot_token,
            "SLACK_APP_TOKEN": slack.app_token,
            "SLACK_API_URL": slack.api_url,
            "OPENAI_API_KEY": model.api_key,
            "OPENAI_BASE_URL": model.url,
            "SAYSO_LEASE": str(LEASE),
            "PORT": "0",
            **({"REDIS_URL": redis.url} if redis else {}),
            **({"SAYSO_DATABASE_URL": postgres.url} if postgres else {}),
        }
        (folder / "app.py").write_text(APP)
        (folder / "bot.py").write_text("MINE = True\n")

    def over_http(self, port=None):
        port = port or free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.slack.request_url = f"{self.url}/slack/events"
        self.env |= {
            "SLACK_APP_TOKEN": "",
            "SLACK_SIGNING_SECRET": self.slack.signing_secret,
            "PORT": str(port),
        }

    async def start(self, role="all", **env):
        log = self.folder / f"{role}-{next(self._numbers)}.log"
        command = self.command, "run", *self.app, "--role", role
        options = {"cwd": self.folder, "env": self.env | env}
        with log.open("a") as output:
            if self.cold:
                process = await asyncio.create_subprocess_exec(
                    *command, **options, stdout=output, stderr=output
                )
            else:
                process = Forked(*command, **options, output=output)
        process.log = log
        self.processes.append(process)
        await self.slack.until(lambda: " is up " in log.read_text() or process.returncode is not None, 60)
        if role != "worker" and self.env["SLACK_APP_TOKEN"]:
            await self.slack.until(lambda: self.slack.connected or process.returncode is not None)
        return process

    async def kill(self, process):
        if process.returncode is None:
            process.send_signal(signal.SIGKILL)
        await process.wait()

    async def close(self):
        for process in self.processes:
            await self.kill(process)
            print(process.log.name, process.log.read_text(), sep="\n")

    @property
    def logs(self):
        return "".join(process.log.read_text() for process in self.processes)

    @property
    def ledger(self):
        """Each coupon that was really given, with the process that gave it."""
        path = self.folder / "ledger"
        return (
            [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []
        )

    @property
    def coupons(self):
        return [amount for amount, _ in self.ledger]

    @contextmanager
    def tool_held(self):
        """The coupon tool does its work, and then does not return."""
        (self.folder / "hold").touch()
        yield
        (self.folder / "hold").unlink()

    @contextmanager
    def store_down(self):
        if server := self.redis or self.postgres:
            server.kill()
            yield
            server.start()
        else:
            with closing(sqlite3.connect(self.folder / ".sayso/sayso.db", isolation_level=None)) as db:
                db.execute("BEGIN EXCLUSIVE")
                yield

    async def cli(self, *arguments, stdin=b""):
        pipe = asyncio.subprocess.PIPE
        command = self.command if self.cold else warm(self.command.parent) / "sayso"
        process = await asyncio.create_subprocess_exec(
            command, *arguments, cwd=self.folder, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe
        )
        out, err = await process.communicate(stdin)
        assert process.returncode == 0, err.decode()
        return out.decode()

    async def events(self, thread_id):
        return json.loads(await self.cli("threads", "show", thread_id, "--json"))["events"]
