"""The timeline names a decision as its button did."""

import re

import pytest

from sayso import Approval
from tests.support.shop import shop


async def decisions(site, talk):
    shown = await site.run("threads", "show", talk.id)
    lines = re.findall(r"(?:human_response|request_closed) +(.*)", shown)
    return [re.sub(r" ?\w{16}\.\d ?", "", line) for line in lines]


@pytest.mark.parametrize(
    ("button", "verdict"),
    [("It happened", "confirmed as done"), ("Run again", "ordered again"), ("Give up", "given up")],
)
async def test_an_action_in_doubt(site, button, verdict):
    await site.start(shop(lambda amount: 1 / 0), SAYSO_APPROVERS="ULEAD")
    talk = await site.ask("a $5 coupon")
    await site.click(talk, label=button)
    assert await decisions(site, talk) == [f"ULEAD: {button}", verdict]


async def test_a_standing_approval_and_an_early_undo(site):
    approval = Approval(by=["ULEAD"], allow_for="1h")
    await site.start(site.shop(approval=approval, undo=lambda amount: None, undo_after="2h"))
    talk, buttons = await site.ask("a $20 coupon"), ["Allow for 1 hour", "Revoke", "Undo now"]
    for button in buttons:
        await site.click(talk, label=button)
    said = ["ULEAD: Allow for 1 hour", "approved", "ULEAD: revoke", "ULEAD: Undo now"]
    assert await decisions(site, talk) == said
