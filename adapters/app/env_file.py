"""Read `.env`, and other text files that people write by hand."""

import io
import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from sayso.adapters.app.settings import Settings
from sayso.errors import SetupError

_NAME = re.compile(r"[\w.-]+", re.ASCII)


def read_dotenv(path: Path) -> dict[str, str]:
    """Read the file as editors really save it: with a BOM, as UTF-16, with CRLF, quotes or `export`."""
    values = {}
    for entry in parse_stream(io.StringIO(text_of(path), newline=None)):
        if entry.error or (entry.key and (entry.value is None or not _NAME.fullmatch(entry.key))):
            # The line is not quoted, for it may well be a secret.
            raise SetupError(
                f"Line {_line_of(entry)} of {path} cannot be read: write NAME=value, and close any quote."
            )
        if entry.key and entry.value:
            values[entry.key] = entry.value
    return values


def text_of(path: Path) -> str:
    try:
        data = path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise SetupError(f"{path} cannot be read ({error.strerror}): check its permissions.") from None
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
        if "\0" not in text:
            return text
    raise SetupError(f"{path} is not in UTF-8: save it again in that encoding.")


def _line_of(entry: Binding) -> int:
    """The parser counts from the blank lines before an entry."""
    text = entry.original.string
    return entry.original.line + text.removesuffix(text.lstrip()).count("\n")


def load_settings() -> Settings:
    """Put `.env` into the environment, where the app can read it too. The real environment wins."""
    for name, value in read_dotenv(Path(".env")).items():
        os.environ.setdefault(name, value)
    return Settings.read(os.environ)
