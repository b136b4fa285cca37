"""The cards and mails that an earlier release left open in Slack and by email can be finished today."""

import asyncio
import email
import email.policy
import json
import logging
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sayso.adapters.cli.main import app as commands
from tests.frozen import dumps
from tests.frozen.channels import app
from tests.support import mail_client
from tests.support.office import CUSTOMER, MANAGER
from tests.support.workspace import CHANNEL

SAMPLES = sorted(Path(__file__).parent.glob("*/*.outside.gz"))


class Sample:
    """What Slack and the mailboxes held when the store was dumped."""

    def __init__(self, path, slack, settings):
        self.outside, self.slack, self.settings = json.loads(dumps.read(path)), slack, settings
        self.messages = {}

    async def restore_messages(self):
        """Put each message back with its own `ts`. No bot is listening yet, so none hears of them."""
        app.add_channels(self.slack)
        for fields in self.outside["messages"]:
            message = await self.slack.say(fields["user"], fields["channel"], "")
            vars(message).update(fields)
            self.messages[message.ts] = message

    def post(self, case):
        return self.messages[self.outside["posts"][case]["post"]]

    def root(self, case):
        return self.outside["posts"][case]["root"]

    def new_posts(self, case):
        """Return the text of each message that has been added to the case's thread since the dump."""
        thread = self.slack.messages(CHANNEL, self.root(case))
        return [message.shown.splitlines()[0] for message in thread if message.ts not in self.messages]

    def mail(self, case, direction):
        return self.outside["mails"][case][direction].encode()

    def header(self, case, direction, name):
        return str(email.message_from_bytes(self.mail(case, direction), policy=email.policy.default)[name])


@pytest.fixture(params=SAMPLES, ids=lambda path: f"{path.parent.name}-{path.name.partition('.')[0]}")
async def old(request, slack, tmp_path):
    store = request.param.name.partition(".")[0]
    dump = dumps.read(request.param.with_name(f"{store}.gz"))
    server = request.getfixturevalue("redis_server") if store == "redis" else None
    if server:
        dumps.load_redis(server.client, dump)
    else:
        dumps.load_sqlite(tmp_path / "sayso.db", dump)
    sample = Sample(request.param, slack, app.store_settings(store, tmp_path, server))
    await sample.restore_messages()
    return sample


@pytest.fixture
async def shop(old, slack, model):
    async with app.running(slack, model, old.settings) as shop:
        yield shop


def test_there_is_a_sample_of_each_store():
    assert {path.name for path in SAMPLES} == {f"{store}.outside.gz" for store in app.STORES}


async def test_its_open_work_is_finished(old, shop):
    """The cases share one bot, since starting it takes longer than any of them."""
    await find_the_posts_whose_replies_were_lost(old, shop)
    await approve(old, shop, "unsure card", ("coupon", 70))
    await approve(old, shop, "post_to", ("refund", 30))
    await approve(old, shop, "dm copy", ("waive", 50))
    await use_the_home_tab(old, shop)
    await edit_a_card(old, shop)
    await answer_under_the_question(old, shop)
    await recall_the_dm(shop)
    await vote_by_mail(old, shop, "token", 80, to=old.header("token", "sent", "Reply-To"))
    parent = {"In-Reply-To": old.header("in-reply-to", "sent", "Message-ID")}
    await vote_by_mail(old, shop, "in-reply-to", 90, headers=parent)
    await reply_to_the_answers(old, shop)

    assert sorted(amount for _, amount in shop.ran) == [20, 30, 35, 50, 60, 70, 80, 90]
    assert [message.ts for message in old.messages.values() if "Approve" in message.buttons] == []


async def find_the_posts_whose_replies_were_lost(old, shop):
    await shop.bot.settle(60)
    searched = {call.arguments["ts"] for call in shop.slack.calls if call.method == "conversations.replies"}
    assert searched == {old.root("unsure answer"), old.root("unsure card")}
    assert [call for call in shop.slack.calls if call.method == "chat.postMessage"] == []
    assert shop.sink.mails == shop.ran == []


async def approve(old, shop, case, call, by="ULEAD"):
    """Click the old card twice, the second time on a screen that has not been refreshed."""
    card, before = old.post(case), len(shop.ran)
    stale = card.snapshot()
    await shop.click(by, card, "Approve")
    await shop.click(by, stale, "Approve")
    assert shop.ran[before:] == [call]
    assert "Approved" in card.shown
    assert old.new_posts(case) == [f"Result: gave {call[1]}"]


