"""`sayso audit`, `backtest` and `usage`."""

import asyncio
import csv
import gc
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from sayso import Agent, Approval
from sayso.records import history
from sayso.records.reports.actions import actions
from sayso.records.reports.report import Filter, every_row, oldest_first
from sayso.records.reports.rows import json_row
from sayso.records.spool import Spool
from sayso.store.sqlite import SqliteStore


async def audit(site, *options):
    return [json.loads(line) for line in (await site.run("audit", *options)).splitlines()]


async def test_the_audit_says_who_decided_how_and_what_came_of_it(site):
    await site.start(site.shop(approval=Approval(by=["@leads"], expires="1d", allow_for="1h")))
    approved = await site.ask("a $20 coupon")
    await site.click(approved, by="UBY")
    await site.click(approved, label="Allow for 1 hour")
    await site.run("threads", "reply", approved.id, "and a $21 coupon")
    await site.ask("a $30 coupon")
    await site.run("requests", "reject", await site.open_request(), "--reason", ' =HYPERLINK("x")')
    await site.run("threads", "fork", approved.id)
    await site.ask("a $40 coupon")
    await site.bot.settle(2 * 86_400)

    entries = await audit(site)
    fields = ("person", "decision", "via", "status", "outcome")
    assert [(entry["arguments"]["amount"], *map(entry.get, fields)) for entry in entries] == [
        (20, "UBY", "approve", "slack", "approved", "ok"),
        (20, "ULEAD", "allow", "slack", "approved", "ok"),
        (21, "ULEAD", "standing", "", "approved", "ok"),
        (30, "admin", "reject", "api", "rejected", "rejected"),
        (40, "", "expired", "", "expired", "expired"),
    ]
    assert [bool(entry["refusal"]) for entry in entries] == [True, False, False, False, False]
    assert (entries[2]["result"], entries[0]["requester"]) == ("gave 21", "UASK")
    assert await audit(site, "--since", entries[1]["at"], "--until", entries[3]["at"]) == entries[1:3]
    assert (await site.invoke("audit", "--since", "yesterday")).exit_code == 2

    rows = list(csv.DictReader(io.StringIO(await site.run("audit", "--csv", "--since", "1h"))))
    assert (len(rows), rows[3]["text"], rows[3]["arguments"]) == (5, '\' =HYPERLINK("x")', '{"amount": 30.0}')


async def test_the_actions_are_filtered_and_a_fork_has_only_its_own(site):
    await site.start(SAYSO_AUDIT_KEY="a long random string for signing the record")
    waiting = await site.ask("a $20 coupon")
    await site.ask("a $5 coupon", by="UBY")
    await site.click(waiting)
    await site.ask("a $30 coupon")
    fork = (await site.run("threads", "fork", waiting.id)).split()[0]
    await site.run("threads", "resume", fork)
    await site.run("threads", "reply", fork, "a $6 coupon")

    async def amounts(*options):
        return [row["arguments"]["amount"] for row in await audit(site, "--actions", *options)]

    rows = await audit(site, "--actions")
    assert await amounts() == site.given == [5, 20, 6]
    assert [(vote["person"], vote["via"]) for vote in rows[1]["votes"]] == [("ULEAD", "slack")]
    for who, expected in (("ulead", [20]), (" Lead@Example.com", [20]), ("UASK", [20]), ("nobody", [])):
        assert await amounts("--person", who) == expected
    assert await amounts("--person", "UBY", "--person", "admin", "--tool", "Coupon", "--outcome", "OK") == [
        5,
        6,
    ]
    assert await amounts("--since", rows[1]["at"], "--until", rows[2]["at"]) == [20]
    assert await amounts("--outcome", "unknown") == await amounts("--tool", "refund") == []
    assert "Choose from ok, tool_error" in await site.refusal("audit", "--actions", "--outcome", "unkown")
    assert (
        len(await audit(site, "--tool", "coupon", "--person", "requester@example.com", "--outcome", "ok"))
        == 1
    )
    assert await audit(site, "--person", "UBY") == await audit(site, "--operations", "--person", "UBY") == []
    assert "no tool" in await site.refusal("audit", "--operations", "--tool", "coupon")
    assert "whole" in await site.refusal("audit", "--verify", "--tool", "coupon")

    table = list(csv.DictReader(io.StringIO(await site.run("audit", "--actions", "--csv"))))
    assert [[*row] for row in table] == [[*row] for row in rows]
    assert (table[1]["why"], table[1]["settled_by"], table[1]["undone"]) == ("Approved by Lead.", "", "false")

    await site.run("audit", "--export", "q1.gz")
    await site.store.erase(waiting.id, expect=None, keep=site.bot.ahead)
    assert await audit(site, "--actions", "--from", "q1.gz") == rows
    await site.run("threads", "fork", fork)
    assert await amounts() == [5, 20, 6]  # With the original gone, its copies count once.


