import pytest

from sayso import Approval
from sayso.errors import SetupError


@pytest.mark.parametrize(
    ("value", "options"),
    [
        ('["@support", "#desk"]', {"post_to": "#desk"}),
        ('"@support, #desk"', {"post_to": "#desk"}),
        ('{ by = ["@support"], escalate = { after = "1h", to = "UB" } }', {"escalate": ("1h", ["UB"])}),
    ],
)
def test_hand_to_is_a_list_or_a_table(load, value, options):
    desk = load(f"[agent]\nhand_to = {value}").agent.handover_policy
    assert desk.policy(desk.by) == Approval(**options).policy(["@support"])


@pytest.mark.parametrize("value", ["true", '["#a", "#b"]', '["support"]', "{ quorum = 2 }"])
def test_a_mistake_is_reported_at_its_key(load, value):
    with pytest.raises(SetupError, match=r"agent\.hand_to"):
        load(f"[agent]\nhand_to = {value}")
