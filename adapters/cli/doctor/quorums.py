"""Check that a tool's stages can be met by different people. Those whom `escalate` adds are not counted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.findings import Finding, failed, warning
from sayso.adapters.cli.doctor.lookup import Lookup
from sayso.core.approvals.rules import count_people
from sayso.core.people import Person
from sayso.core.text import listed
from sayso.tools.approval import Approval, approver_list

_REQUESTER = Person(id="the requester")


@dataclass(frozen=True)
class _Stage:
    number: int
    rule: Approval
    by: Sequence[str]
    people: Sequence[Person]


def check_quorums(
    tool: str, approval: Approval, settings: Settings, entries: Mapping[str, Lookup]
) -> list[Finding]:
    stages = list(_known_stages(approval, settings, entries))
    alone = [
        finding
        for stage in stages
        for finding in _check_alone(f"stage {stage.number} of {tool}" if approval.then else tool, stage)
    ]
    if any(finding.status == "failed" for finding in alone):
        return alone
    return [*alone, *(_check_together(tool, stages) or _check_order(tool, stages))]


def _known_stages(approval: Approval, settings: Settings, entries: Mapping[str, Lookup]) -> Iterator[_Stage]:
    """Yield the stages whose people are all known. A name that was not found has a finding of its own."""
    for number, rule in enumerate(approval.stages, 1):
        if not callable(rule.by):
            by = approver_list(rule.by) or settings.approvers
            if all(entries[name].people for name in by):
                people = [person for name in by for person in entries[name].people]
                yield _Stage(number, rule, by, people or [_REQUESTER])


def _check_alone(name: str, stage: _Stage) -> Iterator[Finding]:
    rule, able = stage.rule, _count([stage])
    state = f"{name} needs {rule.quorum} of {', '.join(stage.by)}, who come to {able}"
    if not stage.by and (rule.quorum > 1 or not rule.allow_requester):
        yield failed(f"The requester alone cannot approve {name}: give it `by`, or set SAYSO_APPROVERS.")
    elif able < rule.quorum:
        yield failed(f"{state}: add approvers, or lower its quorum.")
    elif able == rule.quorum and not rule.allow_requester:
        yield warning(f"{state}, so it is refused whenever one of them asks: add an approver.")


def _check_together(tool: str, stages: Sequence[_Stage]) -> list[Finding]:
    """Find the fewest stages that have too few people between them. With none, all can be met at once."""
    for size in range(2, len(stages) + 1):
        for some in combinations(stages, size):
            if (able := _count(some)) < (needed := sum(stage.rule.quorum for stage in some)):
                numbers = listed([str(stage.number) for stage in some])
                names = dict.fromkeys(name for stage in some for name in stage.by or [_REQUESTER.id])
                state = f"Stages {numbers} of {tool} need {needed} different people, and have {able}"
                return [failed(f"{state} ({', '.join(names)}): add approvers, since nobody votes in two.")]
    return []


def _check_order(tool: str, stages: Sequence[_Stage]) -> Iterator[Finding]:
    """Warn where the earlier stages could use up the people whom a later one needs."""
    for index, stage in enumerate(stages):
        earlier = stages[:index]
        each_takes = (min(other.rule.quorum, _shared([other], stage)) for other in earlier)
        lost = min(sum(each_takes), _shared(earlier, stage))
        if _count([stage]) - lost < stage.rule.quorum:
            yield warning(
                f"{tool} is refused at stage {stage.number} if too many of {', '.join(stage.by)} have "
                "approved an earlier stage: add an approver who is in no other stage."
            )


def _count(stages: Iterable[_Stage]) -> int:
    return count_people(person for stage in stages for person in stage.people)


def _shared(others: Sequence[_Stage], stage: _Stage) -> int:
    return _count(others) + _count([stage]) - _count([*others, stage])
