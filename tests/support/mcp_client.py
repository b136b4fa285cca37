"""Use a toolset as a worker does."""

import asyncio
import json
import subprocess

from sayso.tools import user_code


def named(supply):
    return {tool.name.partition("__")[2]: tool for tool in supply.tools or ()}


async def use(supply, name, /, **arguments):
    tool = named(supply)[name]
    return await user_code.call(tool.function, tool.parameters.validate(json.dumps(arguments)).values)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")
