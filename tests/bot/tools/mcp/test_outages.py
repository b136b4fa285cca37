import asyncio
import os
import signal
import sys

import pytest

from sayso import ToolError
from sayso.tools.mcp import MCP, connection, server
from sayso.tools.mcp.connection import ServerError
from tests.support.mcp_client import is_running, until, use


def opened(folder, **options):
    return MCP("crm", command=folder.command, **options).open(taken=())


async def test_a_death_leaves_that_write_in_doubt_and_the_next_one_waits_for_the_restart(folder):
    folder.offer("die", "add")
    async with opened(folder) as supply:
        before = supply.tools
        with pytest.raises(ServerError):
            await use(supply, "die")
        assert await use(supply, "add") == "done"
        assert supply.tools is before
    assert folder.noted("calls") == [["die", {}], ["add", {}]]
    assert [is_running(pid) for pid in folder.noted("starts")] == [False, False]


async def test_a_server_that_stays_down_is_retried_with_backoff_and_is_sent_nothing(folder, caplog):
    folder.offer("add")
    async with opened(folder, timeout=0.2) as supply:
        (folder.path / "tools.json").unlink()
        os.kill(folder.noted("starts")[0], signal.SIGKILL)
        await until(lambda: "Trying again in 0.08 s. It last said: ['nothing to offer']" in caplog.text)
        with pytest.raises(ToolError, match="was not sent"):
            await use(supply, "add")


async def test_a_hung_server_is_replaced(folder, monkeypatch, caplog):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.05)
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.05)
    folder.offer("hang")
    async with opened(folder, timeout=0.1) as supply:
        monkeypatch.setattr(server, "PATIENCE", 0.2)
        with pytest.raises(ServerError):
            await use(supply, "hang")
        await until(lambda: len(folder.noted("starts")) > 1)
        assert not is_running(folder.noted("starts")[0])
    assert "stopped answering" in caplog.text


async def test_a_server_busy_with_a_write_is_not_taken_for_hung(folder, monkeypatch):
    monkeypatch.setattr(server, "REFRESH", 0.01)
    folder.offer("slow")
    async with opened(folder) as supply:
        writing = asyncio.create_task(use(supply, "slow"))
        await until(lambda: folder.noted("calls"))
        monkeypatch.setattr(server, "PATIENCE", 0.01)
        await asyncio.wait([writing], timeout=0.3)
        (folder.path / "go").touch()
        assert await writing == "done"


async def test_a_server_that_comes_up_late_is_used(folder):
    async with opened(folder) as supply:
        assert supply.tools is None
        folder.offer("add")
        await until(lambda: supply.tools)


async def test_a_missing_program_is_named(tmp_path, caplog):
    async with MCP("crm", command=[tmp_path / "crm-server"]).open(taken=()) as supply:
        assert supply.tools is None
    assert "crm-server" in caplog.text


async def test_start_up_does_not_wait_for_a_silent_server(monkeypatch, caplog):
    monkeypatch.setattr(server, "PATIENCE", 0.1)
    async with MCP("crm", command="sh -c 'cat >/dev/null'").open(taken=()) as supply:
        assert supply.tools is None
    assert "has not answered yet" in caplog.text


async def test_a_server_ends_with_a_worker_that_was_killed():
    deaf_server = ["/bin/sh", "-c", connection._WATCHED, "sh", "sh", "-c", "echo $$; sleep 100"]
    code = "import subprocess, sys; subprocess.run(sys.argv[1:], start_new_session=True)"
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-ISc", code, *deaf_server, stdout=asyncio.subprocess.PIPE
    )
    pid = int(await worker.stdout.readline())
    assert is_running(pid)
    worker.kill()
    assert await asyncio.wait_for(worker.stdout.read(), 30) == b""
    await worker.wait()
