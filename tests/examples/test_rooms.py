"""The example channel, which has Edit, streaming and incoming files through public names alone."""

import asyncio
import json
import re
from base64 import b64encode
from typing import Literal

import pytest

from sayso import Agent, Approval, Bot, Person, tool
from sayso.channels import progress
from sayso.examples.rooms.adapter import Rooms
from sayso.testing import check_adapter
from tests.adapters.slack.conftest import start
from tests.bot.channels.conftest import rooms
from tests.bot.channels.rooms import TOKEN
from tests.bot.channels.test_own_channel import ASKER, LEAD, NO_SLACK, texts
from tests.support.paths import ROOT
from tests.support.shop import shop

__all__ = ["rooms", "start"]

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
EDITABLE = Approval(by=["lead@example.com"], editable=["amount"])


@pytest.fixture
def run(start, rooms):
    async def run(agent, **environment):
        bot = await start(Bot(agent, adapters=[Rooms(rooms.url, TOKEN)]), environment=NO_SLACK | environment)
        await rooms.start(f"{bot.url}/adapters/rooms", [ASKER, LEAD], {})
        return bot

    return run


async def test_it_is_short_uses_only_public_names_and_keeps_the_contract(rooms):
    source = (ROOT / "examples/rooms/adapter.py").read_text("utf-8")
    assert len(source.splitlines()) < 100
    assert re.findall(r"(?m)^from (sayso\S*)", source) == ["sayso"]
    await check_adapter(Rooms(rooms.url, TOKEN), rooms)


async def open_form(run, rooms, agent=None):
    bot = await run(agent or shop(approval=EDITABLE))
    await rooms.say(ASKER, "a $20 coupon", id="1", thread="1")
    await bot.settle()
    await rooms.press(LEAD, "Edit")
    return bot


async def test_an_approver_edits_a_request_and_then_approves_the_new_one(run, rooms):
    bot = await open_form(run, rooms)
    (form,) = rooms.forms
    assert (form["to"], [(f["name"], f["text"]) for f in form["fields"]]) == (LEAD.id, [("amount", "20.0")])
    assert list(await rooms.submit(LEAD, amount="plenty")) == ["amount"]
    assert await rooms.submit(LEAD, amount="15") == {}
    await bot.settle()
    assert "gave" not in texts(rooms, ASKER)
    await rooms.press(LEAD, "Approve")
    await bot.settle()
    assert "gave 15" in texts(rooms, ASKER)


async def test_a_choice_is_picked_by_its_index(run, rooms):
    @tool(approval=Approval(by=["lead@example.com"], editable=["size"]))
    def coupon(amount: float, size: Literal["small", "large"] = "small") -> str:
        """Give a coupon."""
        return f"gave a {size} one"

    bot = await open_form(run, rooms, Agent("a", tools=[coupon]))
    assert rooms.forms[0]["fields"][0]["choices"] == ["small", "large"]
    for wrong in ("large", 2, -1):
        assert list(await rooms.submit(LEAD, size=wrong)) == ["size"]
    assert await rooms.submit(LEAD, size=1) == {}
    await bot.settle()
    await rooms.press(LEAD, "Approve")
    await bot.settle()
    assert "gave a large one" in texts(rooms, ASKER)


async def test_a_secret_that_is_typed_into_the_form_is_not_stored(run, rooms, monkeypatch):
    @tool(approval=Approval(by=["lead@example.com"], editable=["note"]))
    def coupon(amount: float, note: str = "") -> None:
        """Give a coupon."""

    monkeypatch.setenv("SHOP_API_KEY", secret := "k3y-0123456789abcdef")
    bot = await open_form(run, rooms, Agent("a", tools=[coupon]))
    await rooms.submit(LEAD, note=f"Use {secret}")
    await bot.settle()
    assert "Note: Use " in texts(rooms, LEAD)
    assert secret not in f"{rooms.posts} {await bot.runtime.store.read('rooms:general:1')}"


async def test_a_form_gives_no_power_to_someone_who_is_no_approver(run, rooms):
    bot, stranger = await open_form(run, rooms), Person(id="3", name="Stranger", is_member=True)
    assert "not allowed" in (await rooms.submit(stranger, amount="9000"))["amount"]
    await bot.settle()
    assert "not allowed" in texts(rooms, stranger)
    await rooms.press(LEAD, "Approve")
    await bot.settle()
    assert "gave 20" in texts(rooms, ASKER)


