"""`sayso backtest` and `sayso usage`."""

import json
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.bootstrap import configure, failing_if_partial, run_on_store
from sayso.adapters.cli.options import App, AsJson, Since, Until
from sayso.adapters.cli.output import counted, print_json, print_table, print_text, progress
from sayso.errors import SetupError
from sayso.records.history import Period
from sayso.runtime.resolved_agent import open_resources
from sayso.runtime.runtime import Runtime

if TYPE_CHECKING:
    from sayso.records.reports.backtest import Treatment, Trial

_NEW_VERDICTS = {
    "asked": "would now be asked",
    "let_through": "would now be let through",
    "refused": "would be refused",
}


@failing_if_partial()
def backtest(app: App = None, since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """Show which past calls today's approval policies would treat differently. No tool runs.

    It opens the app's lifespan and MCP servers, and calls `when`, `by`, `of` and `key`, but no `check`,
    `preview` or hook. Each call is judged as it was first proposed. Limits are replayed in order from one
    window before --since, and count only the calls that happened or may have. Cards are counted as if every
    stage approved.

    --json prints every call. Add up `untrusted_cards` by `conversation`.
    """
    from sayso.records.reports import backtest as testing

    settings = configure()
    if not (app or settings.app):
        raise SetupError("There is no app whose policies to try: give its file, or set SAYSO_APP.")
    bot = load_app(app or settings.app)

    async def tried(runtime: Runtime) -> list["Trial"]:
        async with open_resources(bot, runtime.store, runtime.public_url) as resources:
            with progress("Trying") as advance:
                today = replace(runtime, bot=bot, resources=resources)
                return await testing.backtest(today, Period(since, until), advance)

    trials = run_on_store(tried, settings)
    if as_json:
        print_json(trials)
        return
    changed = [trial for trial in trials if trial.changed]
    for trial in changed:
        _print_trial(trial)
    print(f"{counted(len(trials), 'call')}: {len(trials) - len(changed):,} unchanged.")
    for change, count in Counter(map(_describe_change, changed)).most_common():
        print(f"{count:6,} {change}")
    before, after = sum(trial.then.cards for trial in trials), sum(trial.now.cards for trial in trials)
    if before != after:
        difference = f"{abs(after - before):,} {'more' if after > before else 'fewer'}"
        print(f"{counted(after, 'card')} in place of {before:,}: {difference}.")
    if bot.has_untrusted:
        print(_cost_of_untrusted_text(trials))


def _cost_of_untrusted_text(trials: list["Trial"]) -> str:
    if not (cards := sum(trial.untrusted_cards for trial in trials)):
        return "Untrusted text costs no more cards."
    costly = {trial.conversation for trial in trials if trial.untrusted_cards}
    threads = counted(len({trial.conversation for trial in trials}), "thread")
    return f"Untrusted text costs {counted(cards, 'more card')}, in {len(costly):,} of {threads}."


def _describe_change(trial: "Trial") -> str:
    because = " because of untrusted text" if trial.untrusted else ""
    if trial.then.verdict == trial.now.verdict:
        return f"would need other approvers{because}"
    change = _NEW_VERDICTS[trial.now.verdict]
    if trial.now.reason.startswith("over_limit"):
        change += " by a hard limit"
    elif trial.untrusted:
        change += because
    elif trial.now.verdict == "asked" and trial.now.reason:
        change += " because of a limit"
    return change + (f", and had been {trial.decision}" if trial.decision else "")


def _describe_treatment(treatment: "Treatment") -> str:
    reason = f" ({treatment.reason.removesuffix('.')})" if treatment.reason else ""
    if treatment.verdict != "asked":
        return treatment.verdict.replace("_", " ") + reason
    stages = [(treatment.quorum, treatment.by), *((stage.quorum, stage.by) for stage in treatment.later)]
    return "asked " + ", then ".join(f"{quorum} of {', '.join(by)}" for quorum, by in stages) + reason


def _print_trial(trial: "Trial") -> None:
    decided = f"; {trial.decision}" if trial.decision else ""
    by = f" by {trial.decided_by}" if trial.decided_by else ""
    print_text("", f"{trial.tool}({json.dumps(trial.arguments, ensure_ascii=False)})")
    print_text("  in    ", f"{trial.thread}, {trial.at:%Y-%m-%d %H:%M} UTC")
    print_text("  then  ", _describe_treatment(trial.then) + decided + by)
    print_text("  now   ", _describe_treatment(trial.now))
    print()


@failing_if_partial()
def usage(since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """Print model calls, tokens and cost, by agent, model and prompt version."""
    from sayso.records.reports import usage as accounts

    with progress("Reading") as advance:
        totals = run_on_store(lambda runtime: accounts.usage(runtime.store, Period(since, until), advance))
    if as_json:
        print_json(totals)
        return
    if not totals:
        print("No model calls.")
        return
    names = [(total.agent, total.model, total.prompt_version) for total in totals]
    figures = [(total.calls, total.input_tokens, total.output_tokens, total.usd) for total in totals]
    sums = tuple(map(sum, zip(*figures, strict=True)))
    rows: list[tuple[str, ...]]
    rows = [("agent", "model", "prompt", "calls", "tokens in", "tokens out", "cost")]
    for name, (*counts, usd) in zip([*names, ("total", "", "")], [*figures, sums], strict=True):
        rows.append((*name, *(f"{count:,}" for count in counts), f"${usd:,.4f}"))
    print_table(rows, numbers=4)
    if unpriced := sum(total.unpriced_calls for total in totals):
        print(f"The cost leaves out {counted(unpriced, 'call')} whose price is unknown.")
