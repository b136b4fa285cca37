"""`python -m tests.frozen.make_samples NAME` stores what today's code writes, beside the old samples."""

import json
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from sayso import File, Person
from sayso.channels.protocol import ChannelError, Visibility
from sayso.core import events
from sayso.core.approvals.requests import Action, Policy
from sayso.core.context.messages import ToolCall
from sayso.core.people import DIRECT, Place
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import fork
from sayso.testing import Call
from sayso.testing.channel import Channel
from tests.frozen import app, dumps
from tests.frozen.app import do
from tests.support.redis_server import RedisServer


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
    for _ in range(512):  # On Redis, the ids after these are filed in another way.
        tell(h, events.FeedbackGiven(author=Person(id="UREQUESTER"), attempt="any", helpful=True))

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
    """Gives what a test needs to know, and the status that each thread had."""
    with app.harness(location, encrypted=encrypted) as h:
        finished_threads(h)
        waiting = open_threads(h)
        h.advance("5h")
        states = {name: [thread.seq, thread.status] for name, thread in h._deployment._known.items()}
        return {
            "now": h._deployment.now.isoformat(),
            "waiting": waiting,
            "callback": app.urls[-1],
            "states": states,
        }


def main(name):
    folder = Path(__file__).with_name(name)
    folder.mkdir()
    notes = {}
    with TemporaryDirectory() as scratch:
        for sample in ("sqlite", "sqlite-encrypted"):
            notes[sample] = fill(Path(scratch, sample), encrypted=sample != "sqlite")
            dumps.save(folder / f"{sample}.gz", dumps.dump_sqlite(Path(scratch, sample)))
        with RedisServer(Path(scratch, "redis")) as server:
            notes["redis"] = fill(server.url, encrypted=False)
            dumps.save(folder / "redis.gz", dumps.dump_redis(server.client))
    (folder / "notes.json").write_text(json.dumps(notes, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
