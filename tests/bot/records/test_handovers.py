"""Hand-overs from the command line, and what is kept of them."""

import json

import pytest

SUMMON = 'do hand_over {"summary": "Their desk is late."}'


@pytest.fixture
async def site(site):
    site.slack.add_channel("CDESK", "desk", private=True)
    await site.start(site.shop(agent={"hand_to": ["@leads", "#desk"]}))
    return site


async def thread_id(site):
    (thread,) = await site.store.threads(limit=10)
    return thread


async def test_an_operator_hands_over_takes_replies_and_hands_back_and_the_audit_says_so(site):
    talk = await site.ask("Hello")
    await site.run("threads", "hand-over", await thread_id(site), "--note", "A regular")
    request = await site.open_request()
    await site.run("requests", "take", request)
    listed = await site.run("requests", "list")
    assert all(words in listed for words in ("A regular", "Requester: Hello", "with       The administrator"))
    assert "takes only: take, answer, reply" in await site.refusal("requests", "approve", request)
    assert "use reply" in await site.refusal("requests", "answer", request, "It ships today.")
    await site.run("requests", "reply", request, "It ships today.")
    await site.run("requests", "hand-back", request)
    assert talk.posts[-1].shown == "It ships today."
    rows = map(json.loads, (await site.run("audit")).splitlines())
    assert [(row["decision"], row["person_name"], row["text"]) for row in rows] == [
        ("hand_over", "The administrator", "A regular"),
        ("take", "The administrator", ""),
        ("reply", "The administrator", "It ships today."),
        ("hand_back", "The administrator", ""),
    ]


async def test_the_models_hand_over_is_in_the_audit_and_can_be_cancelled(site):
    await site.ask(SUMMON)
    await site.run("threads", "cancel", await thread_id(site))
    rows = map(json.loads, (await site.run("audit")).splitlines())
    assert [(row["decision"], row["via"]) for row in rows] == [("hand_over", "model"), ("withdrawn", "")]


async def test_hand_back_decides_no_other_request(site):
    await site.ask("a $20 coupon")
    assert "not a hand-over" in await site.refusal("requests", "hand-back", await site.open_request())


async def test_a_fork_is_not_handed_over_and_forgetting_takes_the_desks_copy_too(site):
    await site.ask(SUMMON)
    original = await thread_id(site)
    await site.slack.click("ULEAD", site.slack.messages("CDESK")[0], "Draft a reply")
    await site.run("threads", "fork", original)
    assert [request["thread"] for request in await site.json("requests", "list")] == [original]
    assert len(await site.store.threads(limit=10)) == 3
    await site.run("threads", "forget", original, "--yes")
    assert await site.store.threads(limit=10) == []
