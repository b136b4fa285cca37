"""`sayso doctor --live`, alone and beside a running bot."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp
import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.checks import examine_live
from sayso.adapters.email import authentication
from tests.support import mail_client
from tests.support.live import live
from tests.support.mail_dkim import Dns, sign
from tests.support.mail_dovecot import dovecot
from tests.support.mail_sink import smtp_sink
from tests.support.office import MANAGER, Office
from tests.support.programs import free_port
from tests.support.shop import shop
from tests.support.workspace import CHANNEL, furnish


@pytest.fixture(autouse=True)
def workspace(slack):
    furnish(slack)


class Doctor:
    def __init__(self, target, environment, seconds):
        self.findings = []
        settings = Settings.read(environment)
        self.task = asyncio.create_task(
            examine_live(target, settings, seconds=seconds, show=self.findings.append)
        )

    async def report(self):
        return [f"{finding.status}: {finding.text}" for finding in (await self.task)["live"]]

    async def problems(self):
        return [line for line in await self.report() if not line.startswith("ok")]


@pytest.fixture
async def doctor(environment):
    started = []

    def start(target="#support", *, seconds=60, **changes):
        started.append(Doctor(target, environment | changes, seconds))
        return started[-1]

    yield start
    for each in started:
        each.task.cancel()
        await asyncio.wait([each.task])


async def card_in(slack):
    return await slack.until(lambda: next((m for m in slack.messages(CHANNEL) if m.buttons), None))


@asynccontextmanager
async def running_bot(slack, model, **environment):
    async with live(shop(), slack, model, Path(".sayso").absolute(), socket=True, **environment) as bot:
        await slack.until(lambda: slack.connected)
        yield bot


async def test_the_command_follows_a_card_from_its_post_to_a_file(sayso, slack, environment):
    del environment["OPENAI_API_KEY"]
    Path("app.py").write_text("raise SystemExit('The app was loaded.')")
    command = asyncio.create_task(sayso("doctor", "app.py", "--live", "#support", "--json", **environment))
    card = await card_in(slack)
    await slack.click("ULEAD", card, "Approve")
    done = await command

    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (0, True), done.stderr
    assert [row["status"] for row in report["findings"]] == ["ok"] * 6
    assert "Click Approve on it" in done.stderr
    redrawn, streamed, shared = slack.messages(CHANNEL, card.ts)
    assert "Approved by Lead" in redrawn.shown
    assert not redrawn.buttons
    assert "This message was streamed." in streamed.shown
    assert [file.name for file in shared.files] == ["live-check.txt"]
    assert not Path(".sayso").exists()


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_beside_a_bot_it_opens_no_socket_and_leaves_no_thread(doctor, slack, model, store, request):
    where = {"REDIS_URL": request.getfixturevalue("redis_server").url} if store == "redis" else {}
    async with running_bot(slack, model, **where) as bot:
        before = len(slack.calls)
        checking = doctor(**where)
        card = await card_in(slack)
        await bot.settle()
        await slack.click("ULEAD", card, "Approve")
        await bot.settle()

        assert await checking.problems() == []
        assert "comes through it" in checking.findings[0].text
        assert "apps.connections.open" not in [call.method for call in slack.calls[before:]]
        assert await bot.runtime.store.threads(limit=10) == []
    assert (len(slack.messages(CHANNEL, card.ts)), model.requests) == (3, [])


async def test_it_will_not_take_a_socket_beside_a_bot_with_another_store(doctor, slack, model):
    async with running_bot(slack, model):
        (problem,) = await doctor(SAYSO_DATA="elsewhere").report()
    assert "would steal its events" in problem
    assert slack.messages(CHANNEL) == []


async def test_a_bot_that_has_stopped_is_not_waited_for(doctor, slack, model):
    async with running_bot(slack, model):
        pass
    await slack.until(lambda: not slack.connected)
    checking = doctor()
    await slack.click("ULEAD", await card_in(slack), "Approve")
    assert await checking.problems() == []


async def test_over_http_it_acknowledges_only_its_own_click(doctor, slack):
    port = free_port()
    slack.request_url = f"http://127.0.0.1:{port}/slack/events"
    checking = doctor(SLACK_APP_TOKEN="", SLACK_SIGNING_SECRET=slack.signing_secret, PORT=str(port))
    card = await card_in(slack)
    await slack.say("UASK", CHANNEL, f"<@{slack.bot_user_id}> are you there?")
    await slack.click("UGUEST", card, "Approve")

    (problem,) = await checking.problems()
    assert problem.startswith("warning: Guest clicked, and counts as an outsider.")
    assert "are you there?" in json.dumps(slack.unacknowledged)


async def test_without_a_click_the_card_is_closed_and_the_remedy_named(doctor, slack):
    silence, stream = await doctor(seconds=0.1).problems()
    assert silence.startswith("failed: No click came")
    assert "Turn on Interactivity" in silence
    assert stream.startswith("skipped")
    assert not slack.messages(CHANNEL)[0].buttons


async def test_a_step_that_fails_does_not_stop_the_next(doctor, slack):
    slack.fail("chat.update", "cant_update_message", times=5)
    slack.fail("chat.startStream", "not_authorized")
    checking = doctor()
    await slack.click("ULEAD", await card_in(slack), "Approve")
    redraw, stream = await checking.problems()
    assert "could not be redrawn" in redraw
    assert "need a paid plan" in stream
    assert checking.findings[-1].text == "A file is uploaded under the card."


async def test_a_channel_that_the_bot_is_not_in_is_named(doctor):
    (problem,) = await doctor("#nowhere").problems()
    assert "/invite" in problem


@pytest.fixture(scope="module")
def mail_server():
    with dovecot(tls=False) as server:
        yield server


@pytest.fixture
async def office(mail_server, monkeypatch):
    monkeypatch.setattr(authentication, "resolve_txt", Dns())
    async with smtp_sink() as sink:
        yield Office(mail_server.mailbox(), sink)


async def test_a_signed_reply_is_authentic_and_other_mail_is_left_for_the_bot(doctor, office):
    checking = doctor(MANAGER.upper(), **office.env | {"EMAIL_INBOUND_TOKEN": ""})
    request = await office.sink.wait_for(to=MANAGER)
    office.mailbox.deliver(office.letter("Where is my order?"))
    office.mailbox.deliver(office.answer(request, "Approve"))

    assert await checking.problems() == []
    assert checking.findings[-2].text == f"It is authentic, so {MANAGER} can approve by email."
    assert len(office.sink.mails) == 1
    assert not Path(".sayso").exists()


@pytest.mark.parametrize(
    ("beside_a_bot", "signer", "cause"),
    [
        (True, "example-com.20230601.gappssmtp.com", "Google's default key"),
        (False, "example.onmicrosoft.com", "Microsoft's default key"),
        (False, "elsewhere.example", "no DKIM signature from example.com"),
    ],
)
async def test_it_says_why_a_reply_is_not_authentic(
    doctor, office, slack, model, beside_a_bot, signer, cause
):
    port = str(free_port())
    settings = office.env | {"IMAP_URL": "", "PORT": port}
    async with AsyncExitStack() as stack:
        if beside_a_bot:
            await stack.enter_async_context(running_bot(slack, model, **settings))
        checking = doctor(MANAGER, **settings)
        request = await office.sink.wait_for(to=MANAGER)
        reply = sign(mail_client.reply(request.raw, "Approve", sender=MANAGER), signer)
        session = await stack.enter_async_context(aiohttp.ClientSession(raise_for_status=True))
        headers = {"Authorization": "Bearer inbound-token"}
        await session.post(f"http://127.0.0.1:{port}/email/inbound", data=reply, headers=headers)
        (problem,) = await checking.problems()
    assert problem.startswith("failed: It is not authentic")
    assert cause in problem
    assert len(office.sink.mails) == 1


async def test_without_a_reply_it_says_where_to_look(doctor, office):
    (problem,) = await doctor(MANAGER, seconds=0.1, **office.env).problems()
    assert "spam folders" in problem


async def test_a_mailbox_that_cannot_be_opened_is_named_before_anything_is_sent(doctor, office):
    closed = f"imap://bot:secret@127.0.0.1:{free_port()}"
    (problem,) = await doctor(MANAGER, **office.env | {"IMAP_URL": closed}).report()
    assert problem.startswith("failed: ")
    assert "IMAP" in problem
    assert office.sink.mails == []
