"""The crash drill: replay a scenario with a crash at every step boundary, and compare the outcomes."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

from sayso.agent import Agent, Bot
from sayso.testing.harness import Harness
from sayso.testing.script import Script

Scenario = Callable[[Harness], Iterable[object] | None]


@dataclass
class _Replay:
    """One run of the scenario, which crashes at its `crash_at`th moment."""

    crash_at: int
    moments: int = 0
    crashed: str = ""

    def dies_at(self, moment: str) -> bool:
        self.moments += 1
        if self.moments == self.crash_at:
            self.crashed = moment
        return self.moments == self.crash_at


def crash_drill(app: Agent | Bot, scenario: Scenario, *, script: Script, **options: Any) -> int:
    """Run `scenario` once undisturbed, then again with a crash before and after each write to the log.

    Raises AssertionError, naming each crash after which an effect or an answer was repeated or lost.
    Otherwise gives the number of crashes tried. In-doubt cards that a crash causes are answered truthfully.

    Args:
        scenario: Resets whatever the tools change, drives the harness, and returns the effects that it then
            finds, such as a table's rows. If it returns None, each run of a side-effecting tool is an effect,
            and an idempotent tool is taken at its word.
        options: Passed to `Harness`.
    """

    def play(replay: _Replay) -> Counter[str]:
        with Harness(app, script=script, **options) as harness:
            harness._deployment.dies_at = replay.dies_at
            return _outcome(harness, scenario(harness))

    expected = play(_Replay(crash_at=0))
    problems: list[str] = []
    for number in count(1):
        replay = _Replay(crash_at=number)
        try:
            found = play(replay)
            differences = [f"repeated {what}" for what in found - expected]
            differences += [f"lost {what}" for what in expected - found]
        except AssertionError as error:
            first_line, _, _ = str(error).partition("\n")
            differences = [f"the scenario failed: {first_line}"]
        where = f"Crash {number}, {replay.crashed}" if replay.crashed else "With no crash"
        problems += [f"{where}: {difference}" for difference in differences]
        if not replay.crashed:
            break
    if problems:
        raise AssertionError("\n".join(["The crash drill found problems:", *problems]))
    return number - 1


def _outcome(harness: Harness, effects: Iterable[object] | None) -> Counter[str]:
    """Count the effects and the answers that a run of the scenario produced."""
    deployment = harness._deployment
    if effects is None:
        tools = deployment.tools
        tools |= {undoer.name: undoer for undoer in [tool.undoer() for tool in tools.values() if tool.undo]}
        calls = [call for call in deployment.ran if call.tool in tools and not tools[call.tool].read_only]
        repeatable = [call for call in calls if tools[call.tool].idempotent]
        effects = [*(call for call in calls if call not in repeatable), *set(repeatable)]
    answers = sum(post.markdown for post in deployment.channel.posts.values())
    return Counter([*(f"effect {effect!r}" for effect in effects), *["an answer"] * answers])
