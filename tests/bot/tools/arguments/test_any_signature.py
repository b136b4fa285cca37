"""Whatever its signature, a tool gets what the approved card showed."""

import json
import os
from random import Random

import pytest

from sayso import Agent, Pipeline
from sayso.testing import Call, Harness
from tests.bot.tools.arguments.signatures import PASSWORD, Generated, as_json, draw, fields_set, random_tool

SEEDS = int(os.environ.get("SIGNATURES", "60"))


def exactly(value):
    """Python's own equality takes True for 1."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_tool_gets_what_the_card_showed_after_any_edits_and_one_approval(seed):
    random, received = Random(seed), []
    act, slots = random_tool(random, received)
    written, expected = draw(random, slots)
    written["password"], expected["password"] = PASSWORD, Generated()
    used = Pipeline("stages", stages=[act]) if seed % 4 == 0 else act
    with Harness(Agent("any", tools=[used]), script=[Call(used.name, **written), "Done."]) as h:
        h.say("Go")
        assert expected == h.request.arguments
        for slot in random.choices(slots, k=random.randint(0, 2)):
            before, (typed, becomes) = h.request.arguments, slot.kind.draw(random)
            h.edit({slot.name: typed})
            written[slot.name], after = typed, h.request.arguments
            assert becomes == after[slot.name]
            assert exactly(after) == exactly(before | {slot.name: after[slot.name]})
        card = h.request.arguments
        if random.random() < 0.5:
            h.restart()
        h.approve()
        assert (h.requests, h.reply) == ([], "Done.")
        assert PASSWORD not in str(h.events)
    assert card.pop("password").startswith("secret:")
    assert exactly(as_json(received)) == exactly([card])
    if used is act:  # A pipeline sets each generated field, so that its stages agree on it.
        as_written = act.parameters.validate(json.dumps(written)).values
        assert fields_set(received[0]) == fields_set({slot.name: as_written[slot.name] for slot in slots})
