"""MCP servers to which people sign in, with the SDK's own authorisation server."""

import asyncio
import html
import logging
import re
import ssl
from base64 import b64encode
from contextlib import AsyncExitStack, asynccontextmanager
from unittest import mock

import aiohttp
import httpx2
import pytest
import pytest_asyncio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull
from playwright.async_api import expect

from sayso import MCP, Agent, Approval, Bot, Caller, Person
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.access.rights import accounts
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.sign_in import mcp_sign_in
from sayso.adapters.email import authentication
from sayso.adapters.sandbox import SlackStandIn
from sayso.core.events import MessageReceived
from sayso.core.people import DIRECT
from sayso.errors import SetupError
from sayso.records import erasure
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.oauth import shared
from sayso.store.catalogue import OAUTH_ACCOUNTS, OAUTH_RECORDS
from sayso.store.rekeying import reencrypt
from sayso.tools.sign_in import ACTING_FOR
from tests.support import mail_client
from tests.support.browser import Tab
from tests.support.live import live
from tests.support.mail_dkim import Dns
from tests.support.mail_sink import smtp_sink
from tests.support.mcp_client import until
from tests.support.mcp_oauth import protected_crm
from tests.support.model_server import Call, ModelServer
from tests.support.office import signed
from tests.support.programs import free_port
from tests.support.sign_in import signed_in
from tests.support.workspace import Conversation, furnish

CI_TOKEN = "a-callers-token-0123456789"
KEY = b64encode(b"k" * 32).decode()


def brain(messages):
    """Calls the tool that is named, and repeats each result."""
    last = messages[-1]
    if last.role == "tool" or last.text.startswith("[Result"):
        return f"Result: {last.text.splitlines()[-1]}"
    if task := re.search(r"delegate (.*)", last.text):
        return Call("clerk", task=task[1])
    if asked := re.search(r"(connect|whoami|add)(?: (\w+))?", last.text):
        return Call(f"crm__{asked[1]}", **({"lead": asked[2]} if asked[2] else {}))
    return "Noted."


class World:
    def __init__(self, crm, slack, model, folder):
        self.crm, self.slack, self.model, self.folder, self.stack = (
            crm,
            slack,
            model,
            folder,
            AsyncExitStack(),
        )
        self.env = {"SAYSO_ENCRYPTION_KEY": KEY, "SAYSO_OPERATORS": "ULEAD", "PORT": str(free_port())}
        self.env["SAYSO_PUBLIC_URL"] = f"http://127.0.0.1:{self.env['PORT']}"

    def agent(self, **options):
        rules = {"read_only": ["whoami"], "approval": Approval(by="ULEAD"), "undo": {"add": "remove"}}
        crm = MCP("crm", url=self.crm.url, **{"auth": "person", **rules, **options})
        return Agent("sales", tools=[crm, Agent("clerk", description="Does tasks.", tools=[crm])])

    def app(self, **options):
        agent = self.agent(**options)
        proxy = [server for server in agent.toolsets if server.auth == "shared"]
        return Bot(agent, callers=[Caller("ci", token=CI_TOKEN, proxy=proxy)] if proxy else [])

    async def start(self, env=None, **options):
        await self.stack.aclose()
        running = live(self.app(**options), self.slack, self.model, self.folder, **self.env | (env or {}))
        self.bot = await self.stack.enter_async_context(running)
        self.bot.url = self.env["SAYSO_PUBLIC_URL"]
        self.slack.request_url = f"{self.bot.url}/slack/events"

    async def ask(self, text, by="UASK"):
        chat = await Conversation.start(self.slack, text, by=by)
        await self.bot.settle()
        return chat

    def links(self, user="UASK"):
        texts = " ".join(message.text for message in self.slack.messages(self.slack.dm(user)))
        return re.findall(r"http\S+/connect/\S+", texts)

    async def get(self, url, headers=None):
        async with (
            aiohttp.ClientSession() as web,
            web.get(url, headers=headers, allow_redirects=False) as page,
        ):
            page.said = await page.text()
            return page

    async def consent(self, link, headers):
        """Gives the URL to which the authorisation server sends the browser back."""
        page = await self.get(link, headers)
        assert page.status == 200, page.said
        consented = await self.get(html.unescape(re.search(r'href="(http[^"]+)">Continue', page.said)[1]))
        return consented.headers["Location"]

    async def sign_in(self, user="UASK", name="ann", link=None):
        self.crm.at_browser, headers = name, await signed_in(self.bot, user)
        page = await self.get(await self.consent(link or self.links(user)[-1], headers), headers)
        assert page.status == 200, page.said
        await self.bot.settle()

    async def connect(self, user="UASK", name="ann"):
        chat = await self.ask("connect", by=user)
        await self.sign_in(user, name)
        await chat.shows("crm__add, crm__remove, crm__whoami")

    async def events(self, chat):
        return [event.type for event in await self.bot.runtime.store.read(chat.id)]


