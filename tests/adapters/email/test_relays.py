"""Telling a relay's mail from its sender's own, and finding its author."""

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.email.account import Account
from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.parsing.mail import parse
from sayso.adapters.email.relays import detect

AUTHOR = "buyer@example.org"
STAFF = "staff@example.com"
TEAM = "team@example.com"
REPLY_TO = f"Reply-To: {AUTHOR}"
LIST = "List-Id: <team.example.com>"
SETTINGS = {
    "EMAIL_ADDRESS": "bot@example.com",
    "SMTP_URL": "smtp://127.0.0.1",
    "EMAIL_MEMBERS": "@example.com",
    "EMAIL_RELAYS": "intake@example.com",
}


def relay_of(sender, *headers):
    raw = "\r\n".join([f"From: {sender}", "To: bot@example.com", *headers, "", "Hello"]).encode()
    return detect(parse(raw, lists_are_machines=False), Account.of(Settings.read(SETTINGS), listening=False))


@pytest.mark.parametrize(
    ("sender", "headers", "author"),
    [
        (TEAM, [LIST, f"X-Original-From: A Buyer <{AUTHOR}>", f"Reply-To: {TEAM}"], AUTHOR),
        (TEAM, [f"X-Original-Sender: {AUTHOR}"], AUTHOR),
        (TEAM, [LIST, f'Reply-To: {TEAM}, "Buyer, A" <{AUTHOR}>'], AUTHOR),
        (TEAM, [LIST, "X-Mailman-Version: 2.1", f"Reply-To: {TEAM}", f"Cc: {STAFF}, {AUTHOR}"], AUTHOR),
        (f"A Buyer via Team <{TEAM}>", [REPLY_TO], AUTHOR),
        ("wordpress@example.com", [REPLY_TO], AUTHOR),
        ("leads@example.com", [REPLY_TO], AUTHOR),
        ("leads@example.com", ["Reply-To: leads@example.org"], "leads@example.org"),
        ("leads@example.com", [f"Reply-To: {STAFF}", REPLY_TO], STAFF),
        ("leads@example.com", ["Reply-To: not an address"], None),
        ("info@example.com", [f"Reply-To: {STAFF}"], STAFF),
        ("info@example.com", ["Reply-To: info@example.com"], None),
        ("info@example.com", ["Reply-To: bot@example.com"], "bot@example.com"),
        ("intake@example.com", [], None),
        ("no-reply@example.com", [], None),
        (TEAM, ["X-Zendesk-From-Account-Id: 1"], None),
        (TEAM, ["X-Mailer: Freshdesk", REPLY_TO], AUTHOR),
        (STAFF, [LIST, f"Reply-To: {TEAM}"], None),
        (STAFF, ["Sender: assistant@example.com"], None),
        (STAFF, [f"Resent-From: {AUTHOR}"], None),
    ],
)
def test_a_relay_is_known_and_its_author_found(sender, headers, author):
    relay = relay_of(sender, *headers)
    assert (relay.author and relay.author.address) == author


@pytest.mark.parametrize(
    ("sender", "headers"),
    [
        (STAFF, []),
        (f"Staff (Via Roma office) <{STAFF}>", []),
        (STAFF, [f"Reply-To: Staff <{STAFF.upper()}>", f"Sender: {STAFF}", f"X-Original-Sender: {STAFF}"]),
        (STAFF, [f"Reply-To: {TEAM}"]),
        ("support@example.com", []),
        ("customer@example.net", [REPLY_TO]),
    ],
)
def test_a_persons_own_mail_is_not_relayed(sender, headers):
    assert relay_of(sender, *headers) is None


@pytest.mark.parametrize(
    "name",
    [
        "rooms:ann@example.com",
        "<rooms:ann@example.com>",
        '"rooms:ann"@example.com',
        "Ann <matrix:@ann:example.com>",
        f"<unverified:{STAFF}>",
        "<@leads>",
        "U012AB3CD",
    ],
)
def test_another_channels_id_is_neither_a_sender_nor_an_author(name):
    with pytest.raises(Malformed, match="not exactly one address"):
        relay_of(name)
    assert relay_of("forms@example.com", f"Reply-To: {name}", f"X-Original-From: {name}").author is None
