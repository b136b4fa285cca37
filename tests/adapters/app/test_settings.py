import re
from pathlib import Path

import pytest

from sayso.adapters.app.settings import Settings, read_dotenv
from sayso.errors import SetupError
from tests.adapters.cli.conftest import own_folder
from tests.support.paths import ROOT

__all__ = ["own_folder"]

VARIABLES = {field.alias for field in Settings.model_fields.values()}
PLAIN = "# Slack\nSLACK_BOT_TOKEN=xoxb-1\n\nOPENAI_API_KEY=a$b#c=\n"


def read(data):
    Path(".env").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_dotenv(Path(".env"))


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "export SLACK_BOT_TOKEN=\"xoxb-1\"\nexport OPENAI_API_KEY='a$b#c='",
        "  SLACK_BOT_TOKEN = xoxb-1  # the bot\n\tOPENAI_API_KEY=\u00a0a$b#c=\u00a0",
        PLAIN + "SLACK_BOT_TOKEN=\nSLACK_APP_TOKEN= # later\n",
    ],
)
def test_dotenv_as_people_save_it(saved):
    assert read(saved) == {"SLACK_BOT_TOKEN": "xoxb-1", "OPENAI_API_KEY": "a$b#c="}


@pytest.mark.parametrize(
    "line",
    [
        "xoxb-hunter2",
        "TOKEN: hunter2",
        'TOKEN="hunter2',
        "set TOKEN=hunter2",
        "$env:TOKEN=hunter2",
        "=hunter2",
    ],
)
def test_a_line_that_cannot_be_read_is_named_and_not_quoted(line):
    with pytest.raises(SetupError, match=r"Line 3 of \.env") as refused:
        read(f"A=1\r\n\r\n{line}\r\nB=2\r\n")
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("saved", ["A=é".encode("cp1252"), "A=1".encode("utf-16-le")])
def test_another_encoding_is_refused(saved):
    with pytest.raises(SetupError, match="not in UTF-8"):
        read(saved)


@pytest.mark.parametrize(
    ("environment", "host"),
    [({}, "127.0.0.1"), ({"DYNO": "web.1"}, "0.0.0.0"), ({"DYNO": "web.1", "HOST": "::1"}, "::1")],
)
def test_only_heroku_changes_the_default_host(environment, host):
    assert Settings.read(environment).host == host


def test_the_docs_list_exactly_the_settings():
    rows = re.findall(r"^\| `([A-Z_]+)` \|", (ROOT / "docs/reference/settings.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(VARIABLES)


def test_the_documented_defaults_are_the_real_ones():
    rows = re.findall(
        r"^\| `([A-Z_]+)` \| `([^`]+)` \|", (ROOT / "docs/reference/settings.md").read_text(), re.MULTILINE
    )
    assert rows
    assert Settings.read(dict(rows)).model_dump(exclude={"model"}) == Settings().model_dump(exclude={"model"})


@pytest.mark.parametrize("path", [".env.example", "adapters/cli/template/env.example.template"])
def test_an_example_names_only_real_settings_with_valid_values(path):
    uncommented = re.sub(
        r"^# (?=[A-Z_]+=)", "", (ROOT / path).read_text().format(app="app.py"), flags=re.MULTILINE
    )
    assert set(re.findall(r"^(\w+)=", uncommented, re.MULTILINE)) <= VARIABLES
    assert Settings.read(read(uncommented)).app.endswith("app.py")


@pytest.mark.parametrize(
    "url", ["redis+cluster://a:1", "rediss+sentinel://:p,w@a:1,b:2,[::1]:3/main/0?ssl_cert_reqs=none"]
)
def test_redis_url_can_name_a_cluster_or_sentinels(url):
    assert Settings.read({"REDIS_URL": url}).redis_url == url