@asynccontextmanager
async def a_world(tmp_path):
    async with protected_crm() as crm, SlackStandIn(rate_limits=False) as slack, ModelServer(brain) as model:
        furnish(slack)
        world = World(crm, slack, model, tmp_path)
        async with world.stack:
            yield world


@pytest.fixture
async def world(tmp_path):
    async with a_world(tmp_path) as world:
        yield world


@pytest_asyncio.fixture(loop_scope="session")
async def world_beside_browser(tmp_path):
    async with a_world(tmp_path) as world:
        yield world


async def test_a_link_is_for_one_person_and_no_token_gets_out(world, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "sayso")
    for far_end in ("mcp.server", "slack_sdk", "slack_bolt", "openai"):
        caplog.set_level(logging.WARNING, far_end)
    caplog.handler.setLevel(logging.DEBUG)
    await world.start()
    chat = await world.ask("connect")
    await chat.shows("Requester must sign in to crm")
    (link,) = world.links()
    ann, other = await signed_in(world.bot, "UASK"), await signed_in(world.bot, "ULEAD")
    assert [(await world.get(link, who)).status for who in (None, other)] == [401, 403]
    assert world.crm.clients == {}

    callback = await world.consent(link, ann)
    elsewhere = await signed_in(world.bot, "UASK")
    statuses = [(await world.get(callback, who)).status for who in (None, other, elsewhere, ann, ann)]
    assert statuses == [401, 403, 403, 200, 200]
    await world.bot.settle()
    await chat.shows("crm__whoami")
    asked = await world.ask("whoami")
    await asked.shows("ann holds [secret] and [secret]")

    logs = [await world.bot.runtime.store.read(each.id) for each in (chat, asked)]
    files = b"".join(file.read_bytes() for file in world.folder.rglob("*") if file.is_file())
    told = f"{world.model.requests} {caplog.text} {[post.shown for post in chat.posts]}"
    assert [token for token in world.crm.issued if token in f"{told} {logs} {files}"] == []
    assert link[-64:] not in told
    assert link[-64:] not in world.bot.runtime.redact(link)


async def test_waiting_threads_and_children_outlast_a_restart_and_go_on_after_one_sign_in(world):
    await world.start()
    await world.connect("ULEAD", "lee")
    chats = [await world.ask(text) for text in ("whoami", "delegate whoami", "add acme", "add nobody")]
    await chats[3].say("stop")
    await chats[3].shows("Stopped.")
    await chats[0].say("Any news?")
    await world.bot.settle()
    assert b"signing_in" in world.model.requests[-1]
    assert len(world.links()) == 1
    assert [post for post in chats[2].posts if post.buttons] == []

    await world.start()
    await world.bot.settle(3 * 86_400)
    assert await world.bot.runtime.store.count_labelled("status:awaiting_human") == 4
    page = await world.get(
        f"{world.bot.url}/console/threads/{chats[1].id}", await signed_in(world.bot, "ULEAD")
    )
    assert "Requester to sign in to crm, until" in page.said
    await world.sign_in()
    for chat in chats[:2]:
        await chat.shows("ann holds")
    card = await chats[2].card()
    assert "It runs as Requester, with their own account." in card.shown
    await world.slack.click("ULEAD", card, "Approve")
    await chats[2].shows("added acme")
    await world.slack.click("ULEAD", await chats[2].card("Undo"), "Undo")
    undo = await chats[2].card()
    assert "It runs as Requester" in undo.shown
    await world.slack.click("ULEAD", undo, "Approve")
    await chats[2].shows("I have undone")
    assert world.crm.done == [("add", "acme", "ann"), ("remove", "acme", "ann")]
    log = History(chats[2].id, await world.bot.runtime.store.read(chats[2].id))
    assert [each.why.endswith("It used the account of Requester.") for each in actions(log)] == [True, True]


