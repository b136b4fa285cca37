"""Addresses as people paste them, and each provider's own habits."""

import pytest

from sayso.core.context.messages import Message, Setup
from sayso.models.endpoint import Endpoint
from sayso.models.formats import FORMATS, encode
from sayso.models.protocol import ModelError
from sayso.models.providers import Address, default_api
from tests.support.model_client import Conversation
from tests.support.model_server import THINKING_TOKENS, ModelServer

AZURE = "https://acme.openai.azure.com"


@pytest.mark.parametrize(
    ("given", "model", "posted_to"),
    [
        (f"{AZURE}/", "prod", f"{AZURE}/openai/v1/chat/completions"),
        (f"{AZURE}/openai/v1/", "gpt-4o", f"{AZURE}/openai/v1/chat/completions"),
        (
            f"{AZURE}/openai/deployments/d?api-version=1",
            "d",
            f"{AZURE}/openai/deployments/d/chat/completions",
        ),
        (f"{AZURE}/openai/responses?api-version=1", "d", f"{AZURE}/openai/responses"),
        (f"{AZURE}?api-version=1", "grok", f"{AZURE}/openai/deployments/grok/chat/completions"),
        ("https://api.groq.com/openai/v1", "m", "https://api.groq.com/openai/v1/chat/completions"),
        ("https://api.anthropic.com/", "m", "https://api.anthropic.com/v1/messages"),
        ("https://api.anthropic.com/v1/", "m", "https://api.anthropic.com/v1/chat/completions"),
        ("https://me:pw@example.com/anthropic", "m", "https://example.com/anthropic/chat/completions"),
        ("https://example.com/v1/messages", "m", "https://example.com/v1/messages"),
    ],
)
def test_where_a_request_goes(given, model, posted_to):
    api = default_api(given)
    assert Address.parse(given).base_for(api, model) + FORMATS[api].PATH == posted_to


@pytest.mark.parametrize("deployment", ["prod", "gpt-4o"])
@pytest.mark.parametrize("path", ["deployments/prod/chat/completions", "responses"])
async def test_azure_gets_its_version_and_key_and_a_deployment_costs_what_it_serves(path, deployment):
    async with ModelServer(provider="azure") as server:
        server.usage, url = (
            (10**5, 10**5),
            server.url.replace("/v1", f"/openai/{path}?api-version=2025-04-01"),
        )
        async with Conversation(server, default_api(url), deployment, base_url=url) as talk:
            assert (await talk.say("Hi")).usage.usd == pytest.approx(0.075)


async def test_geminis_thinking_counts_as_output():
    async with ModelServer(provider="gemini") as server, Conversation(server, "chat", "gemini-3-pro") as talk:
        server.usage = (100, 7)
        assert (await talk.say("Hi")).usage.output_tokens == 7 + THINKING_TOKENS


def test_a_host_that_refuses_reasoning_content_is_sent_none():
    groq = Endpoint(
        name="moonshotai/kimi-k2", api="chat", api_key="", base_url="https://api.groq.com/openai/v1"
    )
    setup = Setup(model=groq.name, api="chat", system="", dialect=groq.dialect)
    assert b"reasoning_content" not in encode(setup, [Message(role="assistant", text="Hi")])


async def test_a_quirk_that_did_not_help_is_not_tried_again(server, chat):
    server.fail(400, {"error": {"message": "property 'reasoning_content' is unsupported"}}, times=2)
    for fault in ("quirk", "refused"):
        with pytest.raises(ModelError) as caught:
            await chat.say("Hi")
        assert caught.value.fault == fault


def test_a_setup_from_before_quirks_gives_the_bytes_that_it_gave():
    stored = (
        '{"model":"mistral-kimi","api":"chat","system":"","tools":[],"transcript":"native","templates":{},'
    )
    stored += '"result_chars":16000}'
    setup = Setup.model_validate_json(stored)
    thread = [Message(role=role, text="x") for role in ("assistant", "tool", "user")]
    assert setup.model_dump_json() == stored
    assert encode(setup, thread).endswith(
        b'[{"role":"assistant","content":"x","reasoning_content":" "},'
        b'{"role":"tool","content":"x","tool_call_id":""},{"role":"user","content":"x"}]}'
    )
