"""`sayso eval`."""

import asyncio
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from sayso.adapters.app.loading import load_app, require_agent
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.cli.bootstrap import configure, require_store
from sayso.adapters.cli.options import App, AsJson
from sayso.adapters.cli.output import print_json


def evaluate(
    cases: Annotated[Path, typer.Argument(help="A YAML file of cases.")],
    app: App = None,
    against: Annotated[
        Path | None, typer.Option(help="A prompt file, or a folder of overrides, to compare with the app's.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, help="How often to run each case.")] = 1,
    min_rate: Annotated[float, typer.Option(min=0, max=1, help="Fail below this pass rate.")] = 1.0,
    save: Annotated[
        str | None, typer.Option(metavar="THREAD", help="Add this thread to the cases, and run nothing.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run cases against the real model. No tool runs: results come from the cases.

    Only the callbacks of approvals, limits and a pipeline's `next` run, with no `ctx.deps`. Where a limit's
    `key` then fails, its calls share one count. MCP servers are started, to list their tools. Each case keeps
    to its agent's budget, but daily budgets do not span cases. `allow` and the fallback model are ignored.
    Nothing is stored or sent.
    """
    settings = configure()
    if save is not None:
        asyncio.run(_save(save, cases, settings))
        added = f"Added {save} to {cases}. Read it before you share it."
        print(json.dumps({"saved": save}) if as_json else added)
        return
    from sayso.adapters.cli.evaluation.runner import run_cases
    from sayso.adapters.cli.evaluation.scores import as_text

    with redirect_stdout(sys.stderr):  # Whatever the app prints is no part of the report.
        bot = load_app(app or settings.app)
        require_agent(bot, "evaluate")
        scores = asyncio.run(run_cases(bot, settings, cases, against=against, repeat=repeat))
    ok = all(score.pass_rate >= min_rate for score in scores)
    if as_json:
        print_json({"ok": ok, "prompts": scores})
    else:
        print(as_text(scores))
    raise typer.Exit(0 if ok else 1)


async def _save(thread_id: str, path: Path, settings: Settings) -> None:
    from sayso.adapters.cli.evaluation.cases import add_case, case_from

    require_store(settings)
    async with open_store(settings) as store:
        add_case(path, await case_from(store, thread_id))
