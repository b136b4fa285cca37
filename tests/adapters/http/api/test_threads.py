"""Launching, watching and steering threads."""

import json

from jsonschema import Draft202012Validator

from sayso import Agent, Bot, Context, Pending, tool
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import Conversation


async def launch(client, text, **more):
    """Its path, and its status once it needs someone."""
    path = f"/v1/threads/{(await client.post('/v1/threads', {'text': text, **more}, expect=201))['id']}"
    return path, await client.get(path, wait=30)


async def test_a_thread_is_launched_read_and_written_to(start):
    program = (await start()).program
    path, status = await launch(program, "Hello")
    assert (status["status"], status["goal"], status["output"]) == ("done", "Hello", "You said: Hello")
    Draft202012Validator(await program.get("/v1/snapshot.schema.json")).validate(status)
    for _ in range(2):
        await program.post(f"{path}/messages", {"text": "Again"}, key="k")
        status = await program.get(path, wait=30)
        assert (status["output"], status["spend"]["steps"]) == ("You said: Again", 2)
    await program.post(f"{path}/messages", {"text": "Other"}, key="k", expect=409)


async def test_a_key_makes_one_thread_for_each_token_and_one_body(start):
    bot = await start()
    first, second, admins = [
        (await client.post("/v1/threads", {"text": "Hi"}, key="k"))["id"]
        for client in (bot.program, bot.program, bot.admin)
    ]
    assert first == second != admins
    refusal = await bot.program.post("/v1/threads", {"text": "Bye"}, key="k", expect=409)
    assert "another body" in refusal["message"]


async def test_an_agent_is_chosen_by_name(start):
    program = (await start(Bot(shop(), routes={"#ops": Agent("ops")}))).program
    assert (await launch(program, "Hi", agent="ops"))[1]["agent"] == "ops"
    refusal = await program.post("/v1/threads", {"text": "Hi", "agent": "opps"}, expect=422)
    assert refusal["message"] == "agent: it must be one of shop, ops"


async def test_events_come_in_pages_and_as_a_stream_that_resumes(start):
    bot = await start()
    path, _ = await launch(bot.program, "Hello")
    await bot.settle()
    first = await bot.program.get(f"{path}/events", limit=2)
    rest = await bot.program.get(f"{path}/events", after=first["next"])
    logged = first["events"] + rest["events"]
    assert ([event["seq"] for event in logged], rest["next"]) == (list(range(1, len(logged) + 1)), None)

    headers = bot.program.headers | {"Accept": "text/event-stream", "Last-Event-ID": "2"}
    async with bot.program.session.get(f"{bot.url}{path}/events", headers=headers) as stream:

        async def frame():
            return (await stream.content.readuntil(b"\n\n")).decode().splitlines()

        for event in rest["events"]:
            id, data, _ = await frame()
            assert (id, json.loads(data.removeprefix("data: "))) == (f"id: {event['seq']}", event)
        assert await frame() == [": waiting", ""]
        await bot.program.post(f"{path}/messages", {"text": "One\n\ndata: two"})
        assert json.loads((await frame())[1].removeprefix("data: "))["text"] == "One\n\ndata: two"


async def test_pause_resume_cancel_and_their_illegal_transitions(start):
    bot = await start()
    program, (path, status) = bot.program, await launch(bot.program, "Give $20")
    assert (status["status"], status["requests"][0]["details"]) == ("awaiting_human", {"amount": 20})
    await program.post(f"{path}/resume", expect=409)
    status = await program.post(f"{path}/pause", {"reason": "An incident"})
    assert (status["status"], status["reason"]) == ("paused", "An incident")
    await program.post(f"{path}/pause", expect=409)
    assert (await program.post(f"{path}/resume"))["status"] == "awaiting_human"
    await bot.admin.post(f"{path}/pause")
    for verb in ("resume", "cancel", "pause"):
        await program.post(f"{path}/{verb}", expect=403)
    await bot.admin.post(f"{path}/resume")
    assert (await program.post(f"{path}/cancel"))["status"] == "cancelled"
    for verb in ("cancel", "pause"):
        assert "The thread is cancelled" in (await program.post(f"{path}/{verb}", expect=409))["message"]


