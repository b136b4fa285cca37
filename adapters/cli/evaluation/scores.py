"""Judge each run of a case, total the results for each prompt, and show them side by side."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel

from sayso.adapters.cli.evaluation.cases import Case, ExpectedCall
from sayso.adapters.cli.evaluation.scalars import Unquoted, as_json
from sayso.adapters.cli.evaluation.trace import Trace, TracedCall
from sayso.core.context.messages import Usage
from sayso.core.text import clip, listed, printable

_TITLE_CHARS = 60


@dataclass
class Trial:
    problems: list[str] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    versions: set[str] = field(default_factory=set)
    """The versions of the prompts that it used."""
    model_error: str = ""
    """Why the latest model call failed, if it did."""


class CaseScore(BaseModel):
    name: str
    passed: int
    runs: int
    problems: list[str]


class Score(BaseModel):
    prompt: str
    versions: list[str]
    pass_rate: float
    tokens: int
    usd: float | None
    """None where a model's price is unknown."""
    cases: list[CaseScore]

    @classmethod
    def of(cls, prompt: str, cases: Sequence[Case], trials: Sequence[Sequence[Trial]]) -> Self:
        every = [trial for runs in trials for trial in runs]
        usages = [usage for trial in every for usage in trial.usages]
        prices = [usage.usd for usage in usages if usage.usd is not None]
        return cls(
            prompt=prompt,
            versions=sorted({version for trial in every for version in trial.versions}),
            pass_rate=sum(not trial.problems for trial in every) / len(every),
            tokens=sum(usage.tokens for usage in usages),
            usd=round(sum(prices), 6) if len(prices) == len(usages) else None,
            cases=[
                CaseScore(
                    name=case.title,
                    passed=sum(not trial.problems for trial in runs),
                    runs=len(runs),
                    problems=list(dict.fromkeys(problem for trial in runs for problem in trial.problems)),
                )
                for case, runs in zip(cases, trials, strict=True)
            ],
        )


def as_text(scores: Sequence[Score]) -> str:
    titles = [case.name[:_TITLE_CHARS] for case in scores[0].cases]
    columns = [["", *titles, "", "Pass rate", "Tokens", "Cost", "Version"], *map(_column, scores)]
    widths = [max(map(len, column)) for column in columns]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
    return printable("\n".join([*rows, *_failures(scores)]))


def _column(score: Score) -> list[str]:
    passed, runs = sum(case.passed for case in score.cases), sum(case.runs for case in score.cases)
    return [
        score.prompt,
        *map(_verdict, score.cases),
        "",
        f"{100 * passed // runs}% ({passed}/{runs})",
        f"{score.tokens:,}",
        "unknown" if score.usd is None else f"${score.usd:.4f}",
        " ".join(score.versions),
    ]


def _verdict(case: CaseScore) -> str:
    word = "FAIL" if case.problems else "pass"
    return word if case.runs == 1 else f"{word} {case.passed}/{case.runs}"


def _failures(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        for case in score.cases:
            if case.problems:
                yield f"\n{case.name[:_TITLE_CHARS]}" + (f" ({score.prompt})" if len(scores) > 1 else "")
                yield from (f"  {' '.join(problem.split())}" for problem in case.problems)


def matches(wanted: Any, given: Any) -> bool:
    """Whether a value is as expected. An expected mapping need have only the keys that matter."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(key in given and matches(value, given[key]) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(matches, wanted, given))
    if isinstance(wanted, Unquoted):
        return str(wanted) == given or matches(wanted.meaning, given)
    return bool(wanted == given) and isinstance(wanted, bool) == isinstance(given, bool)


def problems(case: Case, trace: Trace, *, built_in: Collection[str]) -> list[str]:
    """List the ways in which a run differs from what its case expects. An empty list is a pass."""
    if trouble := list(_run_failures(trace)):
        return trouble[:1]
    found = [] if case.calls is None else list(_wrong_calls(case.calls, trace.calls, built_in))
    run = trace.threads[0].runs.current
    answer = run.answer if run else ""
    if lacking := [repr(words) for words in case.answer if words.casefold() not in answer.casefold()]:
        found.append(f"The answer lacks {listed(lacking)}. It was: {clip(answer, 300) or 'not given'}")
    return found


def _run_failures(trace: Trace) -> Iterator[str]:
    run = trace.threads[0].runs.current
    if run is None or run.ended == "failed":
        yield f"The run failed. {run.answer}" if run else "The message was not read."
    for thread in trace.threads:
        halts = (asked.request for asked in thread.approvals.open if not asked.request.call)
        yield from (f"The run was halted. {request.detail}" for request in halts)


def _wrong_calls(
    expected: list[ExpectedCall], calls: list[TracedCall], built_in: Collection[str]
) -> Iterator[str]:
    others, rest = list[TracedCall](), calls
    for wanted in expected:
        same = (
            i for i, c in enumerate(rest) if c.tool == wanted.tool and matches(wanted.arguments, c.arguments)
        )
        if (index := next(same, None)) is None:
            made = ", ".join(_format_call(call.tool, call.written) for call in calls) or "nothing"
            yield f"Expected {_format_call(wanted.tool, as_json(wanted.arguments))}, and it called {made}."
            return
        yield from _wrong_request(wanted, rest[index])
        others, rest = [*others, *rest[:index]], rest[index + 1 :]
    for call in (*others, *rest):
        harmless = call.tool in built_in or (call.read_only and expected)
        if call.request or not harmless:
            yield f"It also called {_format_call(call.tool, call.written)}."


def _wrong_request(wanted: ExpectedCall, call: TracedCall) -> Iterator[str]:
    asked = call.request.policy.by if call.request else ()
    later = [stage.by for stage in call.request.policy.then] if call.request else []
    if call.outcome and call.outcome.status == "no_approver":
        yield f"{call.tool} was refused, for nobody could be asked. {call.outcome.text}".strip()
    elif call.outcome and call.outcome.status == "over_limit" and wanted.error is None:
        yield f"{call.tool} was refused by a hard limit. {call.outcome.text}".strip()
    elif (wanted.request or wanted.by or wanted.then) and not asked:
        yield f"{call.tool} should have waited for a person, and did not."
    elif wanted.request is False and asked:
        yield f"{call.tool} should not have waited for a person, and asked {listed(asked)}."
    elif wanted.by and set(wanted.by) != set(asked):
        yield f"{call.tool} should have asked {listed(wanted.by)}, and asked {listed(asked)}."
    elif wanted.then is not None and [*map(set, wanted.then)] != [*map(set, later)]:
        yield f"{call.tool} should next have needed {_in_turn(wanted.then)}, and needed {_in_turn(later)}."


def _in_turn(stages: Sequence[Sequence[str]]) -> str:
    return ", then ".join(map(listed, stages)) or "nobody"


def _format_call(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({clip(json.dumps(arguments, ensure_ascii=False), 200) if arguments else ''})"
