"""Odd replies, read through the real SDK."""

import json

import pytest

from sayso.core.context.messages import Message, Usage
from sayso.models.protocol import ModelError
from tests.support.model_client import Conversation
from tests.support.model_server import Call, chunk, output_call, output_message, response_events

A1, A2 = '{"id": 1}', '{"id": 2}'
BOTH = (("f", A1), ("f", A2))
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "blob"}


def part(name=None, arguments=None, **keys):
    return {**keys, "function": {"name": name, "arguments": arguments}}


CALL_STREAMS = {
    "interleaved": (
        [part("f", index=0), part("f", index=1), part(None, A2, index=1), part(None, A1, index=0)],
        BOTH,
    ),
    "no index": (
        [part("f", id="a"), part("f", id="b"), part(None, A1, id="a"), part(None, A2, id="b")],
        BOTH,
    ),
    "no index or id": ([part("f", A1), part("f", A2[:3]), part(None, A2[3:])], BOTH),
    "one index": ([part("f", A1, index=0, id="a"), part("f", A2, index=0, id="b")], BOTH),
    "one id": ([part("f", A1, index=0, id="a"), part("f", A2, index=1, id="a")], BOTH),
    "one index and id": ([part("f", A1, index=0, id="a"), part("f"), part(None, A2, index=0, id="a")], BOTH),
    "name on each piece": ([part("f", A1[:3], id="a"), part("f", A1[3:], id="a"), part("f", "")], BOTH[:1]),
    "new id on each piece": ([part("f", index=0, id="a"), part(None, A1, index=0, id="b")], BOTH[:1]),
    "sent twice": ([part("f", A1, index=0, id="a")] * 2, BOTH[:1]),
    "made twice": ([part("f", A1, index=0), part("f", A1, index=1)], BOTH[:1] * 2),
    "opened with braces": ([part("f", "{}", index=0), part(None, A1, index=0)], BOTH[:1]),
    "nested object": ([part("f", '{"a": '), part(None, A1), part(None, "}")], (("f", f'{{"a": {A1}}}'),)),
    "object arguments": ([part("f", {"id": 1})], BOTH[:1]),
    "no arguments": ([part("f", ""), part("g")], (("f", "{}"), ("g", "{}"))),
    "junk": ([None, {}, {"function": 3}], ()),
}


@pytest.mark.parametrize(("parts", "calls"), CALL_STREAMS.values(), ids=CALL_STREAMS)
async def test_chat_calls_are_assembled(server, chat, parts, calls):
    server.stream([*(chunk({"tool_calls": [piece]}) for piece in parts), chunk({}, "stop"), "[DONE]"])
    assert (await chat.say("Hi")).calls == calls


