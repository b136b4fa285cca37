"""One route. Its handler's signature says what it takes and gives, for the router and the document alike."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_type_hints

from aiohttp import web
from pydantic import BaseModel

from sayso.adapters.app.settings import Settings
from sayso.adapters.http import auth
from sayso.adapters.http.api import bodies
from sayso.adapters.http.api.caller import Caller
from sayso.adapters.http.api.errors import Refusal, or_refusal, validating
from sayso.adapters.http.api.stream import EventStream
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

Access = Literal["either_token", "admin_token", "secret_url"]


@dataclass(frozen=True)
class Route:
    """A handler takes any of `caller`, `runtime`, `settings`, `given` (its parameters) and `body`."""

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[..., Awaitable[BaseModel | EventStream | dict[str, Any]]]
    access: Access = "either_token"
    status: int = 200

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler)

    async def serve(self, runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
        return await or_refusal(self._answer(runtime, settings, request))

    async def _answer(self, runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
        result = await self.handler(**await self._arguments(runtime, settings, request))
        if isinstance(result, EventStream):
            return await result.serve(request)
        if isinstance(result, BaseModel):
            return web.json_response(text=result.model_dump_json(), status=self.status)
        return web.json_response(result)

    async def _arguments(self, runtime: Runtime, settings: Settings, request: web.Request) -> dict[str, Any]:
        known: dict[str, Any] = {"runtime": runtime, "settings": settings}
        if self.access != "secret_url":
            known["caller"] = authorise(runtime, settings, request, self.access)
        with validating():
            if model := self.types.get("given"):
                known["given"] = model.model_validate(_parameters(request, model))
            if model := self.types.get("body"):
                body = await bodies.read(request, settings)
                known["body"] = body if model is bytes else model.model_validate(bodies.parse(body, settings))
        return {name: value for name, value in known.items() if name in self.types}


def authorise(runtime: Runtime, settings: Settings, request: web.Request, access: Access) -> Caller:
    person = auth.caller(request, settings)
    if person is None:
        names = "SAYSO_ADMIN_TOKEN" if access == "admin_token" else "SAYSO_API_TOKEN or SAYSO_ADMIN_TOKEN"
        message = f"Send the server's {names} as `Authorization: Bearer TOKEN`. It must be set there too."
        raise Refusal("unauthorized", message, {"WWW-Authenticate": "Bearer"})
    if access == "admin_token" and person != ADMIN:
        raise Refusal("forbidden", "That takes SAYSO_ADMIN_TOKEN: the API token neither lists nor decides.")
    return Caller(runtime, person, has_left=lambda: request.transport is None)


def _parameters(request: web.Request, model: type[BaseModel]) -> dict[str, str]:
    headers = [field.alias for field in model.model_fields.values() if field.alias]
    found = {
        **request.query,
        **{name: request.headers[name] for name in headers if request.headers.get(name)},
        **request.match_info,
    }
    # aiohttp hands on bytes that are not UTF-8 as surrogates, which nothing can store.
    return {name: value.encode(errors="backslashreplace").decode() for name, value in found.items()}
