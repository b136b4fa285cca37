"""The examples are those that Standard Webhooks' libraries and GitHub's documentation give."""

from datetime import UTC, datetime, timedelta

import pytest

from sayso.adapters.http.signatures import BadSignature, sign, verify

SECRET, BODY = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
THEN = datetime.fromtimestamp(1614265330, UTC)
STANDARD = {
    "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
    "webhook-timestamp": "1614265330",
    "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
}
GITHUB = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}


def test_it_signs_as_the_standard_does():
    assert sign(SECRET, BODY, id=STANDARD["webhook-id"], at=THEN) == STANDARD


def test_a_retry_is_the_same_delivery_and_one_good_signature_is_enough():
    later = THEN + timedelta(hours=1)
    retry = sign(SECRET, BODY, id=STANDARD["webhook-id"], at=later)
    retry["webhook-signature"] = "v1,b2xk " + retry["webhook-signature"]
    other = sign(SECRET, BODY, id="another", at=later)
    first = verify(SECRET, BODY, STANDARD, now=THEN)
    assert verify(SECRET, BODY, retry, now=later) == first != verify(SECRET, BODY, other, now=later)


@pytest.mark.parametrize(
    ("changed", "seconds", "problem"),
    [
        ({"webhook-id": "other"}, 0, "does not match"),
        ({"webhook-timestamp": "1614265331"}, 0, "does not match"),
        ({"webhook-signature": "v1,é\udcff"}, 0, "does not match"),
        ({"webhook-signature": ""}, 0, "not signed"),
        ({}, 301, "clock"),
        ({}, -301, "clock"),
    ],
)
def test_what_was_changed_or_is_stale_is_refused(changed, seconds, problem):
    with pytest.raises(BadSignature, match=problem):
        verify(SECRET, BODY, STANDARD | changed, now=THEN + timedelta(seconds=seconds))


def test_githubs_unsigned_delivery_id_does_not_make_a_new_delivery():
    secret = "It's a Secret to Everybody"
    ids = {verify(secret, b"Hello, World!", GITHUB | {"X-GitHub-Delivery": id}, now=THEN) for id in "12"}
    assert len(ids) == 1
    with pytest.raises(BadSignature, match="does not match"):
        verify(secret, b"Hello, World?", GITHUB, now=THEN)
