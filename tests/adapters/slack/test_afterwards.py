"""Edits, deletions and feedback."""

import json

from tests.support.workspace import CHANNEL, Conversation


def last_request(model):
    messages = json.loads(model.requests[-1])["messages"]
    return "\n".join(message["content"] for message in messages if message["role"] == "user")


async def test_later_calls_see_messages_and_remarks_as_they_now_stand(start, slack, model):
    model.brain = lambda seen: "OK"
    bot = await start()
    talk = Conversation(slack, await slack.say("UBY", CHANNEL, "order A1"))
    await talk.say(f"<@{slack.bot_user_id}> look")
    secret = await talk.say("my password is hunter2")
    await bot.settle()
    calls = len(model.requests)
    assert await slack.edit(talk.root, "order B2 &amp; more")
    assert await slack.delete(secret)
    await bot.settle()
    assert len(model.requests) == calls
    await talk.say("and now?")
    await bot.settle()
    assert [text in last_request(model) for text in ("B2 & more", "A1", "hunter2")] == [True, False, False]


async def test_an_unfurl_is_no_edit_and_a_stray_edit_starts_no_thread(start, slack):
    bot = await start()
    talk = await Conversation.start(slack, "hello")
    await slack.edit(talk.root, talk.root.text)
    await slack.edit(await slack.say("UBY", CHANNEL, "lunch?"), "dinner?")
    await bot.settle()
    assert await bot.runtime.store.threads(limit=9) == [talk.id]
    assert "message_changed" not in [event.type for event in await bot.runtime.store.read(talk.id)]


async def test_a_deleted_dm_is_gone_from_the_threads_that_recall_it(start, slack, model):
    model.brain = lambda seen: "OK"
    bot = await start()
    said = []
    for text in ("hunter2", "second"):
        said.append(await slack.say("UASK", slack.dm("UASK"), text))
        await bot.settle()
    assert "hunter2" in last_request(model)
    await slack.delete(said[0])
    for thread_ts in (said[1].ts, None):
        await slack.say("UASK", slack.dm("UASK"), "more", thread_ts=thread_ts)
        await bot.settle()
        assert "hunter2" not in last_request(model)


async def test_feedback_is_logged_against_its_model_call(start, slack, model):
    bot = await start()
    talk = await Conversation.start(slack, "hello")
    assert await slack.click("UBY", await talk.card("Helpful"), "Not helpful")
    await bot.settle()
    events = {event.type: event for event in await bot.runtime.store.read(talk.id)}
    given = events["feedback_given"]
    assert (given.author.id, given.helpful, given.attempt) == ("UBY", False, events["model_started"].id)
    assert (len(model.requests), len(talk.posts)) == (1, 1)