async def test_a_fork_does_not_use_the_account_of_whoever_asked_in_the_original(world):
    await world.start()
    await world.connect()
    chat, runtime = await world.ask("whoami"), world.bot.runtime
    copy = await operations.fork(
        runtime, chat.id, ADMIN, at=(await world.events(chat)).index("model_started")
    )
    await operations.resume(runtime, copy, ADMIN)
    await world.bot.settle()
    (finished,) = (event for event in await runtime.store.read(copy) if event.type == "tool_finished")
    assert (finished.status, "a fork may use nobody's" in finished.text) == ("not_signed_in", True)


def test_the_access_review_names_a_server_whose_tools_it_cannot_see():
    crm = MCP("crm", url="https://crm.example.com/mcp", auth="person")
    (right,) = accounts(LoadedApp(Bot(Agent("sales", tools=[crm])), {}), Settings.read({}))
    assert (right.name, right.agent, right.may) == ("crm__*", "sales", "call with their own account")


@pytest.mark.parametrize("change", ["lapsed", "scope"])
async def test_an_approved_call_asks_for_a_new_sign_in_with_no_doubt_and_no_second_approval(world, change):
    await world.start()
    await world.connect()
    chat = await world.ask("add acme")
    if change == "lapsed":
        world.crm.sign_everyone_out()
    else:
        world.crm.needs_scope["add"] = "admin"
    await world.slack.click("ULEAD", await chat.card(), "Approve")
    await chat.shows("once its requester has signed in again")
    await world.bot.settle()
    assert (len(world.links()), world.crm.done) == (2, [])
    await world.sign_in()
    await chat.shows("added acme")
    events = await world.events(chat)
    assert (events.count("human_requested"), events.count("tool_in_doubt")) == (1, 0)
    assert world.crm.done == [("add", "acme", "ann")]


async def test_a_token_outlasts_a_new_key_and_a_write_that_breaks_off_is_in_doubt(world):
    await world.start()
    await world.connect()
    new = b64encode(b"n" * 32).decode()
    await world.start({"SAYSO_ENCRYPTION_KEY": f"{new},{KEY}"})
    await reencrypt(world.bot.runtime.store, lambda *_: None)
    await world.start({"SAYSO_ENCRYPTION_KEY": new}, approval=False)
    await (await world.ask("whoami")).shows("ann holds")
    world.crm.breaks_on = "add"
    assert "tool_in_doubt" in await world.events(await world.ask("add acme"))


async def test_a_timed_undo_waits_for_the_account_that_acted(world):
    await world.start(approval=False, undo_after={"add": "2h"})
    await world.connect()
    chat = await world.ask("add acme")
    world.crm.sign_everyone_out()
    await world.bot.settle(7_300)
    await chat.shows("before I can undo that")
    await world.sign_in()
    await chat.shows("as planned")
    assert world.crm.done[1:] == [("remove", "acme", "ann")]


