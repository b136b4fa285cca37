"""Mail as other programs write it, from the inbound route to the model and the SMTP server."""

from pathlib import Path

from sayso.store.threads import current
from tests.support import mail_client

SETTINGS = {"EMAIL_ADDRESS": "bot@example.com", "EMAIL_AUTH": "header:mx.example.com"}


def sample(name):
    return (Path(__file__).parents[1] / "samples" / f"email-{name}.eml").read_bytes()


async def test_the_model_gets_what_was_written(desk):
    await desk.start(env=SETTINGS)
    for name, text in {
        "smime-opaque": "Order A1001 has not arrived.",
        "plain-stub": "Order A1001 has not arrived.",
        "charset-iso-2022-jp": "①注文 A1001 ㈱",
        "csv-shift-jis": "注文,状態",
    }.items():
        assert len(await desk.post(sample(name))) == 1
        assert text in desk.heard
        assert "cannot read" not in desk.heard


async def test_a_program_gets_no_answer_but_the_person_behind_one_does(desk):
    await desk.start(env=SETTINGS | {"EMAIL_BEHIND_LIST": "true"})
    names = (b"no-reply", b"DoNotReply", b"noreply2", b"ne-pas-repondre", b"no_responder", b"nao-responda")
    for raw in (sample("calendar-reply"), *(sample("noreply").replace(b"no-reply", name) for name in names)):
        assert await desk.post(raw) == []
    assert desk.model.requests == []
    for name in ("contact-form", "google-group"):
        answers = await desk.post(sample(name))
        assert ["dana@example.org"] in [mail.recipients for mail in answers]


async def test_a_bounce_from_no_address_fails_the_run(desk, caplog):
    bot = await desk.start(env=SETTINGS)
    (answer,) = await desk.post(sample("plain-stub"))
    bounce = sample("bounce-empty-address").rpartition(b"<")[0] + answer.message["Message-ID"].encode()
    assert await desk.post(bounce) == []
    (thread_id,) = await desk.threads()
    assert (await current(bot.runtime.store, thread_id)).status == "failed"
    assert "bounced: 550 5.1.1 no such user" in caplog.text


async def test_a_utf8_address_is_answered_only_where_the_server_can(desk, caplog):
    await desk.start(env=SETTINGS)
    assert await desk.post(sample("utf8-address")) == []
    assert await desk.post(mail_client.write("Hi", sender="a@" + "b" * 70 + ".example")) == []
    assert desk.model.requests == []
    assert "zoë@example.com needs SMTPUTF8" in caplog.text
    assert "no mail can be addressed to a@bbb" in caplog.text

    desk.sink.smtputf8 = True
    (answer,) = await desk.post(sample("utf8-address"))
    assert answer.recipients == ["zoë@example.com"]
    assert "\r\nTo: zoë@example.com\r\n".encode() in answer.raw
