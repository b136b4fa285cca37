"""The installed `sayso run`, killed for real, against the Slack and model stand-ins."""

import asyncio
import json

from tests.support.workspace import Conversation, told


async def test_a_big_coupon_survives_a_kill_and_runs_once_after_five_clicks(deployment):
    slack, process = deployment.slack, await deployment.start()
    small = await Conversation.start(slack, "a $5 coupon")
    await small.shows("gave 5")
    big = await Conversation.start(slack, "a $20 coupon")
    card = (await big.card()).snapshot()
    assert all(words in card.shown for words in ("<@UASK>", "coupon", "Amount: 20", "@leads"))

    await deployment.kill(process)
    await slack.until(lambda: not slack.connected)
    await deployment.start()
    assert deployment.coupons == [5]
    clickers = ["ULEAD", "ULEAD2", "ULEAD", "ULEAD2", "ULEAD"]
    assert all(await asyncio.gather(*(slack.click(user, card, "Approve") for user in clickers)))

    await big.shows("gave 20")
    decided = await big.shows("Done.")
    await slack.until(lambda: len(slack.ephemerals("ULEAD") + slack.ephemerals("ULEAD2")) == 4)
    assert deployment.coupons == [5, 20]
    assert (decided.ts, decided.buttons, len(big.posts), len(small.posts)) == (card.ts, [], 2, 1)
    assert "Approved by" in decided.shown

    listing, timeline, request = await asyncio.gather(
        deployment.cli("threads", "list", "--json"),
        deployment.cli("threads", "show", big.id),
        deployment.cli("threads", "show", big.id, "--step", "2"),
    )
    assert [(row["id"], row["status"]) for row in json.loads(listing)] == [
        (big.id, "done"),
        (small.id, "done"),
    ]
    assert 'coupon({"amount": 20}), by @leads' in timeline
    assert request.encode() == deployment.model.requests[-1] + b"\n"


async def test_wrong_clicks_change_nothing_and_talk_does_not_disturb_a_wait(deployment):
    deployment.over_http()
    deployment.cold = True
    slack = deployment.slack
    await deployment.start()
    talk = await Conversation.start(slack, "a $20 coupon")
    old = (await talk.card()).snapshot()
    await slack.click("UBY", old, "Approve")
    await told(slack, "UBY", "not allowed")

    await talk.say("cancel that")
    await talk.shows("Withdrawn")
    await talk.shows("Result:")
    await talk.say("make it $30")
    rejected = (await talk.card()).snapshot()
    await slack.click("ULEAD", old, "Approve")
    await told(slack, "ULEAD", "already withdrawn")

    await slack.click("ULEAD", rejected, "Reject")
    await slack.submit("ULEAD", reason="Too generous")
    await talk.shows("Rejected by Lead: Too generous")
    await slack.click("ULEAD2", rejected, "Approve")
    await told(slack, "ULEAD2", "already rejected by Lead")
    await talk.shows('"rejected"')
    assert deployment.coupons == []

    await talk.say("then $15")
    card = await talk.card()
    await talk.say("is anyone there?")
    await talk.shows("You said: is anyone there?")
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 15")
    assert deployment.coupons == [15]
