import re
from pathlib import Path

import pytest

from sayso.adapters.app.settings import Settings, load_settings, read_dotenv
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


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("A=é".encode("cp1252"), "not in UTF-8"),
        ("A=1\r\n".encode("utf-16-le"), "not in UTF-8"),  # As PowerShell's >> adds it.
        ("A\u200b=hunter2".encode(), "invisible character"),
    ],
)
def test_a_line_with_unreadable_characters_is_refused(line, remedy):
    with pytest.raises(SetupError, match=f"Line 2 of .env .*{remedy}") as refused:
        read(b"B=1\r\n" + line)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("A=\u201chunter2\u201d # mine".encode(), "straight quotes"),
        ("A = \u2018hunter2\u2019".encode(), "straight quotes"),
        ("A=hunter2\u200b".encode(), "invisible character"),
        (rb'A="C:\Users\new"', "Windows path"),
        (rb'A=".\bot"', "Windows path"),
    ],
)
def test_a_line_that_may_be_misread_is_kept_with_a_warning(line, remedy, caplog):
    assert read(b"B=1\r\n" + line).keys() == {"A", "B"}
    assert re.search(f"Line 2 of .env .*{remedy}", caplog.text)
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        (r"C:\new", r"C:\new"),
        (r"'C:\new'", r"C:\new"),
        (r'"C:\\new"', r"C:\new"),
        (r'"a\nb"', "a\nb"),
        ("Ann\u2019s \u201cshop\u201d", "Ann\u2019s \u201cshop\u201d"),
        ('"\u201cHi\u201d"', "\u201cHi\u201d"),
    ],
)
def test_backslashes_and_curly_quotes_that_are_meant_are_kept(typed, value):
    assert read(f"# A=\u201cb\u201d\nA={typed}") == {"A": value}


@pytest.mark.parametrize(
    ("name", "text", "warned"),
    [
        (
            ".env",
            "SAYSO_APPROVER=@a",
            ["SAYSO_APPROVER in .env is not a setting. Did you mean SAYSO_APPROVERS?"],
        ),
        (".env", "sayso_model=m", ["sayso_model in .env is not a setting. Did you mean SAYSO_MODEL?"]),
        (".env", "SAYSO_MODEL=m\nSAYSO_SHOP=a\nSLACK_BOT_TOKEN_2=b", []),
        (".env.txt", "SAYSO_MODEL=m", [".env.txt is not read: rename it to .env."]),
    ],
)
def test_a_setting_that_would_be_ignored_gets_a_warning(monkeypatch, caplog, name, text, warned):
    monkeypatch.setattr("os.environ", {})
    Path(name).write_text(text)
    load_settings()
    assert caplog.messages == warned


@pytest.mark.parametrize("number", ["2.000", "2,000", "2k"])
def test_a_whole_number_is_plain_digits(number):
    with pytest.raises(SetupError, match="SAYSO_STEPS is wrong: write it in plain digits"):
        Settings.read({"SAYSO_STEPS": number})


def test_a_tilde_is_the_home_folder_unless_data_is_already_kept_under_that_name():
    Path("~/old").mkdir(parents=True)
    read = Settings.read({"SAYSO_DATA": "~/old", "SAYSO_ARCHIVE": "~/a", "SAYSO_AUDIT_CHECKPOINT": "~/b"})
    assert [read.data, read.archive, read.checkpoint_file] == [
        Path("~/old"),
        Path.home() / "a",
        Path.home() / "b",
    ]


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
