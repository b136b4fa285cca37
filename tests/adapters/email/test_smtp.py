import asyncio
from dataclasses import replace

import pytest

from sayso.adapters.email.errors import LoginRefused, PermanentError, TemporaryError
from sayso.adapters.email.servers import Server, TokenSource
from sayso.adapters.email.smtp import Sender
from tests.support.mail_client import write
from tests.support.mail_sink import HANG_UP, smtp_sink
from tests.support.mail_tls import client_tls
from tests.support.mail_tokens import token_server

MAIL = write("Hi\n.\nBye")


def server(sink, **changes):
    return replace(Server.from_url(sink.url, "smtp", tls=client_tls()), **changes)


async def send(server, tokens=None):
    return await Sender(server, tokens=tokens).send(
        MAIL, sender="bot@example.org", recipient="sam@example.com"
    )


@pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")
@pytest.mark.parametrize("tls", [None, "starttls", "implicit"])
async def test_the_exact_bytes_go_to_the_one_recipient(tls):
    async with smtp_sink(tls=tls, password="p@ss/word#1") as sink:
        await Sender(server(sink)).check()
        assert await send(server(sink)) == "Q1"
    (mail,) = sink.mails
    assert (mail.raw, mail.recipients, mail.encrypted) == (MAIL, ["sam@example.com"], bool(tls))


@pytest.mark.parametrize(
    ("reply", "provider_id"),
    [
        ("250 Ok 0100018c-aaaa-bbbb-000000", "0100018c-aaaa-bbbb-000000"),
        ("250 2.0.0 OK <A1@mail.example> [Hostname=mail.example]", "A1@mail.example"),
        ("250 OK id=1abc-0001", "1abc-0001"),
        ("250 Great success", None),
    ],
)
async def test_the_providers_id_is_returned(reply, provider_id):
    async with smtp_sink() as sink:
        sink.data_replies.append(reply)
        assert await send(server(sink)) == provider_id


@pytest.mark.parametrize("stage", ["rcpt_replies", "data_replies"])
@pytest.mark.parametrize(("reply", "error"), [("451 Busy", TemporaryError), ("550 No user", PermanentError)])
async def test_refusals_are_sorted_by_their_code(stage, reply, error):
    async with smtp_sink() as sink:
        getattr(sink, stage).append(reply)
        with pytest.raises(error, match=reply):
            await send(server(sink))


async def test_a_lost_connection_is_temporary():
    async with smtp_sink() as sink:
        sink.data_replies.append(HANG_UP)
        with pytest.raises(TemporaryError):
            await send(server(sink))


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
async def test_an_untrusted_certificate_is_refused(tls):
    async with smtp_sink(tls=tls) as sink:
        with pytest.raises(PermanentError, match="not trusted"):
            await send(Server.from_url(sink.url, "smtp"))


async def test_nothing_is_sent_in_the_clear_where_tls_is_required():
    async with smtp_sink() as sink:
        with pytest.raises(PermanentError, match="STARTTLS"):
            await send(server(sink, requires_tls=True))
    assert sink.mails == []


async def test_a_wrong_password_is_named_but_not_shown():
    async with smtp_sink(tls="starttls", password="right") as sink:
        with pytest.raises(LoginRefused, match="SMTP_URL") as caught:
            await Sender(server(sink, password="hunter2")).check()
    assert "hunter2" not in str(caught.value)


async def test_a_refused_token_is_replaced_once():
    async with (
        smtp_sink(tls="starttls", password="good") as sink,
        token_server("stale", "good", "bad") as oauth,
    ):
        tokens = TokenSource(oauth.url, client_id="id")
        await send(server(sink), tokens)
        sink.password = "changed"
        with pytest.raises(LoginRefused):
            await send(server(sink), tokens)
    assert (len(sink.mails), len(oauth.requests)) == (1, 3)


async def test_a_token_is_shared_until_shortly_before_it_expires():
    now = 0
    async with token_server("one", "two") as oauth:
        tokens = TokenSource(oauth.url, client_id="id", refresh_token="first", clock=lambda: now)
        assert await asyncio.gather(tokens.token(), tokens.token()) == ["one", "one"]
        now = 3500
        assert await tokens.token() == "two"
    assert [form["refresh_token"] for form in oauth.requests] == ["first", "after-one"]


@pytest.mark.parametrize(("status", "error"), [(400, PermanentError), (503, TemporaryError)])
async def test_token_failures_are_sorted(status, error):
    async with token_server(status) as oauth:
        with pytest.raises(error, match=str(status)):
            await TokenSource(oauth.url, client_id="id", client_secret="s", scope="mail").token()
    assert oauth.requests == [
        {"grant_type": "client_credentials", "client_id": "id", "client_secret": "s", "scope": "mail"}
    ]


def test_secrets_never_go_to_a_plain_token_url():
    with pytest.raises(ValueError, match="https://"):
        TokenSource("http://login.example/token", client_id="id")


def test_a_url_is_read():
    found = Server.from_url("imap://a%40b:p%2Fw@mail.example/Support%20Desk", "imap")
    assert (found.username, found.password, found.port, found.folder) == ("a@b", "p/w", 143, "Support Desk")
    assert found.requires_tls
    assert "p/w" not in repr(found)


@pytest.mark.parametrize(
    "url", ["", "imap://a:hunter2@host", "smtp://a:hunter2/x@host", "smtp://a:1#hunter2@host"]
)
def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(ValueError, match="SMTP_URL must look like") as caught:
        Server.from_url(url, "smtp")
    assert "hunter2" not in str(caught.value)
