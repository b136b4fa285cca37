import pytest

from sayso.adapters.email.authentication import Authenticator
from sayso.adapters.email.errors import Postponed
from sayso.adapters.email.offload import LARGE_MAIL_BYTES
from tests.support.mail_client import write
from tests.support.mail_dkim import Dns, sign

MAIL = write("Approve")
PASS = "dmarc=pass header.from=example.com"


async def check(raw, setting="dkim", dns=None):
    return await Authenticator(setting, resolver=dns or Dns()).check(raw)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sign(MAIL),
        lambda: sign(MAIL).replace(b"\r\n", b"\n"),
        lambda: sign(MAIL, "mail.example.com"),
        lambda: sign(write(sender="dana@eu.example.com")),
        lambda: sign(sign(MAIL), "provider.example"),
        lambda: sign(sign(MAIL), selector="gone"),
        lambda: b"DKIM-Signature: nonsense\r\n" + sign(MAIL),
        lambda: sign(write("word\n" * (LARGE_MAIL_BYTES // 5))),
    ],
    ids=["plain", "newlines", "child", "parent", "second", "old key", "after junk", "large"],
)
async def test_an_aligned_signature_authenticates(make):
    assert (await check(make())).authentic


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: MAIL, "no DKIM signature"),
        (lambda: sign(MAIL, "other.example"), "no DKIM signature"),
        (lambda: sign(MAIL, "ample.com"), "no DKIM signature"),
        (lambda: sign(MAIL, "com"), "no DKIM signature"),
        (lambda: sign(MAIL, length=True), "l="),
        (lambda: sign(MAIL, signature_algorithm=b"rsa-sha1"), "weak"),
        (lambda: sign(MAIL).replace(b"h=from :", b"h="), "does not cover From"),
        (lambda: sign(MAIL, selector="gone"), "not in DNS"),
        (lambda: sign(MAIL).replace(b"Approve", b"Reject"), "does not verify"),
        (lambda: b"To: bot+token@example.org\r\n" + sign(MAIL), "more than one to"),
        (lambda: b"X-Note: a\rCc: bot+token@example.org\r\n" + sign(MAIL), "does not verify"),
    ],
)
async def test_anything_less_does_not(make, reason):
    verdict = await check(make())
    assert not verdict.authentic
    assert not verdict.covers("from")
    assert reason in verdict.reason


async def test_added_headers_are_not_covered():
    signed = sign(b"Delivered-To: a@example.org\r\n" + MAIL, headers=["from", "to", "delivered-to"])
    verdict = await check(b"In-Reply-To: <1@example.org>\r\nDelivered-To: b@example.org\r\n" + signed)
    assert verdict.signed == {"from", "to"}
    assert verdict.covers("To")
    assert not verdict.covers("In-Reply-To")


async def test_a_dns_outage_postpones_unless_another_signature_holds():
    dns = Dns()
    dns.down.add("slow._domainkey.example.com")
    with pytest.raises(Postponed):
        await check(sign(MAIL, selector="slow"), dns=dns)
    assert (await check(sign(sign(MAIL), selector="slow"), dns=dns)).authentic


@pytest.mark.parametrize(
    ("receiver", "results", "authentic"),
    [
        ("mx.example.org", [f"MX.example.org 1; spf=none; {PASS};"], True),
        ("mx.example.org", ["mx.example.org; dkim=pass (2048-bit) header.i=@example.com"], True),
        ("mx.example.org", [f"mx.example.org; spf=pass client-ip=192.0.2.1; helo=a.example; {PASS}"], True),
        ("mx.example.org", [], False),
        ("mx.example.org", [f"other.example; {PASS}"], False),
        ("mx.example.org", [f"spf=pass; {PASS}"], False),
        ("mx.example.org", ["mx.example.org; dmarc=none", f"mx.example.org; {PASS}"], False),
        ("mx.example.org", [f"mx.example.org; spf=none (a (b); {PASS} )"], False),
        ("mx.example.org", [f'mx.example.org; spf=pass smtp.mailfrom="; {PASS} "@other.example'], False),
        ("mx.example.org", [f"mx.example.org; {PASS}.other.example"], False),
        ("mx.example.org", ["mx.example.org; dkim=pass header.d=other.example"], False),
        (
            "microsoft365",
            ["spf=pass (sender IP is 192.0.2.1);dmarc=pass action=none header.from=example.com;"],
            True,
        ),
        ("microsoft365", ["spf=pass;dmarc=bestguesspass action=none header.from=example.com"], False),
        ("microsoft365", [f"other.example; {PASS}"], False),
    ],
)
async def test_only_the_receivers_own_results_count(receiver, results, authentic):
    raw = "".join(f"Authentication-Results: {result}\r\n" for result in results).encode() + MAIL
    verdict = await check(raw, f"header:{receiver}")
    assert verdict.authentic == verdict.covers("to") == authentic


async def test_exchanges_mark_on_colleagues_counts_only_in_exchange():
    raw = b"X-MS-Exchange-Organization-AuthAs: Internal\r\n" + MAIL
    assert (await check(raw, "header:microsoft365")).authentic
    assert not (await check(raw, "header:mx.example.org")).authentic


async def test_off_authenticates_nobody():
    assert not (await check(sign(MAIL), "off")).authentic


def test_a_wrong_setting_names_the_right_ones():
    with pytest.raises(ValueError, match="dkim, header:AUTHSERV_ID or off"):
        Authenticator("header:")
