import asyncio
import re
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import Agent, Context, tool
from sayso.adapters.slack import rate_limits, streams
from sayso.adapters.slack.markdown import has_link, inert
from sayso.channels import progress
from sayso.channels.protocol import ChannelError
from sayso.channels.streams import whole_words
from sayso.runtime.steps import sending
from tests.support.model_server import Call, chunk
from tests.support.workspace import CHANNEL, Conversation

THUMBS = ["Helpful", "Not helpful"]


@pytest.fixture(autouse=True)
def _short_moments(monkeypatch):
    monkeypatch.setattr(progress, "MOMENT_SECONDS", 0.02)
    monkeypatch.setitem(rate_limits.ALLOWANCES, "chat.appendStream", rate_limits.Allowance(999, 999, 10))


@pytest.fixture
def go():
    return asyncio.Event()


@pytest.fixture
def slow(go, model):
    @tool(read_only=True, public=True)
    async def search(ctx: Context) -> str:
        """Search."""
        ctx.progress("page 3 of secret.example.com")
        await go.wait()
        return "found"

    model.brain = lambda seen: "Here it is." if seen[-1].role == "tool" else Call("search")
    return Agent("slow", tools=[search])


def called(slack, method):
    return [call for call in slack.calls if call.method == method]


def state(talk):
    return [(post.shown, post.streaming) for post in talk.posts]


async def test_an_answer_streams_and_its_stream_becomes_the_answer(start, slack, model, go):
    model.write("One two thr", go, "ee.")
    bot = await start()
    talk = await Conversation.start(slack, "count")
    live = await talk.shows("One two ")
    assert (live.streaming, "thr" in live.shown, talk.status) == (True, False, "processing")
    assert live.tasks == [("Worked on it", "complete")]
    go.set()
    await bot.settle()
    assert (talk.posts, state(talk)) == ([live], [("One two three.", False)])
    assert (live.buttons, talk.status) == (THUMBS, "active")
    assert await bot.runtime.store.shelves("slack:") == []


@pytest.mark.parametrize("why", ["quick", "off", "no agent features"])
async def test_it_is_posted_plainly(start, slack, model, go, why, monkeypatch, caplog):
    slack.agent_features = why != "no agent features"
    if why == "quick":
        monkeypatch.setattr(progress, "MOMENT_SECONDS", 60)
    bot = await start(environment={"SLACK_STREAMING": str(why != "off")})
    for _ in range(2):
        go.clear()
        model.write("One two ", go, "three.")
        talk = await Conversation.start(slack, "count")
        asyncio.get_running_loop().call_later(0.15, go.set)
        await bot.settle()
        assert state(talk) == [("One two three.", False)]
    assert all(call.error for call in called(slack, "chat.startStream"))
    assert caplog.text.count("threads have no status") == (why == "no agent features")


async def test_an_answer_with_a_link_does_not_wait_for_a_slow_stream(
    start, slack, model, go, monkeypatch, caplog
):
    appending, released = asyncio.Event(), asyncio.Event()

    async def hang(*arguments):
        appending.set()
        await released.wait()

    monkeypatch.setattr(streams.Streamer, "append", hang)
    model.write("See this ", go, "https://example.com/x now")
    await start()
    talk = await Conversation.start(slack, "hello")
    await appending.wait()
    go.set()
    await talk.shows("example.com")
    released.set()
    assert "could not be rewritten" not in caplog.text


async def test_words_that_waited_for_the_allowance_are_not_sent_after_a_stop(
    start, slack, model, go, monkeypatch
):
    asked, allowed = asyncio.Event(), asyncio.Event()

    async def slowly(store, method, *rest):
        if method == "chat.appendStream":
            asked.set()
            await allowed.wait()
        return True

    monkeypatch.setattr(streams, "may_call", slowly)
    model.write("Too late ", go, "now")
    bot = await start()
    talk = await Conversation.start(slack, "hello")
    await asked.wait()
    await talk.say("stop")
    await talk.shows("Stopped")
    allowed.set()
    await bot.settle()
    go.set()
    assert (called(slack, "chat.appendStream"), len(called(slack, "chat.delete"))) == ([], 1)


