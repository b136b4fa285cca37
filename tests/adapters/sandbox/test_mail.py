import socket
from email import message_from_bytes

import pytest

from sayso.adapters.email.parsing.mail import parse
from sayso.adapters.sandbox.mail import Mailbox, MailServer


@pytest.fixture
def mailbox():
    return Mailbox("customer@example.com")


@pytest.mark.parametrize("subject", ["a\r\nBcc: x@example.com", "=?utf-8?q?a=0D=0ABcc:_x@example.com?="])
def test_a_subject_cannot_add_a_header(mailbox, subject):
    (mail,) = mailbox.write(subject, "hello").mails
    assert "Bcc" not in message_from_bytes(bytes(mail.message))


def test_a_reply_to_ones_own_mail_is_threaded_and_quotes_it(mailbox):
    conversation = mailbox.write("Re: Größe", "one")
    mailbox.reply(conversation, "two")
    first, second = (parse(bytes(mail.message)) for mail in conversation.mails)
    assert (second.in_reply_to, second.subject, second.new_text()) == (first.message_id, "Re: Größe", "two")
    assert "> one" in second.body


def test_a_mail_carries_its_files_as_they_are(mailbox):
    files = [("größe.pdf", b"%PDF-\0\xff"), ("notes.txt", b"a\r\nb\n"), ("blob", b"\0")]
    (mail,) = mailbox.write("", "hello").mails
    mail.attach(files)
    assert [(file.name, file.content) for file in parse(bytes(mail.message)).attachments] == files
    assert (mail.text.strip(), [(file.name, file.content) for file in mail.files]) == ("hello", files)


@pytest.mark.parametrize("link", ["mailto:other@example.com", "https:bot@example.com", ""])
def test_only_a_button_to_the_bot_sends_anything(mailbox, link):
    conversation = mailbox.write("", "hello")
    with pytest.raises(ValueError, match="can only go to bot@"):
        mailbox.press(conversation, link)
    assert len(conversation.mails) == 1


async def test_a_mail_that_no_worker_took_stays_pending(mailbox):
    (mail,) = mailbox.write("", "hello").mails
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        await MailServer(on_change=lambda: None).offer(mail, port=deaf.getsockname()[1])
    assert mail.pending
