"""Schemas as older drafts, OpenAPI and common generators write them."""

import pytest

from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.mcp import MCP
from sayso.tools.mcp.schema import JsonSignature
from tests.support.mcp_client import named, use

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
USER = {"type": "object", "properties": {"id": WHOLE}, "required": ["id"]}


def of(part, good, bad, **more):
    return {"type": "object", "properties": {"q": part}, **more}, {"q": good}, {"q": bad}


CASES = {
    "empty": ({}, {}, None),
    "none": (None, {}, None),
    "untyped_alternatives": ({"anyOf": [USER, {"required": ["slug"]}]}, {"id": 1}, {}),
    "top_reference": ({"$ref": "#/definitions/U", "definitions": {"U": USER}}, {"id": 1}, {}),
    "top_or_null": (USER | {"type": ["object", "null"]}, {"id": 1}, {}),
    "go_nulls": ({"type": "object", "properties": None, "required": None, "$schema": None}, {}, None),
    "go_untyped": ({"type": "", "properties": {"q": True}}, {"q": [1]}, {"r": 1}),
    "php_empty": ({"type": "object", "properties": []}, {}, None),
    "required_null": of(TEXT | {"enum": None, "items": None, "format": None}, "a", 1, required=None),
    "required_twice": of(TEXT, "a", 1, required=["q", "q"]),
    "draft3_required": ({"properties": {"q": TEXT | {"required": True}}}, {"q": "a"}, {}),
    "draft3_optional": of(TEXT | {"required": False}, "a", 1, required=True),
    "draft3_nested": of({"properties": {"id": WHOLE | {"required": True}}, "required": True}, {"id": 1}, {}),
    "draft3_union": of({"type": ["string", USER]}, {"id": 1}, {}),
    "draft3_any": of({"type": "any", "enum": [1, "a"]}, "a", 2),
    "draft4_exclusive": of({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
    "draft4_inclusive": of({"maximum": 5, "exclusiveMaximum": False}, 5, 6),
    "nullable": of(TEXT | {"nullable": True}, None, 1),
    "not_nullable": of(TEXT | {"nullable": False}, "a", None),
    "nullable_enum": of(TEXT | {"enum": ["a"], "x-nullable": True}, None, "b"),
    "nullable_all_of": of({"allOf": [USER], "nullable": True}, None, {}),
    "nullable_reference": of({"$ref": "#/$defs/U", "nullable": True}, None, {}, **{"$defs": {"U": USER}}),
    "nullable_items": of({"type": "array", "items": TEXT | {"nullable": True}}, [None], [1]),
    "capitals": of({"type": "ARRAY", "items": {"type": "int"}, "maxItems": "1"}, [1], [1, 2]),
    "date": of({"type": "datetime"}, "2030-01-07T09:00", 1),
    "no_bound": of(WHOLE | {"maximum": float("inf"), "enum": []}, 1, "a"),
    "pasted_model": of({"items": {"$ref": "#/$defs/U"}, "$defs": {"U": USER}}, [{"id": 1}], [{}]),
    "openapi_path": of({"$ref": "#/components/schemas/U"}, {"id": 1}, {}, **{"$defs": {"U": USER}}),
    "anchor": of({"$ref": "#u"}, {"id": 1}, {}, **{"$defs": {"U": USER | {"$anchor": "u"}}}),
    "recursive_id": of({"$id": "N", "type": "array", "items": {"$ref": "N"}}, [[[]]], [1]),
}


async def test_each_is_offered_and_still_checked(folder, caplog):
    entries = ({"name": name, "inputSchema": case[0], "description": None} for name, case in CASES.items())
    folder.offer(*entries)
    async with MCP("crm", command=folder.command).open(taken=()) as supply:
        assert set(named(supply)) == set(CASES), caplog.text
        for name, (_, good, bad) in CASES.items():
            await use(supply, name, **good)
            if bad is not None:
                with pytest.raises(InvalidArguments):
                    await use(supply, name, **bad)
    assert folder.noted("calls") == [[name, good] for name, (_, good, _) in CASES.items()]


def test_a_schema_keeps_the_digest_that_open_approvals_hold():
    released = {
        "not_nullable": "3a6f3cbd79d98838310c57a959d5524c",
        "nullable_enum": "41f9ad005421a5411989be1b16184cb7",
        "nullable_all_of": "a31901452bebf1a6ce3c725c339c4b29",
        "nullable_reference": "74ffba72ade6d3fc5ef4e471b565451c",
        "nullable_items": "151919f5c0d7c9aec33e3b7f86eae185",
    }
    assert {name: JsonSignature(CASES[name][0]).signature for name in released} == released
