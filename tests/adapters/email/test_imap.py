import asyncio
import logging
import threading
import time
from base64 import b64encode
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from sayso.adapters.email.errors import LoginRefused, PermanentError, Postponed
from sayso.adapters.email.imap import Reader, check_mailbox
from sayso.adapters.email.parsing.mail import parse
from sayso.adapters.email.servers import Server, TokenSource
from sayso.store.damage import Damaged
from tests.support.mail_client import write
from tests.support.mail_dovecot import PASSWORD, dovecot
from tests.support.mail_tls import client_tls
from tests.support.mail_tokens import token_server


@pytest.fixture(scope="module")
def mail_server():
    with dovecot() as running:
        yield running


@pytest.fixture
def mailbox(mail_server):
    return mail_server.mailbox()


@pytest.fixture
def inbox(mailbox):
    return Inbox(mailbox)


def server(url):
    return Server.from_url(url, "imap", tls=client_tls())


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


class Inbox:
    """What the adapter keeps across restarts. A subject in `failures` raises that error."""

    def __init__(self, mailbox):
        self.mailbox = mailbox
        self.cursor = None
        self.subjects, self.aside, self.failures = [], [], {}

    def deliver(self, *subjects):
        for subject in subjects:
            self.mailbox.deliver(write(subject=subject))

    async def load(self):
        return self.cursor

    async def save(self, cursor):
        self.cursor = cursor

    async def handle(self, raw):
        subject = parse(raw).subject
        if subject in self.failures:
            raise self.failures[subject]
        self.subjects.append(subject)

    async def set_aside(self, uid, reason):
        self.aside.append(reason)

    async def receives(self, *subjects):
        await until(lambda: subjects[-1] in self.subjects)
        assert self.subjects == list(subjects)

    @asynccontextmanager
    async def reading(self, scheme="imaps", idle_seconds=0.1, **options):
        reader = Reader(
            server=server(self.mailbox.url(scheme)),
            load_cursor=self.load,
            save_cursor=self.save,
            handle=self.handle,
            set_aside=self.set_aside,
            idle_seconds=idle_seconds,
            first_backoff=0.01,
            **options,
        )
        task = asyncio.create_task(reader.run())
        try:
            await until(lambda: reader.health.connected)
            yield reader
        finally:
            task.cancel()
            await asyncio.wait([task])


@pytest.mark.parametrize("scheme", ["imap", "imaps"])
async def test_old_mail_is_left_and_new_mail_is_read_once_across_restarts(inbox, scheme):
    inbox.deliver("old")
    async with inbox.reading(scheme):
        inbox.deliver("one")
        await inbox.receives("one")
    inbox.deliver("two", "three")
    async with inbox.reading(scheme):
        await inbox.receives("one", "two", "three")
    assert inbox.mailbox.unseen() == 4


async def test_idle_wakes_for_mail_and_ends_on_cancel(inbox, caplog):
    caplog.set_level(logging.DEBUG, "imapclient")
    async with inbox.reading(idle_seconds=600) as reader:
        await until(lambda: "idling" in caplog.text)
        inbox.deliver("one")
        await inbox.receives("one")
        await until(lambda: caplog.text.count("idling") > 1)
    await until(lambda: all(thread.name != "imap" for thread in threading.enumerate()))
    assert not reader.health.connected


async def test_an_outage_holds_the_cursor_and_shows_in_health(inbox):
    inbox.failures["one"] = ConnectionError("the store is down")
    async with inbox.reading() as reader:
        inbox.deliver("one", "two")
        await until(lambda: reader.health.problem)
        inbox.failures.clear()
        await inbox.receives("one", "two")
        assert reader.health.problem is None


async def test_a_dropped_connection_is_made_again(inbox, caplog):
    async with inbox.reading():
        inbox.mailbox.drop_connections()
        await until(lambda: "Reading mail again" in caplog.text)
        inbox.deliver("one")
        await inbox.receives("one")


async def test_renumbering_repeats_nothing_and_loses_nothing(inbox):
    inbox.deliver("old", "older")
    inbox.failures["put off"] = Postponed("DNS is down")
    async with inbox.reading():
        inbox.deliver("put off", "one")
        await inbox.receives("one")
    inbox.failures.clear()
    inbox.deliver("while down")
    inbox.mailbox.change_uidvalidity(7)
    async with inbox.reading():
        await inbox.receives("one", "put off", "while down")
        inbox.mailbox.change_uidvalidity(8)
        inbox.deliver("two")
        await inbox.receives("one", "put off", "while down", "two")
        await until(lambda: '"validity":8' in inbox.cursor)


async def test_bad_mail_is_set_aside_and_blocks_nothing(inbox):
    async with inbox.reading(max_bytes=2000):
        inbox.mailbox.deliver(write("word\n" * 1000))
        inbox.mailbox.deliver(b"From: a@\r\n\r\nHi")
        inbox.deliver("one")
        await inbox.receives("one")
    oversized, malformed = inbox.aside
    assert "the limit is 2,000" in oversized
    assert "From header" in malformed


async def test_postponed_mail_is_tried_again_for_a_day(inbox):
    ahead = 0
    inbox.failures = {"late": Damaged("Its thread", "it is not UTF-8"), "never": Postponed("DNS is down")}
    async with inbox.reading(clock=lambda: time.time() + ahead):
        inbox.deliver("late", "never", "one")
        await inbox.receives("one")
        del inbox.failures["late"]
        ahead = 60
        await inbox.receives("one", "late")
        ahead = 25 * 3600
        await until(lambda: inbox.aside)
    assert inbox.aside == ["after a day of trying, DNS is down"]


async def test_logins_work_and_leave_no_secret_in_the_log(mailbox, caplog):
    caplog.set_level(logging.DEBUG)
    await check_mailbox(server(mailbox.url()))
    async with token_server("stale", PASSWORD) as oauth:
        await check_mailbox(server(mailbox.url(password="")), tokens=TokenSource(oauth.url, client_id="id"))
    assert len(oauth.requests) == 2
    assert PASSWORD not in caplog.text
    assert b64encode(f"user={mailbox.address}".encode())[:20].decode() not in caplog.text


async def test_a_check_names_what_is_wrong(mailbox):
    with pytest.raises(LoginRefused, match="IMAP_URL"):
        await check_mailbox(server(mailbox.url(password="wrong")))
    with pytest.raises(PermanentError, match="Missing"):
        await check_mailbox(server(mailbox.url(folder="Missing")))
    for scheme in ("imap", "imaps"):
        with pytest.raises(PermanentError, match="not trusted"):
            await check_mailbox(Server.from_url(mailbox.url(scheme), "imap"))


async def test_a_server_without_tls_is_used_only_on_loopback():
    with dovecot(tls=False) as plain:
        local = server(plain.mailbox().url("imap"))
        await check_mailbox(local)
        with pytest.raises(PermanentError, match="STARTTLS"):
            await check_mailbox(replace(local, requires_tls=True))
