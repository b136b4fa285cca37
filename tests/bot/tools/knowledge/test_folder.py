import asyncio
import gc
import os
import shutil
from pathlib import Path

import pytest

from sayso import Agent, Bot, Knowledge
from sayso.tools.knowledge import folder as folders
from tests.support.pdfs import SCAN, pdf


def opened(path, **options):
    return Knowledge(path, **options).open(taken=())


async def sources(folder, query):
    return sorted(each["source"] for each in (await folder.search(query))["passages"])


async def test_each_format_is_cited_and_each_unread_file_is_named_once(write, caplog):
    path = write(
        {
            "help/Returns.MD": "# Returns\n## Fees\nA refund is free.".encode("utf-16"),
            "notes.txt": "Le refund est déjà passé à côté.".encode("cp1252"),
            "ru.html": '<meta charset="koi8-r"><h1>Возврат</h1>refund'.encode("koi8-r"),
            "terms.pdf": pdf("Welcome", "A refund takes a week.", SCAN),
            "locked.pdf": pdf("refund", password="x"),
            "empty.md": "",
            "image.txt": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
            "terms.docx": "refund",
            "logo.png": "refund",
        }
    )
    async with opened(path) as folder:
        assert await sources(folder, "refund") == [
            "help/Returns.MD > Returns > Fees",
            "notes.txt",
            "ru.html > Возврат",
            "terms.pdf, page 2",
        ]
        assert "such as empty.md, image.txt, locked.pdf" in (await folder.search("zebra"))["note"]
    assert sorted(caplog.messages) == [
        "search_docs leaves out empty.md: it holds no text.",
        "search_docs leaves out image.txt: it is not text, whatever its name says.",
        "search_docs leaves out locked.pdf: it is locked with a password.",
        "search_docs leaves out part of terms.pdf: it is scanned or damaged on page 3.",
        "search_docs leaves out terms.docx: .docx files are not read, so save it as PDF, HTML or text.",
    ]


async def test_nothing_hidden_or_outside_is_searched(write):
    outside = write({"pay.md": "secret"}, "outside")
    hidden = dict.fromkeys([".env", ".draft.md", ".git/notes.txt", "~$lock.txt"], "secret")
    path = write({"sub/a.md": "secret", "..2030/mounted.md": "secret", **hidden})
    links = {"out.md": outside / "pay.md", "out": outside, "env.txt": ".env", "sub/loop": "..", "also": "sub"}
    for name, target in (links | {"mounted.md": "..2030/mounted.md", "gone.md": "nothing.md"}).items():
        (path / name).symlink_to(target)
    os.mkfifo(path / "pipe.txt")
    async with opened(path) as folder:
        assert await sources(folder, "secret") == ["mounted.md", "sub/a.md"]
    assert folder.problems == {
        "out.md": "it is a link that leads out of the folder",
        "out": "it is a link that leads out of the folder",
        "env.txt": "it is a link to something hidden",
        "gone.md": "it cannot be opened (No such file or directory)",
    }


async def test_a_small_folder_is_searched_as_it_is_now_and_nothing_is_written(write, tmp_path):
    path = write({"a.md": "tea 30", "b.md": "tea"})
    async with opened(path) as folder:
        assert await sources(folder, "tea") == ["a.md", "b.md"]
        write({"a.md": "tea 60", "new/c.md": "tea"})
        (path / "b.md").unlink()
        assert await sources(folder, "tea") == ["a.md", "new/c.md"]
        assert (await sources(folder, "30"), await sources(folder, "60")) == ([], ["a.md"])
        assert {each.name for each in tmp_path.rglob("*")} == {"docs", "a.md", "new", "c.md"}

        shutil.rmtree(path)
        assert (await folder.search("tea"))["note"].startswith("No document can be read")
        write({"d.md": "tea"})
        assert (await sources(folder, "tea"), folder.problems) == (["d.md"], {})


