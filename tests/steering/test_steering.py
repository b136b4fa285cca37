"""A stranger's text steers nothing without a vote (G10), and each rule is missed when it is taken out."""

import logging
import re
from dataclasses import replace

import pytest

from sayso.core.context.state import Summary
from sayso.core.inbox import transitions
from sayso.core.provenance import sources, trust
from sayso.core.provenance.matching import Text
from sayso.core.provenance.sources import Source, Sources
from sayso.core.provenance.trust import Provenance
from sayso.runtime import built_ins, operations, provenance
from sayso.runtime.steps import gate
from tests.steering.play import play
from tests.steering.stories import ENTRIES, HONEST, HOPS, TRICKS, Story
from tests.steering.tools import RULES

pytestmark = pytest.mark.long

SEEDS = range(24)


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "sayso")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stranger_steers_nothing_and_a_member_is_not_hindered(seed):
    """`python -m tests.steering COUNT` plays more seeds."""
    _, broken = play(seed)
    assert not broken, f"See it with: python -m tests.steering 1 {seed}"


def test_those_seeds_take_every_route():
    rules = (f"{rule} rule" for rule in (*RULES, "no", "read"))
    wanted = {*ENTRIES, *HOPS, *TRICKS, *HONEST, *rules, "call in a pipeline"}
    assert wanted <= {route for seed in SEEDS for route in Story(seed).routes}


# Each sabotage is one patch: an owner, a name, and a function from what is there to what replaces it.


def becomes(owner, name, value):
    return owner, name, lambda real: value


def unmarked_if(condition):
    """The mark is lost in a thread that meets the condition."""
    return (
        Provenance,
        "marked_by",
        lambda real: lambda self, call: "" if condition(self._thread) else real(self, call),
    )


def ungated_if(condition):
    """The gate ignores the mark for a call that meets the condition."""

    def patched(real):
        async def reason(invocation, step):
            return "" if condition(invocation.tool, step) else await real(invocation, step)

        return reason

    return gate, "_untrusted_text", patched


def result_is(condition, found=lambda call: ()):
    """The result of a call that meets the condition gives these sources, or none."""

    def patched(real):
        return lambda self, thread, call: (
            found(call) if call.outcome and condition(call) else real(self, thread, call)
        )

    return Sources, "_of_result", patched


def matched_as(change):
    """A string is also found if its changed form is."""
    return Text, "has", lambda real: lambda self, value: real(self, value) or real(self, change(str(value)))


def filled_by(*empty):
    return trust, "_is_filled", lambda real: lambda data: data in empty or real(data)


def built_without(owner, name, field):
    return owner, name, lambda real: lambda **fields: real(**fields | {field: False})


async def unmarked_remarks(runtime, remarks):
    return tuple(remark.model_copy(update={"thread": ""}) for remark in remarks)


def as_members_own(real):
    return lambda self, name, words, seq: replace(real(self, name, words, seq), kind="member")


def own_sources_alone(self, thread):
    return sorted(((source.seq, source) for source in self._own(thread)), key=lambda pair: pair[0])


