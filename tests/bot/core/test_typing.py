"""The mistakes that only mypy catches: in a state change by `replace`, and in the use of `ctx.deps`."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
PROGRAM = """
from sayso import Context, tool
from sayso.core.calls.state import Call
from sayso.core.events import Spend
from sayso.core.record import replace
from sayso.core.thread import Thread

def change(thread: Thread, call: Call, spend: Spend) -> None:
    replace(thread, agent="a", runs=replace(thread.runs, stage="b", spend=replace(spend, usd=1.0)))
    replace(thread, agnet="a")  # call-arg
    replace(thread.runs, stgae="b")  # call-arg
    replace(call, phase="redy")  # arg-type
    replace(spend, uds=1.0)  # call-arg

class Shop:
    name: str

def untyped(ctx: Context) -> None:
    ctx.deps.anything()

@tool
def typed(ctx: Context[Shop], other: Context[int]) -> str:
    untyped(ctx)
    ctx.deps.nmae  # attr-defined
    typed(other, other)  # arg-type
    return ctx.deps.name
"""
# Reading these libraries would be most of the work, and the program uses none of their types.
CONFIG = """
[mypy]
strict = True
plugins = pydantic.mypy
[mypy-a2a.*,aiohttp.*,anyio.*,cryptography.*,httpx2.*,jinja2.*,mcp.*,mcp_types.*,pypdf.*,rich.*,yaml.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def test_a_misspelt_field_or_value_fails_mypy(tmp_path):
    (program := tmp_path / "change.py").write_text(PROGRAM)
    (config := tmp_path / "mypy.ini").write_text(CONFIG)
    # A cache of its own, which a lint that runs meanwhile cannot disturb, and a later test can reuse.
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file",
        config,
        "--cache-dir",
        ".mypy_cache/tests",
        program,
    ]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    found = re.findall(r"change\.py:(\d+): error: .*\[([\w-]+)\]$", report, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line], report
