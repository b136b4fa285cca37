"""Whatever a message is made of, the model reads it, with its links and authors."""

import json
from pathlib import Path

import pytest

from sayso.adapters.slack.blocks import code, header, items, line, quote, rich, text
from sayso.adapters.slack.parsing import render
from sayso.core.events import Admitted, MessageChanged
from tests.support.workspace import CHANNEL, Conversation

INPUTS = Path(__file__).with_name("inputs")
LINK = "https://example.com/archives/CORDERS/p1700000000000100"
SAM = f"From Sam Rivera <@USAM> in #orders, 2023-11-14 22:13 UTC\n{LINK}\n"


def mrkdwn(words):
    return {"type": "mrkdwn", "text": words}


def read(model):
    return "\n".join(message.get("content") or "" for message in json.loads(model.requests[-1])["messages"])


@pytest.mark.parametrize(
    ("name", "embed"),
    [
        (
            "alert-attachment",
            "DiskFull on db-2 (https://example.com/alerts/77)\n93% used\nSeverity: page\nprod-eu",
        ),
        ("alert-fallback", "DiskFull on db-2\nImage: https://example.com/graph.png"),
        ("forward-text", f"{SAM}I promised them a refund for A1001."),
        ("forward-file", f"{SAM}File: late.csv"),
        ("voice-clip", "Where is order A1001?"),
    ],
)
def test_what_a_message_shows_besides_its_text(name, embed):
    content = render(json.loads((INPUTS / f"{name}.json").read_text())[0])
    assert [each.text for each in content.embeds] == [embed]
    assert embed not in content.text


def test_rich_text_in_all_its_elements():
    inline = [
        {"type": "link", "url": "https://a.example/?b&c", "text": "<this>"},
        {"type": "usergroup", "usergroup_id": "S1"},
        {"type": "broadcast", "range": "here"},
        {"type": "channel", "channel_id": "C1"},
        {"type": "emoji", "name": "x"},
        {"type": "date", "timestamp": 0, "format": "{date}"},
        {"type": "color", "value": "#F00"},
        text("old", strike=True),
        {"type": "message_mention", "url": "https://a.example/p1", "text": "their words"},
    ]
    first = line(*(each for element in inline for each in (element, text(" "))), text("end\n"))
    steps = items(line(text("a")), style="ordered", indent=1, offset=2)
    content = render({"blocks": [rich(first, steps, quote(text("q\nr")), code("x < y"))]})
    typed = "<this> (https://a.example/?b&c) @subteam^S1 @here <#C1> :x: 1970-01-01 00:00 UTC #F00 ~old~"
    assert (
        content.text == f"{typed} their words (https://a.example/p1) end\n    3. a\n> q\n> r\n```\nx < y\n```"
    )
    assert content.own_words == f"{typed}  end\n    3. a"


def test_layout_blocks_known_and_unknown():
    button = {"type": "button", "text": {"type": "plain_text", "text": "Open"}}
    blocks = [
        header("A & B"),
        {"type": "section", "text": mrkdwn("<https://a.example|Up>"), "fields": [mrkdwn("p95: 2 &gt; 1")]},
        {"type": "context", "elements": [mrkdwn("by"), mrkdwn("<@U1>")]},
        {"type": "actions", "elements": [button, button | {"url": "https://b.example"}]},
        {"type": "image", "image_url": "https://c.example", "alt_text": "graph"},
        {"type": "table", "rows": [[rich(line(text("n"))), None, {"type": "raw_number", "value": 0}]]},
        {"type": "hologram", "title": "New", "body": [mrkdwn("kind")]},
        None,
    ]
    assert render({"text": "Firing", "blocks": blocks}).text.splitlines() == [
        "Firing",
        "A & B",
        "Up (https://a.example)",
        "p95: 2 > 1",
        "by <@U1>",
        "Open (https://b.example)",
        "graph (https://c.example)",
        "n |  | 0",
        "New",
        "kind",
    ]


def test_what_text_and_blocks_both_say_is_said_once():
    typed = rich(line(text("see "), {"type": "channel", "channel_id": "C1"}))
    assert render({"text": "see <#C1|ops>", "blocks": [typed]}).text == "see #ops"
    assert render({"text": "Down", "blocks": [header("Down since 9")]}).text == "Down since 9"


def test_an_app_cannot_have_a_file_fetched_by_naming_it():
    assert render({"bot_id": "B1", "attachments": [{"files": [{"id": "F1"}]}]}).files == ()


