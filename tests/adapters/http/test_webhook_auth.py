import hmac
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest
import standardwebhooks

from sayso import Bot, Webhook
from tests.adapters.http.test_webhooks import BODY, SECRET, github, hooked, post, start
from tests.support.shop import shop

__all__ = ["start"]

MAC = hmac.digest(SECRET.encode(), BODY, "sha256")
BEARER = {"Authorization": f"Bearer {SECRET}"}


def basic(text):
    return {"Authorization": "Basic " + b64encode(text.encode()).decode()}


async def test_each_webhook_takes_its_own_scheme_and_no_other(start):
    signatures = [MAC.hex(), f"sha256={MAC.hex().upper()}", f"v1=00,v1={MAC.hex()}"]
    signatures += [b64encode(MAC).decode(), f"v1=AA== v1={b64encode(MAC).decode()}"]
    schemes = {
        "plain": (None, SECRET, [github(BODY)]),
        "bearer": ("Bearer", SECRET + "\n", [BEARER, {"Authorization": f"bearer  {SECRET}"}]),
        "pair": ("basic", "am:pä:ss", [basic("am:pä:ss")]),
        "password": ("basic", SECRET, [basic(f"anyone:{SECRET}"), basic(f":{SECRET}")]),
        "signed": ("hmac:X-Sig", SECRET, [{"x-sig": each} for each in signatures]),
    }
    wrong = [{}, basic("other:pä:ss"), basic(SECRET), {"X-Sig": "v1=,é"}, {"X-Sig": MAC.hex()[:-1]}]
    wrong += [{"Authorization": each} for each in ("Bearer", "Basic é", "Basic A", f"Bearer {SECRET}x")]
    hooks = [Webhook(name, secret=key, auth=auth, prompt="Look.") for name, (auth, key, _) in schemes.items()]
    bot = await start(Bot(shop(), webhooks=hooks))
    for name, (_, _, right) in schemes.items():
        for headers in [*wrong, *(each for other in schemes.values() for each in other[2])]:
            status, text = await post(bot, BODY, headers, name)
            assert status in ((200, 202) if headers in right else (401,)), (name, headers)
            assert SECRET not in text
    assert len(await bot.runtime.store.every_thread()) == len(schemes)
    assert "Authorization: Bearer" in (await post(bot, BODY, {}, "bearer"))[1]
    assert "HMAC-SHA256 in X-Sig" in (await post(bot, BODY, {}, "signed"))[1]


async def test_wrong_credentials_are_limited(start):
    bot = await start(hooked(auth="bearer"), environment={"SAYSO_WRONG_TOKENS": "2"})
    now = bot.runtime.now()
    bot.runtime.now = lambda: now
    tries = ["", "old", "old", SECRET, "guess", SECRET]
    statuses = [(await post(bot, BODY, {"Authorization": f"Bearer {each}"}))[0] for each in tries]
    assert statuses == [401, 401, 401, 202, 401, 429]


@pytest.mark.parametrize(
    ("auth", "span"), [("bearer", timedelta(minutes=10)), ("hmac:X-Sig", timedelta(days=3))]
)
@pytest.mark.parametrize("into", [0, 0.99])
async def test_a_retry_is_a_copy_but_the_same_alert_later_is_new(start, auth, span, into):
    bot, statuses = await start(hooked(auth=auth, thread_key="title")), []
    seconds = span.total_seconds()
    first = datetime.fromtimestamp((bot.runtime.now().timestamp() // seconds + 1 + into) * seconds, UTC)
    for spans in (0, 0.02, 1, 2, 2.02):
        bot.runtime.now = lambda at=first + spans * span: at
        statuses.append((await post(bot, BODY, BEARER | {"X-Sig": MAC.hex()}))[0])
    assert statuses == [202, 200, 200, 202, 200]


async def test_a_payload_that_repeats_the_credential_does_not_pass_it_on(start, model):
    password = "c0rrect-h0rse-battery"
    headers = basic(f"am:{password}")
    hook = Webhook("ci", secret=f"am:{password}", auth="basic", prompt="Look.")
    bot = await start(Bot(shop(), webhooks=[hook]))
    await post(bot, f'["{password}", "{headers["Authorization"]}"]'.encode(), headers)
    await bot.settle()
    (thread_id,) = await bot.runtime.store.every_thread()
    seen = model.requests[0].decode() + "".join(await bot.runtime.store.texts(thread_id))
    assert (password in seen, headers["Authorization"] in seen) == (False, False)


async def test_what_the_standard_library_signs_is_accepted(start):
    secret, now = "whsec_" + b64encode(b"a key of the test").decode(), datetime.now(UTC)
    bot = await start(Bot(shop(), webhooks=[Webhook("ci", secret=secret, prompt="Look.")]))
    signature = standardwebhooks.Webhook(secret).sign("msg_1", now, BODY.decode())
    headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = signature
    assert [(await post(bot, body, headers))[0] for body in (BODY, BODY + b" ")] == [202, 401]


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"auth": "bearer hunter2"}, "give the credential as its secret"),
        ({"auth": "hmac:"}, "hmac:HEADER-NAME"),
        ({"auth": "basic", "secret": "hunter2:"}, "no password"),
        *(({"thread_key": key}, "dotted path") for key in ("", "a..b", "a[0]", "$.a", "a ", 1)),
    ],
)
def test_a_wrong_option_says_what_to_write(wrong, said):
    with pytest.raises(ValueError, match=said) as error:
        Webhook("ci", **{"secret": "s", "prompt": "Look.", **wrong})
    assert "hunter2" not in str(error.value)
