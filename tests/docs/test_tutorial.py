"""Follow the tutorial from top to bottom, with the page's own commands, code and messages."""

import asyncio
import json
import os
import re
import signal
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest
from playwright.async_api import expect

from sayso.adapters.sandbox import SlackStandIn
from tests.support.browser import Tab, sayso_dev
from tests.support.forking import warm
from tests.support.model_server import Call, ModelServer
from tests.support.paths import ROOT
from tests.support.workspace import Conversation, furnish

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
LEAD = "lead@example.com"


class Reader:
    """Takes the page's code blocks and quoted messages in order, and types them into a project."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": f"{warm()}{os.pathsep}{os.environ['PATH']}", "PORT": "0"}
        found = re.findall(r"^```\w+\n(.*?)^```|^> ([^\n]*)", PAGE, re.MULTILINE | re.DOTALL)
        self.left = [block or message for block, message in found]

    def next(self):
        return self.left.pop(0)

    def replace(self, name, pattern, text):
        path = self.folder / name
        changed, count = re.subn(pattern, text, path.read_text())
        assert count == 1
        path.write_text(changed)

    @asynccontextmanager
    async def starting(self, commands):
        options = {"cwd": self.folder, "env": self.env, "stdout": PIPE, "stderr": STDOUT}
        shell = await asyncio.create_subprocess_exec("sh", "-ec", commands, start_new_session=True, **options)
        try:
            yield shell
        finally:
            if shell.returncode is None:
                os.killpg(shell.pid, signal.SIGINT)
                await shell.communicate()

    async def run(self, commands):
        async with self.starting(commands) as shell:
            said = (await shell.communicate())[0].decode()
        assert shell.returncode == 0, said
        return said

    @property
    def refunds(self):
        ledger = self.folder / "refunds.csv"
        return ledger.read_text().split() if ledger.exists() else []


async def press(tab, label):
    assert f"**{label}**" in PAGE
    await tab.press(label)


async def approve_a_refund(reader, tab):
    await tab.say(reader.next())
    await expect(tab.card).to_contain_text("Refund $60.00 on order A1001")
    await press(tab, "Approve")
    await tab.sees("Only visible to you")
    assert reader.refunds == []
    await tab.take_over_as(LEAD)
    await press(tab, "Approve")
    await expect(tab.card).to_contain_text(f"Approved by {LEAD}. Done.")
    assert reader.refunds == ["A1001,60.0"]


async def add_a_limit(reader, tab):
    reader.replace("app.py", r"policy = .*\n", reader.next())
    await expect(tab.page.locator("#worker")).to_contain_text("start 2")
    await tab.worker_is("running")
    await tab.act_as("Requester")
    message = reader.next()
    for count in (1, 2):
        await tab.say(message)
        await expect(tab.messages.get_by_text("Refunded $20.00")).to_have_count(count)
    await tab.say(message)
    await expect(tab.card).to_contain_text("limit")
    assert reader.refunds[1:] == ["A1002,20.0"] * 2


async def crash_it(reader, tab):
    await press(tab, "After the next side effect")
    await expect(tab.page.get_by_role("button", pressed=True)).to_be_visible()
    await tab.visit("#general")
    await tab.say(reader.next())
    await tab.take_over_as(LEAD)
    await press(tab, "It happened")
    await tab.status_is("done")
    assert "worker_lost" in await tab.events()
    assert reader.refunds[3:] == ["A1001,5.0"]


async def run_its_tests(reader):
    (reader.folder / "test_app.py").write_text(reader.next())
    pytest, app = reader.next(), (reader.folder / "app.py").read_text()
    reader.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The reader has none of the suite's plugins.
    assert "2 passed" in await reader.run(pytest)
    reader.replace("app.py", r" +limits=.*\n", "")
    assert "1 failed, 1 passed" in await reader.run(f"! {pytest}")
    (reader.folder / "app.py").write_text(app)


async def go_into_slack(reader, slack, model):
    reader.replace("app.py", LEAD, "requester@example.com")
    assert (await reader.run(reader.next())).split()[-1].startswith("https://api.slack.com/apps?new_app=1")
    tokens = {"SLACK_BOT_TOKEN": slack.bot_token, "SLACK_APP_TOKEN": slack.app_token}
    for name, value in {**tokens, "OPENAI_API_KEY": model.api_key}.items():
        assert f"`{name}`" in PAGE
        reader.replace(".env", rf"(?m)^{name}=$", f"{name}={value}")
    reader.env |= {"SLACK_API_URL": slack.api_url, "OPENAI_BASE_URL": model.url}
    model.brain = lambda messages: Call("probe", word="ready")  # As the doctor asks.
    await reader.run(reader.next())
    model.brain = obliging
    async with reader.starting(reader.next()):
        await slack.until(lambda: slack.connected, 60)
        thread = await Conversation.start(slack, reader.next().removeprefix("@Sayso "))
        await slack.click("UASK", await thread.card(), "Approve")
        await thread.shows("Refunded $30.00")
        decision = json.loads(await reader.run(reader.next()))
    assert (decision["title"], decision["outcome"]) == ("refund", "ok")
    assert reader.refunds[4:] == ["A1002,30.0"]


def obliging(messages):
    if asked := re.search(r"refund \$(\d+) on order (\w+)$", messages[-1].text):
        return Call("refund", order_id=asked[2], amount=int(asked[1]))
    return messages[-1].text


@pytest.mark.asyncio(loop_scope="session")
async def test_the_tutorial_works_as_written(tmp_path, browser):
    reader = Reader(tmp_path)
    assert "pip install" in reader.next()  # It needs the network. The suite's environment stands in.
    reader.folder = Path((await reader.run(f"{reader.next()}pwd")).splitlines()[-1])
    for name in ("app.py", "prompt.md"):
        (reader.folder / name).write_text(reader.next())
    assert reader.next() == "sayso dev app.py\n"
    with sayso_dev(reader.folder, "app.py") as sandbox:
        tab = await Tab.open(browser, sandbox.url)
        for step in (approve_a_refund, add_a_limit, crash_it):
            await step(reader, tab)
        await tab.page.close()
    await run_its_tests(reader)
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(obliging) as model:
        furnish(slack)
        await go_into_slack(reader, slack, model)
        assert not slack.fetched
    assert reader.left == []
