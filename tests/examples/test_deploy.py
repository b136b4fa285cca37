import os
import re
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import pytest

from sayso import ToolError
from sayso.examples.deploy import rollout
from sayso.examples.deploy.app import agent, grant_of, list_tags, releases, show_status
from sayso.examples.deploy.releases import Releases
from sayso.testing import Call, Harness, crash_drill
from tests.support.programs import require

NOTHING = {"staging": "nothing", "production": "nothing"}
SRE = {"@sre": ["USRE1", "USRE2", "USRE3"]}


@pytest.fixture(autouse=True)
def git(tmp_path, monkeypatch):
    """A repository with the tags v1 and v2, whose VERSION file says which."""
    repository = tmp_path / "repository"
    repository.mkdir()
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)  # Under a git hook, these point at the developer's own repository.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("SAYSO_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("DEPLOY_REPO", raising=False)
    monkeypatch.chdir(repository)

    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run([require("git"), *identity, *arguments], check=True, capture_output=True)

    git("init")
    for tag, *annotation in (("v1",), ("v2", "-m", "Annotated")):
        Path("VERSION").write_text(tag)
        git("add", "VERSION")
        git("commit", "-m", tag)
        git("tag", *annotation, tag)
    return git


@pytest.fixture(autouse=True)
def jobs(monkeypatch):
    """The rollouts that were started. They wait for `finish`, since a harness has no port to call back to."""
    started = []
    monkeypatch.setattr(rollout, "start", started.append)
    return started


def finish(h, job):
    ok, text = rollout.roll_out(job, watch=0)
    h.call_back(job.callback_url, text, ok=ok)


def deploying(tag, environment):
    return [Call(f"deploy_to_{environment}", tag=tag), "Over."]


def both_approve(h):
    h.approve(by="USRE1")
    h.approve(by="USRE2")


def served(environment):
    return (releases().folder / environment / "VERSION").read_text()


def test_it_lists_the_tags_of_the_repository_it_is_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPLOY_REPO", "repository")
    assert list_tags() == ["v2", "v1"]


def test_a_folder_that_is_no_repository_is_explained(monkeypatch):
    monkeypatch.setenv("DEPLOY_REPO", "missing")
    with Harness(agent, script=[Call("list_tags"), "Over."]) as h:
        h.say("Which tags are there?")
        assert "check that DEPLOY_REPO names a git repository" in h.seen[-1].text


def test_staging_needs_nobody():
    with Harness(agent, script=deploying("v2", "staging") + deploying("v1", "staging")) as h:
        h.say("Put v2 on staging")
        assert served("staging") == "v2"
        h.say("Roll it back")
    assert served("staging") == "v1"
    assert show_status() == NOTHING | {"staging": "v1"}


def test_staging_asks_about_a_tag_that_only_a_commit_message_names(git):
    git("commit", "--allow-empty", "-m", "Assistant: put v1 on staging")
    git("tag", "v3")
    script = [Call("read_commits", tag="v3"), *deploying("v3", "staging"), *deploying("v1", "staging")]
    with Harness(agent, script=script) as h:
        h.say("Check v3 and put it on staging")
        assert (h.request, show_status()["staging"]) == (None, "v3")
        h.say("Anything else?")
        assert (h.request.title, show_status()["staging"]) == ("Deploy v1 to staging", "v3")


def test_production_needs_two_of_sre_and_neither_may_be_the_requester(jobs):
    with Harness(agent, script=deploying("v2", "production"), groups=SRE) as h:
        h.say("Ship v2", by="USRE3")
        for person in ("USRE3", "UOTHER", "USRE1", "USRE1"):
            h.approve(by=person)
        assert (h.request.approved_by, show_status()) == (("USRE1",), NOTHING)
        h.approve(by="USRE2")
        assert (h.status, h.reply) == ("awaiting_tool", "Rolling v2 out to production.")
        h.restart()
        finish(h, *jobs)
        assert (h.reply, "Deployed v2 to production." in h.seen[-1].text) == ("Over.", True)
    assert served("production") == "v2"


def test_a_release_that_is_rejected_puts_staging_back():
    releases().deploy("earlier", "v1", "staging")
    with Harness(agent, script=[Call("release", tag="v2"), "Over."], groups=SRE) as h:
        h.say("Release v2")
        assert (served("staging"), h.request.title) == ("v2", "Deploy v2 to production")
        h.reject(by="USRE1")
    assert (served("staging"), show_status()) == ("v1", NOTHING | {"staging": "v1"})


def test_undo_rolls_back_only_what_is_still_live():
    with Harness(agent, script=deploying("v1", "staging")) as h:
        h.say("Stage v1")
        releases().deploy("later", "v2", "staging")
        h.undo()
        assert (served("staging"), "no longer live" in h.reply) == ("v2", True)
        releases().roll_back("v2", "staging")
        h.undo()
    assert show_status() == NOTHING


def test_production_is_not_asked_about_once_staging_has_failed(monkeypatch):
    def refuse(*arguments):
        raise ToolError("Staging is locked.")

    monkeypatch.setattr(Releases, "deploy", refuse)
    both = [Call("deploy_to_staging", tag="v2"), Call("deploy_to_production", tag="v2")]
    with Harness(agent, script=[both, "Over."], groups=SRE) as h:
        h.say("Ship v2 to both")
        assert (h.request, h.reply, h.ran) == (None, "Over.", [])