async def test_no_ping_or_address_is_streamed_and_the_answer_has_its_links(start, slack, model, go):
    more = asyncio.Event()
    model.write("See <!chan", go, "nel> [this](htt", "ps://evil.example/?q=1) and @he", more, "re")
    bot = await start()
    talk = await Conversation.start(slack, "hello")
    live = await talk.shows("See ")
    go.set()
    await talk.shows(" and ")
    assert not live.pings
    more.set()
    await bot.settle()
    (post,) = talk.posts
    assert "[this](https://evil.example/?q=1)" in post.shown
    assert (post.pings, post.arguments["unfurl_links"], post.arguments["unfurl_media"]) == ([], False, False)
    assert [call.method for call in slack.calls if "evil.example" in str(call.arguments)] == [
        "chat.postMessage"
    ]


@pytest.mark.parametrize(
    "address",
    [
        "a.io/x",
        "//host/x",
        "<http://1/x|a>",
        "[a](h&#116;tp&#58;x)",
        r"a\.io",
        "a.**io**",
        "10.0.0.1",
        "a\u3002io",
    ],
)
def test_an_address_in_disguise_is_one(address):
    assert has_link(address)
    assert not has_link(inert(address))


def test_prose_is_left_alone():
    prose = "It is 3.14, e.g. at 10:30 // so and/or more... Done. 好。好的"
    assert (has_link(prose), inert(prose)) == (False, prose)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from(["<", "!", "here", ">", "@", " ", "http", ":", "/", "ab", ".", "\n"]), max_size=30
    )
)
def test_no_cut_between_chunks_lets_anything_through(pieces):
    shown = sent = ""
    for end in range(len(pieces) + 1):
        settled = whole_words("".join(pieces[:end]))
        shown, sent = shown + inert(settled[len(sent) :]), settled
    assert not has_link(shown)
    assert not re.search(r"<!here|(?<!\w)@here\b", shown)


@pytest.mark.parametrize("by", ["UASK", "UGUEST"])
async def test_one_task_card_shows_progress_but_not_to_outsiders(start, slack, slow, go, by):
    bot = await start(slow)
    talk = await Conversation.start(slack, "find it", by=by)
    live = await talk.shows("search: page 3" if by == "UASK" else "Working on it")
    assert len(live.tasks) == 1
    go.set()
    await bot.settle()
    assert (talk.posts, state(talk)) == ([live], [("Here it is.", False)])
    sent = str([call.arguments for call in slack.calls])
    assert ("page 3" in sent, "search" in sent, "secret.example" in sent) == (
        by == "UASK",
        by == "UASK",
        False,
    )


@pytest.mark.parametrize("whose", ["our clock", "Slack's"])
async def test_an_old_stream_is_replaced(start, slack, go, whose, model):
    model.write("One ", more := asyncio.Event(), "two ", go, "three.")
    bot = await start(environment={"SAYSO_LEASE": "3600"})
    talk = await Conversation.start(slack, "count")
    first = await talk.shows("One ")
    if whose == "our clock":
        bot.ahead += timedelta(seconds=241)
    else:
        slack.advance(301)
    more.set()
    await slack.until(lambda: first not in talk.posts)
    assert (await talk.shows("One two ")).streaming
    go.set()
    await bot.settle()
    assert state(talk) == [("One two three.", False)]


async def test_a_long_answer_rolls_over_and_is_there_once(start, slack, model, go):
    words = [f"wörd{number}" for number in range(2000)]
    model.write(" ".join(words[:1900]) + " ", go, " ".join(words[1900:]))
    bot = await start()
    talk = await Conversation.start(slack, "write")
    await talk.shows("wörd1899")
    streams = talk.posts
    assert [post.streaming for post in streams] == [False, False, True]
    go.set()
    await bot.settle()
    assert " ".join(post.shown for post in talk.posts).split() == words
    assert (talk.posts, [post.buttons for post in streams]) == (streams, [[], [], THUMBS])


@pytest.mark.parametrize("fault", ["lose_reply", "rate_limit", "fatal_error", "invalid_arguments"])
@pytest.mark.parametrize("method", ["startStream", "appendStream", "stopStream", "update"])
async def test_whatever_fails_the_answer_is_there_once(start, slack, model, go, method, fault):
    method = f"chat.{method}"
    getattr(slack, fault)(method) if hasattr(slack, fault) else slack.fail(method, fault)
    model.write("One two ", go, "three.")
    bot = await start()
    talk = await Conversation.start(slack, "count")
    await slack.until(lambda: called(slack, method) or called(slack, "chat.appendStream"))
    go.set()
    await bot.settle()
    await slack.until(lambda: (state(talk), talk.status) == ([("One two three.", False)], "active"))
    assert "error" not in [event.type for event in await bot.runtime.store.read(talk.id)]
    assert slack.too_soon == []


