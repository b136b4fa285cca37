from pathlib import Path

import pytest

from sayso import Agent, Bot
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.checks import CHECKS, examine
from sayso.adapters.cli.doctor.lookup import look_up
from tests.support.mail_dovecot import PASSWORD, dovecot
from tests.support.mail_sink import smtp_sink
from tests.support.mail_tokens import token_server

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")

APP = """
from sayso import Agent, Approval, tool

@tool(approval=Approval(by=["manager@example.com"]))
def refund(): ...

@tool
def wipe(): ...

agent = Agent("shop", tools=[refund, wipe])
"""


@pytest.fixture(scope="module")
def mailbox():
    with dovecot(tls=False) as server:
        yield server.mailbox()


@pytest.fixture
async def sink():
    async with smtp_sink(password=PASSWORD) as sink:
        yield sink


@pytest.fixture
def found(own_folder, mailbox, sink):
    """The findings for a bot that has only email, as "check status: text"."""
    Path("shop.py").write_text(APP)
    working = {
        "EMAIL_ADDRESS": mailbox.address,
        "SMTP_URL": sink.url,
        "IMAP_URL": mailbox.url("imap"),
        "EMAIL_ALLOW": "*",
        "SAYSO_APPROVERS": "manager@example.com",
    }

    async def run(**changes):
        checks = [check for check in CHECKS if check.__name__ not in ("tools", "model", "store")]
        report = await examine("shop.py", Settings.read(working | changes), checks=checks)
        return "\n".join(f"{name} {each.status}: {each.text}" for name in report for each in report[name])

    return run


async def test_a_bot_with_only_email_passes_and_sends_nothing(found, sink):
    report = await found()
    assert [line.partition(":")[0] for line in report.splitlines()] == [
        *("app ok", "email ok", "email skipped", "email_sending ok", "email_reading ok", "approvers ok"),
        "outsiders warning",
    ]
    assert "Write to bot1+test@example.org" in report
    assert sink.mails == []


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"SMTP_URL": ""}, "email failed: SMTP_URL is not set"),
        ({"IMAP_URL": ""}, "email failed: Set IMAP_URL"),
        ({"IMAP_URL": "", "EMAIL_INBOUND_TOKEN": "token"}, "email_reading ok: POST /email/inbound is on"),
        ({"EMAIL_AUTH": "spf"}, "email failed: EMAIL_AUTH is 'spf'"),
        ({"EMAIL_ALLOW": ""}, "email warning: Nobody may write"),
        ({"EMAIL_ALLOW": "", "EMAIL_MEMBERS": "@example.com"}, "email ok: @example.com may write"),
        ({"EMAIL_ALLOW": "", "EMAIL_MEMBERS": "@example.com", "EMAIL_AUTH": "off"}, "Nobody may write"),
        ({"EMAIL_AUTH": "off"}, "approvers warning: manager@example.com is not in Slack, and EMAIL_AUTH"),
        ({"EMAIL_PLUS_ADDRESSING": "false"}, "email ok: Plus-addressing is off"),
        ({"EMAIL_MEMBERS": "@example.com"}, "put its address in EMAIL_RELAYS"),
        ({"EMAIL_ALLOW": "", "EMAIL_BEHIND_LIST": "true"}, "put its authors in EMAIL_ALLOW"),
        ({"EMAIL_RELAYS": "@example.com"}, "email warning: EMAIL_RELAYS covers manager@example.com"),
        ({"EMAIL_DRAFT_POST_TO": "#drafts"}, "email warning: EMAIL_DRAFT_POST_TO alone"),
        ({"EMAIL_DRAFT_APPROVERS": "@leads"}, "approvers failed: @leads needs Slack"),
        ({"SAYSO_APPROVERS": ""}, "email warning: Whoever asks by email cannot approve wipe for"),
    ],
)
async def test_what_the_settings_show(found, changes, said):
    assert said in await found(**changes)


async def test_a_wrong_password_or_folder_is_named(found, mailbox, sink):
    sink.password = "changed"
    report = await found(IMAP_URL=mailbox.url("imap", password="hunter2"))
    assert all(f"Check the credentials in {name}" in report for name in ("SMTP_URL", "IMAP_URL"))
    assert (report.count("failed:"), "hunter2" in report) == (2, False)
    assert "on the folder Absent" in await found(IMAP_URL=mailbox.url("imap", folder="Absent"))


@pytest.mark.parametrize(
    ("answer", "token", "logins"),
    [(PASSWORD, "ok", "ok"), ("narrow", "ok", "failed"), (400, "failed", "skipped")],
)
async def test_oauth(found, answer, token, logins):
    async with token_server(*[answer] * 5) as server:
        report = await found(EMAIL_OAUTH_TOKEN_URL=server.url, EMAIL_OAUTH_CLIENT_ID="client")
    expected = (f"email {token}: The OAuth", f"email_sending {logins}", f"email_reading {logins}")
    assert all(words in report for words in expected), report
    assert ("token's scope" in report) == (logins == "failed")


async def test_beside_slack_an_address_needs_no_account_and_drafts_are_looked_up(found, environment, slack):
    slack.add_group("leads", [])
    report = await found(**environment, EMAIL_DRAFT_APPROVERS="@leads", EMAIL_DRAFT_POST_TO="#drafts")
    assert "slack_bot ok" in report
    assert "approvers ok: manager@example.com is reached by email." in report
    assert all(f"approvers failed: {name}" in report for name in ("@leads is empty", "#drafts"))


async def test_an_address_that_gets_no_mail_can_still_sign_in():
    oidc = {"ISSUER": "https://id.example.com", "CLIENT_ID": "sayso", "CLIENT_SECRET": "a-secret"}
    given = {f"SAYSO_OIDC_{name}": value for name, value in oidc.items()}
    settings = Settings.read(
        given | {"SAYSO_API_TOKEN": "a-token", "SAYSO_PUBLIC_URL": "https://example.com"}
    )
    (found,) = (await look_up(Bot(Agent("shop")), settings, ["lead@example.com"], [])).values()
    assert (found.finding.status, "in the console" in found.finding.text, len(found.people)) == (
        "warning",
        True,
        1,
    )
