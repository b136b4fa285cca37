"""The methods that look up channels and people: `conversations.*`, `users.*` and `usergroups.*`."""

import operator
import re
from collections.abc import Iterable
from decimal import Decimal

from sayso.adapters.sandbox.slack.methods.request import Request
from sayso.adapters.sandbox.slack.payloads import message_json
from sayso.adapters.sandbox.slack.wire import Json, Refusal, without_none
from sayso.adapters.sandbox.slack.workspace import SCOPE_FAMILIES, Channel, Group, Kind, Message, User

KINDS: dict[str, Kind] = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}


def history(request: Request) -> Json:
    top_level = [message for message in _readable(request).messages if not message.thread_ts]
    page, paging = request.page(_in_range(request, reversed(top_level)))
    return {"messages": _listed(request, page), **paging}


def replies(request: Request) -> Json:
    channel = _readable(request)
    root_ts = channel.root_of(request.required("ts"))
    if root_ts is None:
        raise Refusal("thread_not_found")
    thread = channel.thread(root_ts)
    answers = _in_range(request, (message for message in thread if message.ts != root_ts))
    page, paging = request.page(answers, default_limit=1000)
    # The root leads every page, whatever the range.
    root = [message for message in thread if message.ts == root_ts]
    return {"messages": _listed(request, [*root, *page]), **paging}


def info(request: Request) -> Json:
    channel = request.channel()
    request.need(channel.scope("read"))
    size = len(request.workspace.members(channel.id)) if request.flag("include_num_members") else None
    return {"channel": _channel_json(channel) | without_none(num_members=size)}


def members(request: Request) -> Json:
    channel = request.channel()
    request.need(channel.scope("read"))
    page, paging = request.page(request.workspace.members(channel.id))
    return {"members": page, **paging}


def list_all(request: Request) -> Json:
    return _channel_page(request, _visible(request))


def list_joined(request: Request) -> Json:
    """Answer `users.conversations`: the app's own channels, or those of a person that the app can see."""
    bot = request.workspace.bot_user_id
    user = request.user(request.text("user") or bot).id
    answer = _channel_page(
        request, [each for each in _visible(request) if (each.joined if user == bot else each.has(user))]
    )
    for channel in answer["channels"]:
        channel.pop("is_member", None)
    return answer


def open_direct(request: Request) -> Json:
    user_ids = request.required("users").split(",")
    request.need("im:write" if len(user_ids) == 1 else "mpim:write")
    for user in map(request.user, user_ids):
        if user.bot_id:
            raise Refusal("cannot_dm_bot")
        if user.deleted:
            raise Refusal("user_disabled")
    return {"channel": {"id": request.workspace.dm(*user_ids)}}


def user_info(request: Request) -> Json:
    return {"user": _user_json(request, request.user(request.required("user")))}


def lookup_by_email(request: Request) -> Json:
    email = request.required("email").lower()
    for user in request.workspace.users.values():
        if (user.email or "").lower() == email and not user.external and not user.deleted:
            return {"user": _user_json(request, user)}
    raise Refusal("users_not_found")


def list_groups(request: Request) -> Json:
    listed = [
        without_none(
            id=group.id,
            team_id=request.workspace.team_id,
            name=group.handle,
            handle=group.handle,
            date_delete=0,
            users=group.members if request.flag("include_users") else None,
        )
        for group in _groups(request)
    ]
    return {"usergroups": listed}


def group_members(request: Request) -> Json:
    group_id = request.required("usergroup")
    for group in _groups(request):
        if group.id == group_id:
            return {"users": group.members}
    raise Refusal("no_such_subteam")


def _visible(request: Request) -> list[Channel]:
    try:
        kinds = [KINDS[name.strip()] for name in (request.text("types") or "public_channel").split(",")]
    except KeyError:
        raise Refusal("invalid_types") from None
    for kind in kinds:
        request.need(f"{SCOPE_FAMILIES[kind]}:read")
    everything = request.workspace.channels.values()
    return [each for each in everything if each.kind in kinds and (each.joined or each.kind == "channel")]


def _channel_page(request: Request, channels: list[Channel]) -> Json:
    """List a page of channels. Slack drops archived ones after paging, so an empty page may have a next."""
    page, paging = request.page(channels)
    kept = [each for each in page if not each.archived] if request.flag("exclude_archived") else page
    return {"channels": [_channel_json(channel) for channel in kept], **paging}


def _readable(request: Request) -> Channel:
    channel = request.channel()
    request.need(channel.scope("history"))
    if not channel.joined:
        raise Refusal("not_in_channel")
    return channel


def _in_range(request: Request, messages: Iterable[Message]) -> list[Message]:
    oldest, latest = _bound(request, "oldest") or 0, _bound(request, "latest") or Decimal("Infinity")
    before = operator.le if request.flag("inclusive") else operator.lt
    return [
        each for each in messages if before(oldest, Decimal(each.ts)) and before(Decimal(each.ts), latest)
    ]


def _bound(request: Request, name: str) -> Decimal:
    value = str(request.arguments.get(name) or 0)
    if not re.fullmatch(r"\d+(\.\d+)?", value):
        raise Refusal(f"invalid_ts_{name}")
    return Decimal(value)


def _listed(request: Request, messages: Iterable[Message]) -> list[Json]:
    listed = [message_json(request.workspace, message) for message in messages]
    for message in listed:
        if "metadata" in message and not request.flag("include_all_metadata"):
            message["metadata"] = {"event_type": message["metadata"]["event_type"]}
    return listed


def _channel_json(channel: Channel) -> Json:
    common = {
        "id": channel.id,
        "is_im": channel.kind == "im",
        "is_archived": channel.archived,
        "is_shared": channel.shared,
        "is_ext_shared": channel.shared,
    }
    if channel.kind == "im" and channel.members:
        return common | {"user": channel.members[0]}
    return common | {
        "name": channel.name,
        "is_channel": channel.kind != "mpim",
        "is_mpim": channel.kind == "mpim",
        "is_private": channel.kind != "channel",
        "is_member": channel.joined,
    }


def _groups(request: Request) -> list[Group]:
    if not request.workspace.paid_plan:
        raise Refusal("plan_upgrade_required")
    return list(request.workspace.groups.values())


def _user_json(request: Request, user: User) -> Json:
    shows_email = "users:read.email" in request.workspace.scopes and not user.external
    email = user.email if shows_email else None
    grid = None if user.external else request.workspace.enterprise_id
    return {
        "id": user.id,
        "team_id": user.team_id,
        "name": user.name,
        "real_name": user.name,
        "deleted": user.deleted,
        "is_bot": bool(user.bot_id),
        "is_restricted": user.guest,
        "is_ultra_restricted": False,
        "is_email_confirmed": bool(user.email) and user.email_confirmed,
        "profile": without_none(real_name=user.name, display_name=user.name, email=email, bot_id=user.bot_id),
        **without_none(
            tz=user.timezone,
            enterprise_user=grid and {"id": user.id, "enterprise_id": grid, "teams": [user.team_id]},
        ),
    }