async def test_a_report_ends_quietly_when_its_reader_has_gone(site):
    await site.start()
    await site.ask("a $5 coupon")
    reader, writer = os.pipe()
    os.close(reader)
    command = [Path(sys.executable).with_name("sayso"), "audit", "--actions"]
    options = {"stdout": writer, "stderr": subprocess.PIPE, "env": os.environ | site.env}
    ended = await asyncio.to_thread(subprocess.run, command, **options)
    os.close(writer)
    assert ended.stderr == b""


async def test_a_reports_memory_does_not_grow_with_the_store(site, monkeypatch):
    await site.start()
    log = await site.store.read((await site.ask("a $5 coupon")).id)
    await site.running.aclose()
    monkeypatch.setattr(history, "_PAGE", 5)
    store, held = await SqliteStore.open(None), []
    for number in range(200):
        await store.append(f"api:threads:{number}", log)

    def measure(done, total):
        if done in (20, total):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        lines = [None async for _ in oldest_first(every_row(store, actions, Filter(), measure), json_row)]
    finally:
        tracemalloc.stop()
        await store.close()
    assert len(lines) == 200
    assert held[1] - held[0] < 180 * 300  # A row is twice that as text.


@pytest.mark.skipif(sys.platform != "linux", reason="Only /proc shows a file that has no name.")
def test_a_report_is_sorted_on_disk_where_nobody_can_read_it():
    def open_files():
        return {file.readlink(): file for file in [*Path("/proc/self/fd").iterdir()] if file.is_file()}

    before = open_files()
    with Spool() as spool:
        for number in range(2000):
            spool.add(f"{number} " + "customer " * 100, rank=number % 2)
        files = [file for target, file in open_files().items() if target not in before]
        written = b"".join(file.read_bytes() for file in files)
        assert (len(written) > 1_000_000, b"customer" in written) == (True, False)
        assert [int(text.split()[0]) for text in spool] == [*range(0, 2000, 2), *range(1, 2000, 2)]


TODAY = """
from sayso import Agent, Approval, tool

def never():
    raise SystemError

odd = Approval(when=lambda amount: amount < 10 or amount > 35, by=["ULEAD"])

@tool(approval=odd, check=never, preview=never)
def coupon(amount: float):
    "Give a coupon."
    open("ran", "w").close()

agent = Agent("shop", tools=[coupon])
"""


async def test_a_backtest_sets_todays_policy_beside_what_people_decided(site):
    await site.start()
    await site.ask("a $5 coupon")
    await site.ask("a $30 coupon")
    await site.run("requests", "reject", await site.open_request())
    await site.click(await site.ask("a $40 coupon"))
    await site.ask('do lookup {"order": "A1"}')
    (site.folder / "today.py").write_text(TODAY)

    trials = await site.json("backtest", "today.py")
    assert [(t["then"]["verdict"], t["decision"], t["now"]["verdict"], t["changed"]) for t in trials] == [
        ("let_through", "", "asked", True),
        ("asked", "rejected", "let_through", True),
        ("asked", "approved", "asked", False),
        ("let_through", "", "refused", True),
    ]
    report = await site.run("backtest", "today.py")
    assert "asked 1 of ULEAD; rejected by The administrator" in report
    assert "1 would now be let through, and had been rejected" in report
    assert (site.given, (site.folder / "ran").exists()) == ([5, 40], False)
    assert "no app" in await site.refusal("backtest")

    limits = 'Limit(4, of="amount", per="1d"), Limit(1, per="1d", hard=True)'
    limited = (
        f'odd = Approval(when=False, by="UA", limits=[{limits}], then=[Approval(when=odd.when, by="UB")])\n'
    )
    limited = TODAY.replace("Approval, ", "Approval, Limit, ").replace("@tool", f"{limited}@tool")
    (site.folder / "limited.py").write_text(limited.replace("amount < 10 or ", ""))
    report = await site.run("backtest", "limited.py")
    assert "now   asked 1 of UA (This would exceed the limit of 4 in amount per day: 0 used" in report
    assert "1 would now be asked because of a limit" in report
    assert "1 would be refused by a hard limit, and had been approved" in report
    assert report.endswith("1 card in place of 2: 1 fewer.\n")


