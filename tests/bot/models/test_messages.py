"""Anthropic's Messages API, through the real SDK."""

import base64
import json

import pytest

from sayso.core.context.messages import Message, ToolCall
from sayso.models.protocol import ModelError
from tests.support.model_anthropic import error_body, message_events, text_block, use_block
from tests.support.model_client import Conversation
from tests.support.model_server import Call

CLAUDE = "claude-sonnet-5-5"
THOUGHT = {"type": "thinking", "thinking": "", "signature": "s"}


def looks_up(messages):
    return "Late." if messages[-1].role == "tool" else Call("lookup_order", order_id="A1")


def kinds(request):
    turns = (message for message in json.loads(request)["messages"] if message["role"] == "assistant")
    return [[block["type"] for block in turn["content"]] for turn in turns]


@pytest.fixture
async def claude(server):
    async with Conversation(server, "messages", CLAUDE) as conversation:
        yield conversation


async def test_text_is_streamed_and_thinking_is_not(server, claude):
    server.brain = lambda messages: "Your order is on its way."
    assert (await claude.say("Hi")).text == "".join(claude.shown) == "Your order is on its way."
    assert len(claude.shown) > 1
    assert server.headers[0]["x-api-key"] == server.api_key


async def test_an_image(server, claude):
    seen, png = [], b"\x89PNG\r\n"
    server.brain = lambda messages: seen.extend(messages) or "A cat."
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    claude.messages = [Message(role="user", text="", images=(url,))]
    await claude.send()
    assert seen[-1].images == [("image/png", png)]


@pytest.mark.parametrize(
    ("change", "kept"), [("nothing", 3), ("a result", 1), ("the prompt", 0), ("tools", 0)]
)
async def test_thinking_goes_back_only_while_all_before_it_is_unchanged(server, claude, change, kept):
    server.brain = looks_up
    await claude.say("Where is A1?")
    await claude.answer("late")
    await claude.say("And now?")
    if change == "a result":
        claude.messages[2] = Message(**vars(claude.messages[2]) | {"text": "trimmed"})
    elif change == "the prompt":
        claude.system += " Be brief."
    elif change == "tools":
        claude.tools += (claude.tools[0].model_copy(update={"name": "other"}),)
    await claude.answer("late")
    await claude.say("Thanks")
    thinks = [turn[:2] == ["thinking", "redacted_thinking"] for turn in kinds(server.requests[-1])]
    assert thinks == [True] * kept + [False] * (3 - kept) + [True]


async def test_blocks_go_back_in_their_order(server, claude):
    call = use_block("lookup_order", "")
    blocks = [THOUGHT, text_block("One. "), call, THOUGHT, text_block("Two."), call, text_block(" "), THOUGHT]
    server.stream(message_events(blocks, "tool_use"))
    reply = await claude.say("Hi")
    assert (reply.text, reply.calls) == ("One. Two. ", (("lookup_order", "{}"),) * 2)
    with pytest.raises(ModelError, match="stored with this thread"):
        await claude.answer("late")
    assert kinds(server.requests[-1]) == [["thinking", "text", "tool_use"] * 2]


async def test_manual_thinking_is_off_until_a_turn_that_another_model_began_has_ended(server):
    server.brain, options = looks_up, {"thinking": {"type": "enabled", "budget_tokens": 2000}}
    async with Conversation(server, "messages", CLAUDE, options=options) as talk:
        call = ToolCall(id="functions.f:0", name="lookup_order", arguments='{"n": 1e999}')
        talk.messages = [Message(role="assistant", text="", calls=(call,))]
        await talk.answer("late")
        await talk.say("And A1?")
        await talk.answer("late")
        await talk.send()
    assert ["thinking" in json.loads(request) for request in server.requests] == [False, True, True, True]


