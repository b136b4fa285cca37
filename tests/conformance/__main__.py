"""Run the MCP conformance kit against the proxy. `make conformance` installs the kit, and gives its path."""

import asyncio
import json
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from sayso import MCP, Approval, Bot, Caller
from sayso.adapters.sandbox import SlackStandIn
from tests.support.live import live
from tests.support.model_server import ModelServer
from tests.support.programs import free_port
from tests.support.workspace import brain, furnish

TOKEN = "kit-5b0e7c1d93aa4f62"
OLD, NEW = "2025-11-25", "2026-07-28"
BOTH = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "json-schema-2020-12",
]
TASKS = [
    "tasks-lifecycle",
    "tasks-capability-negotiation",
    "tasks-wire-fields",
    "tasks-request-state-removal",
    "tasks-request-headers",
    "tasks-dispatch-and-envelope",
]
SCENARIOS = {
    OLD: [*BOTH, "server-initialize", "ping"],
    NEW: [
        *BOTH,
        "server-stateless",
        "server-sse-multiple-streams",
        "caching",
        "http-header-validation",
        "http-custom-header-server-validation",
        *TASKS,
    ],
}
"""The scenarios that apply. The others do not, for these reasons:

- Prompts, resources, skills, completion, logging, tools-call-with-progress: only tools' results are proxied.
- Sampling, elicitation, input-required-*, tasks-mrtr-*: the proxy asks nothing of a client.
- tasks-required-task-error, tasks-status-notifications: no tool requires a task, and tasks are polled.
- server-session-lifecycle, server-sse-polling, and server-sse-multiple-streams in OLD: there are no sessions.
- dns-rebinding-protection: it is for servers that take no token.
"""
EXPECTED_TO_FAIL = {
    # They need a tool that asks something of the client.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "tasks-result-type-complete-on-non-task-responses",
    # Only tools are proxied.
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
}


def gateway():
    """The kit wants tasks that end by themselves, and long ones to cancel: those wait for a person."""
    leads = {"by": "@leads", "post_to": "#support"}
    server = MCP(
        "kit",
        command=[sys.executable, Path(__file__).with_name("upstream.py")],
        read_only=["greet", "with_header", "test_simple_text", "test_error_handling", "*_job"],
        approval={
            "test_*_*": False,
            "*_job": Approval(when=False),
            "slow_compute": Approval(when=lambda seconds: seconds >= 60, **leads),
            "confirm_delete": Approval(**leads),
        },
    )
    return Bot(callers=[Caller("kit", token=TOKEN, proxy=[server])])


@asynccontextmanager
async def with_token(url):
    """Yield the URL of a relay that adds the caller's token, since the kit cannot send one."""

    async def relay(request):
        headers = request.headers.copy()
        headers["Authorization"] = f"Bearer {TOKEN}"
        async with session.request(request.method, url, headers=headers, data=await request.read()) as given:
            response = web.StreamResponse(status=given.status, headers=given.headers)
            await response.prepare(request)
            async for chunk in given.content.iter_any():
                await response.write(chunk)
            return response

    port, runner = free_port(), web.ServerRunner(web.Server(relay), shutdown_timeout=1)
    async with aiohttp.ClientSession() as session:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{port}/mcp"
        await runner.cleanup()


async def checks_of(kit, url, version, scenario):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--url", url, "--scenario", scenario, "--spec-version", version, "--force", "-o", folder]
        process = await asyncio.create_subprocess_exec(
            kit, "server", *options, stdout=asyncio.subprocess.PIPE
        )
        await process.communicate()
        return [check for path in Path(folder).rglob("checks.json") for check in json.loads(path.read_text())]


async def main(kit, *chosen):
    failures = 0
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(brain) as model:
        furnish(slack)
        with tempfile.TemporaryDirectory() as folder:
            async with live(gateway(), slack, model, folder) as bot, with_token(f"{bot.url}/mcp/kit") as url:
                for version, scenarios in SCENARIOS.items():
                    for scenario in chosen or scenarios:
                        await bot.settle(3600)  # Some repeat an earlier one's calls.
                        checks = await checks_of(kit, url, version, scenario)
                        passed = sum(check["status"] == "SUCCESS" for check in checks)
                        failed = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
                        print(f"{version} {scenario}: {passed} passed, {len(failed)} failed")
                        for check in failed:
                            is_expected = check["id"] in EXPECTED_TO_FAIL
                            print(
                                f"    {check['id']}:",
                                "expected" if is_expected else check.get("errorMessage"),
                            )
                            failures += not is_expected
                        failures += not passed
    return failures


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) > 0)