async def test_the_wait_expires_and_whoever_is_no_person_is_refused(world):
    await world.start()
    chat = await world.ask("connect")
    await world.bot.settle(7 * 86_400 + 1)
    await chat.shows("the sign-in to crm did not come in time")
    for number, (author, why) in enumerate(
        [
            (Person(id="schedule:daily", is_member=True), "a schedule, a webhook or a program has none"),
            (Person(id="api", is_member=True), "a schedule, a webhook or a program has none"),
            (Person(id="forged@example.com"), "only a verified member"),
        ]
    ):
        message = MessageReceived(author=author, text="connect", via=DIRECT)
        await world.bot.runtime.receive(f"{DIRECT}:threads:{number}", message)
        await world.bot.settle()
        assert why in world.model.requests[-1].decode()


async def test_a_call_that_someone_else_has_steered_asks_first(world):
    await world.start()
    chat = await world.ask("connect")
    await chat.say("Any news?", by="UBY")
    await world.bot.settle()
    world.model.brain = lambda seen: Call("crm__whoami") if "Its tools" in seen[-1].text else "Noted."
    await world.sign_in()
    assert "Someone other than the owner of the account" in (await chat.card()).shown


async def test_two_workers_make_fifty_calls_at_once_with_one_refresh(world, redis_server):
    await world.start({"REDIS_URL": redis_server.url})
    chat = await world.ask("connect")
    env = world.env | {"REDIS_URL": redis_server.url}
    del env["PORT"]
    async with (
        SlackStandIn() as slack,
        live(world.agent(), slack, world.model, world.folder, **env) as other,
    ):
        headers = await signed_in(world.bot, "UASK")
        callback = await world.consent(world.links()[0], headers)
        assert (await world.get(callback.replace(world.bot.url, other.url), headers)).status == 200
        ACTING_FOR.set((await world.bot.runtime.store.read(chat.id))[1].person)
        agents = [each.runtime.agent("sales") for each in (world.bot, other)]
        for agent in agents:
            await agent.tools["crm__connect"]()
        world.crm.access.clear()
        with mock.patch.object(ssl.SSLContext, "load_verify_locations") as loads:
            await asyncio.gather(*(agents[n % 2].tools["crm__add"](lead=str(n)) for n in range(50)))
    assert loads.call_count < 5  # Each blocks the worker.
    assert sorted(world.crm.done) == sorted(("add", str(n), "ann") for n in range(50))
    assert world.crm.refreshes == 1


async def test_forgetting_a_person_revokes_and_erases_only_their_tokens(world):
    await world.start()
    await world.connect()
    await world.connect("ULEAD", "lee")
    runtime = world.bot.runtime
    plan = await erasure.plan_for_person(runtime, "requester@example.com")
    await erasure.forget(runtime, plan, lambda *_: None, by=ADMIN, via="cli")
    assert [token.subject for token in world.crm.refresh.values()] == ["lee"]
    kept = [await entry.get(runtime.store) for entry in await OAUTH_RECORDS.entries(runtime.store)]
    assert [each for each in kept if "UASK" in each.names or world.crm.issued[1] in each.value] == []
    assert len(await OAUTH_ACCOUNTS.entries(runtime.store)) == 1
    await (await world.ask("whoami")).shows("must sign in")


async def test_by_mail_the_link_is_a_mail_of_its_own(world, monkeypatch):
    monkeypatch.setattr(authentication, "resolve_txt", Dns())
    async with smtp_sink() as sink:
        mail = {"EMAIL_ADDRESS": "bot@example.com", "SMTP_URL": sink.url, "EMAIL_INBOUND_TOKEN": "inbound"}
        await world.start(mail | {"EMAIL_ALLOW": "*", "EMAIL_MEMBERS": "@example.com"})
        sender = "staff@example.com"
        raw = signed(mail_client.write("connect", sender=sender, to="bot@example.com"), sender)
        async with aiohttp.ClientSession(headers={"Authorization": "Bearer inbound"}) as web:
            assert (await web.post(f"{world.bot.url}/email/inbound", data=raw)).status == 200
        await world.bot.settle()
        (sent,) = sink.mails
        assert list(sent.recipients) == [sender]
        await world.sign_in(sender, link=re.search(r"http\S+", sent.text)[0])
        assert "crm__whoami" in sink.mails[-1].text


