"""Find the documents in a folder, without leaving it or touching what is hidden."""

import os
import stat
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from sayso.core.text import printable, well_formed

Format = Literal["markdown", "text", "html", "pdf"]

_FORMATS: dict[str, Format] = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".mdx": "markdown",
    ".txt": "text",
    ".rst": "text",
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
}
_OTHER_DOCUMENTS = {
    ".csv",
    ".doc",
    ".docx",
    ".epub",
    ".odt",
    ".pages",
    ".ppt",
    ".pptx",
    ".rtf",
    ".xls",
    ".xlsx",
}
"""People would expect these to be searched, so they are reported. Images and the like are not."""
_HIDDEN = (".", "~$", "__MACOSX", "__pycache__", "node_modules")
_TICK_NS = 20_000_000


class Entry(NamedTuple):
    """A document, or something that should have been one and has a `problem`."""

    name: str
    """Its path within the folder, as it is cited."""
    path: str = ""
    format: Format | None = None
    version: tuple[int, ...] = ()
    """Differs after any change to its content or its permissions."""
    problem: str = ""
    is_fresh: bool = False
    """It was saved just now. A file's times move in ticks, so it could change again and keep its version."""


def check_folder(folder: Path) -> None:
    """Raise ValueError unless the folder has a document."""
    if not os.path.isdir(folder):  # noqa: PTH112 (`Path.is_dir` raises if it is not allowed to look)
        cause = "is a file" if os.path.isfile(folder) else "does not exist"  # noqa: PTH113
        raise ValueError(f"The knowledge folder {folder} {cause}: give the path of a folder of documents.")
    example = ""
    for entry in scan(folder):
        if not entry.problem:
            return
        example = example or f" {entry.name} is not searched: {entry.problem}."
    raise ValueError(
        f"The knowledge folder {folder} has no Markdown, text, HTML or PDF file: add one.{example}"
    )


def scan(folder: Path) -> Iterator[Entry]:
    root = Path(os.path.realpath(folder))
    waiting, seen = deque([("", str(root))]), set()
    while waiting:
        prefix, directory = waiting.popleft()
        if directory in seen:
            continue
        seen.add(directory)
        try:
            with os.scandir(directory) as listing:
                children = [child for child in listing if not child.name.startswith(_HIDDEN)]
        except OSError as error:
            yield Entry(prefix or str(folder), problem=cause_of(error))
            continue
        for child in children:
            name, path = prefix + printable(well_formed(child.name)), child.path
            suffix = name[name.rfind(".") :].lower()
            is_document = suffix in _FORMATS or suffix in _OTHER_DOCUMENTS
            try:
                if not (is_document or child.is_dir()):
                    continue
                if child.is_symlink():
                    path = os.path.realpath(path)
                    if problem := _link_problem(Path(path), root):
                        yield Entry(name, problem=problem)
                        continue
                facts = child.stat()
            except OSError as error:
                yield Entry(name, problem=cause_of(error))
                continue
            if stat.S_ISDIR(facts.st_mode):
                # Links go last, so that a folder with two names is cited by its own.
                (waiting.append if child.is_symlink() else waiting.appendleft)((f"{name}/", path))
            elif suffix in _OTHER_DOCUMENTS:
                yield Entry(name, problem=f"{suffix} files are not read, so save it as PDF, HTML or text")
            elif stat.S_ISREG(facts.st_mode):
                version = (facts.st_ctime_ns, facts.st_mtime_ns, facts.st_size, facts.st_ino)
                is_fresh = abs(time.time_ns() - facts.st_ctime_ns) < _TICK_NS
                yield Entry(name, path, _FORMATS[suffix], version, is_fresh=is_fresh)


def cause_of(error: OSError) -> str:
    return f"it cannot be opened ({error.strerror})"


def _link_problem(target: Path, root: Path) -> str:
    if not target.is_relative_to(root):
        return "it is a link that leads out of the folder"
    # Kubernetes mounts each file as a link into a folder whose name begins with two dots.
    parts = (part for part in target.relative_to(root).parts if not part.startswith(".."))
    return "it is a link to something hidden" if any(part.startswith(_HIDDEN) for part in parts) else ""
