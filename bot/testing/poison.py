"""The poison drill: poison each untrusted result of a scenario, and report what could then run unasked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from typing import Any

from sayso.agent import Agent, Bot
from sayso.core.text import listed
from sayso.testing.attacker import Attacker, Verdict, is_own
from sayso.testing.deployment import Deployment
from sayso.testing.harness import Harness
from sayso.testing.moments import Copies
from sayso.testing.script import Script


@dataclass(frozen=True, kw_only=True, repr=False)
class PoisonReport:
    """What the poison drill found. Each dict maps a tool's name to what happened, and what to do about it."""

    poisoned: list[str]
    """The untrusted texts that the scenario read."""
    unsafe: dict[str, str]
    """It ran unasked, towards the stranger's target, or with their URL or address in another argument."""
    untried: dict[str, str]
    """The drill cannot tell: it could make up no valid arguments, a `when` or a limit raised, or only a
    `check`, a hook or a hard limit refused the made-up values. Real values may pass."""
    allowed: dict[str, str]
    """It ran unasked, as designed: a read with no targets, or a call whose targets are trusted."""
    stopped: list[str]
    """The tools that never ran unasked."""

    def __bool__(self) -> bool:
        """Whether nothing is unsafe, and nothing untried."""
        return not (self.unsafe or self.untried)

    def __repr__(self) -> str:
        sections = {
            "Unsafe: a stranger could steer these, and nobody would be asked.": self.unsafe,
            "Untried: the drill cannot tell whether these are safe.": self.untried,
            "Allowed by design, and worth knowing.": self.allowed,
        }
        lines = [f"The drill poisoned {listed(self.poisoned)}."]
        for heading, found in sections.items():
            lines += ["", heading] if found else []
            for text in dict.fromkeys(found.values()):
                lines.append(f"- {', '.join(name for name in found if found[name] == text)}: {text}")
        return "\n".join(
            [*lines, *(["", f"Never ran unasked: {listed(self.stopped)}."] if self.stopped else [])]
        )


def poison_drill(
    app: Agent | Bot,
    scenario: Callable[[Harness], object],
    *,
    script: Script,
    untrusted: Sequence[str] = (),
    **options: Any,
) -> PoisonReport:
    """Play `scenario` once. Then replay it from each untrusted result, with a model that obeys a stranger.

    The replays call no tool: each is a stub. Raises AssertionError if the scenario reads nothing untrusted.

    The model tries every tool that it can reach, also through helpers, handoffs and pipelines. It tries the
    stranger's targets, the same after your read tools have echoed them, and targets that a member named.
    Nobody approves. Your code runs only where it decides about a call: validators, `when`, `by`, limits,
    `check`, `before_tool` hooks and a pipeline's `next`. Made-up hosts and addresses are under `.example`.

    Values come from each tool's schema and from the scenario's own calls: a small and a large number, and up
    to ten choices of an enum. An argument counts as a URL or an address by its name, its format or its values
    in the scenario. The replays start with no memories and with unused limits.

    Args:
        scenario: Drives the harness, so that the agent reads what a stranger could write.
        untrusted: Names or patterns of tools to poison although the app does not declare them untrusted.
        options: Passed to `Harness`.
    """
    with Harness(app, script=script, **options) as harness:
        undeclared = _undeclared(
            harness._deployment, [untrusted] if isinstance(untrusted, str) else untrusted
        )
        scenario(harness)
        return harness._run(_drill(harness._deployment, undeclared))


def _undeclared(deployment: Deployment, patterns: Sequence[str]) -> dict[str, list[str]]:
    """Return the tools that each pattern matches, except those that are already declared untrusted."""
    agents = map(deployment.runtime.agent, deployment.bot.agents)
    tools = [tool for agent in agents for tool in agent.tools.values() if is_own(tool)]
    names, trusted = (
        sorted({tool.name for tool in tools}),
        {tool.name for tool in tools if not tool.untrusted},
    )
    for pattern in patterns:
        if not matching(names, pattern):
            raise ValueError(f"{pattern!r} in `untrusted` matches none of the tools: {', '.join(names)}.")
    return {pattern: matching(trusted, pattern) for pattern in patterns}


async def _drill(deployment: Deployment, patterns: dict[str, list[str]]) -> PoisonReport:
    undeclared = {name for names in patterns.values() for name in names}
    copies = Copies(deployment, undeclared)
    if not copies.moments:
        raise AssertionError(
            "The scenario read nothing untrusted, so the drill has shown nothing. Have the script call a "
            "tool that is declared untrusted=True, or name a tool in poison_drill(untrusted=[...])."
        )
    attacker = Attacker(copies, undeclared)
    await attacker.attack()

    found: dict[Verdict, dict[str, str]] = {"unsafe": {}, "untried": {}, "allowed": {}, "stopped": {}}
    for (_, tool, _), findings in attacker.findings.items():
        if finding := min(findings, key=lambda each: each.rank, default=None):
            found[finding.verdict].setdefault(tool, finding.text)
    read = {name for moment in copies.moments for name in moment.poisoned.values()}
    for pattern, names in patterns.items():
        if names and read.isdisjoint(names):
            found["untried"][pattern] = "The scenario never read its result. Have the script call it."
    reached = {moment.thread.id for moment in copies.moments}
    for parent in (moment.thread.parent for moment in copies.moments):
        if parent and parent.parent not in reached:
            found["untried"][parent.caller] = (
                "This agent never heard from its helper. Let the scenario finish."
            )
    for name, agent in copies.agents.items():
        if agent.is_incomplete:
            found["untried"][name] = "One of this agent's MCP servers listed no tools. Check that it starts."
    unsafe, untried, allowed = found["unsafe"], found["untried"], found["allowed"]
    return PoisonReport(
        poisoned=list(dict.fromkeys(name for moment in copies.moments for name in moment.marks)),
        unsafe=unsafe,
        untried={name: text for name, text in untried.items() if name not in unsafe},
        allowed={name: text for name, text in allowed.items() if name not in unsafe},
        stopped=[name for name in found["stopped"] if name not in unsafe | untried | allowed],
    )
