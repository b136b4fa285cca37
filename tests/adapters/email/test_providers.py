"""Finding the raw mail in what a provider posts."""

from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.providers import is_mail, unwrap
from tests.support import mail_providers as providers

HEAD = b"From: a@example.net\r\nSubject: 1+1=2 & 100%\r\n\r\n"
MAIL = HEAD + b"Hello\r\n"
BINARY = [providers.sendgrid, providers.mailgun, providers.mailgun_multipart, providers.sns, providers.ses]
TEXT = [providers.postmark, partial(providers.sns, encoding="UTF8")]
quickly = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@quickly
@given(st.binary(), st.text())
def test_the_mail_comes_out_byte_for_byte(data, text):
    for wraps, raw in ((BINARY, HEAD + data + b" \r\n=\n"), (TEXT, HEAD + text.encode())):
        for wrap in wraps:
            body = wrap(raw)[1]
            assert (is_mail(body), unwrap(body)) == (False, raw)


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        (providers.postmark()[1], "Include raw email content"),
        (providers.sendgrid()[1], "POST the raw, full MIME message"),
        (providers.mailgun()[1], "ends in /email/inbound/mime"),
        (providers.multipart(("body-plain", b"From: a@example.net\r\n"))[1], "ends in /email/inbound/mime"),
        (providers.sns()[1], "SNS action with Base64"),
        (providers.ses()[1], "SNS action with Base64"),
        (providers.sns_confirmation("https://sns.example.net/")[1], "Do not confirm it"),
        (providers.multipart(("headers", b"To: b"), ("email", MAIL))[1], "POST the raw"),
        (providers.multipart(("email", MAIL), ("email", MAIL))[1], "one mail at a time"),
        (providers.postmark(b"Hello")[1], "holds something else"),
        (b'{\n"from": "a@example.net",\n"text": "Hello"\n}', "Post one raw MIME message"),
        (b"from=a%40example.net&text=Hello\n", "Post one raw MIME message"),
        (b"", "Post one raw MIME message"),
        pytest.param(b"[" * 100_000, "damaged", id="deep"),
    ],
)
def test_any_other_body_is_refused_with_what_to_change(body, remedy):
    assert not is_mail(body)
    with pytest.raises(Malformed, match=remedy):
        unwrap(body)


@pytest.mark.parametrize("wrap", [providers.postmark, providers.sendgrid, providers.sns])
def test_a_body_that_is_cut_short_never_gives_part_of_a_mail(wrap):
    body = wrap(MAIL)[1]
    for length in range(len(body)):
        assert not is_mail(body[:length])
        with suppress(Malformed):
            assert unwrap(body[:length]) == MAIL


@pytest.mark.parametrize("first", [b"", b"From a@example.net Mon Jan  4 09:00:00 2027\r\n", b"X-A: {\r\n"])
def test_a_raw_mail_is_known_by_its_headers(first):
    assert is_mail(first + MAIL)
