"""Every Web API method that the stand-in answers. To add one, write its function and give it a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sayso.adapters.sandbox.slack import agents, chat, conversations, files, people, streams, views
from sayso.adapters.sandbox.slack.rate_limits import POSTING, TIER_1, TIER_2, TIER_3, TIER_4, Tier
from sayso.adapters.sandbox.slack.request import Request
from sayso.adapters.sandbox.slack.wire import Json
from sayso.adapters.sandbox.slack.workspace import SCOPE_FAMILIES


@dataclass(frozen=True)
class Method:
    answer: Callable[[Request], Json]
    tier: Tier
    scope: str | None = None
    """None where no scope is needed, or where `answer` picks it by the kind of channel."""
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
    "chat.startStream": Method(streams.start, TIER_2, "chat:write", agent_feature=True),
    "chat.appendStream": Method(streams.append, TIER_4, "chat:write", agent_feature=True),
    "chat.stopStream": Method(streams.stop, TIER_2, "chat:write", agent_feature=True),
    "agents.sessions.setStatus": Method(agents.set_session_status, TIER_3, "chat:write", agent_feature=True),
    "assistant.threads.setStatus": Method(agents.set_activity, TIER_4, "chat:write", agent_feature=True),
    "assistant.threads.setSuggestedPrompts": Method(
        agents.suggest_prompts, TIER_4, "assistant:write", agent_feature=True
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
    "users.info": Method(people.user_info, TIER_4, "users:read"),
    "users.lookupByEmail": Method(people.lookup_by_email, TIER_3, "users:read.email"),
    "usergroups.list": Method(people.list_groups, TIER_2, "usergroups:read"),
    "usergroups.users.list": Method(people.group_members, TIER_2, "usergroups:read"),
    "views.open": Method(views.open_view, TIER_4),
    "views.publish": Method(views.publish_home, TIER_4),
    "views.update": Method(views.update_view, TIER_4),
}

ALL_SCOPES = frozenset(
    {method.scope for method in METHODS.values() if method.scope}
    | {f"{family}:{access}" for family in SCOPE_FAMILIES.values() for access in ("history", "read")}
    | {"app_mentions:read", "im:write", "mpim:write"}
)
