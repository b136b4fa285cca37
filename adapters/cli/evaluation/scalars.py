"""Read YAML as it was typed. By its own rules `00123` is 83, `12:30` is 750 and `NO` is false."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

_JSON = re.compile(r"true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?", re.I)
_HASH = re.compile(r" #\w")
_OCTAL = re.compile(r"[-+]?0\d+")


class Unquoted(str):
    """Text that YAML would read as a number, a boolean or a date."""

    meaning: Any


class Loader(yaml.SafeLoader):
    def unquoted(self, node: yaml.ScalarNode) -> Unquoted:
        text = Unquoted(self.construct_scalar(node))
        text.meaning = str(text)
        with suppress(ValueError, KeyError):  # It only looks like one, as 2030-13-45 does.
            if _OCTAL.fullmatch(text):
                text.meaning = int(text)
            elif ":" not in text or node.tag.endswith("timestamp"):  # Nobody means 12:30 in base 60.
                text.meaning = to_jsonable_python(yaml.SafeLoader.yaml_constructors[node.tag](self, node))
        return text


for _kind in ("bool", "int", "float", "timestamp"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", Loader.unquoted)


def cut_lines(text: str) -> Iterator[int]:
    """Number the lines like `message: Where is order #123?`, whose end YAML takes as a comment."""
    for token in yaml.scan(text, Loader):
        if getattr(token, "plain", False) and _HASH.match(text, token.end_mark.index):
            yield token.end_mark.line + 1


def as_json(value: Any) -> Any:
    """Make numbers and booleans of what is spelt as JSON spells them. The rest stays text."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Unquoted):
        return value.meaning if _JSON.fullmatch(value) else str(value)
    return to_jsonable_python(value)
