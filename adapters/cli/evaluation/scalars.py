"""Read YAML as it was typed. By its own rules `00123` is 83, `12:30` is 750 and `NO` is false."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from sayso.adapters.app.toml.validation import ODD_SPACES

_JSON = re.compile(r"true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?", re.I)
_HASH = re.compile(r" #\w")
_CURLY_QUOTED = re.compile(r"[\u2018-\u201e].*[\u2018-\u201e]", re.S)
_ODD_SPACE = re.compile(f"(?:^|:)[{ODD_SPACES}]|[{ODD_SPACES}]$")
_OCTAL = re.compile(r"[-+]?0\d+")


class Unquoted(str):
    """Text that YAML would read as a number, a boolean or a date."""

    meaning: Any


class Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuse a repeated key. PyYAML keeps the last, so a case with no `-` would replace the one above."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"`{key.value}` is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node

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


def doubtful_lines(text: str) -> Iterator[tuple[int, str]]:
    """Number and explain the lines that are valid YAML, but may not mean what they seem to."""
    for token in yaml.scan(text, Loader):
        if not (isinstance(token, yaml.ScalarToken) and token.plain):
            continue
        line = token.end_mark.line + 1
        if _HASH.match(text, token.end_mark.index):  # As in `message: Where is order #123?`
            yield line, "the text ends at the #. Put it in quotes to keep the rest."
        if _CURLY_QUOTED.fullmatch(token.value):
            yield line, "the curly quotes are part of the text. Use straight ones if they are not meant."
        if _ODD_SPACE.search(token.value):
            yield line, "a non-breaking or invisible space is part of the text. Type the line again."


def as_json(value: Any) -> Any:
    """Make numbers and booleans of what is spelt as JSON spells them. The rest stays text."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Unquoted):
        return value.meaning if _JSON.fullmatch(value) else str(value)
    return to_jsonable_python(value)
