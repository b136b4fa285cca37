from base64 import encodebytes

import pytest
from asn1crypto.cms import ContentInfo
from hypothesis import given
from hypothesis import strategies as st

from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.offload import LARGE_MAIL_BYTES, off_loop
from sayso.adapters.email.parsing.automated import Bounce
from sayso.adapters.email.parsing.mail import (
    MAX_MAIL_BYTES,
    Attachment,
    Recipient,
    parse,
)
from tests.support.mail_client import bounce, write

OURS = write("Hi", sender="bot@example.org", to="sam@example.com", headers={"Message-ID": "<1@example.org>"})


def raw(headers="", body=b"Hi", sender="dana@example.com"):
    return "\r\n".join([f"From: {sender}", *headers.splitlines(), "", ""]).encode() + body


def multipart(*parts, kind="mixed"):
    body = b"".join(b"--b\r\n" + part + b"\r\n" for part in parts) + b"--b--"
    return raw(f"Content-Type: multipart/{kind}; boundary=b", body)


def test_headers_are_read():
    mail = parse(
        raw(
            'Delivered-To: Bot+ABC@example.org\nTo: "x@y.example, Z" <a@example.org>,\n b@example.org\n'
            "Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe=0D=0ABcc:?= für\nMessage-ID: <A@b>\n"
            "In-Reply-To: <2@b> (comment)\nReferences: <1@b>\n <2@b>",
            sender="=?iso-8859-1?q?Ren=E9?= <Rene@Example.com>",
        )
    )
    assert (mail.sender, mail.sender_name, mail.subject) == ("rene@example.com", "René", "Grüße Bcc: für")
    assert (mail.message_id, mail.in_reply_to, mail.references) == ("<A@b>", "<2@b>", ("<1@b>", "<2@b>"))
    assert mail.recipients == (
        Recipient("a@example.org", "to"),
        Recipient("b@example.org", "to"),
        Recipient("bot+abc@example.org", "delivered-to"),
    )
    assert mail.machine is None


@pytest.mark.parametrize(
    "sender",
    [
        '"Reyes, Dana" <d@a.example>',
        "Dana J. Reyes <d@a.example>",
        "d@a.example (Dana)",
        "d@a.example <d@a.example>",
    ],
)
def test_usual_senders_are_read(sender):
    assert parse(raw(sender=sender)).sender == "d@a.example"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff\x00 not a mail",
        raw(sender="a@"),
        raw(sender="dana@example.com <x@other.example>"),
        raw(sender="a@example.com, b@example.com"),
        raw("From: b@example.com"),
        raw("X-Long: " + "a" * 300_000),
        multipart(*[b"\r\nx"] * 1100),
        raw("Content-Type: message/rfc822", b"Content-Type: message/rfc822\r\n\r\n" * 990),
        raw(body=b"a" * MAX_MAIL_BYTES),
    ],
    ids=range(10),
)
def test_unusable_mail_is_malformed(data):
    with pytest.raises(Malformed):
        parse(data)


@pytest.mark.parametrize("header", ["", "Message-ID: <>"])
def test_a_missing_id_is_derived_from_what_a_redelivery_keeps(header):
    first = parse(raw(header)).message_id
    assert first == parse(b"Received: by relay\r\n" + raw(header) + b"\r\n").message_id
    assert first != parse(raw(header, b"Other")).message_id


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("unknown-8bit", "utf-8", "Grüße"),
        ("", "utf-8", "Grüße"),
        ("us-ascii", "cp1252", "Grüße"),
        ("iso-8859-1", "cp1252", "5 €"),
        ("iso-8859-8-i", "iso-8859-8", "שלום"),
        ("windows-874", "cp874", "สวัสดี"),
        ("gb2312", "gbk", "朱镕基"),
        ("iso-2022-jp", "iso-2022-jp", "こんにちは"),
        ("ks_c_5601-1987", "cp949", "안녕"),
        ("koi8-r", "koi8-r", "Привет"),
        ("utf-16", "utf-16", "Grüße"),
        ("zlib", "ascii", "plain"),
    ],
)
def test_charsets(label, codec, text):
    headers = f"Content-Type: text/plain; charset={label}\nContent-Transfer-Encoding: base64"
    assert parse(raw(headers, encodebytes(text.encode(codec)))).new_text() == text


