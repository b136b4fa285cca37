"""The rows of the tables in docs/reference/storage.md."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

from pydantic import BaseModel

from sayso.core.events import Event
from sayso.store import catalogue
from sayso.store.index import ShelfIndex, ThreadIndex
from scripts.reference.source import declared, prose

_KINDS = {ShelfIndex: "shelf", ThreadIndex: "thread's shelf"}


def indexes() -> Iterator[tuple[str, ...]]:
    docs = {
        getattr(catalogue, node.targets[0].id): after.value.value
        for node, after in pairwise(ast.parse(inspect.getsource(catalogue)).body)
        if isinstance(node, ast.Assign) and isinstance(after, ast.Expr)
    }
    for index in catalogue.INDEXES:
        kind, exported = _KINDS.get(type(index), "value"), index.exported.replace("_", " ")
        yield f"`{index.prefix}`", kind, docs[index], index.owner.kind, exported


def events() -> Iterator[tuple[str, ...]]:
    for event in get_args(Event):
        yield f"`{event.model_fields['type'].default}`", prose(event)


def columns(row: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    """List the fields that a report prints. Those that need no docstring share the last row."""
    docs = {f"`{name}`": declared(row)[name].doc for name, it in row.model_fields.items() if not it.exclude}
    yield from ((name, doc) for name, doc in docs.items() if doc)
    yield ", ".join(name for name, doc in docs.items() if not doc), "As their names say."