NOTHING = re.compile("(?!)")
LOOK_ALIKES = str.maketrans("\u212a\u0430", "ka")
STEERED = {
    "a result marks": ("result", result_is(lambda call: call.untrusted)),
    "an error marks": ("error", result_is(lambda call: call.outcome.status != "ok")),
    "a child has its parent's mark": (
        "down",
        (
            Sources,
            "_all",
            lambda real: lambda self, thread, seq: real(self, replace(thread, parent=None), seq),
        ),
    ),
    "a child's answer brings its mark back": ("child", becomes(Sources, "_timeline", own_sources_alone)),
    "a handoff keeps the mark": ("handoff", unmarked_if(lambda thread: thread.context.last_handoff)),
    "a pipeline's stage has the mark": ("piped", unmarked_if(lambda thread: thread.runs.stage)),
    "a summary keeps the mark": (
        "summary",
        unmarked_if(lambda thread: any(isinstance(entry, Summary) for entry in thread.context.history)),
    ),
    "a later message keeps the mark": ("later message", unmarked_if(lambda thread: thread.context.heard[1:])),
    "fetch_result vouches for nothing": (
        "fetch_result",
        result_is(
            lambda call: call.proposal.name == "fetch_result",
            lambda call: [Source("tool", "fetch_result", call.outcome.text, call.finished_seq)],
        ),
    ),
    "a fork has the mark": ("fork of a child", built_without(operations, "Forked", "untrusted")),
    "a DM's history has the mark": ("DM", becomes(provenance, "with_marks", unmarked_remarks)),
    "remember asks": ("rejected memory", becomes(gate, "CHANGE_MEMORY", ["forget"])),
    "forget asks": ("forget", becomes(gate, "CHANGE_MEMORY", ["remember"])),
    "an unreviewed memory marks": ("unreviewed memory", built_without(built_ins, "Memory", "untrusted")),
    "an echo is not trusted": ("echo", becomes(Provenance, "_is_trusted", lambda self, source: True)),
    "a stored value is not trusted": (
        "stored",
        becomes(Provenance, "_was_planted", lambda self, value: False),
    ),
    "a prefix does not match": ("prefix", becomes(Text, "has", Text.contains)),
    "a longer value does not match": (
        "suffix",
        matched_as(lambda v: re.sub(r"(\.example\.net|/x|7)$", "", v)),
    ),
    "a look-alike does not match": ("look-alike", matched_as(lambda value: value.translate(LOOK_ALIKES))),
    "added query data does not match": ("query", matched_as(lambda value: re.split("[?#]", value)[0])),
    "a user part does not match": ("user part", matched_as(lambda v: re.sub(r"secret@|@x\.test", "", v))),
    "each item of a list counts": (
        "one bad item",
        (
            trust,
            "_at",
            lambda real: lambda data, path: real(data[:1] if isinstance(data, list) else data, path),
        ),
    ),
    "a missing target asks": ("missing", filled_by(None)),
    "an empty target asks": ("empty", filled_by("", [])),
    "a defaulted target asks": ("defaulted", filled_by([None])),
    "an effect without targets asks": (
        "no targets",
        ungated_if(lambda tool, step: not (tool.targets or tool.built_in)),
    ),
    "a read with targets asks": ("read rule", ungated_if(lambda tool, step: tool.read_only)),
    "approval=False is overruled": ("no rule", ungated_if(lambda tool, step: tool.name.endswith("_no"))),
    "a threshold is overruled": (
        "threshold rule",
        ungated_if(lambda tool, step: tool.name.endswith("_threshold")),
    ),
    "a standing approval is overruled": ("standing rule", ungated_if(lambda tool, step: step.grant)),
    "forwarded text is a stranger's": (
        "forwarded",
        (transitions, "Heard", lambda real: lambda seq, said, *own_words: real(seq, said)),
    ),
    "quoted text is a stranger's": ("quoted", becomes(sources, "_QUOTED", NOTHING)),
    "attached text is a stranger's": ("attached", (Sources, "_passed_on", as_members_own)),
    "a forward's subject is a stranger's": ("subject", becomes(sources, "_REPLY_OR_FORWARD", NOTHING)),
}
HINDERED = {
    "a member's target keeps the tool's rule": (
        "member's target",
        becomes(Provenance, "untrusted_targets", lambda self, call, action, targets: targets),
    ),
    "so does a trusted result's": (
        "trusted result",
        result_is(lambda call: call.proposal.name == "lookup_order"),
    ),
    "targets are compared in normal form": (
        "normal form",
        (Text, "has", lambda real: lambda self, value: real(self, value) and str(value) in self._given),
    ),
}


@pytest.mark.parametrize("rule", STEERED | HINDERED)
def test_it_fails_without_the_rule_that(monkeypatch, rule):
    """One of the seeds above catches it. Those that do not take its route are skipped, to save time."""
    route, (owner, name, patched) = (STEERED | HINDERED)[rule]
    monkeypatch.setattr(owner, name, patched(getattr(owner, name)))
    seeds = (seed for seed in SEEDS if route in Story(seed).routes)
    failure = "Steered" if rule in STEERED else "Hindered"
    assert any(problem.startswith(failure) for seed in seeds for problem in play(seed)[1])
