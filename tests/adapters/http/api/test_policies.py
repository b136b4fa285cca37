"""What a program sees of titles, stages, batches, undo and the halt, and what it can do about them."""

import asyncio
from datetime import datetime, timedelta

from sayso import Approval
from sayso.client import Client
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from tests.support.api_client import TOKENS
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import Conversation, brain

APPROVE = {"decision": "approve", "revision": 1}


async def launch(bot, text):
    path = f"/v1/threads/{(await bot.program.post('/v1/threads', {'text': text}))['id']}"
    await bot.settle()
    return path, await bot.program.get(path)


async def test_a_staged_request_is_pending_until_its_last_stage(start, slack):
    bot = await start(
        shop(title="Give ${amount:g}", approval=Approval(by=["ULEAD"], then=[Approval(by=["ULEAD2"])]))
    )
    talk = await Conversation.start(slack, "a $20 coupon")
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    (request,) = (await bot.admin.get(f"/v1/threads/{talk.id}"))["requests"]
    path = f"/v1/requests/{request['id']}"
    fields = ("title", "heading", "status", "stage", "stages")
    assert [*map(request.get, fields)] == ["coupon", "Give $20", "pending", 2, 2]
    assert [person["id"] for person in request["earlier_approvers"]] == ["ULEAD"]
    refusal = await bot.admin.post(f"{path}/response", APPROVE | {"revision": 2}, expect=409)
    assert "has stages" in refusal["message"]
    await slack.click("ULEAD2", await talk.card(), "Approve")
    assert (await bot.admin.get(path, wait=50))["status"] == "approved"


async def test_a_response_decides_one_row_of_a_batch(start, model):
    model.brain = lambda seen: (
        [Call("coupon", amount=n) for n in (11, 12, 13)] if len(seen) == 2 else brain(seen)
    )
    bot = await start(shop(approval=Approval(by=["ULEAD"], batch=True)))
    path, thread = await launch(bot, "Three, please")
    ids = [row["id"] for row in thread["requests"]]
    assert [row["batch"] for row in thread["requests"]] == [ids] * 3
    assert (await bot.admin.post(f"/v1/requests/{ids[0]}/response", APPROVE))["status"] == "approved"
    assert [row["id"] for row in (await bot.program.get(path))["requests"]] == ids[1:]


async def test_a_program_runs_a_timed_undo_early_and_only_once(start):
    undone = []
    bot = await start(shop(undo=lambda amount: undone.append(amount), undo_after="2h"))
    path, thread = await launch(bot, "Give $5")
    (action,) = thread["undoable"]
    assert (action["details"], action["status"]) == ({"amount": 5}, "in_effect")
    assert timedelta(minutes=119) < datetime.fromisoformat(action["undo_due"]) - bot.runtime.now()
    await bot.program.post(f"{path}/undo", {"call": "another"}, expect=404)
    await bot.program.post(f"{path}/undo", {"call": action["call"]})
    assert (await bot.program.get(path, wait=50))["undoable"] == [
        action | {"status": "undone", "undo_due": None}
    ]
    again = await bot.program.post(f"{path}/undo", {"call": action["call"]}, expect=409)
    await bot.settle(3 * 3600)
    assert (again["message"], undone) == ("That has already been undone.", [5])


async def test_an_undo_waits_for_the_tools_own_approvers(start):
    undone = []
    bot = await start(shop(undo=lambda amount: undone.append(amount)))
    path, thread = await launch(bot, "Give $20")
    (request,) = thread["requests"]
    await bot.program.post(f"{path}/undo", {"call": request["call"]}, expect=409)
    await bot.admin.post(f"/v1/requests/{request['id']}/response", APPROVE)
    await bot.settle()
    await bot.program.post(f"{path}/undo", {"call": request["call"]})
    thread = await bot.program.get(path, wait=50)
    assert (thread["undoable"][0]["status"], thread["calls"][0]["undoes"], undone) == (
        "undoing",
        request["call"],
        [],
    )
    await bot.admin.post(f"/v1/requests/{thread['requests'][0]['id']}/response", APPROVE)
    await bot.settle()
    assert undone == [20]


async def test_a_program_cannot_undo_in_a_thread_that_is_not_its_own(start, slack):
    bot = await start(shop(undo=lambda: None))
    talk = await Conversation.start(slack, "a $5 coupon")
    await bot.settle()
    (action,) = (await bot.admin.get(f"/v1/threads/{talk.id}"))["undoable"]
    await bot.program.post(f"/v1/threads/{talk.id}/undo", {"call": action["call"]}, expect=404)


async def test_a_held_thread_says_so_and_the_halt_says_why(start):
    bot = await start()
    assert await bot.program.get("/v1/halt") == {"halt": None}
    await halting.halt(bot.runtime, ADMIN, "An incident.", settle=0)
    _, thread = await launch(bot, "Give $5")
    assert (thread["status"], thread["held"], thread["calls"][0]["phase"]) == ("awaiting_human", True, "held")
    assert (await bot.program.get("/v1/halt"))["halt"]["reason"] == "An incident."


async def test_an_approved_request_is_pending_past_its_expiry_until_the_halt_is_lifted(start):
    bot = await start()
    client = Client(bot.url, token=TOKENS["SAYSO_API_TOKEN"])
    kept, dropped, refused = [await client.request("Deploy", by=["ULEAD"], expires="1h") for _ in range(3)]
    path = f"/v1/requests/{kept.id}"
    waits = asyncio.gather(client.wait(kept.id), bot.program.get(path, wait=50))
    await halting.halt(bot.runtime, ADMIN, "An incident.", settle=0)
    for request, decision in ((kept, "approve"), (dropped, "approve"), (refused, "reject")):
        await bot.admin.post(f"/v1/requests/{request.id}/response", APPROVE | {"decision": decision})
    await bot.settle(2 * 3600)

    held = await client.get(kept.id)
    assert (bool(held), held.status, held.held, held.approvers) == (False, "pending", True, [ADMIN])
    assert ((await bot.program.get(path, wait=0.3))["status"], waits.done()) == ("pending", False)
    assert (await client.get(refused.id)).status == "rejected"
    assert (await client.withdraw(dropped.id)).status == "withdrawn"

    await halting.lift(bot.runtime, ADMIN)
    await bot.settle(60)
    verdict, polled = await waits
    assert (bool(verdict), verdict.held, polled["status"]) == (True, False, "approved")
    assert (await client.get(dropped.id)).status == "withdrawn"


async def test_without_admin_votes_the_admin_token_cannot_respond(start):
    bot = await start(SAYSO_ADMIN_VOTES="false")
    request = await bot.program.post("/v1/requests", {"title": "Go?", "by": "ULEAD"})
    refusal = await bot.admin.post(f"/v1/requests/{request['id']}/response", APPROVE, expect=403)
    assert "SAYSO_ADMIN_VOTES" in str(refusal)
