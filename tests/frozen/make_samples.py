"""`python -m tests.frozen.make_samples NAME` stores what today's code writes, beside the old samples.

Each store gets a dump, `STORE.gz`. `notes.json` says what is open in each, and `indexes.json.gz` pins what
each index value reads as. Then pin the snapshots, with `make_snapshots`.
"""

import json
import sys
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from sayso import Bot, File, Person, Schedule, Webhook
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import Scheduler, start_webhook
from sayso.adapters.http.console.sessions import Sessions
from sayso.channels.protocol import Author, ChannelError, Visibility
from sayso.core import events
from sayso.core.approvals.requests import Action, Policy
from sayso.core.context.messages import Attachment, ToolCall
from sayso.core.people import CONSOLE, DIRECT, Place
from sayso.records.relabelling import relabel
from sayso.records.signed.sealing import Sealer
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import decide, fork
from sayso.store.locks import JobLock
from sayso.store.signing import Signer
from sayso.testing import Call
from sayso.testing.channel import Channel
from tests.frozen import app, dumps, indexes
from tests.frozen.app import do
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer

PAGER = Webhook("pager", secret="not-a-secret-at-all", prompt="Look.", post_to="test:ops", thread_key="id")


def tell(h, event):
    h._run(h._deployment.receive(event))


def finished_threads(h):
    do(h, Call("remember", text="Prefers trains."), Call("restart"), Call("job"))
    h.allow(by="ULEAD")
    h.call_back(app.urls[-1], "Built.")
    tell(h, events.MessageChanged(message=h.events[0]["id"], text="Edited.", changed_at=h._deployment.now))
    tell(h, events.FeedbackGiven(author=Person(id="UREQUESTER"), attempt="any", helpful=True))
    tell(h, events.WorkerLost())
    h.say("fail")

    h.new_thread()
    h.say("Hello")
    thumb = events.FeedbackGiven(author=Person(id="UREQUESTER"), attempt="any", helpful=True)
    h._run(h._deployment.receive(*[thumb] * 512))  # On Redis, the ids after these are filed in another way.

    h.new_thread()
    do(h, Call("job", flaky=True))
    h.advance("90s")
    tell(h, events.JobChanged(call=next(iter(h._deployment.thread.calls.by_id)), change="reached"))
    h.call_back(app.urls[-1], "Built.")

    h.new_thread()
    do(h, Call("unlock_and_pay", amount=1))
    h.reject(by="ULEAD")

    h.new_thread()
    h.halt()
    do(h, Call("unlock"))
    h.lift()

    h.new_thread()
    h.halt()
    do(h, Call("unlock"))
    (call,), until = h._deployment.thread.calls.held, h._deployment.now + timedelta(days=1)
    tell(h, events.SignInAsked(call=call.id, server="crm", ticket="t1", until=until))
    tell(h, events.SignedIn(ticket="t1"))
    h.lift()

    h.new_thread()
    do(h, Call("hand_off", to="reader", reason="It is long.", context="Read it."))
    for page in range(12):
        do(h, Call("read", page=page))

    h.new_thread()
    do(h, Call("claim", page=1, amount=5))
    h.say("Hello", by="UGUEST", member=False)
    tell(h, events.Paused(author=ADMIN))
    tell(h, events.Resumed(author=ADMIN))
    h._run(fork(h._deployment.runtime, h._deployment.place.id, ADMIN, name="copy"))
    h.reject(by="ULEAD")

    h.new_thread()
    as_a_draft = mock.AsyncMock(return_value=Visibility(public=True, draft_policy=Policy(by=())))
    with mock.patch.object(h._deployment.channel, "audience", as_a_draft):
        h.say("Hello")
    tell(h, events.Overheard(text="We are on it."))

    h.new_thread()
    message = events.MessageReceived(
        author=Person(id="schedule:daily", is_member=True), text="Go", via=DIRECT
    )
    tell(h, events.Triggered(text="It is time.", place=Place(adapter="test", channel="ops"), message=message))

    h.new_thread()
    pager = Channel()
    pager.name, pager.contacts = "pager", mock.AsyncMock(side_effect=ChannelError("not_sent", "It is down."))
    with mock.patch.dict(h._deployment.runtime.adapters, pager=pager):
        do(h, Call("restart"))
        h.advance("3m")
        pager.contacts.side_effect, pager.contacts.return_value = None, []
        h.advance("1m")
    h.reject(by="ULEAD")
    tell(h, events.AgentReplaced(by="reader"))

    at_the_front(h)
    with mock.patch.object(h._deployment.channel, "contacts", mock.AsyncMock(return_value=[])):
        h.hand_over(by="ULEAD")
    do(h, Call("job"))
    h.hand_over("They have asked twice.", by="ULEAD")
    h.call_back(app.urls[-1], "Built.")
    h.take(by="ULEAD")
    h.say("Here it is", files=[File("order.csv", "A1")])
    h.reply_as_staff("Thank you.", by="ULEAD")
    h.hand_back(by="ULEAD")

    h.new_thread()
    with mock.patch.object(h._deployment.limits, "context_runs", 10):
        for number in range(62):  # Enough for the thread to be pruned.
            h.say(f"Hello {number}")
            h.advance("2s")


def incident(h):
    """Two deliveries with one key."""
    for number in (1, 2):
        payload = Attachment(name="pager.json", text=f'{{"id":"P1","update":{number}}}')
        h._run(start_webhook(h._deployment.runtime, PAGER, f"delivery{number}", payload, key='"P1"'))
        h._run(h._deployment.settle())


