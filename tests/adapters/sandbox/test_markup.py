import pytest

from sayso.adapters.sandbox import SlackStandIn
from sayso.adapters.sandbox.markup import Formatter


def link(url, label):
    return f'<a href="{url}" target="_blank" rel="noreferrer">{label}</a>'


@pytest.fixture
def formatter():
    slack = SlackStandIn()
    slack.add_user("U1", "Lead <1>")
    slack.add_group("sayso-team", ["U1"])
    return Formatter(slack)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("*a _b_* ~c~", "<strong>a <em>b</em></strong> <s>c</s>"),
        ("grant_a_coupon 2*3*4", "grant_a_coupon 2*3*4"),
        ("`*a* &lt;b&gt;`", "<code>*a* &lt;b&gt;</code>"),
        ("```\na\nb```", "<pre>a\nb</pre>"),
        ("<@U1>", '<span class="mention">@Lead &lt;1&gt;</span>'),
        ("<!subteam^S00000001>", '<span class="mention">@sayso-team</span>'),
        ("<!date^1782000000^{date_short}|then>", "Jun 2"),
        ("&lt;@U1&gt; &amp;lt;", "&lt;@U1&gt; &amp;lt;"),
        ("see https://example.com/a.", f"see {link('https://example.com/a', 'https://example.com/a')}."),
        ('<https://example.com/"x|here>', link("https://example.com/&#34;x", "here")),
    ],
)
def test_mrkdwn(formatter, text, html):
    assert formatter.mrkdwn(text).startswith(html)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("| a |\n|--:|\n| 1 |", '<td class="right">1</td>'),
        ("```html\n<b>\n```", "&lt;b&gt;\n</code></pre>"),
        ("1. a\n2. **b**", "<li><strong>b</strong></li>"),
        ("ask <@U1>", 'ask <span class="mention">@Lead &lt;1&gt;</span>'),
        ("[here](https://example.com)", link("https://example.com", "here")),
        ("at https://example.com/?a=1&b=2", link(*["https://example.com/?a=1&amp;b=2"] * 2)),
    ],
)
def test_markdown(formatter, text, html):
    assert html in formatter.markdown(text)


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        "![a](https://example.com/pixel.png)",
        "[a](javascript:alert(1))",
        "[a](JaVaScRiPt&colon;alert(1))",
        "[a](data:text/html,x)",
        "[a](/?as=UGUEST)",
        "<javascript:alert(1)|a>",
        "<@U9|&lt;img src=x&gt;>",
        "<!date^1^&lt;img src=x&gt;|a>",
    ],
)
def test_nothing_loads_runs_or_links_anywhere_but_the_web(formatter, text):
    for html in (formatter.mrkdwn(text), formatter.markdown(text)):
        assert "<img" not in html
        assert "<script" not in html
        assert html.count("href=") == html.count('href="https://')


def test_typed_names_become_mentions_and_typed_tokens_do_not(formatter):
    wire = formatter.wire("@Sayso ask @sayso-team, not a@sayso or <!here>")
    assert wire == "<@UBOT> ask <!subteam^S00000001|@sayso-team>, not a@sayso or &lt;!here&gt;"
