import asyncio
import hmac
import json
import re
import tomllib
from datetime import timedelta
from pathlib import Path

import pytest

from sayso import Bot, Webhook
from sayso.adapters.app.toml.loader import WebhookTable
from sayso.core.events import MessageReceived, Triggered
from sayso.records import erasure
from sayso.records.retention import Retention, retire
from sayso.runtime.direct import ADMIN
from sayso.store.threads import current
from tests.adapters.http.test_webhooks import SECRET, hooked, post, start
from tests.support.shop import shop

__all__ = ["start"]

CHANNEL = "CSUPPORT"
UPDATE = "Webhook ci sent an update."
DAY = 24 * 3600


async def deliver(bot, key, n=0):
    status, text = await post(bot, json.dumps({"alerts": [{"id": key}], "n": n}).encode())
    return status, json.loads(text)["id"]


def keyed(**options):
    return hooked(thread_key="alerts.0.id", **options)


def roots(slack):
    return [message for message in slack.messages(CHANNEL) if message.thread_ts in (None, message.ts)]


async def numbers(bot, thread_id, kind):
    events = [event for event in await bot.runtime.store.read(thread_id) if isinstance(event, kind)]
    return [json.loads(getattr(event, "message", event).attachments[0].text)["n"] for event in events]


async def test_fifty_at_once_share_one_slack_thread_in_order_despite_faults(start, slack):
    bot = await start(keyed(post_to="#support"))
    slack.lose_reply("chat.postMessage")
    answers = await asyncio.gather(*(deliver(bot, "disk", n % 50) for n in range(60)))
    assert sorted(status for status, _ in answers) == [200] * 10 + [202] * 50
    (log,) = {id for _, id in answers}
    await bot.settle(5)
    await bot.settle(5)
    (root,) = roots(slack)
    assert [each.shown for each in slack.messages(CHANNEL, root.ts)].count(UPDATE) == 49
    passed_on = await numbers(bot, f"slack:{CHANNEL}:{root.ts}", MessageReceived)
    assert (passed_on, sorted(passed_on)) == (await numbers(bot, log, Triggered), list(range(50)))


async def test_any_scalar_is_a_key_and_anything_else_gets_its_own_thread(start, caplog):
    bot = await start(keyed())
    keys = ["1", 1, True, False, 0, 1.5, "", "a:b/\n☃" * 999]
    logs = [{(await deliver(bot, key, n))[1] for n in (0, 1)} for key in keys]
    assert [len(each) for each in logs] == [1] * len(keys)
    assert len(set.union(*logs)) == len(keys)
    assert await numbers(bot, *logs[0], MessageReceived) == [0, 1]
    assert "thread_key" not in caplog.text
    assert len({(await deliver(bot, key, n))[1] for key in (None, {}, []) for n in (0, 1)}) == 6
    assert [(await post(bot, body))[0] for body in (b"[]", b'{"alerts": []}', b"3")] == [202] * 3
    assert caplog.text.count("no text, number or boolean at alerts.0.id") == 9


async def test_an_open_approval_survives_an_update_and_the_webhook_stays_an_outsider(start, slack, model):
    bot = await start(keyed(post_to=CHANNEL, prompt="Give a $5 coupon."))
    await deliver(bot, "disk")
    await bot.settle()
    (root,) = roots(slack)
    (card,) = (each for each in slack.messages(CHANNEL, root.ts) if "Approve" in each.buttons)
    await deliver(bot, "disk", 1)
    await bot.settle()
    thread = await current(bot.runtime.store, f"slack:{CHANNEL}:{root.ts}")
    assert (thread.status, thread.audience.outsider) == ("awaiting_human", True)
    assert rb"\"n\":1" in model.requests[-1]
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    assert sum("gave 5" in each.shown for each in slack.messages(CHANNEL, root.ts)) == 1


async def forget(bot, thread_id):
    plan = await erasure.plan_for_thread(bot.runtime.store, thread_id)
    await erasure.forget(bot.runtime, plan, lambda *_: None, by=ADMIN, via="cli")


async def retire_after_a_day(bot):
    return await retire(bot.runtime, Retention(timedelta(days=1), None, None), lambda: asyncio.sleep(0, True))


