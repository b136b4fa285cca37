"""The OpenAPI document, from the routes' signatures."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeGuard, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from sayso.adapters.http.api.schemas import Escalation as EscalationInput
from sayso.adapters.http.api.threads import EventStream
from sayso.adapters.http.errors import STATUSES, Problem
from sayso.core.approvals.requests import Escalation

if TYPE_CHECKING:
    from sayso.adapters.http.api.routes import Access, Route

Json = dict[str, Any]

DIALECT = GenerateJsonSchema.schema_dialect
_SECURITY: dict["Access", list[Json]] = {
    "either_token": [{"api_token": []}, {"admin_token": []}],
    "admin_token": [{"admin_token": []}],
    "secret_url": [],
}
_PINNED_NAMES = {
    f"{EscalationInput.__module__}.Escalation": "sayso__adapters__api__models__Escalation",
    f"{Escalation.__module__}.Escalation": "sayso__core__requests__Escalation",
}
"""Pydantic tells two classes of the same name apart by their modules."""


class _SchemaGenerator(GenerateJsonSchema):
    """Keeps schema names the same when a class moves, for generated clients name their types after them."""

    def normalize_name(self, name: str) -> str:
        return _PINNED_NAMES.get(name) or super().normalize_name(name)


def document(routes: Sequence["Route"]) -> Json:
    found = [Problem, *(kind for route in routes for kind in (route.types.get("body"), *_results(route)))]
    named, definitions = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(found) if _is_model(model)],
        ref_template="#/components/schemas/{model}",
        schema_generator=_SchemaGenerator,
    )
    schemas: dict[Any, Json] = {model: schema for (model, _), schema in named.items()}
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    statuses = ", ".join(f"`{code}` is {status}" for code, status in STATUSES.items())
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sayso", "version": version("sayso")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "responses": {"Refusal": {"description": f"{statuses}.", "content": _json(schemas[Problem])}},
            "securitySchemes": {
                name: {"type": "http", "scheme": "bearer", "description": f"SAYSO_{name.upper()}"}
                for name in ("api_token", "admin_token")
            },
        },
    }


def _operation(route: "Route", schemas: dict[Any, Json]) -> Json:
    content: Json = {}
    for result in _results(route):
        if result is EventStream:
            content[EventStream.MEDIA_TYPE] = {"schema": {"type": "string"}}
        else:
            content |= _json(schemas.get(result, {"type": "object"}))
    operation = {
        "operationId": route.operation_id,
        "description": inspect.getdoc(route.handler),
        "security": _SECURITY[route.access],
        "parameters": _parameters(route),
        "responses": {
            str(route.status): {"description": "It worked.", "content": content},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    }
    if (body := route.types.get("body")) is bytes:
        operation["requestBody"] = {"content": {"*/*": {}}}
    elif body:
        required = any(field.is_required() for field in body.model_fields.values())
        operation["requestBody"] = {"required": required, "content": _json(schemas[body])}
    return operation


def _parameters(route: "Route") -> list[Json]:
    if (model := route.types.get("params")) is None:
        return []
    parameters = []
    for name, schema in model.model_json_schema()["properties"].items():
        place = "path" if f"{{{name}}}" in route.path else "query" if name in model.model_fields else "header"
        if name != "Accept":  # OpenAPI says that with the response's media types.
            parameters.append({"name": name, "in": place, "required": place == "path", "schema": schema})
    return parameters


def _results(route: "Route") -> tuple[Any, ...]:
    result = route.types["return"]
    return get_args(result) if isinstance(result, UnionType) else (result,)


def _is_model(kind: Any) -> TypeGuard[type[BaseModel]]:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
