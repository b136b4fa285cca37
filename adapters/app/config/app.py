"""Load an app from a TOML file."""

import os
import re
import tomllib
from pathlib import Path

from sayso.adapters.app.config.building import Builder
from sayso.adapters.app.config.reading import Mistake, read_text, validated
from sayso.adapters.app.config.tables import AppFile
from sayso.adapters.app.config.variables import Variables
from sayso.agent import Bot
from sayso.errors import SetupError

_PASTED = {
    r"^\s*```": "Delete the ``` lines around it.",
    r"[\u00a0\u200b\u202f]": "That line has a non-breaking or invisible space: type it again.",
    r"[\u2018\u2019\u201c\u201d]": "Check for curly quotes: TOML needs straight ones.",
}
"""What comes along from a web page or a word processor, and is hard to see."""


def load_toml(path: Path) -> Bot:
    text, variables = read_text(path), Variables(os.environ)
    try:
        document = variables.expand(tomllib.loads(text))
        return Builder(validated(AppFile, document), path.parent).bot()
    except tomllib.TOMLDecodeError as error:
        # The line is not quoted, for it may hold a secret.
        raise SetupError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None
    except Mistake as mistake:
        raise SetupError(mistake.told(path, variables.hidden_in(mistake))) from None


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    return next((f" {hint}" for pattern, hint in _PASTED.items() if re.search(pattern, line)), "")
