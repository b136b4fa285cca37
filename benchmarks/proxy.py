"""How much the MCP proxy adds to a read. Run it with `python -m benchmarks.proxy`.

One client calls `git_status` on `mcp-server-git` by turns: directly over its standard streams, and through a
`sayso run` process. So the difference includes the client's own cost of HTTP.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.support.programs import free_port
from tests.support.proxy import CODER, ERAS, connected, repository, said
from tests.support.redis_server import RedisServer

CALLS, WARM_UP = 300, 30
SERVER = ["-m", "mcp_server_git"]
APP = f"""
import sys
from sayso import MCP, Bot, Caller

options = dict(command=[sys.executable, *{SERVER}], read_only=["git_status"])
servers = [MCP("trusted", **options), MCP("untrusted", untrusted=["*"], **options)]
bot = Bot(callers=[Caller("coder", token="{CODER}", proxy=servers)])
"""


@asynccontextmanager
async def gateway(folder: Path, redis_url: str) -> AsyncIterator[str]:
    port, command = free_port(), Path(sys.executable).with_name("sayso")
    env = {"PATH": os.environ["PATH"], "PORT": str(port), "REDIS_URL": redis_url}
    process = await asyncio.create_subprocess_exec(
        command, "run", "app.py", cwd=folder, env=env, stderr=asyncio.subprocess.PIPE
    )
    assert process.stderr is not None
    log = b""
    while b" is up " not in log:
        if not (line := await process.stderr.readline()):
            raise RuntimeError(f"Sayso did not start: {log.decode()}")
        log += line
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        await process.communicate()


async def read(client: Client, repo: Path) -> float:
    start = time.perf_counter()
    result = await client.call_tool("git_status", {"repo_path": str(repo)})
    milliseconds = (time.perf_counter() - start) * 1000
    if "On branch main" not in said(result):
        raise RuntimeError(f"The read failed: {said(result)}")
    return milliseconds


async def compare(direct: Client, proxied: Client, repo: Path) -> str:
    pairs = [(await read(direct, repo), await read(proxied, repo)) for _ in range(WARM_UP + CALLS)][WARM_UP:]
    added = [through - plain for plain, through in pairs]
    figures = [
        *map(statistics.median, (*zip(*pairs, strict=True), added)),
        statistics.quantiles(added, n=10)[-1],
    ]
    return " | ".join(f"{figure:.1f} ms" for figure in figures)


async def main() -> None:
    print(
        "| Store | Protocol | Result | Direct | Proxied | Added | Added, p90 |\n|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name, "redis")) as redis:
        folder, repo = Path(name), Path(name, "repo")
        repository(repo)
        (folder / "app.py").write_text(APP)
        async with Client(StdioServerParameters(command=sys.executable, args=SERVER)) as direct:
            for store, redis_url in {"SQLite": "", "Redis": redis.url}.items():
                async with gateway(folder, redis_url) as url:
                    for era, server in [*((era, "trusted") for era in ERAS), (ERAS[-1], "untrusted")]:
                        async with connected(f"{url}/mcp/{server}", era) as proxied:
                            figures = await compare(direct, proxied, repo)
                            print(
                                f"| {store} | {proxied.protocol_version} | {server} | {figures} |", flush=True
                            )


if __name__ == "__main__":
    asyncio.run(main())
