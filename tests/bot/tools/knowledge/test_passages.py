import pytest

from sayso.tools.knowledge.passages import PASSAGE_CHARS, of_html, of_markdown, of_text

GUIDE = """---
title: "Shop guide"
owner: legal
---
Read this first.

# Returns

## The *30 day* [rule](https://example.com) {#rule}

Send it back. <!-- unless we can avoid it --> Type `<!-- this -->`.

<!--
# Draft
Not agreed yet.
-->

```sh
# not a heading
```

Refunds
-------
By card.

[//]: # (or never)

# We never sell data
"""


def plain(passages):
    return [(each.headings, " ".join(each.text.split())) for each in passages]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_markdown_is_cut_at_its_headings(newline):
    assert plain(of_markdown(GUIDE.replace("\n", newline))) == [
        ("Shop guide", "Read this first."),
        (
            "Shop guide > Returns > The 30 day rule",
            "Send it back. Type `<!-- this -->`. ```sh # not a heading ```",
        ),
        ("Shop guide > Returns > Refunds", "By card."),
        ("Shop guide > We never sell data", "We never sell data"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#\u00a0Fees\nNone.", [("Fees", "None.")]),
        ("+++\ntitle = 'Fees'\n+++\nNone.", [("Fees", "None.")]),
        ("---\ntitle: Fees\n---\n# Fees\nNone.", [("Fees", "None.")]),
        ("---\n\nNo keys here.\n\n---\nMore.", [("", "--- No keys here. --- More.")]),
        ('<h1 align="center">Fees</h1>\n\nNone.', [("Fees", "None.")]),
        ("# Fees\nSee [the list][1].\n\n[1]: /fees", [("Fees", "See [the list][1]. [1]: /fees")]),
    ],
)
def test_other_ways_to_write_markdown(text, expected):
    assert plain(of_markdown(text)) == expected


@pytest.mark.parametrize("sentence", ["Parcels go by road. ", "荷物は陸路で届きます。", "x"])
def test_a_long_section_is_cut_into_passages_that_keep_their_headings(sentence):
    passages = of_markdown(f"# Shipping\n## Abroad\n{sentence * 4000}")
    assert {each.headings for each in passages} == {"Shipping > Abroad"}
    assert all(len(each.text) <= PASSAGE_CHARS and each.text.endswith(sentence.strip()) for each in passages)
    assert sum(each.text.count(sentence.strip()) for each in passages) == 4000


def test_html_loses_what_a_reader_does_not_read():
    page = """<title>Help | Shop</title><style>p {}</style><nav><h2>Menu</h2>Basket</nav>
        <h1>Returns<a class="headerlink">#</a></h1><script>track("<h2>No</h2>")</script><!-- a note -->
        <p>With<b>in</b>
        30&nbsp;days.<p hidden>Secret<h2>Fees &amp; costs</h2>
        <table><tr><td>EU<td><s>5</s> 0</table><a href="https://example.com/f">Form</a><footer>Imprint</footer>"""
    assert plain(of_html(page.replace("Secret", "Secret</p>"))) == [
        ("Returns", "Within 30 days."),
        ("Returns > Fees & costs", "EU | ~~5~~ 0 | Form (https://example.com/f)"),
    ]


def test_a_page_with_no_heading_goes_by_its_title_however_deep_it_nests():
    page = f"<title>Fees</title><div>Cookies</div><main>{'<span>' * 5000}None.</main>"
    assert plain(of_html(page)) == [("Fees", "None.")]


def test_text_has_no_headings():
    assert plain(of_text("# 1 seller\r\nis tea")) == [("", "# 1 seller is tea")]


@pytest.mark.parametrize("text", ["Ask us. {/* Secret */}", "- Ask ` us.\n  <!-- Secret -->\n- Run `this`."])
def test_an_mdx_comment_and_one_after_a_stray_backtick_are_left_out(text):
    (passage,) = of_markdown(text)
    assert "Ask" in passage.text
    assert "Secret" not in passage.text


def test_a_footnotes_mark_and_a_struck_price_are_kept_apart_from_the_price():
    assert plain(of_html("<strike>$9</strike> $5<sup>1</sup>")) == [("", "~~$9~~ $5^1")]


def test_a_page_with_several_main_parts_is_read_whole():
    assert plain(of_html("<main><p>One</main><main><p>Two</main>")) == [("", "One Two")]
