"""Finding threads by person, by words and by a link, and those that an earlier release stored."""
# ruff: noqa: RUF001

import json
from datetime import UTC, datetime, timedelta

import pytest

from sayso.core import events as e
from sayso.core import labels
from sayso.core.context.messages import ToolCall
from sayso.core.people import Person
from sayso.records import references, relabelling
from sayso.records.search import Search
from sayso.store.catalogue import RELABELLING
from sayso.store.locks import JobLock
from sayso.store.sqlite import SqliteStore


async def listed(site, *options):
    return [row["id"] for row in await site.json("threads", "list", *options)]


async def test_a_person_is_found_however_they_are_written_and_whatever_they_did(site):
    await site.start()
    voted, other = await site.ask("give $20"), await site.ask("hello", by="UBY")
    await site.click(voted)
    for person in (
        "ULEAD",
        "ulead",
        "<@ULEAD>",
        "Lead@Example.COM ",
        "L <lead@example.com>",
        "@lead",
        "UASK",
    ):
        assert await listed(site, "--person", person) == [voted.id], person
    assert await listed(site, "--person", "ULEAD2") == []
    assert await listed(site, "--words", "HELLO", "--since", "1d") == [other.id]
    assert await listed(site, "--tool", "coupon", "--status", "done", "--words", "gave") == [voted.id]


async def test_a_title_follows_an_edit_of_the_first_message_and_no_later_one(site):
    await site.start()
    talk = await site.ask("frist")
    await talk.say(f"<@{site.slack.bot_user_id}> second")
    await site.bot.settle()
    assert "frist" in await site.run("threads", "list")
    edit = e.MessageChanged(message=f"slack:{talk.root.ts}", text="first", changed_at=datetime.now(UTC))
    await site.bot.runtime.receive(talk.id, edit)
    assert [(row["title"], row["goal"]) for row in await site.json("threads", "list")] == [
        ("first", "second")
    ]


async def test_a_slack_link_names_its_thread_and_a_command_takes_a_copied_id(site):
    await site.start()
    talk = await site.ask("give $20")
    link, ts = f"https://acme.slack.com/archives/{talk.root.channel}/p", talk.root.ts
    for text in (link + ts.replace(".", ""), f"{link}1999999999000001?thread_ts={ts}&cid=C1"):
        assert await references.thread_named(site.store, text) == talk.id
    id = (await site.open_request()).removesuffix(".1")
    assert "Name the revision" in await site.refusal("requests", "approve", id)
    assert "several" in await site.refusal("requests", "approve", f"{id}.1 {id}.2")
    assert "no revision 2" in await site.refusal("requests", "approve", f"{id}, revision 2")
    await site.run("requests", "approve", f" `{id}.1`.")
    assert site.given == [20]


RESULT = json.dumps({"customer": "Müller", "lines": [{"price": "20.50"}]})
LOG = [
    *(e.WorkerLost() for _ in range(40)),
    e.MessageReceived(author=Person(id="U1"), text="Die Straße in İSTANBUL, οδός\n Αθηνάς. ВОЗВРАТ 返金して"),
    e.ModelReplied(
        attempt="a", text="Looking", calls=(ToolCall(id="c", name="t", arguments='{"order": 7.10}'),)
    ),
    e.ToolFinished(call="c", status="ok", text=RESULT),
    e.ToolFinished(call="c", status="ok", text='{"customer": "Globex", "li\n[cut]'),
]


@pytest.mark.parametrize(
    ("words", "match"),
    [
        ("STRASSE", "Straße"),
        ("istanbul", "İSTANBUL"),
        ('"ΟΔΟΣ ΑΘΗΝΑΣ"', "οδός Αθηνάς"),
        ("возврат", "ВОЗВРАТ"),
        ("返金", "返金"),
        ("müller looking", "Looking"),
        ("7.10", "7.10"),
        ("globex", "Globex"),
        *((words, None) for words in ("customer", "order", "text", "worker_lost", "looking nothing", ".*")),
        ("“istanbul straße”", None),
    ],
)
async def test_words_are_found_in_what_was_said_in_any_case_and_script(words, match):
    store = await SqliteStore.open(None)
    await store.append("a:b:c", [event.model_copy(update={"id": str(n)}) for n, event in enumerate(LOG)])
    await store.compress("a:b:c")
    snippet = await Search(words).snippet(store, "a:b:c")
    await store.close()
    assert (snippet and snippet.match) == match


async def as_an_earlier_release(site, *talks):
    for talk in talks:
        await site.store.label(talk.id, ["status:done"], at=site.bot.runtime.now())


async def relabel(site):
    lock = JobLock(site.store, "a test's relabelling", seconds=60)
    async with lock:
        await relabelling.relabel(site.bot.runtime, lock)


@pytest.mark.parametrize("on_redis", [False, True])
async def test_older_threads_are_labelled_once_and_a_list_says_so_until_then(
    site, request, monkeypatch, on_redis
):
    monkeypatch.setattr(relabelling, "_AT_ONCE", 2)
    await site.start(REDIS_URL=request.getfixturevalue("redis_server").url if on_redis else "")
    talks = [await site.ask("give $5") for _ in range(3)]
    await as_an_earlier_release(site, *talks)
    await RELABELLING.at().delete(site.store)
    assert "may be missing" in (await site.invoke("threads", "list", "--tool", "coupon")).stderr

    await relabel(site)
    assert "may be missing" not in (await site.invoke("threads", "list", "--tool", "coupon")).stderr
    # An old worker is still at work, early in the deployment.
    await as_an_earlier_release(site, late := await site.ask("give $5"))
    site.bot.ahead += timedelta(hours=2)
    await relabel(site)
    assert await listed(site, "--tool", "coupon") == [talk.id for talk in (late, *reversed(talks))]

    await as_an_earlier_release(site, late)
    await relabel(site)
    assert late.id not in await listed(site, "--tool", "coupon"), "the job has ended for good"


async def test_labelling_again_never_leaves_older_labels_than_a_worker_wrote(site, monkeypatch):
    await site.start()
    talk, label = await site.ask("hello"), site.store.label

    async def overtaken(*arguments, **options):
        monkeypatch.setattr(site.store, "label", label)
        await talk.say(f"<@{site.slack.bot_user_id}> give $20")
        await site.bot.settle()
        await label(*arguments, **options)

    monkeypatch.setattr(site.store, "label", overtaken)
    await RELABELLING.at().delete(site.store)
    await relabel(site)
    assert await site.store.count_labelled(labels.OPEN) == 1
