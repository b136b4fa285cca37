import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from typer.testing import CliRunner

from sayso.adapters.cli.main import app
from sayso.adapters.slack.manifest import SCOPES
from sayso.errors import SetupError
from tests.support.paths import ROOT


def manifest(*options):
    return CliRunner().invoke(app, ["manifest", *options], catch_exceptions=False)


def test_the_output_is_the_committed_manifest_and_nothing_else():
    assert manifest().stdout == (ROOT / "manifest.yml").read_text()


def test_the_link_carries_the_same_manifest():
    name = "R&D: #1 + café"
    result = manifest("--name", name)
    link = urlsplit(result.stderr.split()[-1])
    query = parse_qs(link.query)
    assert (link.netloc, link.path, query["new_app"]) == ("api.slack.com", "/apps", ["1"])
    assert json.loads(query["manifest_json"][0]) == yaml.safe_load(result.stdout)
    assert yaml.safe_load(result.stdout)["display_information"]["name"] == name


@pytest.mark.parametrize("ending", ["", "/", "/slack/events"])
def test_a_url_replaces_socket_mode(ending):
    settings = json.loads(manifest("--json", "--url", f"https://bot.example.com{ending}").stdout)["settings"]
    assert settings["socket_mode_enabled"] is False
    for feature in ("event_subscriptions", "interactivity"):
        assert settings[feature]["request_url"] == "https://bot.example.com/slack/events"


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("--url", url) for url in ("", "example.com", "http://example.com", "https://example.com?a=b")),
        *(("--name", name) for name in (" ", "x" * 36, "two\nlines")),
    ],
)
def test_what_slack_would_refuse_is_refused(option, value):
    with pytest.raises(SetupError, match=option):
        manifest(option, value)


def test_the_docs_explain_every_scope():
    page = (ROOT / "docs/guides/slack.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+:[\w.]+)` \|", page, re.MULTILINE)
    assert rows == list(SCOPES)


def test_sign_in_with_slack_adds_its_redirect_url_and_scopes(monkeypatch):
    monkeypatch.setenv("SAYSO_OIDC_ISSUER", "https://slack.com")
    with pytest.raises(SetupError, match="set SAYSO_PUBLIC_URL"):
        manifest()
    monkeypatch.setenv("SAYSO_PUBLIC_URL", "https://bot.example.com/")
    assert yaml.safe_load(manifest().stdout)["oauth_config"] == {
        "redirect_urls": ["https://bot.example.com/console/sign-in/callback"],
        "scopes": {"bot": list(SCOPES), "user": ["openid", "email", "profile"]},
    }
