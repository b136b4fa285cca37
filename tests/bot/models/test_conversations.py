"""Whole conversations with each provider, which refuses any request that it would in real life."""

import json

import pytest

from sayso.core.context.messages import Message, ToolCall
from sayso.models.protocol import ModelError
from tests.support.model_client import Conversation
from tests.support.model_server import Call, ModelServer

PROVIDERS = [
    ("responses", "openai", "gpt-6.1-terra"),
    ("chat", "openai", "gpt-4.1"),
    ("chat", "deepseek", "deepseek-reasoner"),
    ("chat", "kimi", "Kimi-K3"),
    ("chat", "gemini", "gemini-3-pro"),
    ("chat", "mistral", "mistral-large-latest"),
    ("chat", "llama", "smol"),
    ("chat", "openrouter", "google/gemini-3-pro"),
    ("messages", "anthropic", "claude-sonnet-5-5"),
]
each_provider = pytest.mark.parametrize(("api", "provider", "model"), PROVIDERS)
DEEP = pytest.param("[" * 9999, id="deep")


def shopkeeper(messages):
    if messages[-1].role == "tool":
        return "Both are late."
    return ["Looking.", Call("lookup_order", order_id="A1"), Call("lookup_order", order_id="A2")]


@each_provider
async def test_two_rounds_of_parallel_calls(api, provider, model):
    async with ModelServer(shopkeeper, provider=provider) as server, Conversation(server, api, model) as talk:
        for _ in range(2):
            reply = await talk.say("Where are my orders?")
            assert reply.text == "Looking."
            assert reply.calls == (
                ("lookup_order", '{"order_id": "A1"}'),
                ("lookup_order", '{"order_id": "A2"}'),
            )
            assert (await talk.answer("late")).text == "Both are late."
    assert server.refusals == []
    assert server.requests[-1] == talk.request.body
    assert (b"reasoning_details" in talk.request.body) is (provider == "openrouter")
    assert b"skip_thought" not in talk.request.body
    assert b'"reasoning_content":" "' not in talk.request.body


@each_provider
async def test_a_thread_goes_to_every_other_provider_and_back_between_a_call_and_its_result(
    api, provider, model
):
    async with ModelServer(shopkeeper, provider=provider) as home, Conversation(home, api, model) as talk:
        # The last has the same model under another account, as a fallback may.
        for other_api, other, other_model in [*PROVIDERS, (api, provider, model)]:
            async with (
                ModelServer(shopkeeper, provider=other) as away,
                Conversation(away, other_api, other_model) as guest,
            ):
                guest.messages = talk.messages = []
                await talk.say("Where are my orders?")
                assert (await guest.answer("")).text == "Both are late."
                await guest.say("And now?")
                talk.messages += [
                    Message(role="tool", text="late", call_id=c.id) for c in talk.messages[-1].calls
                ]
                assert (await talk.say("Hurry.")).text == "Looking."


@each_provider
@pytest.mark.parametrize("arguments", ["", '{"order_id": "A', "[1]", '{"n": NaN}', '{"a": "\\ud83d"}', DEEP])
async def test_nothing_that_a_model_wrote_blocks_its_thread(api, provider, model, arguments):
    seen = []
    async with ModelServer(provider=provider) as server, Conversation(server, api, model) as talk:
        server.brain = lambda messages: seen.extend(messages) or "OK"
        call = ToolCall(id="abc123XYZ", name="multi_tool_use.parallel", arguments=arguments)
        talk.messages = [
            Message(role="user", text="broken \ud83d"),
            Message(role="assistant", text=" ", calls=(call,)),
            Message(role="tool", text="", call_id=call.id),
            Message(role="assistant", text=""),
        ]
        await talk.say("Hello?")
    assert [message.text for message in seen[1:]] == ["broken \ufffd", "", "…", "…", "Hello?"]
    assert [vars(call) for call in seen[2].calls] == [
        {"id": "abc123XYZ", "name": "multi_tool_use_parallel", "arguments": {}}
    ]


@pytest.mark.parametrize("provider", ["deepseek", "gemini"])
async def test_a_provider_behind_an_alias_is_known_by_what_it_sent(provider):
    async with (
        ModelServer(shopkeeper, provider=provider) as server,
        Conversation(server, "chat", "x") as talk,
    ):
        await talk.say("Where are my orders?")
        await talk.answer("late")
        call = ToolCall(id="byhand123", name="lookup_order", arguments="{}")
        talk.messages.append(Message(role="assistant", text="", calls=(call,)))
        assert (await talk.answer("late")).text == "Both are late."


async def test_reasoning_and_phase_go_back_with_our_call_ids():
    async with ModelServer(shopkeeper) as server, Conversation(server, "responses") as talk:
        await talk.say("Where are my orders?")
        await talk.answer("late")
    _, reasoning, message, *rest = json.loads(server.requests[-1])["input"]
    assert reasoning["type"] == "reasoning"
    assert message["phase"] == "commentary"
    assert [item["call_id"] for item in rest] == [call.id for call in talk.messages[1].calls] * 2
    assert "Looking" not in talk.messages[1].replay.model_dump_json()


@pytest.mark.parametrize(("api", "provider", "model"), [PROVIDERS[0], PROVIDERS[4], *PROVIDERS[-2:]])
async def test_dropping_stale_reasoning_cures_the_thread(api, provider, model):
    async with ModelServer(shopkeeper, provider=provider) as server, Conversation(server, api, model) as talk:
        await talk.say("Where are my orders?")
        server.forget_reasoning()
        with pytest.raises(ModelError) as caught:
            await talk.answer("late")
        assert caught.value.fault == "stale_replay"

        talk.messages = [Message(**vars(message) | {"replay": None}) for message in talk.messages]
        assert (await talk.send()).text == "Both are late."