def vote_in_the_console(h):
    h.new_thread()
    do(h, Call("pay", amount=3))
    world, lead = h._deployment, Author(Person(id="ULEAD", is_member=True))
    key = h.request._request.key
    h._run(decide(world.runtime, world.place.id, *key, "approve", voter=lead, via=CONSOLE))
    h._run(world.settle())


async def background_work(world):
    """What a serving process does beside its threads. The record is signed last, and has an erasure."""
    runtime = replace(world.runtime, signer=Signer(app.AUDIT_KEY))
    await indexes.write_by_hand(world.store, world.place.id, world.now)
    dana = Person(id="dana@example.com", name="Dana", email="dana@example.com", is_member=True)
    await Sessions(runtime, Settings.read({})).begin(dana, groups=["leads"], aliases=["UDANA"])
    await relabel(runtime, JobLock(world.store, "relabelling", seconds=1))
    await runtime.receive("test:chat:erased", events.Overheard(text="Forget this."))
    sealer = Sealer(runtime)
    await sealer.seal()
    await sealer.allow_erasure(["test:chat:erased"], "forget")
    assert await world.store.erase("test:chat:erased", expect=None, keep=timedelta(days=1))


def at_the_front(h):
    h.new_thread()
    do(h, Call("hand_off", to="front", reason="It is a customer.", context="Help them."))


def open_threads(h):
    """The id of each, by what it waits for."""
    waiting = {}
    for name, call in {
        "second vote": Call("refund", amount=900),
        "stage": Call("claim", page=1, amount=30),
        "input": Call("pay", amount=25),
        "secret": Call("restart", password="correct-horse"),
        "doubt": Call("charge"),
        "question": Call("ask_human", question="Which order?"),
        "timer": Call("sleep", duration="3d"),
        "callback": Call("job"),
    }.items():
        h.new_thread()
        do(h, call)
        waiting[name] = h._deployment.place.id
        if name == "second vote":
            h.edit({"amount": 90}, by="ULEAD")
            h.approve(by="ULEAD")
    h.new_thread()
    do(h, *(Call("grant", who=who) for who in ("left out", "first", "root")))
    h.approve(by="ULEAD", leave_out=h.requests[:1])
    h.approve(by="ULEAD")
    waiting["second stage"] = h._deployment.place.id
    at_the_front(h)
    do(h, Call("hand_over", summary="They want a person."))
    waiting["hand-over"] = h._deployment.place.id
    h._deployment.place = Place.of(waiting.setdefault("gateway", "api:requests:r1"))
    action, policy = Action(tool="Drop a table"), Policy(by=("ULEAD",))
    tell(h, events.ApprovalAsked(author=Person(id="api"), request="r1", action=action, policy=policy))
    h._deployment.place = Place.of(waiting.setdefault("program", "api:requests:r2"))
    called = events.ProgramCalled(
        author=Person(id="caller:ci", name="ci", is_member=True),
        on_behalf_of=Person(id="dana@example.com", email="dana@example.com"),
        agent="desk",
        call=ToolCall(id="c1", name="pay", arguments='{"amount": 7}'),
        request="r2",
        editable=False,
        untrusted="the result of read",
    )
    tell(h, called)
    return waiting


def fill(location, *, encrypted):
    """Return what a test needs to know, with the status of each thread, and then each index value."""
    with app.harness(location, encrypted=encrypted) as h:
        finished_threads(h)
        incident(h)
        vote_in_the_console(h)
        waiting = open_threads(h)
        hourly = Schedule("hourly", cron="0 * * * *", prompt="Report.")
        scheduler = Scheduler(replace(h._deployment.runtime, bot=Bot(app.AGENT, schedules=[hourly])))
        h._run(scheduler.tick())
        h.advance("5h")
        h._run(scheduler.tick())
        h.halt()
        h.new_thread()
        do(h, Call("pay", amount=4))
        h.approve(by="ULEAD")
        waiting["halt"] = h._deployment.place.id
        h._run(background_work(h._deployment))
        states = {name: [thread.seq, thread.status] for name, thread in h._deployment._known.items()}
        notes = {
            "now": h._deployment.now.isoformat(),
            "waiting": waiting,
            "callback": app.urls[-1],
            "states": states,
        }
        return notes, h._run(indexes.read_all(h._deployment.store))


def main(name):
    folder = Path(__file__).with_name(name)
    folder.mkdir()
    notes, values = {}, {}

    def store(sample, location, dump):
        notes[sample], values[sample] = fill(location, encrypted="encrypted" in sample)
        dumps.save(folder / f"{sample}.gz", dump())

    with TemporaryDirectory() as scratch:
        for file in (Path(scratch, "sqlite"), Path(scratch, "sqlite-encrypted")):
            store(file.name, file, partial(dumps.dump_sqlite, file))
        with RedisServer(Path(scratch, "redis")) as server:
            store("redis", server.url, partial(dumps.dump_redis, server.client))
    with PostgresServer(fsync="off") as server:
        schema = server.new_schema()
        store("postgres", schema.url, partial(dumps.dump_postgres, schema))
    (folder / "notes.json").write_text(json.dumps(notes, indent=1) + "\n")
    dumps.save(folder / indexes.FILE, json.dumps(values, indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
