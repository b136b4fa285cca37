import re

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sayso import Agent, Context, File, tool
from sayso.adapters.slack import files
from tests.support.model_server import Call
from tests.support.pdfs import pdf
from tests.support.workspace import CHANNEL, Conversation

PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20


@pytest.fixture
def seen(model):
    """The last message of each model call."""
    seen = []
    model.brain = lambda messages: seen.append(messages[-1]) or "Read."
    return seen


async def share(slack, *files, **options):
    return Conversation(slack, await slack.say("UASK", slack.dm("UASK"), "look", files=files, **options))


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_text_images_and_tables_are_read_and_the_rest_named(start, slack, model, seen, api):
    bot = await start(environment={"SAYSO_MODEL_API": api, "SAYSO_FILE_BYTES": "100"})
    files = [
        slack.add_file("notes.txt", "naïve".encode()),
        slack.add_file("excel.csv", "café".encode("cp1252"), id_only=True),
        slack.add_file("wide.txt", "wide".encode("utf-16")),
        slack.add_file("page.html", b"<p>real</p>"),
        slack.add_file("photo.jpg", PNG),
        *(slack.add_file(name, b"\xff\0") for name in ("report.pdf", "blob", "fake.png")),
        slack.add_file("big.txt", b"x" * 101),
    ]
    await share(slack, *files, table=[["a", "b"], ["1", "2"]])
    await bot.settle()
    (message,) = seen
    for read in ("notes.txt]\nnaïve", "excel.csv]\ncafé", "wide.txt]\nwide", "<p>real</p>", "a | b\n1 | 2"):
        assert read in message.text
    for name in ("report.pdf", "blob", "fake.png", "big.txt"):
        assert f"{name}, which you cannot read" in message.text
    assert "big.txt, which you cannot read: it is over the limit of 100 bytes" in message.text
    assert (message.images, model.refusals) == ([("image/png", PNG)], [])


async def test_files_from_before_the_bot_was_brought_in_are_read_and_reach_tools(start, slack, model):
    got, seen = [], []

    @tool(read_only=True)
    def look(ctx: Context) -> None:
        """Look."""
        got.extend(ctx.files)

    model.brain = lambda messages: seen.append(messages) or ("Read." if got else Call("look"))
    bot = await start(Agent("a", tools=[look]))
    root = slack.post("ULEAD", CHANNEL, "this is the error I get", files=[slack.add_file("error.png", PNG)])
    for name, content in [*((f"{n}.zip", b"PK\0\0") for n in range(9)), ("bill.pdf", pdf("Total: 42"))]:
        slack.post("ULEAD", CHANNEL, "", thread_ts=root.ts, files=[slack.add_file(name, content)])
    await Conversation(slack, root).say(f"<@{slack.bot_user_id}> what is this?")
    await bot.settle()
    told = "\n".join(message.text for message in seen[0])
    assert [image for message in seen[0] for image in message.images] == [("image/png", PNG)]
    assert "0.zip, which you cannot read: it is over the limit of 10 files" in told
    assert "Total: 42" in told
    assert (len(got), got[:2]) == (10, [File("error.png", PNG), File("1.zip", b"PK\0\0")])


async def test_a_file_from_another_thread_of_a_dm_is_named_as_unread(start, slack, model, seen):
    bot = await start()
    await share(slack, slack.add_file("notes.txt", b"hello"))
    await bot.settle()
    await share(slack)
    await bot.settle()
    assert b"notes.txt, which you cannot read: it was shared in another thread" in model.requests[-1]


async def test_a_model_that_refuses_images_is_asked_without_them(start, slack, model, seen):
    model.sees_images = False
    bot = await start()
    talk = await share(slack, slack.add_file("photo.png", PNG))
    await bot.settle(5)
    assert [post.shown for post in talk.posts] == ["Read."]
    assert "photo.png, which you cannot read: the model refused an image" in seen[0].text


async def test_without_the_scope_files_are_named_and_the_fix_logged_once(start, slack, seen, caplog):
    slack.scopes = set(slack.scopes) - {"files:read"}
    bot = await start()
    await share(slack, slack.add_file("notes.txt", b"hello"), slack.add_file("page.html", b"hello"))
    await bot.settle()
    assert seen[0].text.count("which you cannot read: Slack would not hand it over") == 2
    assert caplog.text.count("files:read") == 1


@pytest.mark.parametrize(
    "trouble", ["another host", "a redirect", "a false size", "a login page", "an outage"]
)
async def test_a_download_is_guarded(start, slack, seen, trouble, monkeypatch):
    asked = []

    async def serve(request):
        asked.append(request.url.port)
        if trouble == "a redirect":
            raise web.HTTPFound(other.make_url("/file"))
        if trouble == "a login page":
            return web.Response(text="<p>Sign in</p>", content_type="text/html")
        return web.Response(text="x" * 101, status=503 if trouble == "an outage" else 200)

    def server():
        app = web.Application()
        app.router.add_get("/{path:.*}", serve)
        return TestServer(app)

    bot = await start(environment={"SAYSO_FILE_BYTES": "100"})
    async with server() as other, server() as own:
        monkeypatch.setattr(files, "_AT_SLACK", re.compile(re.escape(str(own.make_url("/")))))
        slack.origin = str((other if trouble == "another host" else own).make_url("/").origin())
        await share(slack, slack.add_file("a.txt", b"small"))
        for _ in range(2):
            await bot.settle(5)
        assert asked == [own.port] * {"another host": 0, "an outage": 3}.get(trouble, 1)
    assert "a.txt, which you cannot read" in seen[0].text


@pytest.fixture
def exporter(model):
    @tool(read_only=True)
    def export() -> File:
        """Export."""
        return File("orders.csv", b"id\n1\n")

    model.brain = lambda seen: "Here." if seen[-1].role == "tool" else Call("export")
    return Agent("exporter", tools=[export])


@pytest.mark.parametrize("lost", ["files.getUploadURLExternal", "files.completeUploadExternal"])
async def test_a_tools_file_follows_the_answer_once(start, slack, exporter, lost):
    bot = await start(exporter)
    slack.lose_reply(lost)
    talk = await Conversation.start(slack, "export")
    await bot.settle(5)
    answer, upload = talk.posts
    assert (answer.shown, [(f.name, f.content) for f in upload.files]) == (
        "Here.",
        [("orders.csv", b"id\n1\n")],
    )


async def test_a_file_that_cannot_be_sent_is_named(start, slack, exporter, caplog):
    slack.scopes = set(slack.scopes) - {"files:write"}
    bot = await start(exporter)
    talk = await Conversation.start(slack, "export")
    await bot.settle()
    assert [post.shown for post in talk.posts] == ["Here.", "I could not attach orders.csv."]
    assert "files:write" in caplog.text
