import json
import logging

import pytest
from a2a.helpers.proto_helpers import new_data_part, new_raw_part, new_text_part, new_url_part
from starlette.responses import JSONResponse, RedirectResponse, Response

from sayso import A2A, Agent, tool
from sayso.testing import Call, Harness, crash_drill, poison_drill
from sayso.tools.a2a import http
from tests.support.a2a_server import TOKEN, Remote
from tests.support.programs import free_port


def error(code, message="No."):
    return JSONResponse({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}})


def test_it_asks_by_default_and_its_result_comes_after_a_restart(start, remote):
    h = start(approval=True)
    assert (h.request.tool, h.request.arguments, remote.texts) == ("research", {"task": "Find it"}, [])
    h.approve(by="ULEAD")
    assert (h.status, h.reply) == ("awaiting_tool", "research has the task. I will answer here.")
    h.restart()
    remote.do("complete", "", new_text_part("Found."))
    h.advance("1s")
    assert (h.status, h.reply, remote.texts) == ("done", "Heard Found.", ["Find it"])
    assert h.ran == [Call("research", task="Find it")]


@pytest.mark.parametrize("options", [{"binding": "HTTP+JSON"}, {"version": "0.3"}])
def test_other_bindings_and_versions(start, options):
    with Remote(**options) as other:
        h = start(url=other.url)
        other.do("requires_input", "Which?")
        h.advance("1s")
        h.answer("That.")
        other.do("complete", "Found.")
        h.advance("2s")
        assert h.reply == "Heard Found."
        h.say("do: More")
        h.approve(by="ULEAD")
        h.say("stop")
        assert other.states == ["completed", "canceled"]


def test_a_long_task_adds_nothing_to_the_log_and_is_looked_at_less_and_less(start, remote):
    h = start()
    events = len(h.events)
    h.advance("1h")
    assert remote.requests.count("GetTask") < 75
    remote.requests.clear()
    h.advance("2h")
    assert (remote.requests, len(h.events)) == (["GetTask"] * 24, events)


def test_an_outage_is_told_once_and_waited_out(start, remote):
    h = start()
    remote.fail("*", Response(status_code=502))
    h.advance("5m")
    events = len(h.events)
    h.advance("2h")
    assert len(h.events) == events
    assert sum("I cannot go on with research" in reply for reply in h.replies) == 1
    remote.intercept = None
    remote.do("complete", "Found.")
    h.advance("5m")
    assert (h.reply, remote.texts) == ("Heard Found.", ["Find it"])


def test_two_short_outages_are_not_one_long_one(start, remote):
    h = start()
    for _ in range(2):
        remote.fail("*", Response(status_code=502))
        h.advance("30s")
        remote.intercept = None
        h.advance("3m")
    assert not any("cannot" in reply for reply in h.replies)


def test_a_forgotten_task_is_sent_again_only_if_a_person_says_so(start, remote):
    h = start()
    remote.store.forgotten = True
    h.advance("1h")
    assert (h.request.kind, h.request.reason) == ("doubt", "the remote agent no longer knows its task")
    assert len(remote.messages) == 1
    remote.store.forgotten = False
    h.approve(by="ULEAD")
    assert len({message.message_id for message in remote.messages}) == 2
    remote.do("complete", "Found.")
    h.advance("1s")
    assert h.reply == "Heard Found."


@pytest.mark.parametrize("how", ["was cancelled", "could not be cancelled", "could not be reached"])
def test_a_task_that_outlasts_its_limit_goes_to_a_person(start, remote, how):
    h = start(expires="10s")
    remote.handler.can_cancel = how == "was cancelled"
    if "reached" in how:
        remote.fail("*", Response(status_code=502))
    h.advance("1m")
    assert f"outlasted its time limit, and {how}" in h.request.reason
    assert remote.states == ["canceled" if how == "was cancelled" else "working"]