def test_flowed_lines_are_joined():
    assert (
        parse(raw("Content-Type: text/plain; format=flowed", b"one \r\ntwo\r\nthree")).new_text()
        == "one two\nthree"
    )


def test_html_stands_in_for_empty_text():
    parts = b"\r\n ", b"Content-Type: text/html\r\n\r\n<p>Hi</p>"
    assert parse(multipart(*parts, kind="alternative")).new_text() == "Hi"


@pytest.mark.parametrize(
    ("plain", "html", "text"),
    [
        ("Bitte HTML aktivieren.", "<p>Wo ist A1001?</p>", "Wo ist A1001?"),
        ("View it at https://example.com/order-is-late", "Order is late", "Order is late"),
        ("HTMLメールを表示できません。", "注文が届きません。", "注文が届きません。"),
        ("This needs HTML.", "OK", "OK"),
        (
            "It is *late*, see\nhere",
            'It is <b>late</b>, see <a href="https://example.com/a/b/c">here</a>',
            None,
        ),
        ("*注文*が届きません。", "<b>注文</b>が届きません。", None),
        ("It is late.", '<img src="cid:1">', None),
        ("It is late. " * 99 + "Why?", "Sent with Mailer", None),
    ],
    ids=range(8),
)
def test_html_stands_in_for_a_stub_only(plain, html, text):
    assert parse(write(plain, html=html)).new_text() == (text or plain)


def smime(data, kind="application/pkcs7-mime; name=smime.p7m"):
    return raw(f"Content-Type: {kind}\nContent-Transfer-Encoding: base64", encodebytes(data))


def signed_data(inner):
    content = {"content_type": "data", "content": inner}
    fields = {"version": "v1", "digest_algorithms": [], "encap_content_info": content, "signer_infos": []}
    return ContentInfo({"content_type": "signed_data", "content": fields}).dump()


@pytest.mark.parametrize("kind", ["application/x-pkcs7-mime", 'application/octet-stream; name="smime.p7m"'])
def test_opaque_smime_is_opened_and_only_its_content_is_used(kind):
    inner = write("Grüße", sender="boss@example.com", files=[("a.csv", "text/csv", b"a,b")])
    mail = parse(smime(signed_data(smime(signed_data(inner))), kind))
    assert (mail.sender, mail.new_text()) == ("dana@example.com", "Grüße")
    assert [file.name for file in mail.attachments] == ["a.csv"]


def test_encrypted_mail_is_named_as_unreadable():
    content = {"content_type": "data", "content_encryption_algorithm": {"algorithm": "aes256_cbc"}}
    fields = {"version": "v0", "recipient_infos": [], "encrypted_content_info": content}
    enveloped = ContentInfo({"content_type": "enveloped_data", "content": fields}).dump()
    for data in (smime(enveloped), multipart(b"\r\nVersion: 1", b"\r\nhQEMA", kind="encrypted")):
        assert parse(data).new_text() == "[This mail is encrypted, and cannot be read.]"


def test_damaged_smime_and_signed_files_stay_attachments_and_a_signature_does_not():
    whole = signed_data(b"%PDF")
    assert [file.name for file in parse(smime(whole[:-9])).attachments] == ["smime.p7m"]
    (file,) = parse(smime(whole, "application/pkcs7-mime; name=bill.pdf.p7m")).attachments
    assert file.name == "bill.pdf.p7m"
    mail = parse(multipart(b"\r\nHi", b"Content-Type: application/pkcs7-signature\r\n\r\n0", kind="signed"))
    assert (mail.new_text(), mail.attachments) == ("Hi", ())