async def test_each_step_reads_from_the_cache_and_so_does_a_new_thread(server, claude):
    claude.system = "Be kind. " * 2000
    first = (await claude.say("Long. " * 3000)).usage
    second = (await claude.say("Again")).usage
    claude.messages = []
    elsewhere = (await claude.say("Hi")).usage
    assert second.input_tokens > first.input_tokens > 9000
    assert first.usd == pytest.approx((first.input_tokens * 2.5 + first.output_tokens * 10) / 1e6)
    assert elsewhere.usd < second.usd < first.usd / 10


@pytest.mark.parametrize("price", [None, CLAUDE, {"input": 2, "output": 10, "cache_read": 0.1}])
async def test_the_price_of_writes_and_reads(server, price):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 3000}
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000}
    server.stream(message_events([text_block("Hi")], usage=usage, output_tokens=100))
    async with Conversation(server, "messages", "alias" if price else CLAUDE, price=price) as talk:
        used = (await talk.say("Hi")).usage
    assert (used.input_tokens, used.output_tokens) == (14_000, 100)
    assert used.usd == pytest.approx((1000 * 2 + 10_000 * 0.1 + 2000 * 2.5 + 1000 * 4 + 100 * 10) / 1e6)


@pytest.mark.parametrize(("mark", "marks"), [({"type": "ephemeral", "ttl": "1h"}, 2), (None, 0), (False, 0)])
async def test_the_cache_can_last_an_hour_or_be_off(server, mark, marks):
    async with Conversation(server, "messages", CLAUDE, options={"cache_control": mark}) as talk:
        await talk.say("Hi")
    assert server.requests[0].count(b"cache_control") == server.requests[0].count(b'"1h"') == marks


@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn"])
async def test_no_call_runs_from_a_reply_that_was_cut_short(server, claude, reason):
    server.stream(message_events([text_block("So"), use_block("f", "{}"), use_block("g", "")], reason))
    reply = await claude.say("Hi")
    assert (reply.text, reply.calls, reply.cut_off) == ("So", (), True)


async def test_a_reply_that_was_not_streamed(server, claude):
    content = [text_block("Hi"), use_block("f", {"a": 1}), None]
    server.fail(200, {"type": "message", "content": content, "stop_reason": "tool_use"})
    assert (await claude.say("Hi")).calls == (("f", '{"a": 1}'),)


async def test_each_failure_has_its_fault(server, claude):
    async def failure():
        with pytest.raises(ModelError) as caught:
            await claude.say("Hi")
        return caught.value

    for status, kind, message, fault in [
        (400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum", "overflow"),
        (400, "invalid_request_error", "input length and `max_tokens` exceed context limit", "overflow"),
        (400, "invalid_request_error", "Your credit balance is too low", "quota"),
        (400, "invalid_request_error", "You have reached your specified API usage limits.", "quota"),
        (400, "invalid_request_error", "Invalid `data` in `redacted_thinking` block", "stale_replay"),
        (400, "invalid_request_error", "temperature: Extra inputs are not permitted", "refused"),
        (401, "authentication_error", "invalid x-api-key", "auth"),
        (402, "billing_error", "", "quota"),
        (403, "permission_error", "", "auth"),
        (404, "not_found_error", "model: claude-9", "refused"),
        (413, "request_too_large", "", "overflow"),
        (429, "rate_limit_error", "Reduce the prompt length, or try again later.", "outage"),
        (500, "api_error", "", "outage"),
        (529, "overloaded_error", "Overloaded", "outage"),
    ]:
        server.fail(status, error_body(kind, message), headers={"retry-after": "3"})
        server.stream([*message_events([])[:1], error_body(kind, message)])
        before, during = await failure(), await failure()
        assert (before.fault, before.retry_after, during.fault) == (fault, 3, fault), message or kind
    for reason, fault in [
        ("refusal", "refused"),
        ("schema_enforcement_failed", "refused"),
        ("model_context_window_exceeded", "overflow"),
        (None, "outage"),
    ]:
        server.stream(message_events([use_block("f", "{}")], reason))
        assert (await failure()).fault == fault
    server.stream(message_events([use_block("f", "{}")])[:-2], hang_up=True)
    assert (await failure()).fault == "outage"
