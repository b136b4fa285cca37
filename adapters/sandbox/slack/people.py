"""The `users.*` and `usergroups.*` methods."""

from sayso.adapters.sandbox.slack.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal, present
from sayso.adapters.sandbox.slack.workspace import Group, User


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
        present(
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
        "profile": present(real_name=user.name, display_name=user.name, email=email, bot_id=user.bot_id),
        **present(enterprise_user=grid and {"id": user.id, "enterprise_id": grid, "teams": [user.team_id]}),
    }
