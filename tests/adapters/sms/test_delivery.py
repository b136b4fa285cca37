import asyncio
import json
import logging
from datetime import timedelta
from functools import partial

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from twilio.request_validator import RequestValidator

from sayso.adapters.sms import wording
from sayso.records import erasure
from sayso.records.retention import Retention, retire
from sayso.runtime.direct import ADMIN
from sayso.store.catalogue import SMS_SIDS
from sayso.store.keyvalue import raw
from tests.adapters.sms.conftest import CUSTOMER, ON_CALL
from tests.support.model_server import Call
from tests.support.shop import shop

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


async def test_a_webhook_needs_twilios_signature_for_the_public_url(phones, caplog):
    caplog.set_level(logging.DEBUG)
    await phones.start(
        env={"SAYSO_PUBLIC_URL": "https://bot.example.com/", "TWILIO_WEBHOOK_SECRET": "shared"}
    )

    async def post(sid, secret, url="https://bot.example.com/sms/inbound", algorithm=None, **changes):
        form = {"MessageSid": sid, "From": CUSTOMER, "To": phones.settings["SMS_NUMBER"], "Body": f" é+{sid}"}
        headers = {"X-Twilio-Signature": RequestValidator(secret).compute_signature(url, form, algorithm)}
        if algorithm:
            headers["X-Twilio-Webhooks-Signature-Settings"] = f"key=one,algorithm={algorithm}"
        async with aiohttp.request(
            "POST", phones.webhook_url, data=form | changes, headers=headers
        ) as response:
            await phones.bot.settle()
            return response.status

    assert await post("SM1", phones.auth_token) == 200
    assert await post("SM2", "shared", "https://bot.example.com:443/sms/inbound", "HMAC_SHA256") == 200
    assert await post("SM3", "wrong") == 403
    assert await post("SM4", phones.auth_token, phones.webhook_url) == 403
    assert await post("SM5", phones.auth_token, From=ON_CALL) == 403
    assert [text[-5:] for text in phones.received(CUSTOMER)] == ["é+SM1", "é+SM2"]
    assert "check TWILIO_AUTH_TOKEN" in caplog.text
    assert phones.auth_token not in caplog.text


async def test_texts_and_failures_that_an_outage_lost_are_found_once(phones):
    phones.now = lambda now=phones.now: now().replace(year=2020)
    phones.write(CUSTOMER, "From before the bot")
    await phones.start()
    code = await phones.ask()
    lost = next(each for each in phones.messages if each.to == CUSTOMER)
    lost.status, lost.error_code = "undelivered", 30003
    phones.write(ON_CALL, f"YES {code}")
    phones.write("+15559870001", "See this", [("text/plain", b"Invoice 42")])
    for _ in range(60):  # More than a page.
        phones.write("22395", "A short code's spam")
    await phones.bot.settle(3600)
    await phones.catch_up()
    assert phones.given == [20]
    assert any(b"Invoice 42" in request for request in phones.model.requests)
    assert await phones.errors() == [
        f"The text to {CUSTOMER} was not delivered: the phone is off or out of reach (Twilio error 30003)."
    ]
    count = len(phones.messages)
    await phones.catch_up()
    assert all(
        [await phones.offer(each) for each in phones.messages[1:] if each.sender in (CUSTOMER, ON_CALL)]
    )
    await phones.bot.settle()
    assert len(phones.messages) == count
    assert not any(b"From before" in request for request in phones.model.requests)


@pytest.mark.parametrize("fault", ["lost", 500, 429, 401])
async def test_a_text_arrives_once_whatever_became_of_the_first_try(phones, fault):
    await phones.start()
    await phones.text(CUSTOMER, "Hello")
    phones.lose_reply() if fault == "lost" else phones.refuse(fault)
    await phones.text(CUSTOMER, "Hello")
    await phones.bot.settle(60)
    assert phones.received(CUSTOMER) == ["You said: Hello"] * 2


