"""`sayso dev` on a user's own app: reloading, isolation and the life of its processes."""

import asyncio
import re
import socket
import subprocess

import pytest
from aiohttp import web
from playwright.async_api import expect

from sayso.adapters.sandbox import server
from tests.support.browser import Tab, environment, sayso_dev
from tests.support.forking import warm
from tests.support.model_server import ModelServer

APP = '''
import os
from pathlib import Path
from sayso import Agent, Approval, tool

print("An app may print.")

@tool(approval=Approval(by=["U0OWNER", "@editors"], post_to="#reviews"))
def add_note(text: str) -> str:
    """Write a note down."""
    with open("notes.log", "a") as notes:
        print(text, file=notes)
    return "Saved by the first version."

@tool(read_only=True, public=True)
def show_setting(name: str) -> str:
    """Show a setting."""
    return f"{name} is [{os.environ.get(name, '')}]"

agent = Agent("notes", tools=[show_setting, add_note], escalate_to="oncall@example.com")
'''


@pytest.fixture
def app(tmp_path):
    (path := tmp_path / "app.py").write_text(APP)
    return path


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.mark.asyncio(loop_scope="session")
async def test_an_app_is_kept_apart_from_real_services_and_outlives_its_saves(browser, app, listener):
    """One story, since each start of a process takes seconds."""
    real = f"127.0.0.1:{listener.getsockname()[1]}"
    dotenv = app.with_name(".env")
    dotenv.write_text("SAYSO_APP=app.py\nSAYSO_DATA=real\nSLACK_SIGNING_SECRET=real\nGREETING=first\n")
    settings = {
        "SLACK_BOT_TOKEN": "xoxb-real",
        "SLACK_APP_TOKEN": "xapp-real",
        "SLACK_API_URL": f"http://{real}/api/",
        "SMTP_URL": f"smtp://{real}",
        "https_proxy": f"http://{real}",
        "DYNO": "web.1",
        "SAYSO_APPROVERS": "@admins",
    }
    with sayso_dev(app.parent, **settings) as sandbox:
        tab = await Tab.open(browser, sandbox.url)
        people = ["Requester", "Approver U0OWNER", "Editor 1", "Editor 2", "oncall@example.com", "Admin 1"]
        people += ["Admin 2", "Operator", "Bystander", "Guest", "Customer"]
        await expect(tab.page.locator(".person")).to_contain_text(people)
        await shows(tab, GREETING="first")
        await open_a_request(tab)

        app.write_text(APP + "1 / 0")
        problem = re.compile(r"app.py, line \d+.*ZeroDivision")
        await expect(tab.page.locator("#problem")).to_contain_text(problem)
        await write_while_it_is_down(tab)
        dotenv.write_text(
            f"GREETING=second\nREDIS_URL=redis://{real}\nIMAP_URL=imaps://{real}\nEMAIL_ALLOW=@real.example"
        )
        await expect(tab.page.locator("#worker")).to_contain_text("Reloaded when .env was saved.")
        app.write_text(APP.replace("first", "second"))

        await tab.sees("HOST is [127.0.0.1]")
        await shows(tab, GREETING="second", REDIS_URL="", IMAP_URL="", EMAIL_ALLOW="*")
        await tab.visit("#reviews")
        await tab.press("Approve")
        await expect(tab.card).to_contain_text("Done.")
        await tab.visit("Add note")
        await tab.sees("Saved by the second version.")
        assert (app.parent / "notes.log").read_text().count("end") == 1
        await tab.act_as("Customer")
        await tab.visit("show_setting")
        await expect(tab.mail).to_contain_text("SMTP_URL is [smtp://127.0.0.1:")
        await expect(tab.mail).not_to_contain_text(real)
        assert tab.complaints == []

    with pytest.raises(BlockingIOError):
        listener.accept()
    assert {path.name for path in app.parent.iterdir()} == {".env", ".tmp", "app.py", "notes.log"}
    assert list((app.parent / ".tmp").iterdir()) == []