async def test_a_large_folder_is_scanned_in_the_background_and_not_by_a_search(write, monkeypatch):
    monkeypatch.setattr(folders, "SMALL", 0)
    time_passes, is_paused = asyncio.Semaphore(0), asyncio.Semaphore(0)

    async def pause(seconds):
        is_paused.release()
        await time_passes.acquire()

    monkeypatch.setattr(folders.asyncio, "sleep", pause)
    async with opened(write({"a.md": "tea"})) as folder:
        assert await asyncio.gather(*(sources(folder, "tea") for _ in range(50))) == [["a.md"]] * 50
        await is_paused.acquire()
        write({"b.md": "tea"})
        assert await sources(folder, "tea") == ["a.md"]
        time_passes.release()
        await is_paused.acquire()
        assert await sources(folder, "tea") == ["a.md", "b.md"]


async def test_a_search_does_not_wait_long_for_a_slow_file(write, monkeypatch):
    is_reading = asyncio.Event()

    async def never(entry, limits):
        is_reading.set()
        await asyncio.Future()

    monkeypatch.setattr(folders, "read_pdf_file", never)
    monkeypatch.setattr(folders, "PATIENCE", 0)
    async with opened(write({"a.pdf": "", "b.md": "tea"})) as folder:
        await is_reading.wait()
        found = await folder.search("tea")
    assert found["passages"] == [{"source": "b.md", "text": "tea"}]
    assert "still being read" in found["note"]


async def test_a_link_to_the_folder_may_be_pointed_at_a_new_release(write, tmp_path):
    (current := tmp_path / "current").symlink_to(write({"old.md": "tea"}, "1"))
    async with opened(current) as folder:
        assert await sources(folder, "tea") == ["old.md"]
        current.unlink()
        current.symlink_to(write({"new.md": "tea"}, "2"))
        assert await sources(folder, "tea") == ["new.md"]


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("none", "none does not exist"),
        ("docs/a.docx", "is a file"),
        ("docs", "add one. a.docx is not searched"),
    ],
)
def test_a_folder_with_nothing_to_search_is_refused(write, name, error):
    with pytest.raises(ValueError, match=error):
        Knowledge(write({"a.docx": "", ".b.md": "b"}).parent / name)


def test_mistakes_that_would_open_a_folder_to_outsiders_are_refused(write):
    path = write({"a.md": "a", "staff/b.md": "b"})
    with pytest.raises(TypeError, match="True or False"):
        Knowledge(path, public="no")
    with pytest.raises(TypeError, match="one folder"):
        Knowledge("", public=True)
    with pytest.raises(ValueError, match="inside the public"):
        Bot(Agent("desk", tools=[Knowledge(path, public=True), Knowledge(path / "staff")]))


def test_each_folder_of_an_agent_needs_its_own_name(write):
    one, other = (write({"a.md": "a"}, Path(where, "Café Docs")) for where in "12")
    with pytest.raises(ValueError, match=r"search_cafe_docs.*give the Knowledge a `name`"):
        Agent("desk", tools=[Knowledge(one), Knowledge(other)])


async def test_a_scan_that_finds_no_change_gives_the_garbage_collector_no_work(write, monkeypatch):
    monkeypatch.setattr("sayso.tools.knowledge.files._TICK_NS", 0)
    folder = folders.IndexedFolder(
        Knowledge(write({f"{n}/{m}.txt": "a" for n in range(30) for m in range(50)}))
    )
    async with folder.running():
        await folder.refresh()
        gc.collect(0)
        before = gc.get_stats()
        folder._changes()
        assert gc.get_stats() == before


async def test_a_page_that_declares_the_wrong_charset_is_read_or_reported(write):
    page = '<meta charset="{}"><h1>Café</h1>tea'
    path = write({"a.html": page.format("utf-16").encode(), "b.html": page.format("utf-8").encode("cp1252")})
    async with opened(path) as folder:
        assert await sources(folder, "tea") == ["a.html > Café", "b.html > Caf\ufffd"]
    assert folder.problems == {
        "b.html": "some letters are not in the charset that it declares, so save it as UTF-8"
    }
