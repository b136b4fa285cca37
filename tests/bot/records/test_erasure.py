"""Retention, and forgetting."""

import asyncio
import gzip
import secrets
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from sayso import Agent, Approval, Bot, Schedule, Webhook
from sayso.adapters.app.background import RETENTION_JOB, retention_job
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import cipher_of
from sayso.adapters.app.triggers import Scheduler, start_webhook
from sayso.core.context.messages import Attachment
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.errors import SetupError
from sayso.records import retention
from sayso.store.catalogue import RequestEventNote
from sayso.store.cipher import Cipher
from tests.support import mail_client
from tests.support.mail_sink import smtp_sink

DAY = 86_400
TASK = 'do shop {"task": "a $%d coupon"}'


async def always():
    return True


async def retire(site, **environment):
    settings = Settings.read({**site.env, "SAYSO_RETENTION": "1d", **environment})
    rule = retention.Retention(settings.retention, settings.archive, cipher_of(settings))
    return await retention.retire(site.bot.runtime, rule, always)


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_only_what_has_been_settled_for_long_enough_is_archived(site, kind, request):
    redis = request.getfixturevalue("redis_server").url if kind == "redis" else ""
    boss = Agent("boss", tools=[site.shop()])
    await site.start(boss, REDIS_URL=redis, SAYSO_ENCRYPTION_KEY=secrets.token_hex(32))
    await site.ask(TASK % 20)
    revived = await site.ask(TASK % 5)
    kept = {*await site.store.every_thread()}
    old = await site.ask(f"marmalade {TASK % 6}")
    events = await site.store.read(old.id)
    await site.bot.settle(2 * DAY)
    kept.add((await site.ask("recent")).id)
    # No worker has seen this message, so the thread's label still says that it is settled.
    await site.store.append(
        revived.id, [MessageReceived(id="new", at=events[0].at, author=Person(id="UASK"), text="hi")]
    )

    with pytest.raises(SetupError, match="cannot be written"):
        await retire(site, SAYSO_ARCHIVE="missing")
    assert await site.store.read(old.id) == events
    assert await retire(site, SAYSO_ARCHIVE=".") == 2
    assert {*await site.store.every_thread()} == kept

    (archive,) = site.folder.glob("threads-*.jsonl.gz")
    assert b"marmalade" not in gzip.decompress(archive.read_bytes())
    copy, child = await site.json("threads", "import", archive)
    assert (await site.store.read(copy["id"]))[:-1] == events
    assert (await site.json("threads", "forget", old.id, "--yes"))["threads"] == [copy["id"], child["id"]]


async def test_a_message_that_comes_during_archiving_keeps_the_thread_and_its_child(site, monkeypatch):
    await site.start(Agent("boss", tools=[site.shop()]))
    talk = await site.ask(TASK % 5)
    await site.bot.settle(2 * DAY)

    async def interrupted():
        await site.store.append(talk.id, [MessageReceived(id="late", author=Person(id="UASK"), text="hi")])
        return True

    assert (
        await retention.retire(
            site.bot.runtime, retention.Retention(timedelta(days=1), None, Cipher()), interrupted
        )
        == 0
    )
    assert len(await site.store.every_thread()) == 2


async def test_the_service_deletes_in_one_process_at_a_time(site):
    await site.start()
    talk = await site.ask("hello")
    await site.bot.settle(2 * DAY)
    runtime, settings = site.bot.runtime, Settings.read({"SAYSO_RETENTION": "1d"})
    async with retention_job(runtime, settings, None):
        while await site.store.length(talk.id):
            await asyncio.sleep(0)
        assert not await site.store.hold(RETENTION_JOB, "another", seconds=1)
    with pytest.raises(SetupError, match="Heroku"):
        async with retention_job(
            runtime, settings.model_copy(update={"dyno": "web.1", "archive": site.folder}), None
        ):
            pass


async def test_a_thread_goes_with_its_children_forks_and_index_entries(site):
    await site.start(Agent("boss", tools=[site.shop(approval=Approval(by=["ULEAD"], post_to="#support"))]))
    other = await site.ask("hello")
    talk = await site.ask(f"marmalade {TASK % 20}")
    (request,), first = await site.json("requests", "list"), (await site.store.read(talk.id))[0]
    copy = (await site.run("threads", "fork", talk.id)).strip()
    spare = (await site.run("threads", "fork", copy)).strip()
    assert (await site.json("threads", "forget", spare, "--yes"))["threads"] == [spare]
    await site.run("threads", "fork", copy)
    assert talk.id in await site.refusal("threads", "forget", request["thread"], "--yes")

    unconfirmed = await site.invoke("threads", "forget", talk.id)
    assert "This erases 4 threads, 0 memories and 2 index entries." in unconfirmed.stdout
    assert "cannot reach:\n  messages and cards in Slack" in unconfirmed.stdout
    assert "Nothing was erased" in str(unconfirmed.exception)
    assert len(await site.store.every_thread()) == 5

    await site.run("threads", "forget", talk.id, "--yes")
    assert await site.bot.runtime.receive(talk.id, first) == "duplicate"
    assert (await site.store.every_thread(), await site.store.keys("slack:")) == ([other.id], [])
    assert not any(b"marmalade" in file.read_bytes() for file in (site.folder / "data").glob("sayso.db*"))

    now = datetime.now(UTC)
    await site.store.lease(other.id, "a worker", now=now, until=now + timedelta(hours=1))
    assert "still at work" in await site.refusal("threads", "forget", other.id, "--yes")


