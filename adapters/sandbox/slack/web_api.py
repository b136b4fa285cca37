"""The Web API: its table of methods, and the tokens, scopes, rate limits and faults in front of them.

To add a method, write its function in `methods/` and give it a row in `METHODS`.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from aiohttp import web

from sayso.adapters.sandbox.slack.delivery import Delivery
from sayso.adapters.sandbox.slack.methods import chat, conversations, files, views
from sayso.adapters.sandbox.slack.methods.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal
from sayso.adapters.sandbox.slack.workspace import SCOPE_FAMILIES, Workspace


@dataclass(frozen=True)
class Tier:
    """One of Slack's rate tiers. Slack publishes the rates but not the bursts, so those are our choice."""

    per_minute: int
    burst: int
    per_channel: bool = False


TIER_1 = Tier(1, burst=15)
TIER_2 = Tier(20, burst=20)
TIER_3 = Tier(50, burst=50)
TIER_4 = Tier(100, burst=100)
POSTING = Tier(60, burst=20, per_channel=True)
ALL_POSTING = Tier(300, burst=300)
"""The limit for all channels together, which Slack gives as "several hundred" a minute."""


@dataclass(frozen=True)
class Method:
    answer: Callable[[Request], Json]
    tier: Tier
    scope: str | None = None
    """The scope to require. None if there is none, or if `answer` picks it by the kind of channel."""
    token: Literal["bot", "app"] = "bot"
    agent_feature: bool = False


def auth_test(request: Request) -> Json:
    workspace = request.workspace
    return {
        "url": f"http://{request.host}/",
        "team": "Sandbox",
        "team_id": workspace.team_id,
        "user": workspace.users[workspace.bot_user_id].name,
        "user_id": workspace.bot_user_id,
        "bot_id": workspace.bot_id,
        "is_enterprise_install": False,
    }


def open_connection(request: Request) -> Json:
    return {"url": f"ws://{request.host}/link?ticket={request.delivery.sockets.issue_ticket()}"}


METHODS = {
    "auth.test": Method(auth_test, TIER_4),
    "apps.connections.open": Method(open_connection, TIER_1, token="app"),
    "chat.postMessage": Method(chat.post_message, POSTING, "chat:write"),
    "chat.postEphemeral": Method(chat.post_ephemeral, TIER_4, "chat:write"),
    "chat.update": Method(chat.update, TIER_3, "chat:write"),
    "chat.delete": Method(chat.delete, TIER_3, "chat:write"),
    "chat.startStream": Method(chat.start_stream, TIER_2, "chat:write", agent_feature=True),
    "chat.appendStream": Method(chat.append_stream, TIER_4, "chat:write", agent_feature=True),
    "chat.stopStream": Method(chat.stop_stream, TIER_2, "chat:write", agent_feature=True),
    "agents.sessions.setStatus": Method(chat.set_session_status, TIER_3, "chat:write", agent_feature=True),
    "assistant.threads.setStatus": Method(chat.set_activity, TIER_4, "chat:write", agent_feature=True),
    "assistant.threads.setSuggestedPrompts": Method(
        chat.suggest_prompts, TIER_4, "assistant:write", agent_feature=True
    ),
    "files.info": Method(files.info, TIER_4, "files:read"),
    "files.delete": Method(files.delete, TIER_3, "files:write"),
    "files.getUploadURLExternal": Method(files.reserve, TIER_4, "files:write"),
    "files.completeUploadExternal": Method(files.complete, TIER_4, "files:write"),
    "conversations.history": Method(conversations.history, TIER_3),
    "conversations.replies": Method(conversations.replies, TIER_3),
    "conversations.info": Method(conversations.info, TIER_3),
    "conversations.open": Method(conversations.open_direct, TIER_3),
    "conversations.list": Method(conversations.list_all, TIER_2),
    "conversations.members": Method(conversations.members, TIER_4),
    "users.conversations": Method(conversations.list_joined, TIER_3),
    "users.info": Method(conversations.user_info, TIER_4, "users:read"),
    "users.lookupByEmail": Method(conversations.lookup_by_email, TIER_3, "users:read.email"),
    "usergroups.list": Method(conversations.list_groups, TIER_2, "usergroups:read"),
    "usergroups.users.list": Method(conversations.group_members, TIER_2, "usergroups:read"),
    "views.open": Method(views.open_view, TIER_4),
    "views.publish": Method(views.publish_home, TIER_4),
    "views.update": Method(views.update_view, TIER_4),
}

ALL_SCOPES = frozenset(
    {method.scope for method in METHODS.values() if method.scope}
    | {f"{family}:{access}" for family in SCOPE_FAMILIES.values() for access in ("history", "read")}
    | {"app_mentions:read", "im:write", "mpim:write"}
)


class Call(NamedTuple):
    """One Web API call that the app made."""

    method: str
    arguments: Json
    error: str | None
    """Slack's error code, or `service_unavailable` while down, or `reply_lost`."""


@dataclass(frozen=True)
class Fault:
    """A failure that a test has asked for."""

    error: str | None = None
    retry_after: int | None = None
    lose_reply: bool = False


class RateLimited(Refusal):
    def __init__(self, retry_after: int) -> None:
        super().__init__("ratelimited")
        self.headers = {"Retry-After": str(retry_after)}


class TokenBucket:
    """What is left of one rate limit. It starts full."""

    def __init__(self, tier: Tier) -> None:
        self._tier = tier
        self._left = float(tier.burst)
        self._at = -math.inf

    def spend(self, now: float) -> int:
        """Take one call and return 0, or return the whole seconds to wait for one."""
        per_second = self._tier.per_minute / 60
        self._left = min(self._tier.burst, self._left + (now - self._at) * per_second)
        self._at = now
        if self._left < 1:
            return math.ceil((1 - self._left) / per_second)
        self._left -= 1
        return 0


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
        self._buckets: dict[tuple[str, str, Tier], TokenBucket] = {}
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
            if (method := METHODS.get(name)) is None:
                raise Refusal("unknown_method", req_method=name)
            self._authenticate(method, http.headers.get("Authorization", token).removeprefix("Bearer "))
            request = Request(arguments, self._workspace, self._delivery, http.host)
            fault = self._admit(name, request)
            if method.scope:
                request.need(method.scope)
            if method.agent_feature and not self._workspace.agent_features:
                raise Refusal("feature_disabled")
            self._workspace.expire_streams()
            answer = method.answer(request)
            if fault.lose_reply and http.transport:
                error = "reply_lost"
                http.transport.abort()
            return self._respond({"ok": True, **answer})
        except RateLimited as limited:
            error = limited.error
            return web.json_response(limited.body, status=429, headers=limited.headers)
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
        """Refuse the call if a limit or a planned fault says so. Otherwise return the fault that is left."""
        now, tier = self._workspace.now(), METHODS[name].tier
        if (wait := self._barred_until.get(name, now) - now) > 0:
            self.too_soon.append(Call(name, request.arguments, "ratelimited"))
            raise RateLimited(math.ceil(wait))
        limits = [(request.text("channel"), tier), ("", ALL_POSTING)] if tier.per_channel else [("", tier)]
        for where, limit in limits if self._limited else ():
            if wait := self._buckets.setdefault((name, where, limit), TokenBucket(limit)).spend(now):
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
