import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.adapters.slack.markdown import as_rich_text, defuse, split
from sayso.adapters.slack.parsing import addresses_someone, plain
from sayso.core.text import is_stop


@pytest.mark.parametrize(
    "text",
    [
        "<@U2> can you look?",
        "what do you think <@U2>?",
        "Thanks <@U2>",
        "Hmm. <@U2> knows more",
        "cc <@U2>",
        "looks odd <@U2> can you check",
        "<!here> anyone?",
        "<!subteam^S1|@ops> please look",
    ],
)
def test_talk_to_others(text):
    assert addresses_someone(text)


@pytest.mark.parametrize("text", ["send it to <@U2>", "give <@U2> a coupon", "is `<@U2>` an id?", "and now?"])
def test_talk_about_others(text):
    assert not addresses_someone(text)


def test_the_wire_form_is_read_as_a_person_wrote_it():
    wire = "<@UBOT> mail <mailto:a@b.co|a@b.co> in <#C1|ops> on <http://b.co|b.co> &amp;lt; <@U2|old>"
    assert plain(wire, ["UBOT"]) == "mail a@b.co in #ops on b.co &lt; <@U2>"


@pytest.mark.parametrize(("text", "stops"), [("STOP!", True), ("please stop", True), ("stop the job", False)])
def test_stop(text, stops):
    assert is_stop(text) == stops


def test_harmless_markup_is_left_alone():
    text = "<!DOCTYPE html> <!-- c --> if a < b && c: vec![1] ops@here.example <@U1> [link](https://a.b)"
    assert defuse(text) == text


def test_an_image_is_not_one():
    assert "![" not in defuse("![x](https://example.com/?secret)")


def test_a_cut_falls_between_paragraphs():
    paragraph = "word " * 30 + "\nmore\n\n"
    assert all(part.endswith("more\n\n") for part in split(paragraph * 20, 1000))


def test_a_code_block_is_closed_and_opened_again():
    parts = split("```python\n" + "x = 1\n\n" * 500 + "```\n", 1000)
    assert all(re.fullmatch(r"```python\n(x = 1\n|\n)+```\n?", part) for part in parts)
    assert "".join(parts).count("x = 1") == 500


def test_a_table_keeps_its_header():
    parts = split("| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 500, 1000)
    assert all(part.startswith("| a | b |\n|---|---|\n| 1") for part in parts)
    assert "".join(parts).count("| 1 | 2 |") == 500


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["\n", "\n\n", " ", "\n```\n", "\n|-|\n|---|\n", "é" * 150, "w", "😀"]), max_size=200
    )
)
def test_splitting_loses_nothing_and_every_part_fits(pieces):
    text = "".join(pieces)
    parts = split(text, 400)
    assert re.sub(r"[\s`|-]", "", "".join(parts)) == re.sub(r"[\s`|-]", "", text)
    assert all(len(part.encode()) <= 425 for part in parts)


def test_markdown_on_a_card_is_styled_and_hides_nothing():
    elements = as_rich_text(
        "# Hi\n\nYour **order** `A1`:\n\n- [late](https://a.b)\n- <!here>\n\n1. ok\n\n[x]: secret"
    )
    shown = "Hi\n\nYour order A1:\n• late (https://a.b)\n• <!here>\n1. ok\n\n[x]: secret"
    assert "".join(element["text"] for element in elements) == shown
    assert [(e["text"], *e["style"]) for e in elements if "style" in e] == [
        ("Hi", "bold"),
        ("order", "bold"),
        ("A1", "code"),
    ]
    assert {element["type"] for element in elements} == {"text"}
