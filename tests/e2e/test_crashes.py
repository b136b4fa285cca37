import asyncio
import json
import signal
from datetime import UTC, datetime

import pytest

from tests.support.deployment import LEASE
from tests.support.model_server import Call
from tests.support.workspace import Conversation, brain


def on(*stores):
    return pytest.mark.parametrize("deployment", stores, indirect=True)


on_each_store = on("sqlite-wheel", "redis-git", "postgres-wheel")


@on_each_store
async def test_killed_between_the_effect_and_its_record_a_person_is_asked(deployment):
    slack, process = deployment.slack, await deployment.start()
    with deployment.tool_held():
        talk = await Conversation.start(slack, "a $5 coupon")
        await slack.until(lambda: deployment.coupons)
        await deployment.kill(process)
    await slack.until(lambda: not slack.connected)
    await deployment.start()
    card = await talk.card("It happened")
    assert card.buttons == ["It happened", "Run again", "Give up"]
    await slack.click("ULEAD", card, "It happened")
    await talk.shows('"confirmed"')
    assert deployment.coupons == [5]


@on_each_store
async def test_the_record_verifies_after_a_kill_and_a_clean_stop_leaves_nothing_unsealed(deployment):
    deployment.env |= {"SAYSO_AUDIT_KEY": "long and random enough to sign the record"}
    slack, process = deployment.slack, await deployment.start()
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card("Approve")
    await deployment.kill(process)
    await slack.until(lambda: not slack.connected)
    process = await deployment.start(SAYSO_AUDIT_CHECKPOINT="kept.txt")
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
    process.terminate()
    assert await process.wait() == 0
    verdict = json.loads(await deployment.cli("audit", "--verify", "--json", "--checkpoint", "kept.txt"))
    assert (verdict["threads"], verdict["unsealed_events"], verdict["problems"]) == (1, 0, [])
    assert verdict["checkpoint"] in (deployment.folder / "kept.txt").read_text()
    assert deployment.env["SAYSO_AUDIT_KEY"] not in deployment.logs


async def two_workers(deployment):
    _, *workers = await asyncio.gather(*map(deployment.start, ["web", "worker", "worker"]))
    return {worker.pid: worker for worker in workers}


@on("redis-git", "pgbouncer-wheel")
async def test_a_surviving_worker_takes_over_within_the_lease(deployment):
    slack, workers = deployment.slack, await two_workers(deployment)
    with deployment.tool_held():
        talk = await Conversation.start(slack, "a $5 coupon")
        ((_, pid),) = await slack.until(lambda: deployment.ledger)
        await deployment.kill(workers[pid])
        killed = datetime.now(UTC)
    await slack.click("ULEAD", await talk.card("It happened"), "Give up")
    await talk.shows('"unknown"')
    (takeover,) = (event for event in await deployment.events(talk.id) if event["type"] == "worker_lost")
    assert (datetime.fromisoformat(takeover["at"]) - killed).total_seconds() < LEASE + 5
    assert deployment.coupons == [5]


@on("redis-git", "postgres-wheel")
async def test_a_stalled_workers_late_outcome_closes_the_card(deployment):
    slack, workers = deployment.slack, await two_workers(deployment)
    with deployment.tool_held():
        talk = await Conversation.start(slack, "a $5 coupon")
        ((_, pid),) = await slack.until(lambda: deployment.ledger)
        workers[pid].send_signal(signal.SIGSTOP)
        await talk.card("It happened")
    workers[pid].send_signal(signal.SIGCONT)
    await talk.shows("gave 5")
    assert (await talk.shows("Settled. Done.")).buttons == []
    assert (deployment.coupons, len(talk.posts)) == ([5], 2)


@on_each_store
async def test_sigterm_lets_a_side_effect_finish(deployment):
    slack, process = deployment.slack, await deployment.start()
    with deployment.tool_held():
        talk = await Conversation.start(slack, "a $5 coupon")
        await slack.until(lambda: deployment.coupons)
        process.terminate()
        await slack.until(lambda: not slack.connected)
        assert process.returncode is None
    assert await process.wait() == 0
    assert "Traceback" not in deployment.logs
    await deployment.start()
    await talk.shows("gave 5")
    assert (deployment.coupons, len(talk.posts)) == ([5], 1)


@on("sqlite-wheel")
async def test_a_thread_that_keeps_killing_its_worker_is_set_aside(deployment):
    slack = deployment.slack
    deployment.model.brain = lambda seen: Call("poison") if "poison" in seen[-1].text else brain(seen)
    process = await deployment.start()
    guilty = await Conversation.start(slack, "poison")
    for _ in range(5):
        assert await process.wait() == 9
        process = await deployment.start()
    await guilty.shows("5 times in a row")
    await (await Conversation.start(slack, "hello")).shows("You said: hello")


@on("sqlite-wheel")
async def test_killed_in_mid_stream_the_answer_is_there_once(deployment):
    slack, process = deployment.slack, await deployment.start()
    deployment.model.write("Half of an ", asyncio.Event())
    talk = await Conversation.start(slack, "hello")
    assert (await talk.shows("Half of an")).streaming
    await deployment.kill(process)
    await deployment.start()
    await slack.until(lambda: ([p.shown for p in talk.posts], talk.status) == (["You said: hello"], "active"))
    assert not talk.posts[0].streaming
