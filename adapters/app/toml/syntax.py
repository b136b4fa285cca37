"""Parse TOML, and say how to mend what people commonly mistype or paste."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import Any

from sayso.adapters.app.toml.validation import ODD_SPACES, ConfigError, KeyPath, paste_hint, read_text
from sayso.errors import SetupError

_HINTS = {
    r"^\s*\{": "This looks like JSON: write it as TOML tables, such as [mcp.NAME].",
    r'"[^"]*\\[^"]': "Put a text that has a backslash, such as a Windows path, in 'single quotes'.",
    r"^\s*[\w.-]+\s*:": "Write key = value, with no colon.",
    r"=\s*(?!true|false)(?i:true|false|yes|no)\b": "Write true or false, in lower case.",
    r"=\s*\d+,\d": "Write a number as 1200.5, with no comma.",
    r"=\s*\{[^}]*$": "Keep a { table } on one line.",
    r"""^[^"'=]*=[\s\[]*(?!true|false)\d*[A-Za-z@#$]""": "Put text in quotes.",
}
_CURLY_QUOTE = re.compile("[\u201c-\u201e]")
_ESCAPED_LETTER = re.compile(r"\\\w")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The line is not quoted, for it may hold a secret.
        raise SetupError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None
    return {name: _without_odd_spaces(value, (name,)) for name, value in document.items()}


def split_command(line: str) -> list[str]:
    """Split a command as a shell would, unless that would change a path that was meant as it is written."""
    words = shlex.split(line)
    if len(_ESCAPED_LETTER.findall(line)) > len(_ESCAPED_LETTER.findall(" ".join(words))):
        raise ValueError(r"its backslashes would be lost: write it as a list, such as ['py', 'C:\shop.py']")
    if any(len(_CURLY_QUOTE.findall(word)) % 2 for word in words):
        raise ValueError("curly quotes do not hold words together: use straight ones")
    return words


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    if not (number := re.search(r"at line (\d+)", str(error))):
        return paste_hint(text, "TOML") or " Close each quote and bracket."
    line = text.split("\n")[int(number[1]) - 1]
    if "twice" in str(error) or "overwrite" in str(error):
        return " It is there already: keep one."
    hints = (f" {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, line))
    return paste_hint(line, "TOML") or next(hints, "")


def _without_odd_spaces(value: object, key: KeyPath) -> object:
    """Drop them from the edges of a name, which would match nothing. In a sentence they are harmless.

    A key that has one is refused, since its table may have the clean key too.
    """
    if key[-1] != _trimmed(key[-1]):
        raise ConfigError(key, "it has a non-breaking or invisible space: type it again")
    if isinstance(value, dict):
        return {name: _without_odd_spaces(item, (*key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_odd_spaces(item, (*key, index)) for index, item in enumerate(value)]
    return _trimmed(value)


def _trimmed(value: object) -> object:
    if isinstance(value, str) and len(value.split()) == 1:
        return value.strip(ODD_SPACES) or value
    return value