async def test_a_schedule_still_fires_once_its_last_thread_has_been_erased(site):
    await site.start()
    runtime = site.bot.runtime
    runtime.bot = Bot(runtime.bot.agent, schedules=[Schedule("report", cron="0 9 * * *", prompt="Report.")])
    scheduler = Scheduler(runtime)
    await scheduler.tick()
    for _ in range(2):
        await site.bot.settle(DAY)
        await scheduler.tick()
        await site.bot.settle()
        await site.bot.settle(2 * DAY)
        assert await retire(site) == 1


@pytest.mark.parametrize("named", ["api:hooks:", "slack:"])
async def test_a_webhooks_payload_goes_from_both_of_its_logs(site, named):
    await site.start()
    hook = Webhook("alerts", secret="a secret that is long enough", prompt="Look.", post_to="#support")
    await start_webhook(site.bot.runtime, hook, "1", Attachment(name="payload.json", text="marmalade"))
    await site.bot.settle()
    (thread_id,) = [id for id in await site.store.every_thread() if id.startswith(named)]
    await site.run("threads", "forget", thread_id, "--yes")
    assert await site.store.every_thread() == []


async def test_notes_on_other_shelves_go_with_their_thread(site):
    await site.start()
    gone, kept = await site.ask("hello"), await site.ask("hello")
    for talk in (gone, kept):
        note = RequestEventNote(thread=talk.id, request="r", seq=1, at=datetime.now(UTC), due=None)
        await site.store.put("api:request-events", note.model_dump_json(), key=talk.root.ts)
        await site.store.put(f"slack:streams:{talk.id}", "{}", key="stream")
    await site.run("threads", "forget", gone.id, "--yes")
    assert list(await site.store.shelf("api:request-events")) == [kept.root.ts]
    assert await site.store.shelves("slack:streams:") == [f"slack:streams:{kept.id}"]


async def test_a_person_goes_under_each_of_their_names_but_their_votes_stay(site):
    await site.start(site.shop(agent={"memory": True}))
    voted = await site.ask("a $20 coupon")
    await site.click(voted)
    others = await site.ask('do remember {"text": "likes tea"}')
    await site.ask('do remember {"text": "is away in May", "scope": "workspace"}', by="ULEAD")
    await site.ask('do remember {"text": "likes coffee"}', by="ULEAD")

    report = await site.json("threads", "forget", "--person", "Lead@example.com", "--yes")
    assert (len(report["threads"]), report["memories"], report["kept"]) == (2, 2, [voted.id])
    assert {*await site.store.every_thread()} == {voted.id, others.id}
    assert await site.store.shelves("memory:") == ["memory:person:UASK"]
    assert "holds nothing" in await site.refusal("threads", "forget", "--person", "UNOBODY")
    assert "either" in await site.refusal("threads", "forget")


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_no_forgotten_mail_comes_back_when_it_is_delivered_again(site, kind, request):
    redis = request.getfixturevalue("redis_server").url if kind == "redis" else ""
    sender, address = "customer@example.net", "bot@example.com"
    async with (
        smtp_sink() as sink,
        aiohttp.ClientSession(headers={"Authorization": "Bearer inbound"}) as session,
    ):
        email = {"EMAIL_ADDRESS": address, "SMTP_URL": sink.url, "EMAIL_INBOUND_TOKEN": "inbound"}
        await site.start(**email, EMAIL_ALLOW="*", EMAIL_AUTH="off", REDIS_URL=redis)

        async def deliver(raw):
            async with session.post(f"{site.bot.url}/email/inbound", data=raw) as response:
                assert response.status == 200
            await site.bot.settle()
            return raw

        first = await deliver(mail_client.write("hello", sender=sender, to=address))
        second = await deliver(mail_client.reply(sink.mails[0].raw, "and more", sender=sender))
        await site.run("threads", "forget", "--person", sender, "--yes")
        assert await site.store.keys("email:") == []
        await deliver(second)
        await deliver(first)
        assert (len(sink.mails), await site.store.every_thread()) == (2, [])
