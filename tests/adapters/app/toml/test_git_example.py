"""The shipped example as a real process, with the real git server."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sayso.adapters.sandbox import SlackStandIn
from tests.support.deployment import Deployment
from tests.support.model_server import Call, ModelServer
from tests.support.paths import ROOT
from tests.support.programs import require
from tests.support.workspace import Conversation, furnish

EXAMPLE = ROOT / "examples/git/sayso.toml"
PROGRAMS = Path(sys.executable).parent


async def test_a_maintainers_click_makes_the_commit(tmp_path):
    repository = tmp_path / "repository"

    def git(*words):
        return subprocess.check_output([require("git"), "-C", repository, *words], text=True)

    def brain(messages):
        steps = [
            Call("git__git_add", repo_path=str(repository), files=["plan.txt"]),
            Call("git__git_commit", repo_path=str(repository), message="Add the plan"),
            messages[-1].text,
        ]
        return steps[sum(message.role == "tool" for message in messages)]

    repository.mkdir()
    git("init", "--quiet")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    (repository / "plan.txt").write_text("Ship it.")
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / ".env").write_text(f"GIT_REPOSITORY={repository}\n")

    async with SlackStandIn(rate_limits=False) as slack, ModelServer(brain) as model:
        furnish(slack)
        slack.add_group("maintainers", ["ULEAD"])
        deployment = Deployment(PROGRAMS / "sayso", tmp_path, slack, model)
        deployment.app = []  # It is to be found by default.
        try:
            await deployment.start(PATH=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
            conversation = await Conversation.start(slack, "commit the plan")
            card = await conversation.card(timeout=60)
            assert "Add the plan" in card.shown
            assert (git("status", "--short"), git("rev-list", "--all")) == ("A  plan.txt\n", "")
            await slack.click("ULEAD", card, "Approve")
            await conversation.shows("committed successfully")
        finally:
            await deployment.close()
    assert git("log", "--format=%s", "--name-only").split("\n\n") == ["Add the plan", "plan.txt\n"]
    assert model.refusals == []
    assert "WARNING" not in deployment.logs