async def shows(tab, **expected):
    for name, value in expected.items():
        await tab.say(f"show_setting name={name}")
        await tab.sees(f"{name} is [{value}]")


async def open_a_request(tab):
    await tab.visit("#general")
    await tab.page.get_by_role("button", name="Add note").click()
    await tab.sees("I need the text")
    await tab.say("long " * 1000 + "end")
    await tab.page.get_by_role("link", name="Act as Approver U0OWNER").click()
    await expect(tab.page.locator("#place h2")).to_have_text("#reviews")
    await tab.press("Show all")
    await expect(tab.page.get_by_role("dialog")).to_contain_text("long end")
    await tab.press("Close")


async def write_while_it_is_down(tab):
    await tab.press("Approve")
    await expect(tab.page.locator("#alerts")).to_contain_text("The worker is down")
    await tab.act_as("Customer")
    await tab.write("show_setting name=SMTP_URL")
    await tab.sees("Waiting for the worker")
    await tab.act_as("Approver U0OWNER")
    await tab.say("hello")
    await tab.say("show_setting name=HOST")
    await tab.sees("Waiting for the worker")


@pytest.mark.asyncio(loop_scope="session")
async def test_a_real_model_answers_and_its_draft_is_approved_from_a_mailbox(browser, app):
    answer = "| Note | Words |\n|---|--:|\n| <b>milk</b> | 1 |\n\n![chart](https://images.example/a.png)"
    async with ModelServer(lambda messages: answer) as model:
        settings = {"OPENAI_API_KEY": model.api_key, "OPENAI_BASE_URL": model.url, "SAYSO_MODEL": "gpt-4o"}
        with sayso_dev(
            app.parent, "app:agent", **settings, EMAIL_DRAFT_APPROVERS="qa@example.com"
        ) as sandbox:
            tab = await Tab.open(browser, sandbox.url)
            await tab.say("what have I noted?")
            await expect(tab.page.get_by_role("cell")).to_have_text(["<b>milk</b>", "1"])
            await expect(tab.page.locator("#model")).to_have_text("gpt-4o")
            assert float((await tab.page.locator("#cost").inner_text()).removeprefix("$")) > 0

            await tab.act_as("Customer")
            await tab.write("And I?", subject="Notes")
            await tab.page.get_by_role("link", name="Open the mail to qa@example.com").click()
            await expect(tab.mail).to_contain_text("Draft to approve")
            await tab.write("Approve, if it is right")
            await expect(tab.mail).to_contain_text("could not read that as a decision")
            await tab.page.frame_locator("iframe").first.get_by_role("link", name="Approve").click()
            await expect(tab.mail).to_contain_text("Approved by qa@example.com")
            await tab.act_as("Customer")
            await tab.visit("Notes")
            await expect(tab.mail.get_by_role("cell")).to_have_text(["<b>milk</b>", "1"])
            assert tab.complaints == []


async def test_the_worker_dies_with_a_killed_parent_even_while_the_app_hangs(app, listener):
    app.write_text(f"import socket\nsocket.create_connection({listener.getsockname()}).recv(1)")
    loop = asyncio.get_running_loop()
    with sayso_dev(app.parent, "app.py", cold=True) as sandbox:
        worker, _ = await loop.sock_accept(listener)
        with worker:
            sandbox.process.kill()
            assert await loop.sock_recv(worker, 1) == b""


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(tmp_path, listener):
    port = str(listener.getsockname()[1])
    command = [warm() / "sayso", "dev", "--no-open", "--port", port]
    done = subprocess.run(command, cwd=tmp_path, env=environment(tmp_path), capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(rf"sayso: Cannot listen on port {port} \(.*\): give another --port.\n", done.stderr)


async def test_a_free_port_stands_in_for_the_usual_one(monkeypatch, listener):
    monkeypatch.setattr(server, "USUAL_PORT", taken := listener.getsockname()[1])
    await (runner := web.AppRunner(web.Application())).setup()
    url = await server.listen(runner, None)
    await runner.cleanup()
    assert int(re.fullmatch(r"http://127.0.0.1:(\d+)/", url)[1]) not in (0, taken)