async def test_edit_on_a_card_that_has_been_decided_opens_no_form(run, rooms):
    bot = await open_form(run, rooms)
    await rooms.press(LEAD, "Reject")
    await bot.settle()
    await rooms.deliver(LEAD, type="press", id="late", value=rooms.forms[0]["value"])
    await bot.settle()
    assert len(rooms.forms) == 1
    assert "gave" not in texts(rooms, ASKER)


async def test_the_model_reads_text_and_images_and_is_told_the_names_of_other_files(run, rooms, model):
    bot = await run(Agent("a"), SAYSO_FILE_BYTES="100")
    files = {
        "notes.csv": "order,café".encode("utf-16"),
        "job.rb": b"puts 42",
        "screen.png": PNG,
        "tool.exe": b"MZ\0secret",
        "long.txt": b"too long " * 20,
    }
    encoded = {name: b64encode(data).decode() for name, data in files.items()}
    await rooms.say(ASKER, "Look", id="1", thread="1", files=encoded)
    await bot.settle()
    sent = json.dumps(json.loads(model.requests[-1])["messages"][1:], ensure_ascii=False)
    assert all(
        each in sent for each in ["order,café", "puts 42", b64encode(PNG).decode(), "tool.exe", "long.txt"]
    )
    assert not any(each in sent for each in ["secret", "too long"])


async def test_a_flood_of_files_is_counted_and_not_listed(run, rooms, model):
    bot = await run(Agent("a"))
    await rooms.say(ASKER, "Look", id="1", thread="1", files={f"{n}{'x' * 300}": "" for n in range(2000)})
    await bot.settle()
    assert b"1950 more files" in model.requests[-1]
    assert len(model.requests[-1]) < 30_000


async def test_a_failed_post_keeps_the_token_out_of_the_logs(run, rooms, caplog):
    bot = await run(Agent("a"))
    rooms.lose_reply()
    await rooms.say(ASKER, "Hello", id="1", thread="1")
    await bot.settle()
    assert "502" in caplog.text
    assert TOKEN not in f"{caplog.text} {await bot.runtime.store.read('rooms:general:1')}"


@pytest.fixture
async def writing(run, rooms, model, monkeypatch):
    """A bot whose stream shows "One two ". Its model goes on when `go` is set."""
    monkeypatch.setattr(progress, "MOMENT_SECONDS", 0.02)
    bot = await run(Agent("a"))
    bot.go = asyncio.Event()
    model.write("One two thr", bot.go, "ee.")
    await rooms.say(ASKER, "Count", id="1", thread="1")
    await rooms.until(lambda: texts(rooms, ASKER) == "One two ")
    yield bot
    bot.go.set()


async def test_a_stream_becomes_the_answer(writing, rooms):
    stream = list(rooms.posts)
    writing.go.set()
    await writing.settle()
    assert (list(rooms.posts), rooms.shown(ASKER)) == (stream, [("1", "One two three.", [])])


async def test_a_stream_that_is_stopped_is_removed(writing, rooms):
    await rooms.say(ASKER, "stop", id="2", thread="1")
    await writing.settle()
    await rooms.until(lambda: "One two" not in texts(rooms, ASKER))
    assert [text for _, text, _ in rooms.shown(ASKER)] == ["Stopped."]


async def test_staff_take_a_conversation_over_with_a_card_that_only_they_see(run, rooms):
    bot = await run(shop(approval=EDITABLE, agent={"hand_to": ["lead@example.com"]}))
    await rooms.say(ASKER, "a $20 coupon", id="1", thread="1")
    await bot.settle()
    await rooms.press(LEAD, "Hand over")
    await bot.settle()
    await rooms.say(ASKER, "Well?", id="2", thread="1")
    await bot.settle()
    (value,) = (post["buttons"]["Reply"] for post in rooms.posts.values() if "Reply" in post["buttons"])
    assert await rooms.deliver(LEAD, type="press", id="reply", value=value, text="It ships today.")
    await bot.settle()
    assert "> Well?" in texts(rooms, LEAD)
    assert ("It ships today." in texts(rooms, ASKER), "Well?" in texts(rooms, ASKER)) == (True, False)
