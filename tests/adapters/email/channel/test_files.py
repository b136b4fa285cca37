"""The files that come with a mail."""

import struct
from email import message_from_bytes, policy

from sayso import Agent, Context, File, Knowledge, documents, tool
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.records import erasure
from sayso.store.index import read_thread_shelf
from tests.support import mail_client
from tests.support.model_server import Call
from tests.support.office import CUSTOMER, signed
from tests.support.pdfs import pdf

SHEET = ("orders.xlsx", "application/vnd.ms-excel", b"PK\x03\x04\0\0" + bytes(range(256)))


def png(width, height):
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + b"\x08\x02\0\0\0" + bytes(20)
    )


async def test_the_model_reads_pdfs_and_sees_pictures_and_a_tool_gets_every_file(desk):
    got, seen = [], []

    @tool(read_only=True, public=True)
    def look(ctx: Context) -> None:
        """Look."""
        got.extend(ctx.files)

    files = [
        ("invoice.pdf", "application/octet-stream", pdf("Total: 42")),
        ("locked.pdf", "application/pdf", pdf("Total: 7", password="secret")),
        ("icon.png", "image/png", png(32, 32)),
        SHEET,
    ]
    raw = mail_client.write(
        "See below", html="<p>See below</p>", sender=CUSTOMER, to=desk.address, files=files
    )
    mail = message_from_bytes(raw, policy=policy.SMTP)
    for number, picture in enumerate([png(1, 1), *[png(180, 60)] * 10, png(900, 40)]):
        mail.get_body(("related", "html")).add_related(picture, "image", "png", cid=f"<{number}@example.net>")
    desk.model.brain = lambda messages: seen.append(messages[-1]) or ("Seen." if got else Call("look"))
    await desk.start(Agent("a", tools=[look]))

    await desk.post(signed(bytes(mail), CUSTOMER))

    assert "Total: 42" in seen[0].text
    assert "locked.pdf, which you cannot read: it is locked with a password" in seen[0].text
    assert seen[0].text.count("unnamed.png, which you cannot read: it is a small inline image") == 11
    assert seen[0].images == [("image/png", png(900, 40)), ("image/png", png(32, 32))]
    assert got == [File("unnamed.png", png(900, 40)), *(File(name, data) for name, _, data in files)]


async def test_a_mail_is_stored_before_its_document_is_parsed(desk, monkeypatch):
    stored = []

    async def read_pdf(data, **limits):
        (thread,) = await store.every_thread()
        stored.extend(map(type, await store.read(thread)))
        return documents.Document(("Total: 42",))

    monkeypatch.setattr(documents, "read_pdf", read_pdf)
    store = (await desk.start()).runtime.store
    await desk.post(desk.letter("Hello", files=[("a.pdf", "application/pdf", pdf("a"))]))
    assert stored == [MessageReceived]


async def test_a_file_that_answers_the_bots_question_reaches_its_tools(desk):
    got = []

    @tool(read_only=True, public=True)
    def look(ctx: Context) -> None:
        """Look."""
        got.extend(file.name for file in ctx.files)

    turns = iter([Call("ask_human", question="Which orders?"), Call("look"), "Seen."])
    desk.model.brain = lambda messages: next(turns)
    await desk.start(Agent("a", tools=[look]))
    (question,) = await desk.post(desk.letter("Hello"))
    reply = message_from_bytes(mail_client.reply(question.raw, "These", sender=CUSTOMER), policy=policy.SMTP)
    reply.add_attachment(SHEET[2], "application", "zip", filename=SHEET[0])
    await desk.post(signed(bytes(reply), CUSTOMER))
    assert got == ["orders.xlsx"]


async def test_an_erased_threads_files_stay_gone_when_its_mail_comes_again(desk):
    runtime = (await desk.start()).runtime
    await desk.post(raw := desk.letter("Hello", files=[SHEET]))
    (thread,) = await runtime.store.every_thread()
    assert await read_thread_shelf(runtime.store, thread)
    plan = await erasure.plan_for_thread(runtime.store, thread)
    await erasure.forget(runtime, plan, lambda *_: None, by=Person(id="admin"), via="test")
    await desk.post(raw)
    assert not await read_thread_shelf(runtime.store, thread)


async def test_the_limit_on_pages_holds_for_a_mail_and_for_a_folder(desk, tmp_path, caplog):
    (folder := tmp_path / "docs").mkdir()
    (folder / "terms.pdf").write_bytes(data := pdf("One", "Two"))
    turns = iter([Call("search_docs", query="one"), "Seen."])
    desk.model.brain = lambda messages: next(turns)
    await desk.start(Agent("a", tools=[Knowledge(folder, public=True)]), env={"SAYSO_DOCUMENT_PAGES": "1"})
    await desk.post(desk.letter("Hello", files=[("a.pdf", "application/pdf", data)]))
    assert "a.pdf, which you cannot read: it has 2 pages, over the limit of 1" in desk.heard
    assert "terms.pdf: it has 2 pages, over the limit of 1" in caplog.text
