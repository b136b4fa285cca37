"""The stand-in is strict. Were it not, the tests that rest on it would prove little."""

import json

import pytest

from sayso.core.context.messages import Message, ToolCall
from sayso.models.protocol import ModelError, Request
from tests.support.model_client import Conversation
from tests.support.model_server import Call, ModelServer

HELLO = Message(role="user", text="Hi")
CALL = Message(role="assistant", text="", calls=(ToolCall(id="abc123XYZ", name="f", arguments="{}"),))
RESULT = Message(role="tool", text="done", call_id="abc123XYZ")


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([HELLO, CALL], "No tool output"),
        ([HELLO, CALL, HELLO, RESULT], "No tool output"),
        ([HELLO, RESULT], "No open tool call"),
        ([HELLO, CALL, RESULT, CALL, RESULT], "duplicate"),
    ],
)
async def test_an_illegal_order_is_refused(server, talk, messages, reason):
    talk.messages = list(messages)
    with pytest.raises(ModelError, match=reason):
        await talk.send()
    assert [refusal.request for refusal in server.refusals] == server.requests


@pytest.mark.parametrize(
    ("api", "provider", "spoil", "reason"),
    [
        ("responses", "openai", lambda body: body["input"].pop(1), "required 'reasoning' item"),
        ("responses", "openai", lambda body: body["input"][1].pop("encrypted_content"), "not found"),
        ("responses", "openai", lambda body: body["input"][2].pop("phase"), "lost its phase"),
        ("responses", "openai", lambda body: body["tools"][0].update(name="a.b"), "Invalid tool name"),
        ("chat", "kimi", lambda body: body["messages"][2].update(reasoning_content=""), "reasoning_content"),
        (
            "chat",
            "gemini",
            lambda body: body["messages"][2]["tool_calls"][0].pop("extra_content"),
            "signature",
        ),
    ],
)
async def test_a_spoilt_request_is_refused(api, provider, spoil, reason):
    server = ModelServer(lambda messages: ["Looking.", Call("f")], provider=provider)
    async with server, Conversation(server, api) as talk:
        await talk.say("Hi")
        await talk.answer("done")
        body = json.loads(talk.request.body)
        spoil(body)
        with pytest.raises(ModelError, match=reason):
            await talk.model.reply(Request(setup=talk.setup, messages=(), body=json.dumps(body).encode()))
