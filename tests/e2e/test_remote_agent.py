import asyncio
from datetime import timedelta

import pytest

from sayso import A2A, Agent
from tests.support.a2a_server import TOKEN, Remote
from tests.support.model_server import Call
from tests.support.operated import operated
from tests.support.workspace import Conversation, brain

APP = """
[agent]
[a2a.research]
url = "{url}"
headers.Authorization = "Bearer ${{RESEARCH}}"
approval.by = "@leads"
"""


def delegating(messages):
    last = messages[-1]
    is_task = last.role == "user" and "find " in last.text and not last.text.startswith("[Result")
    return Call("research", task=last.text.partition("find ")[2]) if is_task else brain(messages)


@pytest.mark.parametrize("deployment", ["sqlite-wheel"], indirect=True)
async def test_a_task_and_its_question_survive_a_kill(deployment):
    slack, deployment.app, deployment.model.brain = deployment.slack, ["app.toml"], delegating
    deployment.env["RESEARCH"] = TOKEN
    with Remote() as remote:
        (deployment.folder / "app.toml").write_text(APP.format(url=remote.url))
        process = await deployment.start()
        talk = await Conversation.start(slack, "find papers")
        await slack.click("ULEAD", await talk.card(), "Approve")
        await talk.shows("research has the task")
        await deployment.kill(process)
        await slack.until(lambda: not slack.connected)
        remote.do("requires_input", "Which year? <!channel>")
        await deployment.start()
        card = await talk.card("Answer")
        assert "research asks: Which year?" in card.shown
        await talk.say("2020")
        await slack.until(lambda: len(remote.messages) == 2)
        remote.do("complete", "Three papers.")
        await talk.shows("Result: Three papers.")
        assert remote.texts == ["papers", "2020"]
        assert "research" in await deployment.cli("access", "app.toml")
    assert TOKEN not in deployment.logs


async def test_fifty_tasks_at_once(tmp_path):
    with Remote() as remote:
        agent = Agent("desk", tools=[A2A("research", url=remote.url, approval=False)])
        async with operated(agent, tmp_path, brain=delegating) as bot:
            threads = await asyncio.gather(*(bot.ask(f"find {n}", settle=False) for n in range(50)))
            await bot.settle()
            assert sorted(map(int, remote.texts)) == list(range(50))
            for message in remote.messages:
                remote.do("complete", f"found-{message.parts[0].text}", task=message.task_id)
            await bot.settle(timedelta(minutes=5).total_seconds())
            answers = [(await bot.thread(thread)).runs.current.answer for thread in threads]
    assert answers == [f"Result: found-{n}" for n in range(50)]
