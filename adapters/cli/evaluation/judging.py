"""Compare what an agent did with what its case expects."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from sayso.adapters.cli.evaluation.cases import Case, Expected
from sayso.adapters.cli.evaluation.trace import Made, Trace
from sayso.core.text import clip, listed


def fits(wanted: Any, given: Any) -> bool:
    """A table need have only the keys that matter."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(key in given and fits(value, given[key]) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(fits, wanted, given))
    return bool(wanted == given) and isinstance(wanted, bool) == isinstance(given, bool)


def problems(case: Case, trace: Trace, *, built_in: Collection[str]) -> list[str]:
    """None of them means a pass."""
    if trouble := list(_trouble(trace)):
        return trouble[:1]
    found = [] if case.calls is None else list(_wrong_calls(case.calls, trace.calls, built_in))
    run = trace.threads[0].run
    answer = run.answer if run else ""
    if lacking := [repr(words) for words in case.answer if words.casefold() not in answer.casefold()]:
        found.append(f"The answer lacks {listed(lacking)}. It was: {clip(answer, 300) or 'not given'}")
    return found


def _trouble(trace: Trace) -> Iterator[str]:
    run = trace.threads[0].run
    if run is None or run.ended == "failed":
        yield f"The run failed. {run.answer}" if run else "The message was not read."
    for thread in trace.threads:
        halts = (asked.request for asked in thread.open_requests if not asked.request.call)
        yield from (f"The run was halted. {request.detail}" for request in halts)


def _wrong_calls(expected: list[Expected], calls: list[Made], built_in: Collection[str]) -> Iterator[str]:
    others, rest = list[Made](), calls
    for wanted in expected:
        same = (
            i for i, c in enumerate(rest) if c.tool == wanted.tool and fits(wanted.arguments, c.arguments)
        )
        if (index := next(same, None)) is None:
            made = ", ".join(_spelt(call.tool, call.written) for call in calls) or "nothing"
            yield f"Expected {_spelt(wanted.tool, wanted.arguments)}, and it called {made}."
            return
        yield from _wrong_request(wanted, rest[index])
        others, rest = [*others, *rest[:index]], rest[index + 1 :]
    for call in (*others, *rest):
        harmless = call.tool in built_in or (call.read_only and expected)
        if call.request or not harmless:
            yield f"It also called {_spelt(call.tool, call.written)}."


def _wrong_request(wanted: Expected, call: Made) -> Iterator[str]:
    asked = call.request.policy.by if call.request else ()
    if call.outcome and call.outcome.status == "no_approver":
        yield f"{call.tool} was refused, for nobody could be asked. {call.outcome.text}".strip()
    elif (wanted.request or wanted.by) and not asked:
        yield f"{call.tool} should have waited for a person, and did not."
    elif wanted.request is False and asked:
        yield f"{call.tool} should not have waited for a person, and asked {listed(asked)}."
    elif wanted.by and set(wanted.by) != set(asked):
        yield f"{call.tool} should have asked {listed(wanted.by)}, and asked {listed(asked)}."


def _spelt(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({clip(json.dumps(arguments, ensure_ascii=False), 200) if arguments else ''})"
