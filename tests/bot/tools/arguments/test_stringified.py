"""JSON inside a string is unpacked only where the schema cannot take a string."""

import json
from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel

from sayso import tool
from sayso.tools.arguments.stringified import mended
from sayso.tools.mcp.schema import JsonSignature


class Line(BaseModel):
    note: str
    parts: list["Line"] = []


@tool
def order(
    text: str,
    lines: list[Line] = (),
    either: str | list[str] = "",
    anything: Any = None,
    pair: tuple[str, list[int]] = ("", []),
    by_name: dict[str, list[int]] | None = None,
    amount: Decimal = Decimal(1),
    limit: int = 10,
): ...


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ('{"text": "[1]"}', {"text": "[1]"}),
        (json.dumps('{"lines": "[]"}'), {"lines": []}),
        ({"lines": '[{"note": "{}", "parts": "[]"}]'}, {"lines": [{"note": "{}", "parts": []}]}),
        ({"lines": ['{"note": "null"}']}, {"lines": [{"note": "null"}]}),
        ({"pair": ["[1]", "[1]"]}, {"pair": ["[1]", [1]]}),
        ({"by_name": {"a": "[1]"}}, {"by_name": {"a": [1]}}),
        ({"by_name": "null", "limit": None}, {"by_name": None}),
    ],
)
def test_what_is_mended(given, wanted):
    assert json.loads(mended(json.dumps(given), order.parameters.schema)) == wanted


@pytest.mark.parametrize(
    "arguments",
    [
        '{ "text": "{\\"a\\": 1}", "either": "[1]", "anything": "[1]", "amount": "1.10", "unknown": "[1]" }',
        '{"text": null, "by_name": null, "anything": null}',
        '{"lines": "[1, 2", "limit": "[1]", "by_name": "[]"}',
        '{"lines": "[]", "limit": 1e999}',
        '"[1]"',
        "",
        pytest.param("[" * 9999, id="deep"),
    ],
)
def test_what_is_kept_as_written(arguments):
    assert mended(arguments, order.parameters.schema) == arguments


def test_a_servers_schema():
    kinds = {"n": {"type": "number"}, "on": {"type": "boolean"}, "to": {"type": "integer", "nullable": True}}
    signature = JsonSignature({"type": "object", "properties": kinds})
    arguments = mended('{"n": "5", "on": "false", "to": null}', signature.schema)
    assert signature.validate(arguments).values == {"n": 5, "on": False, "to": None}


def test_a_deep_value_of_a_recursive_union():
    either = {"anyOf": [{"$ref": "#/$defs/A"}, {"$ref": "#/$defs/B"}]}
    kinds = {name: {"type": "object", "properties": {"of": either}} for name in "AB"}
    start, end = '{"of": ' * 100, "}" * 100
    assert mended(f'{start}"{{}}"{end}', either | {"$defs": kinds}) == f"{start}{{}}{end}"