MARKED = """
from sayso import Agent, Approval, tool

@tool(read_only=True, untrusted=True)
def lookup(order: str): ...

@tool(approval=Approval(when=False, by="ULEAD"))
def coupon(amount: float): ...

agent = Agent("shop", tools=[lookup, coupon])
"""


async def test_a_backtest_says_what_marking_a_tool_would_cost(site):
    await site.start()
    await site.ask("a $5 coupon")
    (site.folder / "marked.py").write_text(MARKED)
    assert (await site.run("backtest", "marked.py")).endswith("Untrusted text costs no more cards.\n")

    talk = await site.ask('do lookup {"order": "A1"}')
    await site.run("threads", "reply", talk.id, "a $6 coupon")
    report = await site.run("backtest", "marked.py")
    assert "which a stranger may have written)" in report
    assert "1 would now be asked because of untrusted text" in report
    assert report.endswith("Untrusted text costs 1 more card, in 1 of 2 threads.\n")
    trials = await site.json("backtest", "marked.py")
    assert [trial["conversation"] for trial in trials if trial["untrusted_cards"]] == [talk.id]


async def test_usage_is_split_by_agent_and_prompt_and_counts_each_call_once(site):
    await site.start(Agent("boss", prompt="Be brief.", tools=[site.shop()]))
    first = await site.ask('do shop {"task": "a $5 coupon"}')
    await site.start(Agent("boss", prompt="Be kind.", tools=[site.shop()]))
    second = await site.ask("hello")
    for _ in range(2):
        await site.run("threads", "fork", second.id)

    totals = await site.json("usage")
    assert sorted((total["agent"], total["calls"]) for total in totals) == [
        ("boss", 1),
        ("boss", 2),
        ("shop", 2),
    ]
    assert len({total["prompt_version"] for total in totals}) == 3
    threads = [await site.json("threads", "show", talk.id) for talk in (first, second)]
    assert sum(t["input_tokens"] + t["output_tokens"] for t in totals) == sum(t["tokens"] for t in threads)
    assert sum(t["usd"] for t in totals) == pytest.approx(sum(t["usd"] for t in threads), abs=1e-5)
    assert (await site.run("usage")).splitlines()[-1].split()[:2] == ["total", "5"]
    assert await site.json("usage", "--until", "1d") == []

    await site.store.erase(second.id, expect=None, keep=site.bot.ahead)
    assert await site.json("usage") == totals


async def test_an_undo_of_an_unasked_action_is_reported_as_neither_asked_nor_approved(site):
    await site.start(site.shop(title="Give ${amount:g}", undo=lambda amount: f"took back {amount:g}"))
    talk = await site.ask("a $5 coupon")
    assert (await audit(site), await site.json("requests", "list")) == ([], [])
    await site.click(talk, by="UASK", label="Undo")
    (entry,) = await audit(site)
    fields = ("kind", "heading", "person", "decision", "status", "result")
    assert [*map(entry.get, fields)] == ["receipt", "Give $5", "UASK", "undo", "unasked", "took back 5"]


async def test_the_audit_and_the_timeline_say_which_stage_each_vote_was_in(site):
    await site.start(site.shop(approval=Approval(by=["ULEAD"], then=[Approval(by=["ULEAD2"])])))
    talk = await site.ask("a $20 coupon")
    for approver in ("ULEAD", "ULEAD2"):
        await site.click(talk, by=approver)
    assert [(entry["stage"], entry["person"]) for entry in await audit(site)] == [(1, "ULEAD"), (2, "ULEAD2")]
    assert '(stage 2 of 2): coupon({"amount": 20.0}), by ULEAD2' in await site.run("threads", "show", talk.id)