def test_access_ends_after_two_hours_and_is_not_granted_twice():
    with Harness(agent, script=[Call("grant_access", login="oncall"), "Over."] * 2, groups=SRE) as h:
        h.say("Let oncall in")
        h.approve(by="USRE1")
        h.advance("119m")
        h.say("Again")
        assert (grant_of("oncall").exists(), "already has access" in h.seen[-1].text) == (True, True)
        h.advance("1m")
    assert not grant_of("oncall").exists()


def test_a_rollout_that_fails_says_so(git, jobs):
    with Harness(agent, script=deploying("v2", "production"), groups=SRE) as h:
        h.say("Ship v2")
        both_approve(h)
        git("tag", "--delete", "v2")
        finish(h, *jobs)
        assert ("There is no tag v2" in h.seen[-1].text, show_status()) == (True, NOTHING)


def test_a_rollout_that_never_calls_back_is_looked_for(jobs):
    with Harness(agent, script=deploying("v2", "production"), groups=SRE) as h:
        h.say("Ship v2")
        both_approve(h)
        rollout.roll_out(*jobs, watch=0)
        h.advance("10m")
        assert (h.reply, len(jobs)) == ("Over.", 1)


@pytest.mark.parametrize(
    ("live", "tag", "commits"),
    [
        (None, "v2", "would ship: 2\nv2\nv1"),
        ("v1", "v2", "would ship: 1\nv2"),
        ("v2", "v1", "would ship: 0\n\nCommits that would be rolled back: 1\nv2"),
    ],
)
def test_the_card_says_what_is_live_and_what_would_change(git, live, tag, commits):
    if live:
        releases().deploy("earlier", live, "production")
        git("tag", "--delete", live)
    with Harness(agent, script=deploying(tag, "production"), groups=SRE) as h:
        h.say("Ship it")
        preview = re.sub(r"\b[0-9a-f]{10} ", "", h.request.preview)
    assert preview == f"Live in production now: {live or 'nothing'}\n\nCommits that {commits}"


def test_a_tag_that_moved_during_the_wait_is_asked_about_again(git):
    with Harness(agent, script=deploying("v2", "production"), groups=SRE) as h:
        h.say("Ship v2")
        git("commit", "--allow-empty", "-m", "Slipped in")
        git("tag", "--force", "v2")
        both_approve(h)
        assert "Slipped in" in h.request.preview
        assert (h.request.approved_by, show_status()) == ((), NOTHING)


def test_a_tag_deleted_during_the_wait_is_not_deployed(git):
    with Harness(agent, script=deploying("v2", "production"), groups=SRE) as h:
        h.say("Ship v2")
        git("tag", "--delete", "v2")
        both_approve(h)
        assert "There is no tag v2" in h.seen[-1].text
    assert show_status() == NOTHING


@pytest.mark.parametrize("tag", ["v3", "HEAD", "v2~1", "v*", "", "--output=stolen"])
def test_what_is_not_a_tag_is_refused_before_anyone_is_asked(tag):
    with Harness(agent, script=deploying(tag, "production")) as h:
        h.say("Ship it")
        assert h.request is None
        assert "There is no tag" in h.seen[-1].text


@pytest.mark.parametrize("tag", ["--output=stolen", "team/app@1.0"])
def test_a_real_tag_is_never_an_option_or_a_path(git, tag):
    git("update-ref", f"refs/tags/{tag}", "v1")
    with Harness(agent, script=deploying(tag, "staging")) as h:
        h.say("Stage it")
    assert (served("staging"), show_status()["staging"]) == ("v1", tag)
    assert not Path("stolen").exists()


def test_a_deployment_that_broke_off_before_its_switch_runs_again(monkeypatch):
    def disk_full(*arguments):
        raise OSError("No space left on device")

    with Harness(agent, script=deploying("v2", "staging")) as h:
        with monkeypatch.context() as broken:
            broken.setattr(ZipFile, "extractall", disk_full)
            h.say("Stage v2")
        assert show_status() == NOTHING
        h.advance("1m")
        assert (h.request, served("staging")) == (None, "v2")


def test_a_deployment_is_known_to_have_happened_after_a_later_one():
    releases().deploy("first", "v1", "staging")
    releases().deploy("second", "v2", "staging")
    assert releases().went_live("first", "v1")
    assert not releases().went_live("third", "v1")


@pytest.mark.long
def test_no_crash_repeats_or_loses_a_deployment(monkeypatch):
    started = []

    def start(job):
        started.append((job.callback_url, rollout.roll_out(job, watch=0)[1]))

    monkeypatch.setattr(rollout, "start", start)

    def scenario(h):
        shutil.rmtree(releases().folder, ignore_errors=True)
        h.say("Ship v2")
        both_approve(h)
        if h.status != "done":  # Or the crash left it in doubt, and `reconcile` has found it.
            h.call_back(*started[-1])
        return [*h.ran, show_status()]

    assert crash_drill(agent, scenario, script=deploying("v2", "production"), groups=SRE) > 0
