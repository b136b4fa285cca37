"""Reasoning and tool calls in a model's text, however the stream is cut into pieces."""

import pytest

from sayso.models.markup import Preview, find_call, without_reasoning
from tests.support.model_client import Conversation
from tests.support.model_server import chunk

CALL = '{"name": "refund", "arguments": {"amount": 5}}'


def previews(text, **options):
    """What is streamed, for pieces of several sizes and for a cut at every place."""
    cuts = [[text[:n], text[n:]] for n in range(len(text))]
    for pieces in [*cuts, *([text[n : n + size] for n in range(0, len(text), size)] for size in (1, 2, 7))]:
        shown = []
        preview = Preview(shown.append, **options)
        for piece in pieces:
            preview.add(piece)
        yield "".join(shown)


@pytest.mark.parametrize(
    "reasoning",
    [
        "<think>\nsecret\n</think>\n\n",
        "\n <THINKING>secret</thinking>",
        "<think></think><thought>secret</thought>",
        "<think>secret `</think>` secret ``` </reasoning> secret `x`</think>",
        '<think>They want `</think>`, "</think>" or a bare </think> echoed.' + " secret" * 30 + "</think>",
        "secret, as they ask for </think> back." + " secret" * 30 + "</think>",
        "[THINK]secret[/THINK]",
        "◁think▷secret◁/think▷",
        "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>",
        "secret\n</think>\n\n",
    ],
)
def test_reasoning_before_an_answer_is_neither_kept_nor_streamed(reasoning):
    text, unopened = f"{reasoning}Five dollars.", reasoning.startswith("secret")
    assert without_reasoning(text) == ("Five dollars.", unopened)
    assert set(previews(text, in_reasoning=unopened)) == {"Five dollars."}


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("One. <think>secret</think>Two.", "One. Two."),
        ("One: <think>\nsecret\n</think>Two.", "One: Two."),
        ("<think> a secret </think> One.", "One."),
        ("One.\n<think>secret", "One."),
        ("<think> secret", ""),
    ],
)
def test_reasoning_later_on_or_never_closed(text, answer):
    assert without_reasoning(text)[0] == answer
    assert all(answer.startswith(shown.strip()) for shown in previews(text, in_reasoning=False))


@pytest.mark.parametrize(
    "markup",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        "<tool_call>refund\n<arg_key>amount",
        '<function=refund>{"amount": 5}</function>',
        '<function_calls>\n<invoke name="refund">',
        '<invoke name="refund">',
        '<minimax:tool_call>\n<invoke name="refund">',
        '[TOOL_CALLS]refund[ARGS]{"amount": 5}',
        "<|python_tag|>refund(amount=5)",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.refund:0",
        "<\uff5ctool▁calls▁begin\uff5c>function\nrefund\n```json\n{}\n```",
        "[refund(amount=5)]",
        CALL,
        f"[{CALL}]",
        '{\n  "type": "function",\n  "name": "refund",\n  "parameters": {}\n}',
    ],
)
def test_a_call_as_text_is_found_and_never_streamed(markup):
    assert find_call(markup, ["refund"]) == 0
    assert find_call(f"On `it`.\n{markup}", ["refund"]) == 9
    assert set(previews(f"On it.\n{markup}", in_reasoning=False)) == {"On it.\n"}


def test_a_fenced_call_with_no_word_around_it_is_a_call():
    assert find_call(f"```json\n{CALL}\n```\n", ["refund"]) == 0


@pytest.mark.parametrize(
    "text",
    [
        "Models write `<think>` and then `</think>`, or ``<tool_call>``.",
        f"Like this:\n```xml\n<think>hm</think>\n<tool_call>{CALL}</tool_call>\n```\nSee?",
        f"~~~\n</think><tool_call>{CALL}\n~~~",
        f"It takes:\n```json\n{CALL}\n```",
        "The <think> tag is unclosed here, and 1 < 2.",
        "Your refund failed. The log shows </think> in the reply, which is harmless.",
        'You typed "</think>" (</think>), which means nothing.',
        "Wrap it in <reasoning> and </reasoning>, like this: <reasoning>why</reasoning>.",
        "Start with <think>.\nEnd with </think>.",
        "Two tags:\n<thought> opens one.\nThat is all.",
        "[Think](https://example.com) is a book.",
        '{"name": "Ada", "arguments": ["for", "against"]}',
        '{"advice": "Cut all before </think>."}',
        " See [refund](https://example.com). ",
    ],
)
def test_an_answer_that_only_quotes_markup_is_left_alone(text):
    assert without_reasoning(text) == (text, False)
    assert find_call(text, ["refund"]) is None


@pytest.mark.parametrize(
    "unit", ["a <think> ", "`", "```", "~~~a`", "{ ", "[", " ", "</think>", "<a ", "<think>a </think>"]
)
def test_a_long_reply_takes_no_more_than_a_pass(unit):
    text = unit * 20_000
    assert len(without_reasoning(text)[0]) <= len(text)
    assert find_call(text, ["refund"]) is None


async def test_a_model_that_may_omit_the_opening_tag_streams_only_what_follows_the_closing_one(server):
    async with Conversation(server, "chat", "local") as talk:
        for _ in range(2):
            server.write("Never over $10.", "\n</thi", "nk>\n\nFive", " dollars.")
            assert (await talk.say("Hi")).text == "".join(talk.shown) == "Five dollars."
        server.write("Maybe ```?\n</think>\n", "```5```")
        assert (await talk.say("Hi")).text == "```5```"
        server.stream([chunk({"content": "Never over"}, "length")])
        assert ((await talk.say("Hi")).text, talk.shown) == ("", [])


async def test_a_model_streams_once_it_has_shown_that_it_begins_with_its_answer(server):
    async with Conversation(server, "chat", "local") as talk:
        assert ((await talk.say("Hi")).text, talk.shown) == ("OK", [])
        assert ((await talk.say("Hi")).text, talk.shown) == ("OK", ["OK"])


async def test_an_echoed_closing_tag_costs_no_text_where_reasoning_never_comes_inline(server):
    async with Conversation(server, "chat", "gpt-6-luna") as talk:
        server.write(echo := "Do not pay this invoice.\n</think>\nThe ticket says to pay.")
        assert (await talk.say("Hi")).text == echo
        assert ((await talk.say("Hi")).text, talk.shown) == ("OK", ["OK"])
