"""The Slack app's manifest. `manifest.yml` at the repository's root is this, in Socket Mode."""

from sayso.adapters.slack.api import Json

_DESCRIPTION = "An agent that asks before it acts."
SCOPES = {
    "app_mentions:read": "hear mentions",
    "chat:write": "answer, and post cards",
    "channels:history": "follow threads in public channels",
    "groups:history": "follow threads in private channels",
    "im:history": "hear direct messages",
    "mpim:history": "follow threads in group messages",
    "channels:read": "find a public post_to channel by name",
    "groups:read": "find a private post_to channel by name",
    "mpim:read": "see which approvers are in a group message",
    "im:write": "send a card privately",
    "users:read": "tell members from guests",
    "users:read.email": "match approvers who are named by address",
    "usergroups:read": "check @group approvers",
    "assistant:write": "be an agent, with a status, a stop button and suggested prompts",
    "files:read": "read the files that people share",
    "files:write": "send the files that tools make",
}
_SIGN_IN_SCOPES = ("openid", "email", "profile")
EVENTS = (
    "app_mention",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "app_home_opened",
    "agent_session_stopped",
    "app_uninstalled",
    "tokens_revoked",
)


def manifest(*, name: str = "Sayso", public_url: str | None = None, redirect_url: str | None = None) -> Json:
    """Describe the app. With a `redirect_url`, people can also sign in with it."""
    oauth: Json = {"scopes": {"bot": list(SCOPES)}}
    if redirect_url:
        oauth = {"redirect_urls": [redirect_url], "scopes": oauth["scopes"] | {"user": list(_SIGN_IN_SCOPES)}}
    url = {"request_url": f"{public_url.rstrip('/')}/slack/events"} if public_url else {}
    return {
        "display_information": {"name": name, "description": _DESCRIPTION},
        "features": {
            "agent_view": {"agent_description": _DESCRIPTION},
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": name, "always_online": True},
        },
        "oauth_config": oauth,
        "settings": {
            "event_subscriptions": {**url, "bot_events": list(EVENTS)},
            "interactivity": {"is_enabled": True, **url},
            "socket_mode_enabled": not public_url,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
