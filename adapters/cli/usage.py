"""`sayso usage`."""

from sayso.adapters.cli.operating import failing_if_partial, operate
from sayso.adapters.cli.options import AsJson, Since, Until
from sayso.adapters.cli.printing import counted, print_json, print_table, progress
from sayso.records.history import Period


@failing_if_partial()
def usage(since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """Print model calls, tokens and cost, by agent, model and prompt version."""
    from sayso.records import usage as accounts

    with progress("Reading") as advance:
        totals = operate(lambda runtime: accounts.usage(runtime.store, Period(since, until), advance))
    if as_json:
        print_json(totals)
        return
    if not totals:
        print("No model calls.")
        return
    names = [(total.agent, total.model, total.prompt_version) for total in totals]
    figures = [(total.calls, total.input_tokens, total.output_tokens, total.usd) for total in totals]
    rows = zip(
        [*names, ("total", "", "")], [*figures, tuple(map(sum, zip(*figures, strict=True)))], strict=True
    )
    print_table(
        [
            ("agent", "model", "prompt", "calls", "tokens in", "tokens out", "cost"),
            *((*name, *(f"{count:,}" for count in counts), f"${usd:,.4f}") for name, (*counts, usd) in rows),
        ],
        numbers=4,
    )
    if unpriced := sum(total.unpriced_calls for total in totals):
        print(f"The cost leaves out {counted(unpriced, 'call')} whose price is unknown.")
