"""`sayso backtest`."""

import json
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.operating import failing_if_partial, operate
from sayso.adapters.cli.options import AsJson, Since, Until
from sayso.adapters.cli.printing import counted, print_json, print_text, progress
from sayso.adapters.cli.start import App, start
from sayso.errors import SetupError
from sayso.records.history import Period
from sayso.runtime.resolved_agent import open_resources
from sayso.runtime.runtime import Runtime

if TYPE_CHECKING:
    from sayso.records.backtest import Treatment, Trial

_NOW = {
    "asked": "would now be asked",
    "let_through": "would now be let through",
    "refused": "would be refused",
}


@failing_if_partial()
def backtest(app: App = None, since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """Show which past calls today's approval policies would treat differently. No tool runs."""
    from sayso.records import backtest as testing

    settings = start()
    if not (app or settings.app):
        raise SetupError("There is no app whose policies to try: give its file, or set SAYSO_APP.")
    bot = load_app(app or settings.app)

    async def tried(runtime: Runtime) -> list["Trial"]:
        async with open_resources(bot) as resources:
            with progress("Trying") as advance:
                today = replace(runtime, bot=bot, resources=resources)
                return await testing.backtest(today, Period(since, until), advance)

    trials = operate(tried, settings)
    if as_json:
        print_json(trials)
        return
    changed = [trial for trial in trials if trial.changed]
    for trial in changed:
        _print_trial(trial)
    print(f"{counted(len(trials), 'call')}: {len(trials) - len(changed):,} unchanged.")
    for change, count in Counter(map(_change, changed)).most_common():
        print(f"{count:6,} {change}")


def _change(trial: "Trial") -> str:
    if trial.then.verdict == trial.now.verdict:
        return "would need other approvers"
    return _NOW[trial.now.verdict] + (f", and had been {trial.decision}" if trial.decision else "")


def _treated(treatment: "Treatment") -> str:
    if treatment.verdict == "asked":
        return f"asked {treatment.quorum} of {', '.join(treatment.by)}"
    return f"refused ({treatment.reason})" if treatment.reason else "let through"


def _print_trial(trial: "Trial") -> None:
    decided = f"; {trial.decision}" if trial.decision else ""
    print_text("", f"{trial.tool}({json.dumps(trial.arguments, ensure_ascii=False)})")
    print_text("  in    ", f"{trial.thread}, {trial.at:%Y-%m-%d %H:%M} UTC")
    print_text("  then  ", _treated(trial.then) + decided + (trial.decided_by and f" by {trial.decided_by}"))
    print_text("  now   ", _treated(trial.now))
    print()
