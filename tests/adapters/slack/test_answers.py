"""An answer's code arrives as it was written, and nothing in an answer pings a crowd."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.adapters.sandbox.slack.blocks import accept_blocks, nodes, pings, shown
from sayso.adapters.slack.answers import lay_out
from tests.support.workspace import Conversation

CODE = ['@Channel("orders") Emitter<Order> a;', "vec![1, 2][0]; ![a](b)", "echo '<!here> <@U1>' &amp;"]


@pytest.mark.parametrize("code", CODE)
@pytest.mark.parametrize(
    "form",
    [
        "```sh\n{}\n```",
        "~~~\n{}",
        "Run:\r\n\r\n    {}",
        "Run **`{}`** now",
        "1. Run:\n   ```\n   {}\n   ```\n2. Done",
        "> `{}`",
        "| a |\n|---|\n| `{}` |",
    ],
)
def test_code_is_exact_wherever_it_stands(form, code):
    blocks, text = lay_out("Hi @here\n\n" + form.format(code))
    assert code in [node.get("text") for node in nodes(accept_blocks(blocks))]
    assert (list(pings(blocks)), blocks[0]["type"], text.count("\u2060")) == ([], "markdown", 1)


def test_prose_beside_such_code_keeps_its_links_and_mentions():
    (block,), _ = lay_out("<@U1>, see [docs](https://a.example) or https://b.example. `@here` <!channel>")
    assert [node["url"] for node in nodes(block) if "url" in node] == [
        "https://a.example",
        "https://b.example",
    ]
    assert list(pings(block)) == ["<@U1>"]


def test_many_pieces_of_code_fit_in_one_message():
    blocks, _ = lay_out("Next:\n\n```\n@here\n```\n\n" * 100)
    assert shown(accept_blocks(blocks)).count("Next:\n@here") == 100


def test_markdown_too_deep_to_read_is_shown_as_it_is():
    deep = "**" * 1900 + "`@here`" + "**" * 1900
    assert shown(lay_out(deep).blocks) == deep


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from([*"`\n *|>", "```", "\n\n", "- ", "@here", "<!channel>", "![", "](x)"]), min_size=1
    )
)
def test_any_answer_is_valid_and_pings_no_crowd(pieces):
    assert list(pings(accept_blocks(lay_out("".join(pieces)).blocks))) == []


async def test_code_reaches_the_thread_as_written(start, slack):
    await start()
    talk = await Conversation.start(slack, "`@channel vec![1][0]`")
    post = await talk.shows("@channel vec![1][0]")
    assert ("\u2060" in post.text, post.pings) == (False, [])
