"""Looking at threads and requests, and steering them, beside a running bot."""

import re
import shlex

from markdown_it import MarkdownIt

from sayso import Approval
from sayso.core import events as e
from sayso.core.approvals.requests import Action, Policy
from sayso.core.context.messages import Attachment
from sayso.core.events import Trimmed
from sayso.core.people import Person, Place
from sayso.core.reduce import fold
from sayso.records import listing
from sayso.records.timeline import describe
from tests.support.model_server import Call
from tests.support.shop import shop

TWO = Approval(by=["@leads"], quorum=2, editable=["amount"])


async def test_lists_are_paged_and_filtered(site):
    await site.start()
    talks = [await site.ask(text) for text in ("a $20 coupon", "hello", "a $30 coupon")]
    first = await site.run("threads", "list", "--limit", 2)
    assert [line.split()[0] for line in first.splitlines()[:2]] == [talks[2].id, talks[1].id]
    (last,) = await site.json("threads", "list", *shlex.split(first)[-2:])
    assert last["id"] == talks[0].id
    waiting = await site.json("threads", "list", "--status", "awaiting_human")
    assert [row["id"] for row in waiting] == [talks[2].id, talks[0].id]

    (oldest,) = await site.json("requests", "list", "--limit", 1)
    (newer,) = await site.json("requests", "list", "--after", oldest["cursor"])
    assert (oldest["details"], newer["details"]) == ({"amount": 20}, {"amount": 30})
    assert "awaiting_human" in await site.refusal("threads", "list", "--status", "busy")
    assert "not a cursor" in await site.refusal("threads", "list", "--after", "7")
    assert "not valid UTF-8" in await site.refusal("threads", "show", "a:b:\udcff")
    assert (await site.invoke("threads", "list", "--limit", 2**64)).exit_code == 2
    assert "No threads" in await site.run("threads", "list", SAYSO_DATA="elsewhere")
    assert not (site.folder / "elsewhere").exists()


async def test_an_operator_is_one_voter_on_the_revision_that_they_saw(site):
    await site.start(site.shop(approval=TWO))
    talk = await site.ask("a $20 coupon")
    seen = await site.open_request()
    assert f'{seen}  approval  coupon\n  arguments  {{"amount": 20.0}}' in await site.run("requests", "list")
    request = seen.partition(".")[0]
    assert "revision that you saw" in await site.refusal("requests", "approve", request)
    assert "no open request" in await site.refusal("requests", "approve", "nothing.1")

    lead, here = Person(id="ULEAD"), Place.of(talk.id)
    edit = {"decision": "edit", "changes": {"amount": 90}, "reply_to": here}
    await site.bot.runtime.receive(talk.id, e.HumanResponse(author=lead, request=request, revision=1, **edit))
    await site.bot.settle()
    assert "has changed since" in await site.refusal("requests", "approve", seen)
    assert "needs 1 more" in await site.run("requests", "approve", f"{request}.2")
    assert "already counted" in await site.refusal("requests", "approve", f"{request}.2")
    assert site.given == []
    await site.click(talk)
    assert site.given == [90]
    assert f"edit {seen}: amount = 90" in await site.run("threads", "show", talk.id)


async def test_a_question_is_answered_and_a_doubt_is_settled(site):
    await site.start(shop(lambda amount: 1 / 0))
    talk = await site.ask('do ask_human {"question": "Which?", "choices": ["red", "blue"]}')
    assert re.search(r"choices +red\n +blue", await site.run("requests", "list"))
    question = await site.open_request()
    assert "takes only: answer" in await site.refusal("requests", "approve", question)
    assert "was empty" in await site.refusal("requests", "answer", question)
    await site.run("requests", "answer", question, "blue")
    await talk.shows("blue")

    talk = await site.ask("a $5 coupon")
    await site.run("requests", "answer", await site.open_request())
    (call,) = fold(talk.id, await site.store.read(talk.id)).calls.by_id.values()
    assert call.outcome.status == "confirmed"


async def test_operating_needs_no_app_and_a_gateway_request_is_not_forked(site):
    (site.folder / "sayso.toml").write_text('[agent]\nprompt = "${ONLY_SET_ON_THE_SERVER}"')
    await site.start()
    ask = {"request": "r", "action": Action(tool="Deploy"), "policy": Policy(by=("ULEAD",))}
    await site.bot.runtime.receive("api:requests:r", e.ApprovalAsked(author=Person(id="api"), **ask))
    assert "nothing to fork" in await site.refusal("threads", "fork", "api:requests:r")


async def test_a_page_is_filled_past_labels_that_are_out_of_date(site):
    await site.start()
    ids = [(await site.ask("hello")).id for _ in range(3)]
    await site.store.append(ids[2], [e.Paused(id="unseen", author=Person(id="admin"))])
    first = await listing.threads(site.store, "done", limit=1, after=None)
    last = await listing.threads(site.store, "done", limit=1, after=first.next)
    assert ([entry.id for entry in first.entries + last.entries], last.next) == ([ids[1], ids[0]], None)


async def test_pause_resume_reply_fork_and_cancel(site):
    await site.start()
    talk = await site.ask("a $20 coupon")
    copy = (await site.run("threads", "fork", talk.id)).strip()
    await site.run("threads", "pause", talk.id, "--reason", "stocktaking")
    await site.click(talk)
    assert site.given == []
    assert "already paused" in await site.refusal("threads", "pause", talk.id)
    await site.run("threads", "resume", talk.id)
    assert site.given == [20]

    await site.run("threads", "reply", talk.id, "another $40 coupon")
    await talk.card()
    await site.run("threads", "cancel", talk.id)
    statuses = {row["id"]: row["status"] for row in await site.json("threads", "list")}
    assert (statuses, site.given) == ({talk.id: "cancelled", copy: "paused"}, [20])
    assert "nothing to cancel" in await site.refusal("threads", "cancel", talk.id)
    assert "no thread" in await site.refusal("threads", "fork", "nonsense")
    assert "no such event" in await site.refusal("threads", "fork", talk.id, "--at", 999)


