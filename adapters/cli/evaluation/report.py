"""How one prompt did, and a table of such scores side by side."""

from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import BaseModel

from sayso.adapters.cli.evaluation.cases import Case
from sayso.adapters.cli.evaluation.trial import Trial
from sayso.core.text import printable

_TITLE_CHARS = 60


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