@pytest.mark.parametrize("early", [False, True])
async def test_a_request_that_is_not_delivered_fails_visibly(phones, early):
    async def fail():
        request = next(each for each in phones.messages if each.to == ON_CALL)
        for status, code in (("undelivered", 30034), ("sent", None), ("undelivered", 30034)):
            assert await phones.report(request, status, code)

    async def fail_before_the_answer(send):
        answer = await send()
        await fail() if phones.messages[-1].to == ON_CALL else phones.on_send.append(fail_before_the_answer)
        return answer

    await phones.start()
    phones.on_send += [fail_before_the_answer] * 2 * early
    await phones.text(CUSTOMER, "A coupon for $20")
    if not early:
        await fail()
    await phones.bot.settle()
    (error,) = await phones.errors()
    assert "not registered for A2P 10DLC" in error
    assert "could not be delivered to any approver" in phones.heard


async def test_stop_start_and_help(phones):
    await phones.start()
    await phones.ask()
    asked = len(phones.model.requests)
    for text in ("Help", "Stop.", "Hello?"):  # Twilio itself lets "Stop." pass.
        assert await phones.text(CUSTOMER, text) == []
    assert len(phones.model.requests) == asked
    assert "Withdrawn" in phones.received(ON_CALL)[-1]
    assert "they have opted out" in (await phones.errors())[0]
    assert await phones.text(CUSTOMER, "start") == []
    assert await phones.text(CUSTOMER, "Yes") == ["You said: Yes"]

    await phones.text(ON_CALL, "STOP")
    stop = phones.last
    await phones.text(CUSTOMER, "A coupon for $30")
    assert "could not be delivered to any approver" in phones.heard
    phones.write(ON_CALL, "UNSUBSCRIBE")  # Its webhook is lost.
    assert await phones.text(ON_CALL, "YES") == []
    await phones.offer(stop)
    await phones.catch_up()
    await phones.text(ON_CALL, f"YES {await phones.ask(40)}")
    assert phones.given == [40]


async def test_an_opt_out_that_only_twilio_knows_of_is_a_failure_too(phones):
    await phones.start()
    phones.opted_out.add(CUSTOMER)
    await phones.text(CUSTOMER, "Hello")
    assert "must text START" in (await phones.errors())[0]


@pytest.mark.parametrize(("seconds", "most"), [(1, 1), (3600, 3), (86_400, 15)])
async def test_a_loop_with_another_bot_ends_at_any_speed(phones, seconds, most):
    await phones.start(env={"SMS_SENDS_PER_HOUR": "1"})
    while await phones.text(CUSTOMER, "I am driving, and will answer later"):
        await phones.bot.settle(seconds)
    assert len(phones.received(CUSTOMER)) == most
    assert "raise SMS_SENDS_PER_HOUR" in (await phones.errors())[0]


async def test_a_loop_with_an_approvers_phone_ends_and_their_vote_still_counts(phones):
    await phones.start(env={"SMS_SENDS_PER_HOUR": "2", "SMS_ALLOW": CUSTOMER})
    code = await phones.ask()
    while await phones.text(ON_CALL, "I am driving"):
        pass
    assert len(phones.received(ON_CALL)) == 3
    assert "Approved by" in (await phones.text(ON_CALL, f"YES {code}"))[0]


async def test_media_are_read_within_the_limit(phones):
    await phones.start(env={"SAYSO_FILE_BYTES": "1000"})
    await phones.text(CUSTOMER, "", [("image/png", PNG), ("text/plain", b"Long words. " * 100)])
    assert "data:image/png;base64" in phones.heard
    assert "attachment-2.txt" in phones.heard
    assert "over the limit of 1,000 bytes" in phones.heard
    assert "Long words" not in phones.heard


