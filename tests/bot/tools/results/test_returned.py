"""What a tool returns is run to its end, and read for its values."""

import asyncio
import json
import sqlite3
import sys
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pytest
from pydantic import BaseModel

from sayso import Agent, File, ToolError, tool
from sayso.testing import Call, Harness


def ran(function, **options):
    """A harness in which the function has been called as a tool."""

    def act():
        return function()

    h = Harness(Agent("a", tools=[tool(approval=False, **options)(act)]), script=[Call("act"), "Done."])
    h.say("Go")
    return h


def outcome(h):
    *_, last = (event for event in h.events if event["type"] in ("tool_finished", "tool_in_doubt"))
    return last.get("status", "in doubt")


def failing(error=OSError):
    yield "first"
    raise error("The second failed.")


async def failing_async(error=OSError):
    yield "first"
    raise error("The second failed.")


@dataclass
class Batch:
    items: Any


class Page(BaseModel):
    items: Any


class Lines(BaseModel):
    items: Iterable[str]


@pytest.mark.parametrize(
    "function",
    [
        failing,
        failing_async,
        lambda: failing(ToolError),
        lambda: failing_async(ToolError),
        lambda: failing(SystemExit),
        lambda: failing_async(SystemExit),
        lambda: map(str.upper, failing()),
        lambda: {"sent": [failing()]},
        lambda: Batch(failing()),
        lambda: [submitting(lambda: list(failing()))],
        lambda: Page(items=failing()),
        lambda: Lines(items=failing()),
    ],
)
def test_a_side_effect_whose_generator_fails_part_of_the_way_is_in_doubt(function):
    with ran(function) as h:
        assert (outcome(h), h.request.kind) == ("in doubt", "doubt")


def test_a_read_whose_generator_fails_is_an_error():
    with ran(failing, read_only=True) as h:
        assert (outcome(h), "The second failed." in h.seen[-1].text) == ("exception", True)


def test_a_generator_may_refuse_before_it_yields():
    def refusing():
        raise ToolError("No such list.")
        yield

    with ran(refusing) as h:
        assert outcome(h) == "tool_error"


@pytest.mark.parametrize("read_only", [False, True])
def test_a_side_effects_generator_is_run_to_its_end_and_a_reads_only_as_far_as_is_kept(read_only):
    pages = ("x" * 100_000 for _ in range(20))
    with ran(lambda: (page for page in pages), read_only=read_only) as h:
        assert (outcome(h), any(pages)) == ("ok", read_only)


async def sending():
    await asyncio.sleep(0)
    return ["sent"]


async def sending_each():
    yield "sent"


async def forgetting_to_await():
    return sending()


async def returning_a_generator():
    return sending_each()


def submitting(work=lambda: ["sent"]):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work)


@pytest.mark.parametrize(
    "function", [sending, sending_each, forgetting_to_await, returning_a_generator, submitting]
)
def test_work_that_a_tool_returns_is_run(function):
    with ran(function) as h:
        assert (outcome(h), h.seen[-1].text) == ("ok", '["sent"]')


def test_a_record_that_awaits_to_itself_is_a_result():
    class Record(Customer):
        def __await__(self):
            yield from ()
            return self

    with ran(Record) as h:
        assert json.loads(h.seen[-1].text) == ACME


@pytest.mark.parametrize(
    "function",
    [
        lambda: [sending()],
        lambda: {"each": sending_each()},
        lambda: Page(items=sending()),
        lambda: Page(items=sending_each()),
        lambda: [Future()],
    ],
)
def test_work_inside_a_result_is_not_taken_for_done(function):
    with ran(function) as h:
        assert outcome(h) == "in doubt"
        assert "await it" in str(h.events)


def query(sql):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute(sql)


class Customer:
    def __init__(self):
        self.name, self._password = "Acme", "private"


class Slotted:
    __slots__ = ("name",)

    def __init__(self):
        self.name = "Acme"


class Money:
    def __str__(self):
        return "$5"


def circular():
    customer = Customer()
    customer.parent = customer
    return customer


ACME = {"name": "Acme"}


@pytest.mark.parametrize(
    ("function", "read"),
    [
        (lambda: query("select 'Acme' as name").fetchall(), [ACME]),
        (lambda: query("select 'Acme' as name"), [ACME]),
        (lambda: query("select 1 as id, 2 as id").fetchone(), {"id": 1, "id'": 2}),
        (Customer, ACME),
        (Slotted, ACME),
        (lambda: {"found": [Customer()], "owes": Money()}, {"found": [ACME], "owes": "$5"}),
        (lambda: Batch(Customer()), {"items": ACME}),
        (lambda: Page(items=[Customer()]), {"items": [ACME]}),
        (lambda: Page(items=query("select 'Acme' as name").fetchall()), {"items": [ACME]}),
        (lambda: SimpleNamespace(customer=Customer()), {"customer": ACME}),
        (circular, {"name": "Acme", "parent": "..."}),
        (lambda: [object()], ["<object>"]),
    ],
)
def test_the_model_reads_values_and_no_addresses(function, read):
    with ran(function, read_only=True) as h:
        assert json.loads(h.seen[-1].text) == read


def test_a_generator_may_yield_files():
    with ran(lambda: iter(["Here.", File("a.txt", "text")])) as h:
        assert all(words in h.seen[-1].text for words in ("Here.", "a.txt"))


async def leave():
    sys.exit(3)


async def awaiting_a_task():
    await asyncio.create_task(leave())


async def gathering():
    await asyncio.gather(leave(), asyncio.to_thread(sys.exit, 3))


async def in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(leave())


async def two_deep():
    await asyncio.create_task(awaiting_a_task())


@pytest.mark.parametrize("function", [awaiting_a_task, gathering, in_a_group, two_deep])
def test_an_exit_in_a_task_that_a_tool_awaits_is_an_error_of_that_call(function):
    with ran(function) as h:
        assert outcome(h) == "in doubt"
        h.confirm()
        assert h.reply == "Done."


def test_an_exit_in_a_task_that_a_tool_leaves_behind_ends_only_that_task():
    tasks = []

    async def starting():
        tasks.append(asyncio.create_task(leave()))

    with ran(starting) as h:
        assert (outcome(h), h.reply) == ("ok", "Done.")
        assert "SystemExit" in str(tasks[0].exception())