@pytest.mark.parametrize(
    ("deltas", "text"),
    [
        ([{"refusal": "I cannot "}, {"refusal": "help."}], "I cannot help."),
        ([{"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]}], "Hi"),
        ([{"content": "\ud83d"}, {"content": "\ude00 \ud83d"}], "😀 \ufffd"),
        ([{"content": None, "tool_calls": None}, None], ""),
    ],
)
async def test_chat_text(server, chat, deltas, text):
    server.stream([{"choices": []}, *map(chunk, deltas), chunk({}, "stop")])
    reply = await chat.say("Hi")
    assert (reply.text, reply.replay) == (text, None)


async def test_a_refusal_on_responses_is_text(server, responses):
    server.stream(response_events([{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]))
    assert (await responses.say("Hi")).text == "No."


async def test_nothing_returned_holds_a_lone_surrogate(server, chat):
    delta = {"reasoning_content": "\ud83d", "tool_calls": [part("f\ud83d", '{"a": "\ud83d"}')]}
    server.stream([chunk(delta, "tool_calls")])
    reply = await chat.say("Hi")
    assert reply.calls == (("f\ufffd", '{"a": "\ufffd"}'),)
    assert reply.replay.data["reasoning_content"] == "\ufffd"


@pytest.mark.parametrize("arguments", ['{"id": ', ""])
async def test_cut_off_arguments_are_not_made_to_look_whole(server, talk, arguments):
    if talk.setup.api == "chat":
        server.stream([chunk({"tool_calls": [part("f", arguments)]}, "length")])
    else:
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        server.stream(response_events([output_call("f", arguments)], **cut))
    reply = await talk.say("Hi")
    assert (reply.calls, reply.cut_off) == ((("f", arguments),), True)


async def test_a_reply_that_was_not_streamed(server, talk):
    message = {"content": "Hi", "tool_calls": [part("f", {"id": 1}), part("f", A2)]}
    output = [output_message("Hi"), output_call("f", {"id": 1}), output_call("f", A2)]
    server.fail(200, {"choices": [{"message": message}]} if talk.setup.api == "chat" else {"output": output})
    reply = await talk.say("Hi")
    assert (reply.text, reply.calls) == ("Hi", BOTH)


async def test_a_stream_labelled_as_plain_text(server, chat):
    server.fail(200, f"data: {json.dumps(chunk({'content': 'Hi'}, 'stop'))}\n\n")
    assert (await chat.say("Hi")).text == "Hi"


@pytest.mark.parametrize(
    ("tail", "hang_up"), [([], False), ([], True), (['{"cho'], False), (["[DONE]"], False)]
)
async def test_a_stream_that_ends_early_is_an_outage(server, talk, tail, hang_up):
    events = (
        [chunk({"content": "Hi"})]
        if talk.setup.api == "chat"
        else response_events([output_message("Hi")])[:-1]
    )
    server.stream(events + tail, hang_up=hang_up)
    with pytest.raises(ModelError, match="ended early") as caught:
        await talk.say("Hi")
    assert caught.value.fault == "outage"


async def test_a_break_that_cost_only_the_usage_keeps_the_reply(server, chat):
    server.stream([chunk({"content": "x" * 40}, "stop")], hang_up=True)
    usage = (await chat.say("Hi")).usage
    assert usage.input_tokens == pytest.approx(len(chat.request.body) / 4, abs=1)
    assert usage.output_tokens == 10
    assert usage.usd > 0


async def test_the_usage_chunk_ends_a_stream_that_has_no_finish_reason(server, chat):
    server.stream([chunk({"content": "Hi"}), {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}])
    assert (await chat.say("Hi")).usage.tokens == 9


async def test_cached_and_cache_write_tokens_have_their_own_prices(server, talk):
    async def usd(**details):
        if talk.setup.api == "chat":
            usage = {"prompt_tokens": 10_000, "completion_tokens": 100, "prompt_tokens_details": details}
            server.stream([chunk({"content": "Hi"}, "stop"), {"choices": [], "usage": usage}])
        else:
            usage = {"input_tokens": 10_000, "output_tokens": 100, "input_tokens_details": details}
            server.stream(response_events([output_message("Hi")], usage=usage))
        return (await talk.say("Hi")).usage.usd

    assert await usd() == pytest.approx(0.0105)
    assert await usd(cache_write_tokens=10_000) == pytest.approx(0.013)
    assert await usd(cached_tokens=10_000) < 0.002
    assert await usd(cached_tokens=99_999, cache_write_tokens=5) == await usd(cached_tokens=10_000)


async def test_an_unknown_model_has_no_price(server):
    server.usage = (30, 4)
    async with Conversation(server, "chat", "home-grown") as talk:
        assert (await talk.say("Hi")).usage == Usage(input_tokens=30, output_tokens=4, usd=None)


@pytest.mark.parametrize(
    "items", [[REASONING], [REASONING | {"encrypted_content": ""}, output_message("Hi")]]
)
async def test_reasoning_that_could_not_go_back_is_not_kept(server, responses, items):
    server.stream(response_events(items))
    assert (await responses.say("Hi")).replay is None


async def test_items_come_from_the_last_event_where_no_other_had_them(server, responses):
    events = response_events([REASONING, output_message("Hi")])
    server.stream(events[:3] + events[-1:])
    reply = await responses.say("Hi")
    assert reply.text == "Hi"
    assert reply.replay.data["items"][0]["encrypted_content"] == "blob"


async def test_each_message_of_a_turn_keeps_its_phase(server, responses):
    said = [("One\n\nmoment.", "commentary"), ("Done.", "final_answer")]
    server.stream(response_events([output_message(text, phase=phase) for text, phase in said]))
    assert (await responses.say("Hi")).text == "One\n\nmoment.\n\nDone."
    await responses.say("Thanks")
    assert [
        (item["content"], item["phase"]) for item in json.loads(server.requests[-1])["input"][1:3]
    ] == said


async def test_a_turn_that_lost_its_calls_goes_back_without_its_reasoning(server, responses):
    server.brain = lambda messages: Call("lookup_order")
    reply = await responses.say("Hi")
    responses.messages[-1] = Message(role="assistant", text="", replay=reply.replay)
    await responses.say("Well?")
    assert b"encrypted_content" not in server.requests[-1]