def test_text_around_a_picture_is_all_read():
    mail = parse(
        multipart(b"\r\nabove", 'Content-Type: image/png; name="é.png"\r\n\r\nx'.encode(), b"\r\nbelow")
    )
    assert (mail.new_text(), mail.attachments) == ("above\nbelow", (Attachment("é.png", "image/png", None),))


def test_text_files_are_read_and_others_named():
    files = [
        ("größe.csv", "application/octet-stream", b"a,b"),
        ("scan.pdf", "application/pdf", b"%PDF"),
        ("big.txt", "text/plain", b"x" * 200_000),
    ]
    table, scan, big = parse(write("Hi", files=files)).attachments
    assert (table.name, table.text, scan.name, scan.text) == ("größe.csv", "a,b", "scan.pdf", None)
    assert big.text.endswith("it is too long.]")


@pytest.mark.parametrize(
    "part",
    [
        b"Content-Type: message/rfc822\r\n\r\n" + OURS,
        b"Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\n" + encodebytes(OURS),
        b"Content-Type: application/octet-stream; name=a.eml\r\n\r\n" + OURS,
    ],
    ids=["plain", "base64", "file"],
)
def test_an_attached_mail_keeps_its_content(part):
    text = parse(multipart(b"\r\nSee this", part)).new_text()
    assert text.startswith("See this\n\n---------- Forwarded message ----------\nFrom: bot@example.org")
    assert text.endswith("\n\nHi")


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (raw("Auto-Submitted: auto-replied"), "automatic"),
        (raw("Return-Path: <>"), "automatic"),
        (raw("X-Autoreply: yes"), "automatic"),
        (raw("Precedence: auto_reply"), "automatic"),
        (raw("Subject: Automatic reply: Refund?"), "automatic"),
        (raw(sender="postmaster@example.com"), "automatic"),
        (raw("Content-Type: multipart/report; report-type=disposition-notification"), "receipt"),
        (multipart(b"\r\nx", b"Content-Type: text/vnd.google.email-reaction+json\r\n\r\n{}"), "reaction"),
        (raw("Content-Disposition: reaction"), "reaction"),
        (raw(body=b"[like]\tDana Reyes reacted to your message:\r\n"), "reaction"),
        (raw("X-Autogenerated: Reply"), "automatic"),
        (raw("X-QQ-AUTO-REPLY: true"), "automatic"),
        (raw("X-Apple-Action: VACATION"), "automatic"),
        (raw("Return-Path: <>", b"Back on Monday. Call 555 0100.\r\n\r\n" + OURS), "automatic"),
        (raw("Content-Type: text/calendar", b"BEGIN:VCALENDAR\r\nMETHOD:COUNTER\r\n"), "automatic"),
        (multipart(b"\r\nAbgelehnt", b"Content-Type: text/calendar; method=REPLY\r\n\r\n"), "automatic"),
        (raw("Subject: Retard", b"451 4.4.1 Essai en cours\r\n" + OURS, sender="MAILER-DAEMON"), "delay"),
        (raw("List-Id: <team.example.com>"), "list"),
        (raw("Precedence: Bulk"), "list"),
        (bounce(OURS, action="delayed"), "delay"),
        (bounce(OURS, action="delivered"), "receipt"),
        (raw("Subject: Warning: message delayed 24 hours", sender="MAILER-DAEMON"), "delay"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_machine_mail_is_recognised(data, kind):
    mail = parse(data)
    assert (mail.machine.kind, mail.bounce) == (kind, None)


@pytest.mark.parametrize(
    "label",
    [
        *("Automatische Antwort", "Réponse automatique ", "Respuesta automática", "Risposta automatica"),
        *("Resposta automática", "Automatisch antwoord", "Autosvar", "Automaattinen vastaus"),
        *("Odpowiedź automatyczna", "Otomatik Yan\u0131t", "Автоответ", "Автоматический ответ"),
        *("自動応答", "自动回复", "자동 회신", "Abwesenheitsnotiz", "Auto-Response"),
    ],
)
def test_an_automatic_reply_with_no_header_is_known_by_its_subject(label):
    assert parse(raw(f"Subject: {label}: Refund?")).machine.kind == "automatic"


@pytest.mark.parametrize(
    "data",
    [
        raw("Subject: Automatic payment: failed"),
        raw("Subject: Auto report: wrong total"),
        raw("Subject: Re: Automatische Antwort: Refund?"),
        raw("X-Auto-Response-Suppress: DR, OOF, AutoReply\nX-Autoreply: no\nX-Autogenerated: Redirect"),
        raw("Subject: Fwd: Undeliverable", b"Why?\r\n\r\n" + bounce(OURS)),
        multipart(b"\r\nCan you come?", b"Content-Type: text/calendar; method=REQUEST\r\n\r\n"),
        write("Why was this cancelled?", files=[("a.ics", "text/calendar", b"METHOD:CANCEL")]),
    ],
    ids=range(7),
)
def test_a_person_is_not_taken_for_a_machine(data):
    assert parse(data).machine is None


@pytest.mark.parametrize(
    "data",
    [
        raw(
            "Auto-Submitted: auto-replied\nContent-Transfer-Encoding: base64",
            encodebytes(b"Your message could not be delivered to sam@example.com\n\n" + OURS),
            sender="admin@example.com",
        ),
        raw("Subject: Unzustellbar", b"#5.1.1 Unbekannt\r\n" + OURS, sender="postmaster@example.com"),
        raw("Subject: Не доставлено", b"> Message-ID: <1@example.org>", sender='"MAILER-DAEMON" <>'),  # noqa: RUF001
        raw("Subject: Undeliverable: My delayed order\nIn-Reply-To: <1@example.org>", sender="postmaster"),
        raw("X-Failed-Recipients: sam@example.com", OURS, sender="system@example.com"),
        bounce(OURS).replace(b"message/", b"message/global-", 1).replace(b"; sam@", "; zoë@".encode()),
        bounce(OURS).replace(b"message/rfc822", b"text/rfc822-headers"),
        bounce(OURS).replace(b"multipart/report", b"multipart/mixed"),
        raw("", b"Failed addresses follow:\n" + b"a" * 200_000 + b"\n", "postmaster").replace(
            b"\r\n\r\n", b"\r\n\r\nMessage-ID: <1@example.org>\n", 1
        ),
    ],
    ids=range(9),
)
def test_bounces_of_other_shapes_name_our_mail(data):
    assert parse(data).bounce.message_id == "<1@example.org>"


def test_list_headers_can_be_allowed():
    data = raw("List-Id: <team.example.com>\nPrecedence: list\nAuto-Submitted: no")
    assert parse(data, lists_are_machines=False).machine is None


def test_a_bounce_names_what_failed():
    text = b"<sam@example.com>:\r\nRemote host said: 550 5.1.1 No such user\r\n\r\n" + OURS
    for data in (bounce(OURS), raw("Subject: failure notice", text, sender="MAILER-DAEMON")):
        assert parse(data).bounce == Bounce("<1@example.org>", "550 5.1.1 No such user")


async def test_large_mail_is_read_in_another_process_to_the_same_effect():
    data = write("Hi", files=[("a.bin", "application/pdf", bytes(LARGE_MAIL_BYTES))])
    assert await off_loop(parse, data) == parse(data)
    with pytest.raises(Malformed, match="2 From headers"):
        await off_loop(parse, b"From: b@example.com\r\n" + data)


@given(
    st.sampled_from(
        [bounce(OURS), write("é", html="<p>é</p>", subject="é", files=[("é.txt", "text/plain", b"x")])]
    ),
    st.lists(st.tuples(st.integers(0, 1200), st.binary(max_size=6)), max_size=6),
)
def test_damaged_mail_is_storable_or_malformed(data, damage):
    for at, noise in damage:
        data = data[:at] + noise + data[at + 1 :]
    try:
        mail = parse(data)
    except Malformed:
        return
    texts = [
        mail.sender,
        mail.sender_name,
        mail.subject,
        mail.new_text(),
        *(file.name for file in mail.attachments),
    ]
    assert b"\x00" not in "".join(texts).encode()
