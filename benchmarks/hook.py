"""What `sayso hook` adds to a call that its policy lets through. Run it with `python -m benchmarks.hook`."""

import asyncio
import json
import secrets
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.results import percentile
from benchmarks.suite import Site, Sizes, open_suite
from tests.support.programs import free_port

TURNS = 100
SAYSO = Path(sys.executable).with_name("sayso")
BARE = "`python -c pass`"
APP = """
[policies.shell]
by = ["lead@example.com"]
when.command.not_one_of = ["ls"]

[callers.laptop]
token = "{token}"
policies = ["shell"]
"""


async def measure(site: Site) -> dict[str, list[float]]:
    """Time each in turn, so that all meet the same load."""
    token, port = secrets.token_hex(16), free_port()
    env = {"SAYSO_PUBLIC_URL": f"http://127.0.0.1:{port}", "SAYSO_API_TOKEN": token}
    (site.folder / "sayso.toml").write_text(APP.format(token=token))
    settings = {"PORT": str(port), "SAYSO_ADMIN_TOKEN": secrets.token_hex(16)}
    session = aiohttp.ClientSession(env["SAYSO_PUBLIC_URL"], headers={"Authorization": f"Bearer {token}"})

    async def bare() -> None:
        subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)

    async def hook() -> None:
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": secrets.token_hex()}
        event |= {"tool_name": "Bash", "tool_input": {"command": "ls"}}
        command = SAYSO, "hook", "--policy", "shell"
        assert not subprocess.check_output(command, env=env, input=json.dumps(event).encode())

    async def server() -> None:
        body = {"title": "List", "policy": "shell", "details": {"command": "ls"}}
        async with session.post("/v1/requests", json=body) as response:
            assert (await response.json())["status"] == "approved"

    times = defaultdict(list)
    async with session, site.process("gateway", SAYSO, "run", **settings) as process:
        while " is up " not in site.log:
            if process.returncode is not None:
                raise site.failure("It did not start.")
            await asyncio.sleep(0.05)
        for _ in range(TURNS):
            for name, work in {BARE: bare, "The hook, end to end": hook, "The server's part": server}.items():
                start = time.perf_counter()
                await work()
                times[name].append(1000 * (time.perf_counter() - start))
    return times


async def main() -> None:
    print(f"| | Store | p50, ms | p90, ms | Times {BARE} |\n|---|---|---|---|---|")
    async with open_suite(Sizes()) as suite:
        for store in ("Redis", "SQLite"):
            with suite.site(redis=store == "Redis") as site:
                times = await measure(site)
            for name, each in times.items():
                ratio = median(each) / median(times[BARE])
                print(f"| {name} | {store} | {median(each):.0f} | {percentile(each, 90):.0f} | {ratio:.1f} |")


if __name__ == "__main__":
    asyncio.run(main())