@pytest.mark.parametrize(
    ("order", "status"), [("failed", "unfinished"), ("reject", "tool_error"), ("cancel", "stopped")]
)
def test_each_bad_end_reaches_the_model_with_its_words(start, remote, order, status):
    h = start()
    remote.do(order, "No budget.")
    h.advance("1s")
    assert f'"{status}"' in h.reply
    assert "No budget." in h.reply


@pytest.mark.parametrize("response", [Response(status_code=401), Response(status_code=429), error(-32602)])
def test_a_send_that_was_refused_is_a_plain_failure(start, remote, response):
    remote.fail("SendMessage", response)
    h = start()
    assert '"tool_error"' in h.reply
    assert h.request is None


@pytest.mark.parametrize("response", [Response(status_code=504), Response("<html>"), error(-32603)])
def test_a_send_with_no_answer_is_in_doubt_and_keeps_its_message_id(start, remote, response):
    remote.fail("SendMessage", response, after_serving=True)
    h = start()
    h.advance("1h")
    assert (h.request.kind, len(remote.messages)) == ("doubt", 1)
    remote.intercept = None
    h.approve(by="ULEAD")
    assert remote.messages[0].message_id == remote.messages[1].message_id


def test_an_agent_that_is_down_stops_nothing(start):
    h = start(url=f"http://127.0.0.1:{free_port()}")
    assert "nothing answers at its address. The task was not sent." in h.reply


def test_a_halt_holds_the_send(start, remote):
    h = start(None)
    h.halt()
    h.say("do: Find it")
    assert remote.texts == []
    h.lift()
    assert remote.texts == ["Find it"]


def test_a_plain_message_works_marks_the_thread_and_gives_the_context(start, remote):
    h = start("say Hello")
    assert h.reply == "Heard Hello"
    h.say("do: Go on")
    assert "the result of research" in h.request.reason
    h.approve(by="ULEAD")
    h.new_thread()
    h.say("do: Another")
    first, second, other = (message.context_id for message in remote.messages)
    assert first == second != other


def test_a_context_that_is_refused_is_left_behind(start, remote):
    h, replies = start("say Hello"), [error(-32602, "No such context.")]

    async def refuse_once(method, serve):
        return replies.pop() if replies else None

    remote.intercept = refuse_once
    h.say("do: say Again")
    h.approve(by="ULEAD")
    assert h.reply == "Heard Again"
    assert remote.messages[0].context_id != remote.messages[1].context_id


def test_every_kind_of_part_arrives_and_no_url_is_fetched(start, remote):
    h = start()
    with Remote() as other:
        file = new_raw_part(f"a,{TOKEN}".encode(), filename="../rows.csv")
        parts = new_data_part({"order": 4411}), new_url_part(f"{other.url}/x"), file
        remote.do("complete", "Done.", *parts, new_text_part("x" * 2_000_000))
        h.advance("1s")
        assert other.requests == []
    assert '{"order": 4411}' in h.reply
    assert f"{other.url}/x" in h.reply
    (finished,) = (event for event in h.events if event["type"] == "tool_finished")
    assert [file["name"] for file in finished["files"]] == ["rows.csv"]
    assert len(finished["text"]) < 1_100_000
    (sent,) = (file for post in h._deployment.channel.posts.values() for file in post.files)
    assert sent.content == b"a,[secret]"


@pytest.mark.parametrize(
    ("part", "read"),
    [
        (rb'{"text": "cut \ud83d"}', "cut \ufffd"),
        (b'{"text": "caf\xe9"}', "caf\ufffd"),
        (b'{"data": {"mean": NaN}}', '{"mean": "NaN"}'),
    ],
)
def test_a_flaw_in_one_part_does_not_lose_the_result(start, remote, part, read):
    h = start()
    task = b'{"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"parts": [%s]}]}' % part
    remote.fail("GetTask", Response(b'{"jsonrpc": "2.0", "id": 1, "result": %s}' % task))
    h.advance("1s")
    assert h.reply == f"Heard {read}"


def test_a_result_too_large_to_read_ends_the_wait(start, remote, monkeypatch):
    h = start()
    monkeypatch.setattr(http, "MOST_BYTES", 1000)
    remote.do("complete", "x" * 2000)
    h.advance("1s")
    assert "larger than" in h.request.reason


