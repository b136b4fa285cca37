"""Read the text of a PDF, within limits on pages, time and memory.

Each file is parsed by a process of its own, which runs this module, since only a process can be stopped. A
multiprocessing pool would not do: its workers run the user's main module again, and inherit its secrets.
"""

import asyncio
import json
import math
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from io import BytesIO
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, Any, Literal

import anyio
from anyio.lowlevel import RunVar

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

Cause = Literal["scanned", "locked", "damaged", "too_many_pages", "too_slow", "too_large"]

MAX_PAGES = 200
MAX_SECONDS = 20.0
_MAX_PROCESSES = min(4, os.cpu_count() or 1)
_MAX_MEMORY = 512 * 2**20
_MAX_CHARS_PER_PAGE = 50_000
# A scanner may stamp its name or a page number on the picture of a page.
_STAMP_CHARS = 60
_SCAN_PIXELS = 400_000
# Ligatures, Arabic letters' joined forms, and the radicals that share a glyph with a Chinese character.
_GLYPHS = re.compile(r"[\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]+")
_processes: RunVar[anyio.CapacityLimiter] = RunVar("pdf_processes")


@dataclass(frozen=True)
class Heading:
    """An entry of a PDF's outline. Pages and levels count from 1."""

    title: str
    page: int
    level: int


@dataclass(frozen=True)
class Document:
    """The text of each page of a PDF, and its outline."""

    pages: tuple[str, ...]
    headings: tuple[Heading, ...] = ()
    unread_pages: tuple[int, ...] = ()
    """The pages, counted from 1, that are scanned or damaged."""


@dataclass(frozen=True)
class Unread:
    """Why a PDF was not read."""

    cause: Cause
    reason: str
    """The cause as a clause for people, such as "it is locked with a password"."""


_SCANNED = Unread("scanned", "it is scanned or blank, and holds no text")
_LOCKED = Unread("locked", "it is locked with a password")
_DAMAGED = Unread("damaged", "it is damaged")
_TOO_LARGE = Unread("too_large", "its content is too large, over the limit on memory")


def is_pdf(data: bytes) -> bool:
    """Say whether bytes start as a PDF does, whatever the file is called."""
    return data[:1024].lstrip(b"\xef\xbb\xbf\0\t\r\n ").startswith(b"%PDF-")


async def read_pdf(
    data: bytes, *, max_pages: int = MAX_PAGES, max_seconds: float = MAX_SECONDS
) -> Document | Unread:
    """Return a PDF's text, or why it was not read. A few are read at a time, and waiting is not timed."""
    if (limiter := _processes.get(None)) is None:
        _processes.set(limiter := anyio.CapacityLimiter(_MAX_PROCESSES))
    command = [sys.executable, "-P", "-m", __name__, str(max_pages), str(max_seconds)]
    env = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    if not data:
        return _DAMAGED
    try:
        async with limiter, asyncio.timeout(max_seconds):
            found = json.loads(await _output_of(command, data, env))
    except TimeoutError:
        return Unread("too_slow", f"reading it took longer than the limit of {max_seconds:g} seconds")
    except ValueError:  # The process died, as it does when memory runs out.
        return _TOO_LARGE
    if "cause" in found:
        return Unread(**found)
    headings = tuple(Heading(**each) for each in found["headings"])
    return Document(tuple(found["pages"]), headings, tuple(found["unread_pages"]))


async def _output_of(command: list[str], data: bytes, env: dict[str, str]) -> bytes:
    """Run a process on some input. If this is cancelled, as by "stop", the process is killed at once."""
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=env)
    try:
        return (await process.communicate(data))[0]
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def _parse(data: bytes, max_pages: int) -> Document | Unread:
    from pypdf import PdfReader, errors

    try:
        reader = PdfReader(BytesIO(data))
        # A file that has only an owner's password opens with the empty one.
        if reader.is_encrypted and not reader.decrypt(""):
            return _LOCKED
        if (count := len(reader.pages)) > max_pages:
            return Unread("too_many_pages", f"it has {count} pages, over the limit of {max_pages}")
        pages, scanned, damaged = [], [], []
        for number, page in enumerate(reader.pages, 1):
            text = ""
            try:
                text = _clean("\n".join([page.extract_text(), *_form_fields(page)]))
                if _is_scan(page, text):
                    scanned.append(number)
            except (MemoryError, errors.LimitReachedError):
                raise
            except Exception:
                damaged.append(number)
            pages.append(text)
    except (MemoryError, errors.LimitReachedError):
        return _TOO_LARGE
    except NotImplementedError:  # It is encrypted for a certificate, or by a rights manager.
        return _LOCKED
    except Exception:  # A malformed file can make the parser raise anything.
        return _DAMAGED
    if sum(map(len, pages)) > max_pages * _MAX_CHARS_PER_PAGE:
        return _TOO_LARGE
    if not any(pages) or len(scanned) == count:
        return _DAMAGED if damaged or not count else _SCANNED
    headings: tuple[Heading, ...] = ()
    with suppress(Exception):  # The pages are worth having without their outline.
        headings = tuple(_headings(reader, reader.outline, 1))
    return Document(tuple(pages), headings, tuple(sorted(scanned + damaged)))


def _form_fields(page: "PageObject") -> Iterator[str]:
    """Yield what was typed into a page's form, which is not part of the page's own text."""
    with suppress(AttributeError, KeyError, TypeError):
        for annotation in page.annotations or ():
            field = annotation.get_object()
            field = field["/Parent"] if "/T" not in field and "/Parent" in field else field
            if "/T" in field and "/V" in field and isinstance(value := field["/V"], str) and value:
                yield f"{field['/T']}: {value.removeprefix('/')}"


def _is_scan(page: "PageObject", text: str) -> bool:
    if not text:  # A blank page draws nothing, and has lost nothing.
        contents = page.get_contents()
        drawing = {b"Do", b"INLINE IMAGE", b"f", b"f*", b"Tj", b"TJ"}
        return contents is not None and any(operator in drawing for _, operator in contents.operations)
    if len(text) > _STAMP_CHARS:
        return False
    with suppress(AttributeError, KeyError, TypeError):
        resources: Any = page["/Resources"]
        drawn = [each.get_object() for each in resources["/XObject"].values()]
        return any(each["/Width"] * each["/Height"] >= _SCAN_PIXELS for each in drawn if "/Width" in each)
    return False


def _headings(reader: "PdfReader", outline: list[Any], level: int) -> Iterator[Heading]:
    for entry in outline:
        if isinstance(entry, list):
            yield from _headings(reader, entry, level + 1)
        elif entry.title and (index := reader.get_destination_page_number(entry)) is not None:
            yield Heading(_clean(entry.title), index + 1, level)


def _clean(text: str) -> str:
    """Turn a font's glyphs back into letters, and remove what no store takes: NULs and lone surrogates."""
    text = _GLYPHS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return text.replace("\0", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def _main() -> None:
    with suppress(ImportError, OSError, ValueError):  # Windows has neither limit, and macOS none on memory.
        import resource

        # This ends the work even if the process that waits for it is killed.
        seconds = math.ceil(float(sys.argv[2])) + 1
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    json.dump(asdict(_parse(sys.stdin.buffer.read(), int(sys.argv[1]))), sys.stdout)


if __name__ == "__main__":
    _main()
