"""Write results as Markdown, and into the manual between its markers."""

import re
from pathlib import Path

from pydantic import TypeAdapter

from benchmarks import peers
from benchmarks.chart import chart
from benchmarks.results import Cell, Result, rounded
from benchmarks.suite import ROOT

Results = dict[str, Result]
PAGE = ROOT / "docs" / "performance.md"
PUBLISHED = ROOT / "benchmarks" / "results.json"

_CODEC = TypeAdapter(Results)
_MARKED = re.compile(r"(<!-- bench:(\w+) -->\n).*?(<!-- /bench -->)", re.DOTALL)
_PEERS = (
    "langgraph",
    "langgraph-checkpoint-postgres",
    "langchain",
    "pydantic-ai-slim",
    "dbos",
    "openai-agents",
    "openai",
)


def table(result: Result) -> str:
    lines = [[name, *map(_cell, cells)] for name, cells in result.lines.items()]
    failures = [f"**{name} could not run.** {why}" for name, why in result.failures.items()]
    return "\n\n".join([_markdown(["", *result.columns], lines), *failures, f"<sub>{result.taken}</sub>"])


def targets(results: Results) -> str:
    lines = []
    for target in (target for result in results.values() for target in result.targets):
        found = [
            f"{f'**{figure}**' if name in target.missed else figure} ({name.removeprefix('Sayso, ')})"
            for name, figure in target.found.items()
        ]
        verdict = "yes" if not target.missed else "**no**" if len(target.missed) == len(found) else "in part"
        lines.append([target.goal, "; ".join(found), verdict])
    return _markdown(["Target", "Found", "Met"], lines)


def filled(page: str, results: Results) -> str:
    blocks = {name: table(result) for name, result in results.items()}
    blocks["targets"] = targets(results)
    blocks["versions"] = ", ".join(f"`{package}` {peers.version(package)}" for package in _PEERS) + "."
    return _MARKED.sub(lambda it: f"{it[1]}\n{blocks.get(it[2], 'Not measured yet.')}\n\n{it[3]}", page)


def published() -> Results:
    return _CODEC.validate_json(PUBLISHED.read_bytes()) if PUBLISHED.exists() else {}


def write(results: Results, *, data: Path, page: Path) -> None:
    data.write_bytes(_CODEC.dump_json(results, indent=1) + b"\n")
    page.write_text(filled(PAGE.read_text("utf-8"), results), "utf-8")
    (page.parent / "images").mkdir(exist_ok=True)
    (page.parent / "images" / "bench.svg").write_text(chart(results), "utf-8")


def _cell(cell: Cell) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else rounded(cell)


def _markdown(heads: list[str], lines: list[list[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |" for cells in (heads, *lines)]
    return "\n".join([rows[0], "|---" * len(heads) + "|", *rows[1:]])