async def test_a_finished_stream_whose_receipt_was_lost_is_not_posted_again(
    start, slack, model, go, monkeypatch
):
    model.write("One two ", go, "three.")
    bot = await start()
    deliver = sending.deliver

    async def lose_the_receipt(runtime, thread, delivery, *rest):
        sent = await deliver(runtime, thread, delivery, *rest)
        if not delivery.unsure:
            raise ChannelError("unclear", "Lost.")
        return sent

    monkeypatch.setattr(sending, "deliver", lose_the_receipt)
    talk = await Conversation.start(slack, "count")
    live = await talk.shows("One two")
    go.set()
    await bot.settle(5)
    assert (talk.posts, state(talk)) == ([live], [("One two three.", False)])
    assert await bot.runtime.store.shelves("slack:") == []


@pytest.mark.parametrize("deletes", [True, False])
async def test_the_words_of_a_model_call_that_failed_do_not_stay(start, slack, model, go, deletes):
    model.write("Refund sent ", go, hang_up=True)
    slack.fail("chat.delete", "cant_delete_message", times=not deletes)
    bot = await start()
    talk = await Conversation.start(slack, "hello")
    await talk.shows("Refund sent")
    go.set()
    await bot.settle(5)
    stub = [] if deletes else [("This draft was discarded.", False)]
    assert state(talk) == [*stub, ("You said: hello", False)]


async def test_a_card_is_not_held_up_and_no_stream_outlasts_the_wait(start, slack, model, go):
    call = {"index": 0, "id": "c", "function": {"name": "coupon", "arguments": '{"amount": 20}'}}
    model.write("Let me ask. ", go, chunk({"tool_calls": [call]}))
    bot = await start()
    talk = await Conversation.start(slack, "a coupon")
    await talk.shows("Let me ask.")
    slack.rate_limit("chat.stopStream", retry_after=600)
    go.set()
    await bot.settle()
    said, card = talk.posts
    assert (said.shown.strip(), said.streaming, said.buttons) == ("Let me ask.", False, [])
    assert talk.status == "suspended"
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
    await bot.settle()
    assert talk.status == "active"


async def test_the_stop_button_ends_the_run(start, slack, model, go):
    model.write("Once upon ", go)
    bot = await start()
    talk = await Conversation.start(slack, "a novel")
    await talk.shows("Once upon")
    assert await slack.press_stop("UBY", CHANNEL, talk.root.ts)
    await bot.settle()
    assert (state(talk), talk.status) == ([("Stopped.", False)], "active")


async def test_a_status_that_was_rate_limited_is_set_later(start, slack, model, go):
    model.write(go, "Done.")
    await start()
    talk = await Conversation.start(slack, "hello")
    await slack.until(lambda: talk.status == "processing")
    slack.rate_limit("agents.sessions.setStatus", retry_after=1)
    go.set()
    await slack.until(lambda: talk.status == "active")
    assert slack.too_soon == []


async def test_past_its_share_a_channel_posts_plainly_and_another_still_streams(
    start, slack, model, go, monkeypatch
):
    monkeypatch.setitem(rate_limits.ALLOWANCES, "chat.startStream", rate_limits.Allowance(2, 1, 10**9))
    monkeypatch.setitem(
        rate_limits.ALLOWANCES, "agents.sessions.setStatus", rate_limits.Allowance(2, 1, 10**9)
    )
    slack.add_channel("CQUIET", "quiet")
    bot = await start()
    talks = []
    for channel in (CHANNEL, CHANNEL, "CQUIET"):
        model.write("One two ", go, "three.")
        talks.append(await Conversation.start(slack, "count", channel=channel))
        await (
            talks[-1].shows("One two") if len(talks) != 2 else slack.until(lambda: len(model.requests) == 2)
        )
    assert [(len(talk.posts), talk.status) for talk in talks] == [
        (1, "processing"),
        (0, None),
        (1, "processing"),
    ]
    go.set()
    await bot.settle()
    assert [state(talk) for talk in talks] == [[("One two three.", False)]] * 3