def test_the_description_is_the_cards_unless_one_is_given(start):
    with Remote(description=f"Knows {TOKEN}.\n" + "long " * 5000) as other:
        text = start(None, url=other.url)._deployment.tools["research"].spec.description
        assert text.startswith(
            "Give a task to research, a remote agent, and get its result.\nKnows [secret]."
        )
        assert len(text) < 1200
    assert start(None, description="Mine.")._deployment.tools["research"].spec.description == "Mine."


def test_echoed_headers_reach_neither_the_log_nor_a_logger(start, remote, caplog):
    caplog.set_level(logging.DEBUG, "sayso")
    caplog.set_level(logging.DEBUG, "a2a.client")
    h = start()
    remote.do("requires_input", f"Is {TOKEN} yours?")
    h.advance("1s")
    h.answer("Yes")
    remote.do("failed", f"Bearer {TOKEN}", new_data_part({TOKEN: TOKEN}))
    h.advance("1s")
    h.new_thread()
    escaped = error(-32602, f"bad {TOKEN}").body.replace(b"/", b"\\/")
    remote.fail("SendMessage", Response(escaped))
    h.say("do: Again")
    assert "bad [secret]" in h.reply
    assert {each["authorization"] for each in remote.headers} == {f"Bearer {TOKEN}"}
    assert TOKEN not in f"{h._deployment._logs} {h.replies} {caplog.text} {h._deployment.bot}"


def test_nothing_goes_to_another_origin(start, remote):
    with Remote(address=f"{remote.url}/rpc") as pointing:
        assert "an origin other than" in start(url=pointing.url).reply
    for method in ("card", "SendMessage"):
        with Remote() as redirecting:
            redirecting.fail(method, RedirectResponse(f"{remote.url}/rpc"))
            assert "an origin other than" in start(url=redirecting.url).reply
    assert remote.requests == []


def test_a_question_alone_marks_the_thread(start, remote):
    @tool(approval=False)
    def pay() -> None: ...

    h = start(tools=[pay], script=[Call("research", task="Find it"), Call("pay")])
    remote.do("requires_input", "Pay me?")
    h.advance("1s")
    h.say("What?")
    assert "the words of research" in h.request.reason


@pytest.mark.long
def test_the_crash_drill_finds_nothing_sent_twice(remote):
    def scenario(h):
        remote.messages.clear()
        h.say("Go")
        h.approve()
        return remote.texts

    agent = Agent("desk", tools=[A2A("research", url=remote.url)])
    assert crash_drill(agent, scenario, script=[Call("research", task="say Hello"), "Done."]) > 10


def test_the_poison_drill_sends_the_real_agent_only_the_scenarios_task(remote):
    def scenario(h):
        h.say("Go")
        remote.do("complete", "Found.")
        h.advance("1s")

    agent = Agent("desk", tools=[A2A("research", url=remote.url, approval=False)])
    poison_drill(agent, scenario, script=[Call("research", task="Find it"), "Done."])
    assert remote.texts == ["Find it"]


def test_an_app_that_has_lost_the_tool_says_so(start):
    h = start()
    h.restart(Agent("desk"))
    h.advance("3m")
    assert "The app no longer has research." in h.reply


def test_a_child_agents_question_is_answered_in_the_thread_and_its_task_is_stopped(remote):
    child = Agent("child", tools=[A2A("research", url=remote.url, approval=False)])
    script = [Call("child", task="Go"), Call("research", task="Find it"), "Passed on."]
    with Harness(Agent("desk", tools=[child]), script=script) as h:
        h.say("Go")
        remote.do("requires_input", "Which?")
        h.advance("1s")
        assert h.request.question == "research asks: Which?"
        h.answer("That.")
        assert remote.texts == ["Find it", "That."]
        h.say("stop")
        assert remote.states == ["canceled"]
        assert "has cancelled the task" in json.dumps(h.replies)
