import json

import pytest

from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.mcp.schema import BrokenSchema, JsonSignature


def taking(properties, **more):
    return JsonSignature({"type": "object", "properties": properties, **more})


LINE = {"type": "object", "properties": {"count": {"type": "integer", "default": 1}}}
ORDER = taking(
    {
        "id": {"type": "string", "pattern": "^(a+)+$"},
        "amount": {"type": "number", "maximum": 100, "multipleOf": 0.01},
        "rush": {"type": "boolean", "default": False},
        "note": {"type": "string", "default": None},
        "lines": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/line"}}, {"type": "null"}]},
    },
    required=["id"],
    **{"$defs": {"line": LINE}},
)


def test_cents_are_not_refused_for_a_rounding_error():
    assert ORDER.validate('{"id": "a", "amount": 19.99}').plain["amount"] == 19.99


def test_valid_defaults_are_filled_in_at_any_depth():
    plain = ORDER.validate('{"id": "a", "lines": [{}, {"count": 3}]}').plain
    assert plain == {"id": "a", "lines": [{"count": 1}, {"count": 3}], "rush": False}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "'id' is a required property"),
        ("[]", "must be an object"),
        ('{"id": "a"', "invalid JSON"),
        ('{"id": "\\ud800"}', "invalid JSON"),
        ('{"id": "a", "amount": "5"}', "amount: '5' is not of type 'number'"),
        ('{"id": "a", "amount": NaN}', "finite"),
        ('{"id": "a", "amount": -1e999}', "finite"),
        ('{"id": "a", "dryRun": true}', "dryRun: there is no such parameter"),
        pytest.param(json.dumps({"id": "a" * 200 + "!"}), "id: it does not match", id="backtracking"),
        pytest.param("[" * 5000, "invalid JSON", id="deep"),
        pytest.param(" " * 100_001, "over the limit", id="long"),
    ],
)
def test_bad_arguments_are_explained(arguments, complaint):
    with pytest.raises(InvalidArguments, match=complaint):
        ORDER.validate(arguments)


DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(14)} | {"14": {}}


@pytest.mark.parametrize(
    ("part", "complaint"),
    [
        ({"$ref": "http://127.0.0.1/schema.json"}, "none is ever fetched"),
        ({"$ref": "#/$defs/missing"}, "leads nowhere"),
        ({"$ref": "#/$defs/0"}, "over 2,000 parts"),
        ({"type": "text"}, r"invalid at \$.properties.a.type"),
        ({"anyOf": 3}, "not a JSON Schema"),
        ({"enum": ["a" * 50_000]}, "over the limit"),
    ],
)
def test_a_broken_schema_says_why(part, complaint):
    with pytest.raises(BrokenSchema, match=complaint):
        taking({"a": part}, **{"$defs": DOUBLING})


def test_a_provider_is_shown_a_plain_object_and_the_alternatives_are_still_checked():
    signature = JsonSignature(
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "oneOf": [
                {"properties": {"tags": {"type": "array", "title": "Tags"}}, "required": ["tags"]},
                {"properties": {"parent": {"$ref": "#"}}, "required": ["parent"]},
            ],
        }
    )
    properties = {"tags": {"type": "array", "items": {}}, "parent": {}}
    assert signature.schema == {"type": "object", "properties": properties}
    assert signature.validate('{"tags": []}').plain == {"tags": []}
    with pytest.raises(InvalidArguments):
        signature.validate("{}")


def test_only_a_change_of_meaning_changes_the_signature():
    plain, reworded, changed = (
        taking({"a": part}).signature
        for part in ({"type": "string"}, {"type": "string", "description": "A."}, {"type": "number"})
    )
    assert plain == reworded != changed


def test_alternatives_of_one_and_true_are_both_shown():
    branches = [{"properties": {"level": {"const": value}}} for value in (1, True)]
    assert len(taking({}, oneOf=branches).schema["properties"]["level"]["anyOf"]) == 2