async def test_media_are_never_fetched_from_elsewhere(phones):
    visits, app = [], web.Application()

    async def visited(request):
        visits.append(request)
        return web.Response(text="Elsewhere")

    app.router.add_get("/{rest:.*}", visited)
    await phones.start()
    async with TestServer(app) as elsewhere:
        phones.url = str(elsewhere.make_url(""))  # As the webhook names it.
        await phones.text(CUSTOMER, "One", [("text/plain", b"Invoice 42")])
        assert "Invoice 42" in phones.heard
        phones.on_fetch = lambda: web.Response(status=307, headers={"Location": phones.url})
        assert await phones.text(CUSTOMER, "Two", [("text/plain", b"Invoice 43")])
    assert not visits


async def test_forgetting_a_person_leaves_nothing_of_them_and_they_can_write_again(phones):
    await phones.start()
    await phones.text(CUSTOMER, "Hello")
    hello, runtime = phones.last, phones.bot.runtime
    await phones.text(ON_CALL, f"YES {await phones.ask()}")
    await phones.text(CUSTOMER, "START")
    plan = await erasure.plan_for_person(runtime, "+1 (555) 987-0000")
    await erasure.forget(runtime, plan, lambda *_: None, by=ADMIN, via="cli")
    store = raw(runtime.store)
    left = {key: await store.get(key) for key in await store.keys("sms:")}
    assert {key.split(":")[1] for key in left} == {"cursor"}
    assert CUSTOMER not in json.dumps(left)
    assert not await store.shelves("sms:")
    await phones.offer(hello)
    assert not await runtime.store.threads(limit=1)
    assert await phones.text(CUSTOMER, "Hello") == ["You said: Hello"]


async def test_staff_take_over_in_slack_and_only_their_reply_is_texted(phones):
    slack, phones.brain = phones.slack, lambda messages: Call("hand_over", summary="Their desk is late.")
    slack.add_channel("CLEADS", "leads", private=True)
    await phones.start(shop(agent={"hand_to": ["@leads", "#leads"]}))
    slack.request_url = f"{phones.bot.url}/slack/events"
    (told,) = await phones.text(CUSTOMER, "I want a person")
    assert "passed this to a person" in told
    assert await phones.text(CUSTOMER, "And my lamp is broken") == []
    (card,) = [each for each in slack.messages("CLEADS") if "Hand back" in each.buttons]
    assert "my lamp is broken" in slack.messages("CLEADS", card.ts)[-1].shown
    await slack.click("ULEAD", card, "Reply")
    await slack.submit("ULEAD", reply="A new lamp is on its way.")
    await phones.bot.settle()
    assert phones.received(CUSTOMER) == [told, "A new lamp is on its way."]
    await phones.report(phones.messages[-1], "undelivered", 30003)
    await phones.bot.settle()
    assert "could not be delivered" in slack.messages("CLEADS", card.ts)[-1].shown
    await slack.click("ULEAD", card, "Reply")
    await slack.submit("ULEAD", reply="So sorry. " * 200)
    await phones.bot.settle()
    assert "send it in shorter parts" in slack.messages("CLEADS", card.ts)[-1].shown
    assert not any("So sorry" in text for text in phones.received(CUSTOMER))
    long = "Dial *123*4#. " + "Then wait. " * 100 + "Bye."
    await slack.click("ULEAD", card, "Reply")
    await slack.submit("ULEAD", reply=long)
    await phones.bot.settle()
    assert phones.messages[-1].body == long


def test_stars_inside_a_word_or_a_sum_are_kept():
    assert wording.plain("**Total**: 2*3*4, *so* dial *123*4#") == "Total: 2*3*4, so dial *123*4#"


async def test_the_ids_of_texts_are_not_kept_for_good(phones):
    await phones.start()
    store = phones.bot.runtime.store
    await phones.text(CUSTOMER, "Hello")
    intake = phones.bot.runtime.adapters["sms"]._intake
    await phones.bot.settle(27 * 86400)
    assert await intake.has_taken(phones.last.sid)
    assert len(await SMS_SIDS.entries(store)) == 1
    await retire(
        phones.bot.runtime, Retention(timedelta(days=1), None, None), partial(asyncio.sleep, 0, True)
    )
    assert await SMS_SIDS.entries(store) == []
