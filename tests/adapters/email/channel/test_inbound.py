"""`POST /email/inbound`, as providers use it. `tests/adapters/email/test_providers.py` has each body."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from urllib.parse import urlsplit

from tests.support import mail_providers as providers
from tests.support.office import STAFF, signed


def eight_bit(desk, text, charset):
    head = (
        f"From: {STAFF}\r\nTo: {desk.address}\r\nContent-Type: text/plain; charset={charset}\r\n"
        "Content-Transfer-Encoding: 8bit\r\n\r\n"
    )
    return signed(f"{head}{text}\r\n".encode(charset), STAFF, canonicalize=(b"simple", b"simple"))


async def test_each_providers_mail_is_still_a_members(desk):
    await desk.start()
    for number, (wrap, charset) in enumerate(
        [
            (providers.postmark, "utf-8"),
            (providers.sendgrid, "latin-1"),
            (providers.mailgun, "latin-1"),
            (providers.sns, "latin-1"),
            (partial(providers.sns, encoding="UTF8"), "utf-8"),
            (lambda raw: ("application/x-www-form-urlencoded", raw), "latin-1"),
        ]
    ):
        text = f"Grüße + 100% = {number} & more"
        kind, body = wrap(eight_bit(desk, text, charset))
        (answer,) = await desk.post(body, kind=kind, path="/mime" if wrap is providers.mailgun else "")
        assert (answer.text.strip(), f"{STAFF} (member)" in desk.heard) == (f"You said: {text}", True)


async def test_a_body_with_no_mail_is_refused_and_logged(desk, caplog):
    await desk.start()
    confirm = "https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription&Token=2336412f37"
    for (kind, body), remedy in [
        (providers.postmark(), "Include raw email content"),
        (providers.sns_confirmation(confirm), "Confirm subscription"),
    ]:
        await desk.post(body, kind=kind, status=400)
        assert (remedy in desk.told, remedy in caplog.text) == (True, True)
    assert confirm in caplog.text
    # SNS sends the URL's password only once it has been challenged.
    await desk.post(body, kind=kind, authorization="", status=401)
    assert desk.response_headers["WWW-Authenticate"].startswith("Basic realm=")
    assert await desk.threads() == []


async def test_the_limit_is_on_the_mail_and_not_on_its_encoding(desk):
    raw = eight_bit(desk, "\r\n".join(["ü" * 70] * 100), "latin-1")
    await desk.start(env={"EMAIL_BYTES": str(len(raw))})
    kind, body = providers.mailgun(raw)
    assert len(body) > 2 * len(raw)
    await desk.post(providers.mailgun(raw + b"x")[1], kind=kind, status=413)

    async def endless():
        for _ in range(20):
            yield b"x" * 10_000

    await desk.post(endless(), status=413)
    assert len(await desk.post(body, kind=kind)) == 1


async def test_slow_uploads_hold_up_no_other_mail(desk):
    await desk.start()
    raw, server = desk.letter("slow"), urlsplit(desk.bot.url)
    head = (
        "POST /email/inbound HTTP/1.1\r\nHost: bot\r\nAuthorization: Bearer inbound-token\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(raw)}\r\n\r\n"
    )
    async with AsyncExitStack() as stack, asyncio.timeout(20):
        for _ in range(8):
            reader, writer = await asyncio.open_connection(server.hostname, server.port)
            stack.callback(writer.close)
            writer.write(head.encode())
            assert b"100 Continue" in await reader.readuntil(b"\r\n\r\n")
            writer.write(raw[:100])
        assert len(await desk.post(desk.letter("quick"))) == 1
        writer.write(raw[100:])
        assert b"200 OK" in await reader.readline()
    await desk.bot.settle()
    assert desk.sink.mails[-1].text.strip() == "You said: slow"
