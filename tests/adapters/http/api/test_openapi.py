"""Generated clients take their names from the document, so moving or renaming code must not change them."""

from sayso.adapters.http.api.routes import document

OPERATIONS = {
    "threads": "launch status events tell pause resume cancel fork undo halt",
    "gateway": "ask read withdraw respond",
    "listing": "threads requests",
    "callbacks": "finish",
    "routes": "document snapshot_schema",
}


async def test_the_operations_keep_their_ids():
    paths = (await document())["paths"].values()
    ids = {operation["operationId"] for path in paths for operation in path.values()}
    assert ids >= {f"{group}_{name}" for group, names in OPERATIONS.items() for name in names.split()}


async def test_no_schema_is_named_after_the_module_that_holds_it():
    schemas = (await document())["components"]["schemas"]
    assert {name for name in schemas if name.startswith("sayso__")} == {
        "sayso__adapters__api__models__Escalation",
        "sayso__core__requests__Escalation",
    }
