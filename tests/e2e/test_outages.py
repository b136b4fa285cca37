import aiohttp
import pytest

from tests.support.workspace import Conversation


async def status(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return response.status


@pytest.mark.parametrize(
    ("deployment", "http"),
    [("sqlite-wheel", True), ("redis-git", False), ("redis-git", True), ("own_postgres-wheel", True)],
    indirect=["deployment"],
)
async def test_work_resumes_after_each_outage(deployment, http):
    slack, model = deployment.slack, deployment.model
    if http:
        deployment.over_http()
    await deployment.start()

    with deployment.store_down():
        talk = await Conversation.start(slack, "a $5 coupon")
        assert len(slack.unacknowledged) == 2
        if http:
            assert [await status(f"{deployment.url}/{route}") for route in ("healthz", "readyz")] == [
                200,
                503,
            ]
    assert await slack.redeliver()
    await talk.shows("gave 5")
    if http:
        assert await status(f"{deployment.url}/readyz") == 200

    model.down, calls = True, len(model.requests)
    await talk.say("model?")
    await slack.until(lambda: len(model.requests) > calls)
    model.down = False
    await talk.shows("You said: model?")

    slack.down = True
    assert (await talk.say("Slack?")).acknowledged
    await slack.until(lambda: any(call.error == "service_unavailable" for call in slack.calls))
    slack.down = False
    await talk.shows("You said: Slack?")
    assert (deployment.coupons, len(talk.posts)) == ([5], 3)
