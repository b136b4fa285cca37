"""`python -m tests.frozen.make_snapshots NAME CHECKOUT COMMIT` pins the snapshots of the samples in NAME.

The code in the folder CHECKOUT makes them, and COMMIT is noted as their source. To get such a folder:
`git archive COMMIT | tar -x -C CHECKOUT`. Like the samples, a pinned file is never edited.
"""

import asyncio
import json
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import aiohttp

import sayso
from sayso.adapters.sandbox import SlackStandIn
from tests.frozen import app, dumps
from tests.frozen.checkouts import in_checkout
from tests.support.live import live
from tests.support.model_server import ModelServer
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.workspace import brain

HERE = Path(__file__).resolve().parent
TOKEN = "operator-token"


async def snapshots(sample, folder, server_of):
    """Each thread of a sample as the HTTP API gives it, with no work done on it.

    `read` is from `GET /v1/threads/ID`, which takes in what the thread's children wait for. `listed` is from
    `GET /v1/threads`, which does not.
    """
    environment = {"SAYSO_ADMIN_TOKEN": TOKEN}
    if "encrypted" in sample.stem:
        environment["SAYSO_ENCRYPTION_KEY"] = app.KEY
    location = dumps.restore(sample, folder, server_of)
    if variable := {"redis": "REDIS_URL", "postgres": "SAYSO_DATABASE_URL"}.get(sample.stem):
        environment[variable] = location
    async with (
        SlackStandIn(rate_limits=False) as slack,
        ModelServer(brain) as model,
        live(app.AGENT, slack, model, folder, **environment) as bot,
        aiohttp.ClientSession(bot.url, headers={"Authorization": f"Bearer {TOKEN}"}) as session,
    ):

        async def get(path):
            async with session.get(path) as response:
                assert response.status == 200, await response.text()
                return await response.json()

        page = await get("/v1/threads?limit=100")
        assert not page["next"], page
        assert not page.get("unreadable"), page
        listed = {thread["id"]: thread for thread in page["threads"]}
        return {
            name: {"read": await get(f"/v1/threads/{quote(name, safe='')}"), "listed": listed[name]}
            for name in sorted(listed)
        }


def _start(stack, folder, fixture):
    if fixture == "redis_server":
        return stack.enter_context(RedisServer(folder / "redis"))
    return stack.enter_context(PostgresServer()).new_schema()


def write(name, commit):
    """Pin what the code that this process has imported makes."""
    assert Path(sayso.__file__).is_relative_to(Path.cwd()), f"Not the checkout's code: {sayso.__file__}"
    samples = {}
    for sample in (each for each in dumps.SAMPLES if each.parent.name == name):
        with TemporaryDirectory() as scratch, ExitStack() as stack:
            server_of = partial(_start, stack, Path(scratch))
            samples[sample.stem] = asyncio.run(snapshots(sample, Path(scratch), server_of))
    assert samples, f"There are no samples in {name}."
    with (HERE / "snapshots" / f"{name}.json").open("x") as file:
        file.write(json.dumps({"made_by": commit, "samples": samples}, indent=1) + "\n")


if __name__ == "__main__":
    in_checkout(__file__, write)