async def use_the_home_tab(old, shop):
    # The tab is drawn after a click only for someone who is known to have opened it.
    await approve(old, shop, "in thread", ("coupon", 20), by="ULEAD2")
    home = await shop.slack.until(lambda: shop.slack.home("ULEAD2"))
    assert "upgrade" in home.shown

    home.view["blocks"] = [block for block in old.outside["home"] if old.root("home") in json.dumps(block)]
    await shop.click("ULEAD2", home, "Approve")
    assert "Approved" in old.post("home").shown
    assert old.new_posts("home") == ["Result: gave 60"]


async def edit_a_card(old, shop):
    await shop.click("ULEAD", old.post("edit"), "Edit")
    await shop.slack.until(lambda: shop.slack.modal("ULEAD"))
    assert await shop.slack.submit("ULEAD", amount="35")
    await shop.bot.settle()
    (revised,) = (
        each for each in shop.slack.messages(CHANNEL, old.root("edit")) if "Approve" in each.buttons
    )
    assert "Amount: 35" in revised.shown
    await shop.click("ULEAD", revised, "Approve")
    assert shop.ran[-1] == ("credit", 35)
    assert "gave 35" in shop.slack.messages(CHANNEL, old.root("edit"))[-1].shown


async def answer_under_the_question(old, shop):
    card = old.post("question")
    assert card.thread_ts is None
    await shop.say("ULEAD", card.channel, "Green", thread_ts=card.ts)
    assert "Green" in card.shown
    assert old.new_posts("question") == ["Result: Green"]


async def recall_the_dm(shop):
    channel = shop.slack.dm("UASK")
    await shop.say("UASK", channel, "Which orders did I name?")
    assert shop.slack.messages(channel)[-1].text == "Orders: A1 A2"


async def vote_by_mail(old, shop, case, amount, **clue):
    """Approve in a mail that has `clue` as its only link to the old request."""
    before = len(shop.ran)
    sent = await shop.mail(shop.office.letter("Approve", sender=MANAGER, subject="My decision", **clue))
    assert shop.ran[before:] == [("discount", amount)]
    answer, outcome = sorted(sent, key=lambda mail: mail.recipients)
    assert (answer.recipients, outcome.recipients) == ([CUSTOMER], [MANAGER])
    assert "Approved" in outcome.text
    assert outcome.message["In-Reply-To"] == old.header(case, "sent", "Message-ID")
    assert outcome.message["Subject"] == f"Re: {old.header(case, 'sent', 'Subject')}"
    assert f"gave {amount}" in answer.text
    assert answer.message["In-Reply-To"] == old.header(case, "received", "Message-ID")


async def reply_to_the_answers(old, shop):
    question = "Which orders did I name?"
    for case, order, reply in (
        ("verified", "B1", shop.office.letter),
        ("unverified", "C1", mail_client.write),
    ):
        assert await shop.mail(old.mail(case, "received")) == [], "A mail that is delivered again is dropped."
        sender, parent = old.header(case, "sent", "To"), old.header(case, "sent", "Message-ID")
        to = old.header(case, "sent", "Reply-To")
        raw = reply(question, sender=sender, to=to, headers={"In-Reply-To": parent, "References": parent})
        (answer,) = await shop.mail(raw)
        assert (answer.recipients, answer.text.strip()) == ([sender], f"Orders: {order}")
        assert parent in answer.message["References"]


async def test_forgetting_a_person_erases_their_index_entries_and_no_others(old, shop, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])  # A command replaces them.
    index, store = old.outside["index"], shop.bot.runtime.store
    guests = (old.root("dm copy"), old.root("question"))
    # Each person's entries are those that name one of these. A request's entry names its approver.
    for person, marks in {
        app.STRANGER: [app.STRANGER],
        CUSTOMER: [CUSTOMER, MANAGER],
        "UGUEST": guests,
        "UASK": [CHANNEL, "DUASK"],
    }.items():
        words = ["threads", "forget", "--person", person, "--yes"]
        result = await asyncio.to_thread(CliRunner().invoke, commands, words, env=old.settings)
        assert result.exit_code == 0, result.exception
        kept = {key: value for key, value in index.items() if not any(m in key + value for m in marks)}
        assert kept != index
        assert {key: value for key in index if (value := await store.get(key))} == kept
        index = kept
    assert [*await store.keys("slack:"), *await store.keys("email:")] == ["slack:home:ULEAD2"]
