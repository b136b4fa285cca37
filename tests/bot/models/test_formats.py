"""The request's bytes. Old logs are checked against them, so a change here breaks the log format."""

import subprocess
import sys
import weakref

import pytest

from sayso.core.context.messages import Message, Replay, Setup, ToolCall, ToolSpec
from sayso.models.formats import encode
from sayso.models.providers import default_api

TOOL = ToolSpec(name="f", description="Do.", parameters={"type": "object"})
THREAD = (
    Message(role="user", text="Héllo"),
    Message(role="assistant", text="", calls=(ToolCall(id="abc123XYZ", name="f", arguments=""),)),
    Message(role="tool", text="done", call_id="abc123XYZ"),
)
BODIES = {
    "chat": '{"model":"m","stream":true,"stream_options":{"include_usage":true},'
    '"tools":[{"type":"function","function":{"name":"f","description":"Do.","parameters":{"type":"object"}}}],'
    '"messages":[{"role":"system","content":"Help."},{"role":"user","content":"Héllo"},'
    '{"role":"assistant","content":null,'
    '"tool_calls":[{"id":"abc123XYZ","type":"function","function":{"name":"f","arguments":"{}"}}]},'
    '{"role":"tool","content":"done","tool_call_id":"abc123XYZ"}]}',
    "responses": '{"model":"m","stream":true,"store":false,"instructions":"Help.",'
    '"tools":[{"type":"function","name":"f","description":"Do.","parameters":{"type":"object"},"strict":false}],'
    '"input":[{"type":"message","role":"user","content":"Héllo"},'
    '{"type":"function_call","call_id":"abc123XYZ","name":"f","arguments":"{}"},'
    '{"type":"function_call_output","call_id":"abc123XYZ","output":"done"}]}',
}


@pytest.mark.parametrize("api", BODIES)
def test_the_exact_body_whatever_was_encoded_before(api):
    encode(Setup(model="gemini-3", api="chat", system=""), THREAD)
    assert encode(Setup(model="m", api=api, system="Help.", tools=(TOOL,)), THREAD).decode() == BODIES[api]


@pytest.mark.parametrize("api", BODIES)
def test_no_tools_means_no_tools_key(api):
    assert b'"tools"' not in encode(Setup(model="m", api=api, system=""), THREAD[:1])


@pytest.mark.parametrize(
    ("api", "model", "sent"), [("chat", "m", True), ("chat", "other", False), ("responses", "m", False)]
)
def test_reasoning_goes_back_only_to_its_own_model_and_api(api, model, sent):
    replay = Replay(api=api, model=model, data={"reasoning_content": "Hmm"})
    turn = Message(role="assistant", text="Hi", replay=replay)
    assert (b"Hmm" in encode(Setup(model="m", api="chat", system=""), [turn])) is sent


def test_a_message_is_encoded_once_and_not_kept_alive():
    setup, message = Setup(model="m", api="chat", system=""), Message(role="user", text="first")
    body = encode(setup, [message])
    object.__setattr__(message, "text", "would show if it were read again")
    assert encode(setup, [message]) == body

    reference = weakref.ref(message)
    del message
    assert reference() is None


def test_slow_imports_wait_for_warm_up():
    script = """
import sys
from sayso.models.endpoint import Endpoint
endpoint = Endpoint(name="m", api="chat", api_key="key", base_url="http://127.0.0.1/v1")
print("openai" in sys.modules, "genai_prices" in sys.modules)
endpoint.warm_up()
print("openai" in sys.modules, "genai_prices" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False False\nTrue True\n"


@pytest.mark.parametrize(
    ("base_url", "api"),
    [
        (None, "responses"),
        ("https://api.openai.com/v1/", "responses"),
        ("https://eu.api.openai.com/v1", "responses"),
        ("https://api.openai.com.example.com/v1", "chat"),
        ("http://127.0.0.1:8080/v1", "chat"),
    ],
)
def test_the_default_api(base_url, api):
    assert default_api(base_url) == api
