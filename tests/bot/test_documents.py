import asyncio
import signal

import pytest
from pypdf.generic import DictionaryObject, NameObject, TextStringObject

from sayso import documents
from sayso.documents import Document, Heading, read_pdf
from tests.support.pdfs import SCAN, pdf, saved, words, writer_of


def parse(data):
    return documents._parse(data, max_pages=3)


async def test_a_process_returns_the_pages_the_outline_and_the_pages_that_are_scanned():
    writer = writer_of("Returns cost 5 €", SCAN, b"", "Refunds")
    policy = writer.add_outline_item(title="Policy", page_number=0)
    writer.add_outline_item(title="Refunds", page_number=3, parent=policy)

    assert await read_pdf(saved(writer)) == Document(
        pages=("Returns cost 5 €", "", "", "Refunds"),
        headings=(Heading("Policy", 1, 1), Heading("Refunds", 4, 2)),
        unread_pages=(2,),
    )


def test_a_file_with_only_an_owners_password_opens():
    assert parse(pdf("Invoice 7", password="")).pages == ("Invoice 7",)


def test_a_ligature_is_read_as_its_letters_and_a_square_stays_one():
    assert documents._clean("o\ufb03ce of 9 m²\0\ud800") == "office of 9 m²\ufffd"


def test_what_was_typed_into_a_form_is_read():
    writer = writer_of("Claim form")
    field = {"/Subtype": NameObject("/Widget"), "/T": TextStringObject("Order"), "/V": TextStringObject("A7")}
    writer.add_annotation(0, DictionaryObject({NameObject(key): value for key, value in field.items()}))

    assert parse(saved(writer)).pages == ("Claim form\nOrder: A7",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(pdf(SCAN, SCAN), "scanned", id="scanned"),
        pytest.param(pdf(SCAN + words("Scanned with PhoneScan")), "scanned", id="stamped"),
        pytest.param(pdf("Invoice 7", password="secret"), "locked", id="locked"),
        pytest.param(pdf("Invoice 7")[:200], "damaged", id="cut short"),
        pytest.param(b"<html>Sign in</html>", "damaged", id="not a PDF"),
        pytest.param(pdf(*"abcd"), "too_many_pages", id="long"),
        pytest.param(pdf("a" * 150_001), "too_large", id="wordy"),
    ],
)
def test_a_file_that_is_not_read_has_a_cause(data, cause):
    assert parse(data).cause == cause


@pytest.fixture
def started(monkeypatch):
    processes, start = asyncio.Queue(), asyncio.create_subprocess_exec

    async def watched(*args, **options):
        processes.put_nowait(process := await start(*args, **options))
        return process

    monkeypatch.setattr(asyncio, "create_subprocess_exec", watched)
    return processes


async def test_a_stop_kills_the_process(started):
    reading = asyncio.create_task(read_pdf(pdf(words("again") * 200_000)))
    process = await started.get()
    reading.cancel()
    await asyncio.wait([reading])
    assert process.returncode == -signal.SIGKILL


async def test_the_time_limit_ends_the_process(started):
    unread = await read_pdf(pdf(words("again") * 200_000), max_seconds=0.2)

    assert unread.reason == "reading it took longer than the limit of 0.2 seconds"
    assert started.empty() or started.get_nowait().returncode == -signal.SIGKILL


async def test_fifty_at_once_are_read_a_few_at_a_time(monkeypatch):
    running, counts = set(), []

    async def run(command, input, env):
        running.add(input)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(input)
        return b""

    monkeypatch.setattr(documents, "_output_of", run)

    results = await asyncio.gather(*(read_pdf(b"%d" % number) for number in range(50)))

    assert max(counts) <= 4
    assert [result.cause for result in results] == ["too_large"] * 50
