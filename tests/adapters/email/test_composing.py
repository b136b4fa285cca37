import email
import email.policy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.adapters.email.composing import Button, Outgoing, compose
from sayso.adapters.email.parsing.mail import parse
from tests.support.mail_client import press

USUAL = {
    "sender": "bot@example.org",
    "recipient": "dana@example.com",
    "subject": "Hello",
    "text": "Hi",
    "message_id": "<1@example.org>",
    "kind": "answer",
}


def composed(**fields):
    return compose(Outgoing(**USUAL | fields))


def read(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


def html(**fields):
    return read(composed(**fields)).get_body(("html",)).get_content()


@pytest.mark.parametrize(("kind", "value"), [("answer", "auto-replied"), ("notice", "auto-generated")])
def test_another_bot_would_not_answer(kind, value):
    raw = composed(kind=kind)
    assert (read(raw)["Auto-Submitted"], read(raw)["X-Auto-Response-Suppress"]) == (value, "All")
    assert parse(raw).machine.kind == "automatic"


def test_long_ids_stay_whole_and_a_long_chain_keeps_its_root():
    ids = [f"<{number}{'x' * 200}@example.com>" for number in range(40)]
    raw = composed(in_reply_to=ids[-1], references=[*ids[:-1], "<bad\r\nBcc: x@y>"])
    assert f"In-Reply-To: {ids[-1]}\r\n".encode() in raw
    assert parse(raw).references == (ids[0], *ids[-19:])


def test_markdown_is_rendered_but_html_and_images_stay_text():
    page = html(text="**a** <script>b</script> ![c](https://x.example/d.png) [e](javascript:f)")
    assert "<strong>a</strong> &lt;script&gt;b&lt;/script&gt; ![c](https://x.example/d.png) [e](" in page
    assert "**a**<br>&lt;b&gt;" in html(text="**a**\n<b>", markdown=False)


def test_a_button_opens_a_mail_with_only_what_we_put_in_it():
    button = Button("Approve", "bot+token@example.org", "Refund &cc=x@y.example", "Approve")
    mail = parse(press(composed(buttons=[button]), "Approve"))
    assert [recipient.address for recipient in mail.recipients] == ["bot+token@example.org"]
    assert (mail.subject, mail.new_text()) == (button.subject, "Approve")
    assert 'href="mailto:bot%2Btoken@example.org?subject=Refund%20%26cc' in html(buttons=[button])


@pytest.mark.parametrize("field", ["sender", "recipient", "reply_to", "message_id"])
@pytest.mark.parametrize(
    "value", ["a@example.com\r\nBcc: b@example.com", "a@example.com, b@example.com", "a"]
)
def test_a_bad_address_or_id_is_refused(field, value):
    with pytest.raises(ValueError, match="is not"):
        composed(**{field: value})


TRICKS = [
    "\r\nBcc: x@y.example",
    "=?utf-8?q?a=0D=0ABcc:_x@y.example?=",
    "\u2028",
    "\ud800",
    "é" * 300,
    '", <x@y>',
]


@given(st.lists(st.sampled_from(TRICKS) | st.text(), max_size=4).map("".join))
def test_echoed_text_cannot_add_a_header_or_break_a_line_limit(text):
    raw = composed(subject=text, text=text)
    assert read(raw).keys() == read(composed()).keys()
    assert parse(raw).sender == "bot@example.org"
    assert raw.isascii()
    assert max(map(len, raw.split(b"\r\n"))) <= 998


def test_code_arrives_as_written():
    code = "curl -d @here 'x![a](b)' && echo @channel"
    text = f"```\n{code}\n```"
    mail = read(composed(text=text))
    assert code in mail.get_body(("plain",)).get_content()
    assert code.replace("&", "&amp;") in html(text=text)
