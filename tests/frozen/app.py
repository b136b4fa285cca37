"""The app behind the stored samples, on the harness but with a real store."""

import json
from contextlib import contextmanager
from typing import Annotated
from unittest import mock

from pydantic import AfterValidator, SecretStr

from sayso import Agent, Approval, Budget, Context, File, Hooks, Limit, Pending, Pipeline, tool
from sayso.models.protocol import ModelError
from sayso.store.keyring import Keyring
from sayso.store.postgres import PostgresStore
from sayso.store.postgres.server import prepare
from sayso.store.redis import RedisStore
from sayso.store.sqlite import SqliteStore
from sayso.testing import Call, Harness

KEY = "c2F5c28gc2FtcGxlIGtleSwgbm90IGEgc2VjcmV0ISE="
AUDIT_KEY = "the audit key of the samples is no secret"
urls, passwords = [], []


@tool(
    approval=Approval(by=["@leads"], quorum=2, editable=["amount"], remind="3h", escalate=("4h", ["UBOSS"]))
)
async def refund(amount: int) -> str:
    """Refund."""
    return f"refunded {amount}"


@tool(approval=Approval(by=["ULEAD"], allow_for="1h"))
async def restart(password: SecretStr | None = None) -> File:
    """Restart."""
    passwords.append(password and password.get_secret_value())
    return File("report.txt", "Restarted.")


@tool(approval=Approval(by=["ULEAD"], editable=["note"]))
async def pay(amount: Annotated[int, AfterValidator(lambda dollars: dollars * 100)], note: str = "") -> str:
    """Pay."""
    return f"paid {amount}"


@tool(approval=False)
async def charge() -> None:
    """Lose the reply."""
    raise ConnectionError


@tool(approval=False, idempotent=True, timeout=1)
async def job(ctx: Context, flaky: bool = False) -> Pending:
    """Start a job."""
    urls.append(ctx.callback_url)
    return Pending("Started.", expires="1m" if flaky else "30d")


@tool(
    title="Let {who} in",
    undo=lambda who: None,
    undo_after="6h",
    approval=Approval(
        by=["ULEAD"],
        limits=[Limit(3, per="1d", hard=True)],
        then=[Approval(when=lambda who: who == "root", by=["UBOSS"])],
        batch=True,
    ),
)
async def grant(who: str) -> str:
    """Grant access."""
    return f"granted {who}"


@tool(undo=lambda: None, undo_after="1h", approval=False)
async def unlock() -> None:
    """Unlock."""


@tool(read_only=True)
async def read(page: int) -> str:
    """Read."""
    return "word " * 200


reader = Agent("reader", tools=[read], context_tokens=4000, budget=Budget(steps=99))
tools = [refund, restart, pay, charge, job, grant, unlock, Pipeline("claim", stages=[read, refund])]
tools += [Pipeline("unlock_and_pay", stages=[unlock, pay], undo=True)]
front = Agent("front", tools=[job, pay], hand_to=["@leads"])
hooks = Hooks(before_tool=lambda: None)
AGENT = Agent("desk", tools=tools, handoffs=[reader, front], memory=True, hooks=hooks)


def obey(messages):
    """Makes the calls that a message spells out in JSON, and then repeats what it was told."""
    last = messages[-1].text.splitlines()[-1]
    if last == "fail":
        raise ModelError("auth", "The key is wrong.")
    if last.startswith('[["'):
        return ["Thinking. " * 60, *(Call(name, **arguments) for name, arguments in json.loads(last))]
    return f"Heard: {last}"


def do(h, *calls, **options):
    h.say(json.dumps([(call.tool, call.arguments) for call in calls]), **options)


@contextmanager
def harness(location, *, encrypted):
    """`location` is the URL of Redis or Postgres, or the path of a SQLite file."""
    open_sqlite = SqliteStore.open

    async def open_store(_):
        if not isinstance(location, str):
            store = await open_sqlite(location)
        elif location.startswith("redis:"):
            store = RedisStore(location)
        else:
            store = PostgresStore(location)
            await prepare(store.address)
        store.expire_leases = getattr(store, "expire_leases", mock.AsyncMock())
        if encrypted:
            store.cipher = Keyring(KEY)
        return store

    with mock.patch.object(SqliteStore, "open", open_store):
        opened = Harness(AGENT, script=obey, approvers=["ULEAD"], groups={"@leads": ["ULEAD", "ULEAD2"]})
    with opened as h:
        yield h
