"""The door to the Web API: arguments, tokens, scopes, rate limits and the faults that a test asks for."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web

from sayso.adapters.sandbox.slack.delivery import Delivery
from sayso.adapters.sandbox.slack.methods import METHODS, Method
from sayso.adapters.sandbox.slack.rate_limits import ALL_POSTING, Allowance, Tier
from sayso.adapters.sandbox.slack.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal
from sayso.adapters.sandbox.slack.workspace import Workspace


class Call(NamedTuple):
    method: str
    arguments: Json
    error: str | None
    """Slack's error code, or `service_unavailable` while down, or `reply_lost`."""


@dataclass(frozen=True)
class Fault:
    error: str | None = None
    retry_after: int | None = None
    lose_reply: bool = False


class RateLimited(Refusal):
    def __init__(self, retry_after: int) -> None:
        super().__init__("ratelimited")
        self.retry_after = retry_after


class WebApi:
    def __init__(
        self, workspace: Workspace, delivery: Delivery, tokens: dict[str, str], *, limited: bool
    ) -> None:
        self.down = False
        self.calls: list[Call] = []
        self.too_soon: list[Call] = []
        self._workspace = workspace
        self._delivery = delivery
        self._tokens = tokens
        self._limited = limited
        self._faults: defaultdict[str, deque[Fault]] = defaultdict(deque)
        self._allowances: dict[tuple[str, str, Tier], Allowance] = {}
        self._barred_until: dict[str, float] = {}

    def plan(self, method: str, fault: Fault, times: int) -> None:
        if method not in METHODS:
            raise ValueError(f"The stand-in has no method {method!r}. It has {', '.join(METHODS)}.")
        self._faults[method].extend([fault] * times)

    async def serve(self, http: web.Request) -> web.Response:
        name, arguments, error = http.match_info["method"], {}, None
        try:
            arguments = await _arguments(http)
            token = str(arguments.pop("token", ""))
            if self.down:
                error = "service_unavailable"
                return web.Response(status=503, text="Service Unavailable")
            if name not in METHODS:
                raise Refusal("unknown_method", req_method=name)
            self._authenticate(
                METHODS[name], http.headers.get("Authorization", token).removeprefix("Bearer ")
            )
            request = Request(arguments, self._workspace, self._delivery, http.host)
            fault = self._admit(name, request)
            if scope := METHODS[name].scope:
                request.need(scope)
            if METHODS[name].agent_feature and not self._workspace.agent_features:
                raise Refusal("feature_disabled")
            self._workspace.expire_streams()
            answer = METHODS[name].answer(request)
            if fault.lose_reply and http.transport:
                error = "reply_lost"
                http.transport.abort()
            return self._respond({"ok": True, **answer})
        except RateLimited as limited:
            error = limited.error
            return web.json_response(
                limited.body, status=429, headers={"Retry-After": str(limited.retry_after)}
            )
        except Refusal as refusal:
            error = refusal.error
            return self._respond(refusal.body)
        finally:
            self.calls.append(Call(name, arguments, error))
            self._workspace.touch()

    def _respond(self, body: Json) -> web.Response:
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(sorted(self._workspace.scopes))})

    def _authenticate(self, method: Method, token: str) -> None:
        if not token:
            raise Refusal("not_authed")
        if token not in self._tokens.values():
            raise Refusal("invalid_auth")
        if token != self._tokens[method.token]:
            raise Refusal("not_allowed_token_type")

    def _admit(self, name: str, request: Request) -> Fault:
        """Refuse the call if a limit or a planned fault says so. Otherwise give the fault that is left."""
        now, tier = self._workspace.now(), METHODS[name].tier
        if (wait := self._barred_until.get(name, now) - now) > 0:
            self.too_soon.append(Call(name, request.arguments, "ratelimited"))
            raise RateLimited(math.ceil(wait))
        limits = [(request.text("channel"), tier), ("", ALL_POSTING)] if tier.per_channel else [("", tier)]
        for where, limit in limits if self._limited else ():
            if wait := self._allowances.setdefault((name, where, limit), Allowance(limit)).spend(now):
                raise RateLimited(wait)
        fault = self._faults[name].popleft() if self._faults[name] else Fault()
        if fault.retry_after is not None:
            self._barred_until[name] = now + fault.retry_after
            raise RateLimited(fault.retry_after)
        if fault.error:
            raise Refusal(fault.error)
        return fault


async def _arguments(http: web.Request) -> Json:
    if http.content_type != "application/json" or not await http.read():
        return {**http.query, **await http.post()}
    try:
        body = await http.json()
    except ValueError:
        raise Refusal("invalid_json") from None
    if not isinstance(body, dict):
        raise Refusal("json_not_object")
    return {**http.query, **body}