@pytest.mark.parametrize("is_earlier", [False, True])
async def test_a_forward_and_a_clip_are_read_alike_live_and_in_history(start, slack, model, is_earlier):
    bot = await start()
    original = slack.post("UBY", CHANNEL, "Refund it", files=[slack.add_file("late.csv", b"A1001,late")])
    clip = slack.add_file("clip.m4a", b"\0", transcript="Where is it? " * 50)
    root = slack.post("UASK", CHANNEL, "" if is_earlier else "<@UBOT>", forwards=[original], files=[clip])
    await (Conversation(slack, root).say("<@UBOT> well?") if is_earlier else slack.announce(root))
    await bot.settle()
    for words in (
        "[Attached: forwarded message]\nFrom Bystander <@UBY> in",
        "A1001,late",
        "The clip goes on",
    ):
        assert words in read(model)


async def test_a_late_preview_is_read_and_is_no_edit(start, slack, model):
    bot = await start()
    talk = await Conversation.start(slack, "give $20 for <https://a.example>")
    card = await talk.card()
    await slack.unfurl(talk.root, {"from_url": "https://a.example", "text": "Errors at 14%"})
    await talk.say("read it")
    await bot.settle()
    assert "[Attached: link preview]\nhttps://a.example\nErrors at 14%" in read(model)
    assert "edited" not in read(model) + card.shown
    await slack.unfurl(talk.root)
    await talk.say("and now?")
    await bot.settle()
    assert "14%" not in read(model)


async def test_an_apps_post_and_its_update_are_read_and_neither_answered_nor_move_cards(start, slack, model):
    bot = await start()
    talk = await Conversation.start(slack, "watch this")
    await bot.settle()
    post = slack.post("", CHANNEL, "", thread_ts=talk.root.ts, app="CI", layout=[header("Build 812 runs")])
    await slack.announce(post)
    await slack.edit(post, "Build 812 failed")
    await bot.settle()
    assert len(model.requests) == 1
    await talk.say("give $20")
    await talk.card()
    assert '[From "CI" <BCI> (outsider)' in read(model)
    assert "Build 812 failed" in read(model)
    (change,) = (
        event for event in await bot.runtime.store.read(talk.id) if isinstance(event, MessageChanged)
    )
    assert change.own_words == ""


async def test_a_person_who_posts_through_an_app_is_answered_in_their_own_time(start, slack, model):
    slack.add_user("UKIWI", "Kiri", timezone="Pacific/Auckland")
    await start()
    talk = Conversation(slack, slack.post("UKIWI", CHANNEL, "<@UBOT> one", app="Tool"))
    await slack.announce(talk.root)
    await talk.shows("You said: one")
    await slack.announce(slack.post("UKIWI", CHANNEL, "two", thread_ts=talk.root.ts, app="Tool"))
    await talk.shows("You said: two")
    assert "[From Kiri (member)" in read(model)
    assert "Pacific/Auckland]" in read(model)


@pytest.mark.parametrize("author", [{"user_id": "", "app": "Form"}, {"user_id": "UAPP"}])
async def test_a_bot_is_answered_as_an_outsider_but_not_for_ever(start, slack, model, caplog, author):
    slack.add_user("UAPP", "Form", bot=True)
    bot = await start()

    async def mention(thread_ts=None):
        message = slack.post(channel=CHANNEL, text="<@UBOT> hello", thread_ts=thread_ts, **author)
        await slack.announce(message)
        await bot.settle()
        return message

    talk = Conversation(slack, await mention())
    for _ in range(6):
        await mention(talk.root.ts)
    assert (len(talk.posts), "until a person writes" in caplog.text) == (5, True)
    first = next(event for event in await bot.runtime.store.read(talk.id) if isinstance(event, Admitted))
    assert (first.person.name, first.person.is_member) == ("Form", False)
    await talk.say("go on")
    await bot.settle()
    await mention(talk.root.ts)
    assert len(talk.posts) == 7


async def test_a_bot_that_keeps_starting_threads_is_cut_off(start, slack, model, caplog, monkeypatch):
    monkeypatch.setattr("sayso.adapters.slack.other_apps._ANSWERS", [("a year", "%Y", 2)])
    bot = await start()
    for _ in range(3):
        await slack.announce(slack.post("", CHANNEL, "<@UBOT> hello", app="Echo"))
        await bot.settle()
    assert (len(model.requests), "has had 2 answers" in caplog.text) == (2, True)


async def test_a_dropped_message_leaves_a_line(start, slack, caplog):
    caplog.set_level("INFO", "sayso")
    slack.add_user("USLACKBOT", "Slackbot")
    await start()
    await Conversation.start(slack, "reminder", by="USLACKBOT")
    assert "which is from Slack itself" in caplog.text


def test_the_stand_in_refuses_what_slack_would(slack):
    with pytest.raises(ValueError, match="People cannot post blocks"):
        slack.post("UASK", CHANNEL, "", layout=[header("Hi")])
    with pytest.raises(ValueError, match="would refuse"):
        slack.post("", CHANNEL, "", app="CI", layout=[{"type": "image"}])
