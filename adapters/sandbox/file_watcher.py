"""Notice when the app's code, its prompts or `.env` are saved."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

from watchfiles import awatch

from sayso.adapters.app.loading import is_toml
from sayso.adapters.sandbox.reports import EXAMPLE
from sayso.adapters.sandbox.supervisor import DOTENV
from sayso.examples import support

_SUFFIXES = (".py", ".toml", ".md", ".jinja", ".txt")
_NOT_SOURCE = ("__pycache__", "build", "data", "dist", "node_modules", "site-packages")
_MARKS_OF_NO_SOURCE = ("pyvenv.cfg", "conda-meta", "sayso.db")
_MOST_FOLDERS = 2_000
_RETRY_SECONDS = 0.5


def folder_of(app: str) -> Path:
    if app == EXAMPLE:
        return Path(support.__file__).resolve().parent
    return Path(app).resolve().parent if app.endswith(".py") or is_toml(app) else Path.cwd()


async def saves(root: Path) -> AsyncIterator[Path]:
    """Yield a saved file each time that source under `root`, or `.env`, changes."""
    polling = None
    while True:
        folders = await asyncio.to_thread(_source_folders, root)
        try:
            async for saved in _until_a_folder_is_added(folders, polling=polling):
                yield saved
        except OSError:  # The system has run out of watches, or a folder went away.
            polling = True
            await asyncio.sleep(_RETRY_SECONDS)


async def _until_a_folder_is_added(folders: set[Path], *, polling: bool | None) -> AsyncIterator[Path]:
    """Watch the folders one by one, because a recursive watch would also take in a whole virtualenv."""
    dotenv = Path.cwd() / DOTENV
    watch = awatch(*folders | {dotenv.parent}, watch_filter=None, recursive=False, force_polling=polling)
    async with aclosing(watch):
        async for changes in watch:
            paths = sorted(Path(name) for _, name in changes)
            ours = [path for path in paths if path.parent in folders]
            if saved := [*filter(_is_source_file, ours), *{dotenv}.intersection(paths)]:
                yield saved[0]
            if any(_is_source_folder(path) and path not in folders for path in ours):
                return


def _source_folders(root: Path) -> set[Path]:
    found = [root] if root.is_dir() else []
    for folder in found:  # It grows as it goes, so the nearest come first.
        if len(found) < _MOST_FOLDERS:
            with suppress(OSError):
                found += [path for path in folder.iterdir() if _is_source_folder(path)]
    return set(found[:_MOST_FOLDERS])


def _is_source_folder(path: Path) -> bool:
    return (
        not path.name.startswith(".")
        and path.name not in _NOT_SOURCE
        and os.access(path, os.R_OK | os.X_OK)
        and path.is_dir()
        and not path.is_symlink()
        and not any((path / mark).exists() for mark in _MARKS_OF_NO_SOURCE)
    )


def _is_source_file(path: Path) -> bool:
    return path.suffix in _SUFFIXES and not path.name.startswith(".")
