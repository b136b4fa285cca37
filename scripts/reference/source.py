"""Read what the code says about itself: docstrings, their `Args:`, and the docstrings under fields."""

import ast
import inspect
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parents[2]
_ARGS = re.compile(r"^Args:\n((?: .*\n?)+)", re.MULTILINE)


@dataclass(frozen=True)
class Declared:
    """A field as its class declares it. `comment` is the comment on the line above."""

    annotation: str
    doc: str
    comment: str


def prose(thing: object) -> str:
    """Return a docstring without its `Args:`. One that is only inherited counts as none."""
    return _ARGS.sub("", inspect.cleandoc(thing.__doc__ or "")).strip()


def arguments(thing: object) -> dict[str, str]:
    section = "".join(_ARGS.findall(inspect.cleandoc(thing.__doc__ or "")))
    return dict(re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE))


@cache
def declared(kind: type) -> dict[str, Declared]:
    """Return the fields of a class and of its bases in Sayso."""
    found = {}
    for base in (base for base in reversed(kind.__mro__) if base.__module__.startswith("sayso")):
        source = dedent(inspect.getsource(base))
        body, lines = ast.parse(source).body[0].body, source.splitlines()
        for node, after in zip(body, [*body[1:], None], strict=True):
            if isinstance(node, ast.AnnAssign) and not re.match(r"_|\w+: ClassVar", ast.unparse(node)):
                doc = after.value.value if isinstance(after, ast.Expr) else ""
                comment = re.match(r"(?: +# (.*))?", lines[node.lineno - 2])[1] or ""
                found[node.target.id] = Declared(ast.unparse(node.annotation), doc, comment)
    return found


def function_doc(path: str, name: str) -> str:
    """Return the docstring of a function anywhere in a file, even of one that cannot be imported."""
    nodes = ast.walk(ast.parse((ROOT / path).read_text("utf-8")))
    [found] = [node for node in nodes if isinstance(node, ast.AsyncFunctionDef) and node.name == name]
    return ast.get_docstring(found)