async def test_a_fork_is_paused_and_belongs_to_whoever_made_it(start):
    bot = await start()
    path, _ = await launch(bot.program, "Give $20")
    copy, again = [await bot.program.post(f"{path}/fork", {"at": 2}, key="k", expect=201) for _ in range(2)]
    assert (copy["status"], copy["seq"], again["id"]) == ("paused", 3, copy["id"])
    await bot.program.post(f"/v1/threads/{copy['id']}/resume")
    assert (await bot.program.get(f"/v1/threads/{copy['id']}", wait=30))["status"] == "awaiting_human"
    await bot.program.post(f"{path}/fork", {"at": 999}, expect=422)
    await bot.program.get(f"/v1/threads/{(await bot.admin.post(f'{path}/fork'))['id']}", expect=404)


async def test_a_childs_request_is_in_its_parents_status_and_can_be_read_after_it_closes(start, model):
    brain = model.brain
    model.brain = lambda said: Call("shop", task="$20") if said[-1].text.endswith("Go") else brain(said)
    bot = await start(Agent("boss", tools=[shop()]))
    path, status = await launch(bot.program, "Go")
    (request,) = status["requests"]
    assert (status["status"], request["thread"]) == ("awaiting_human", status["calls"][0]["child"])
    await bot.program.post(f"/v1/requests/{request['id']}/withdraw", expect=409)
    await bot.admin.post(f"/v1/requests/{request['id']}/response", {"decision": "approve", "revision": 1})
    assert "gave 20" in (await bot.program.get(path, wait=30))["output"]
    assert (await bot.program.get(f"/v1/requests/{request['id']}"))["status"] == "approved"


async def test_the_api_token_reaches_nothing_that_others_began_and_the_admin_lists_it_all(start, slack):
    bot = await start()
    chat = await Conversation.start(slack, "Give $20")
    await chat.card()
    admins, _ = await launch(bot.admin, "Hi")
    await launch(bot.program, "Hi")
    await bot.settle()
    (request,) = (await bot.admin.get("/v1/requests"))["requests"]
    for path in (admins, f"/v1/threads/{chat.id}"):
        for read in (path, f"{path}/events"):
            await bot.program.get(read, expect=404)
        for verb in ("pause", "resume", "cancel", "fork"):
            await bot.program.post(f"{path}/{verb}", expect=404)
        await bot.program.post(f"{path}/messages", {"text": "Hi"}, expect=404)
    assert chat.id not in (await bot.program.get(f"/v1/requests/{request['id']}", expect=404))["message"]

    first = await bot.admin.get("/v1/threads", limit=2)
    second = await bot.admin.get("/v1/threads", limit=2, after=first["next"])
    assert (len(first["threads"]), [t["id"] for t in second["threads"]], second["next"]) == (
        2,
        [chat.id],
        None,
    )
    assert [t["id"] for t in (await bot.admin.get("/v1/threads", status="awaiting_human"))["threads"]] == [
        chat.id
    ]

    await bot.admin.post(f"/v1/requests/{request['id']}/response", {"decision": "approve", "revision": 1})
    await chat.shows("gave 20")


async def test_a_callback_finishes_a_pending_call_once_and_needs_no_token(start, model):
    urls = []

    @tool(approval=False)
    def build(ctx: Context) -> Pending:
        """Start a build."""
        urls.append(ctx.callback_url)
        return Pending("Building.")

    brain = model.brain
    model.brain = lambda said: Call("build") if said[-1].text.endswith("Go") else brain(said)
    bot = await start(Agent("builder", tools=[build]))
    job = bot.program.holding(None)
    for body, heard in [
        ({"json": {"text": "Built."}}, "Result: Built."),
        ({"json": {"ok": False, "text": "No disk."}}, "No disk."),
        ({"json": {"state": "green"}}, 'Result: {"state": "green"}'),
        ({"data": "plain"}, "Result: plain"),
    ]:
        thread = await bot.program.post("/v1/threads", {"text": "Go"})
        await bot.settle()
        path = urls[-1].removeprefix(bot.url)
        for wrong in (f"{path}x", "/v1/callbacks/nowhere/x"):
            assert (await job.post(wrong, expect=404))["message"] == "No call has that callback URL."
        await job.post(path, {"ok": "false"}, expect=422)
        assert await job.call("POST", path, 200, **body) == {"ok": heard != "No disk."}
        await job.call("POST", path, 409, **body)
        assert heard in (await bot.program.get(f"/v1/threads/{thread['id']}", wait=30))["output"]
