"""A deploy bot. It deploys a git tag to staging by itself, and asks two of @sre before production.

DEPLOY_REPO names the repository, by default the current folder. It is only read. Releases and grants of
access are files in SAYSO_DATA. Production is rolled out by a job of its own, which calls back.
"""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sayso import Agent, Approval, Context, Happened, NotHappened, Pending, Pipeline, ToolError, tool
from sayso.examples.deploy import rollout
from sayso.examples.deploy.releases import Releases

MOST_COMMITS = 20

Login = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,31}$")]  # It becomes a file's name.


def data_folder() -> Path:
    return Path(os.environ.get("SAYSO_DATA") or ".sayso")


def releases() -> Releases:
    return Releases(repository=Path(os.environ.get("DEPLOY_REPO") or "."), folder=data_folder() / "releases")


@tool(read_only=True)
def list_tags() -> list[str]:
    """List the repository's tags, the newest first."""
    return list(releases().tags())


@tool(read_only=True)
def show_status() -> dict[str, str]:
    """Show what is live in each environment."""
    return {name: releases().live(name) or "nothing" for name in ("staging", "production")}


def tag_exists(tag: str) -> None:
    releases().find(tag)


def what_would_ship(tag: str) -> str:
    live = releases().live("production")
    ships, undoes = releases().changes(tag, "production")
    parts = [f"Live in production now: {live or 'nothing'}", _listed("Commits that would ship", ships)]
    return "\n\n".join([*parts, _listed("Commits that would be rolled back", undoes)] if undoes else parts)


def _listed(title: str, commits: list[str]) -> str:
    more = [f"and {len(commits) - MOST_COMMITS} more"] if len(commits) > MOST_COMMITS else []
    return "\n".join([f"{title}: {len(commits)}", *commits[:MOST_COMMITS], *more])


@tool(read_only=True, untrusted=True)  # Anyone who contributes can write a commit message.
def read_commits(tag: str) -> str:
    """Read the commits between production and a tag."""
    return what_would_ship(tag)


def find_deployment(ctx: Context, tag: str) -> Happened | NotHappened:
    return Happened(f"Deployed {tag}.") if releases().went_live(ctx.idempotency_key, tag) else NotHappened()


@tool(
    title="Deploy {tag} to staging",
    approval=False,
    targets=["tag"],  # It asks if only a commit message names the tag.
    check=tag_exists,
    reconcile=find_deployment,
    undo=lambda tag: releases().roll_back(tag, "staging"),
    timeout=30,
)
def deploy_to_staging(ctx: Context, tag: str) -> str:
    """Deploy a tag to staging."""
    releases().deploy(ctx.idempotency_key, tag, "staging")
    return f"Deployed {tag} to staging."


@tool(
    title="Deploy {tag} to production",
    approval=Approval(by=["@sre"], quorum=2, allow_requester=False, expires="4h"),
    check=tag_exists,
    preview=what_would_ship,
    reconcile=find_deployment,
    undo=lambda tag: releases().roll_back(tag, "production"),
    timeout=30,
)
def deploy_to_production(ctx: Context, tag: str) -> Pending:
    """Deploy a tag to production."""
    rollout.start(rollout.Rollout(releases(), ctx.idempotency_key, tag, "production", ctx.callback_url))
    return Pending(f"Rolling {tag} out to production.", expires="10m")


release = Pipeline(
    "release",
    description="Release a tag everywhere. If a step fails or is rejected, the one before is rolled back.",
    stages=[deploy_to_staging, deploy_to_production],
    undo=True,
)


def grant_of(login: str) -> Path:
    return data_folder() / "access" / login


def has_no_access(login: str) -> None:
    if grant_of(login).exists():  # The first grant's undo would cut a second one short.
        raise ToolError(f"{login} already has access.")


@tool(idempotent=True)
def revoke_access(login: str) -> str:
    grant_of(login).unlink(missing_ok=True)
    return f"{login} no longer has access."


@tool(
    title="Give {login} access to production",
    approval=Approval(by=["@sre"], allow_requester=False, expires="1h"),
    check=has_no_access,
    idempotent=True,
    undo=revoke_access,
    undo_after="2h",
)
def grant_access(login: Login) -> str:
    """Give someone shell access for two hours."""
    grant_of(login).parent.mkdir(parents=True, exist_ok=True)
    grant_of(login).touch()
    return f"{login} has access to production for two hours."


agent = Agent(
    "deploy",
    prompt="You deploy releases. List the tags rather than guess one. If no environment is named, ask which.",
    tools=[
        list_tags,
        show_status,
        read_commits,
        deploy_to_staging,
        deploy_to_production,
        release,
        grant_access,
    ],
    stop_on_failure=True,  # Production does not go ahead in a reply whose deployment to staging has failed.
)
