# ruff: noqa: RUF001

import pytest

from sayso.adapters.email.composing import Outgoing
from sayso.adapters.slack.markdown import as_rich_text
from sayso.channels.drafts import draft_as_html

NOTICE = "**ご注意：**返金は**「3営業日」**かかります。"


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        (NOTICE, "<strong>ご注意：</strong>返金は<strong>「3営業日」</strong>かかります。"),
        ("**注意：**A1001", "<strong>注意：</strong>A1001"),
        ('**"중요"**입니다', "<strong>&quot;중요&quot;</strong>입니다"),
        (
            "请*（尽快）*用**`ls`**和~~「旧」~~的",
            "请<em>（尽快）</em>用<strong><code>ls</code></strong>和<s>「旧」</s>的",
        ),
        ("**太字と*「斜体」*です。**次", "<strong>太字と<em>「斜体」</em>です。</strong>次"),
        ("単価 * 数量 * 税、列_名_前、`**「a」**`", "単価 * 数量 * 税、列_名_前、<code>**「a」**</code>"),
        ("a**(b)**c", "a**(b)**c"),
    ],
)
def test_emphasis_beside_cjk_text_in_mail_and_drafts(markdown, html):
    mail = Outgoing(sender="", recipient="", subject="", text=markdown, message_id="", kind="answer")
    assert html in mail.html_part
    assert draft_as_html(markdown) == f"<p>{html}</p>\n"


def test_emphasis_beside_cjk_text_on_a_slack_card():
    bold = [piece["text"] for piece in as_rich_text(NOTICE) if piece.get("style", {}).get("bold")]
    assert bold == ["ご注意：", "「3営業日」"]