@pytest.mark.parametrize("post_to", [None, CHANNEL, "#refuses"])
@pytest.mark.parametrize("by_retention", [False, True])
async def test_once_its_thread_is_erased_a_key_begins_afresh(start, slack, model, post_to, by_retention):
    bot = await start(keyed(post_to=post_to))
    for n in (0, 1):
        _, log = await deliver(bot, "disk", n)
        await bot.settle()
    await bot.settle(2 * DAY)
    await (retire_after_a_day(bot) if by_retention else forget(bot, log))
    assert await bot.runtime.store.every_thread() == []
    assert [(await deliver(bot, "disk", n))[0] for n in (1, 2)] == [200, 202]
    await bot.settle()
    assert len(roots(slack)) == (2 if post_to == CHANNEL else 0)
    assert re.findall(rb'"n\\":(\d)', model.requests[-1]) == [b"2"]


async def test_a_thread_that_people_still_use_keeps_its_key(start, slack):
    bot = await start(keyed(post_to=CHANNEL, prompt="Give a $5 coupon."))
    await deliver(bot, "disk")
    await bot.settle()
    await bot.settle(2 * DAY)  # The request expires, and the thread says so.
    assert await retire_after_a_day(bot) == 0
    await deliver(bot, "disk", 1)
    await bot.settle()
    assert len(roots(slack)) == 1


async def test_a_deleted_slack_thread_is_replaced_and_forgetting_finds_both(start, slack):
    bot = await start(keyed(post_to=CHANNEL))
    await deliver(bot, "disk")
    await bot.settle()
    (old,) = roots(slack)
    for message in reversed(slack.messages(CHANNEL, old.ts)):
        slack.channels[CHANNEL].remove(message)
    for n in (1, 2):
        await deliver(bot, "disk", n)
        await bot.settle()
    new = f"slack:{CHANNEL}:{roots(slack)[-1].ts}"
    assert await numbers(bot, new, MessageReceived) == [1, 2]
    await forget(bot, new)
    assert await bot.runtime.store.every_thread() == []


def pagerduty(incident, status):
    data = {"id": incident, "type": "incident", "status": status, "title": "The disk is full"}
    event = {"id": f"{incident}{status}", "event_type": f"incident.{status}", "resource_type": "incident"}
    body = json.dumps({"event": {**event, "occurred_at": "2026-03-02T09:00:00Z", "data": data}}).encode()
    both = (hmac.digest(key.encode(), body, "sha256").hex() for key in ("the old secret", SECRET))
    return body, {"X-PagerDuty-Signature": ",".join(f"v1={each}" for each in both)}


def alertmanager(name, status):
    alert = {"status": status, "labels": {"alertname": name}, "startsAt": "2026-03-02T09:00:00Z"}
    group = {"version": "4", "groupKey": f'{{}}:{{alertname="{name}"}}', "receiver": "sayso"}
    return json.dumps({**group, "status": status, "alerts": [alert]}).encode(), {
        "Authorization": f"Bearer {SECRET}"
    }


@pytest.mark.parametrize(("sender", "begun"), [(pagerduty, "triggered"), (alertmanager, "firing")])
async def test_the_manuals_recipes(start, slack, sender, begun):
    name, manual = sender.__name__, (Path(__file__).parents[3] / "docs/guides/triggers.md").read_text()
    table = tomllib.loads(re.search(rf"\[webhooks\.{name}\]\n([^`]*)", manual)[1])
    options = WebhookTable(**table | {"secret": SECRET, "post_to": CHANNEL}).set_fields()
    bot = await start(Bot(shop(), webhooks=[Webhook(name, **options)]))
    sent = [("A", begun), ("B", begun), ("A", begun), ("A", "resolved")]
    assert [(await post(bot, *sender(*each), name))[0] for each in sent] == [202, 202, 200, 202]
    await bot.settle()
    threads = [await bot.runtime.store.read(f"slack:{CHANNEL}:{root.ts}") for root in roots(slack)]
    assert sorted(sum(isinstance(event, MessageReceived) for event in log) for log in threads) == [1, 2]