async def test_show_and_replay_only_read_and_keep_text_as_text(site):
    await site.start()
    talk = await site.ask("$20 | ![x](http://example.com/x) `a`\n# b \x1b[2J")
    await site.click(talk)
    events, calls = await site.store.read(talk.id), len(site.slack.calls)

    for options in (["show"], ["show", "--markdown"], ["replay"]):
        assert "\x1b" not in await site.run("threads", *options, talk.id)
    page = MarkdownIt().enable("table").render(await site.run("threads", "show", talk.id, "--markdown"))
    assert page.count("<tr>") == len(events) + 1
    assert "$20 | ![x](http://example.com/x) `a`<br># b" in page

    steps = await site.json("threads", "replay", talk.id)
    asked = next(step["event"]["seq"] for step in steps if step["event"]["type"] == "human_requested")
    assert (len(steps), steps[0]["next"], steps[-1]["next"]) == (len(events), ["Admit"], [])
    changed = await site.run("threads", "show", talk.id, "--diff", f"{asked}:")
    assert 'status: "awaiting_human" -> "done"' in changed
    assert re.search(r'requests\.\w+\.1: "pending" -> "approved"', changed)
    assert "two event numbers" in await site.refusal("threads", "show", talk.id, "--diff", "1:999")
    assert (await site.store.read(talk.id), len(site.slack.calls), site.given) == (events, calls, [20])


DESKS = """
from dataclasses import replace
from sayso import Agent

def loudly(messages):
    return [replace(message, text=message.text + "!") for message in messages]

agent = Agent("desk", transcript=loudly, handoffs=[Agent("billing", prompt="You bill.")])
"""


async def test_each_model_request_is_rebuilt_across_a_handoff(site):
    (site.folder / "desks.py").write_text(DESKS)
    exec(DESKS, app := {})
    await site.start(app["agent"])
    talk = await site.ask('do hand_off {"to": "billing", "reason": "money", "context": "a bill"}')
    assert fold(talk.id, await site.store.read(talk.id)).agent == "billing"
    shown = [await site.run("threads", "show", talk.id, "--step", n, SAYSO_APP="desks.py") for n in (1, 2)]
    assert [body.encode() for body in shown] == [body + b"\n" for body in site.model.requests]
    assert "pass the app" in await site.refusal("threads", "show", talk.id, "--step", 1)
    assert "no step 3" in await site.refusal("threads", "show", talk.id, "--step", 3)


def test_the_timeline_names_files_and_no_inner_ids():
    photo, when = (Attachment(name="receipt.png"),), e.WorkerLost().at
    events = [
        e.MessageReceived(author=Person(id="U1"), text="", attachments=photo),
        e.ToolFinished(call="c1", status="ok", files=photo),
        e.MessageChanged(message="slack:1.2", text="B2", changed_at=when),
        e.MessageSent(delivery="7.card0"),
    ]
    assert list(map(describe, events)) == [
        "U1 [attached: receipt.png]",
        "ok [attached: receipt.png]",
        "a message now reads: B2",
        "the card for event 7",
    ]


def test_the_timeline_says_how_the_context_was_trimmed():
    assert describe(Trimmed()) == "old results are shortened"
    assert describe(Trimmed(chars=4000)) == "new texts are cut to 4,000 characters"


async def test_a_batch_is_one_entry_whose_rows_are_decided_alone_or_together(site):
    site.model.brain = lambda seen: (
        [Call("coupon", amount=n) for n in range(1, 6)] if len(seen) == 2 else "Done."
    )
    await site.start(site.shop(approval=Approval(by=["@leads"], batch=True)))
    await site.ask("five coupons")
    listed = await site.run("requests", "list")
    assert (listed.count("asked by"), listed.count("arguments"), "a batch of 5" in listed) == (1, 5, True)
    rows = await site.json("requests", "list")
    first, second, third, *_ = (f"{row['id']}.1" for row in rows)
    assert {row["card"] for row in rows} == {first}

    assert "--all decides the 4 others" in await site.run("requests", "reject", first)
    assert "add --all" in await site.refusal("requests", "approve", second, "--leave-out", third)
    assert "no row of" in await site.refusal("requests", "approve", second, "--all", "--leave-out", "x.1")
    await site.run("requests", "approve", second, "--all", "--leave-out", third)
    assert site.given == [2, 4, 5]


async def test_an_operator_sees_a_stage_and_cannot_vote_in_it(site):
    await site.start(site.shop(approval=Approval(by=["ULEAD"], then=[Approval(by=["ULEAD2"])])))
    await site.click(await site.ask("a $20 coupon"))
    assert re.search(r"stage +2 of 2\n.*earlier +Lead\n", await site.run("requests", "list"), re.DOTALL)
    assert "has stages" in await site.refusal("requests", "approve", await site.open_request())
    assert site.given == []


async def test_without_admin_votes_a_command_decides_nothing_and_still_steers(site):
    await site.start(SAYSO_ADMIN_VOTES="false")
    talk = await site.ask("a $20 coupon")
    for command in ("approve", "reject"):
        assert "SAYSO_ADMIN_VOTES" in await site.refusal("requests", command, await site.open_request())
    await site.run("threads", "cancel", talk.id)
    assert (await site.json("requests", "list"), site.given) == ([], [])