async def test_an_operator_signs_in_once_for_the_bot_with_a_client_registered_by_hand(
    world, caplog, monkeypatch
):
    monkeypatch.setattr(shared, "POLL", 0.02)
    client = {"issuer": world.crm.issuer, "client_id": "sayso", "client_secret": "a-client-secret"}
    options = {"auth": "shared", "scopes": ["crm admin"], **client}
    app = LoadedApp(Bot(world.agent(**options)), {})
    settings = Settings.read(world.env | {"SAYSO_ADMIN_TOKEN": "an-admin-token-0123456789"})
    found = [each async for each in mcp_sign_in(app, settings)]
    assert [each.status for each in found] == ["ok", "ok"]
    redirect, link = (each.text.split()[-1] for each in found)
    world.crm.clients["sayso"] = OAuthClientInformationFull(
        client_id="sayso",
        client_secret="a-client-secret",
        redirect_uris=[redirect],
        scope="crm admin",
        token_endpoint_auth_method="client_secret_post",
    )

    await world.start(**options)
    operator = await signed_in(world.bot, "ULEAD")
    assert link in caplog.text
    assert link in (await world.get(f"{world.bot.url}/console", operator)).said
    assert (await world.get(link, await signed_in(world.bot, "UASK"))).status == 403
    await world.sign_in("ULEAD", "robot", link)
    await until(lambda: "crm__whoami" in world.bot.runtime.agent("sales").tools)
    await (await world.ask("whoami")).shows("robot holds [secret] and [secret]")
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {CI_TOKEN}"}) as http,
        Client(streamable_http_client(f"{world.bot.url}/mcp/crm", http_client=http)) as program,
    ):
        assert (await program.call_tool("whoami")).content[0].text == "robot holds [secret] and [secret]"
    assert [token.scopes for token in world.crm.access.values()] == [["crm", "admin"]]
    assert link not in (await world.get(f"{world.bot.url}/console", operator)).said

    chat = await world.ask("add acme")
    world.crm.sign_everyone_out()
    await world.slack.click("ULEAD", await chat.card(), "Approve")
    await chat.shows("An operator must sign in to crm")
    assert "tool_in_doubt" not in await world.events(chat)
    assert link in (await world.get(f"{world.bot.url}/console", operator)).said


async def test_what_is_missing_is_named(world):
    with pytest.raises(SetupError, match="set SAYSO_ENCRYPTION_KEY"):
        await world.start({"SAYSO_ENCRYPTION_KEY": ""})
    with pytest.raises(ValueError, match="ci is a program"):
        Caller("ci", token="t", proxy=world.agent().toolsets)
    async with protected_crm(registers=False) as world.crm:
        found = [
            each.text async for each in mcp_sign_in(LoadedApp(Bot(world.agent()), {}), Settings.read({}))
        ]
    remedies = ("SAYSO_ENCRYPTION_KEY", "SAYSO_OIDC_ISSUER", "set SAYSO_PUBLIC_URL", "Register the bot with")
    assert [remedy in text for remedy, text in zip(remedies, found, strict=True)] == [True] * 4


@pytest.mark.asyncio(loop_scope="session")
async def test_in_a_browser_from_the_link_through_the_consoles_sign_in(browser, world_beside_browser):
    world = world_beside_browser
    await world.start()
    chat = await world.ask("connect")
    page = (await Tab.open(browser, world.links()[0], viewport={"width": 360, "height": 500})).page
    await page.get_by_label("Your email address").fill("requester@example.com")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("status")).to_contain_text("a link is on its way")
    messages = await world.slack.until(lambda: world.slack.messages(world.slack.dm("UASK"))[1:])
    await page.goto(re.search(r"http[^>]+", messages[0].text)[0])
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("link", name="Continue to crm")).to_be_visible()
    await page.get_by_role("link", name="Continue to crm").click()
    await expect(page.get_by_role("heading", name="You are signed in to crm")).to_be_visible()
    await world.bot.settle()
    await chat.shows("crm__whoami")
