import re
import subprocess
from pathlib import Path

import pytest
from dotenv import dotenv_values
from typer.testing import CliRunner

from sayso.adapters.app.loading import load_app
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.main import app
from sayso.errors import SetupError
from tests.support.forking import warm

FILES = {"app.py", "prompt.md", "test_app.py", ".env.example", ".gitignore", "manifest.yml", "Procfile"}


def sayso(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_a_new_project_passes_its_own_tests():
    said = sayso("init", "new/my bot")
    project = Path("new/my bot")
    assert {path.name for path in project.iterdir()} == FILES
    assert (project / "manifest.yml").read_text() == sayso("manifest")
    assert "cd 'new/my bot'" in said

    tests = subprocess.run([warm() / "pytest"], cwd=project, capture_output=True, text=True)
    assert "5 passed" in tests.stdout
    assert not (project / ".sayso").exists()


def test_a_new_project_keeps_half_of_the_days_budget_for_members():
    sayso("init")
    settings = Settings.read(dotenv_values(".env.example"))
    assert (settings.outsiders_usd_per_day, settings.outsiders_open_requests) == (
        settings.usd_per_day / 2,
        200,
    )


def test_a_new_project_works_with_no_keys():
    sayso("init")
    chat = subprocess.run(
        [warm() / "sayso", "chat", "app.py"],
        input='add a note "buy milk"\nlist the notes\ndelete note 1\ny\n',
        env={},
        capture_output=True,
        text=True,
    )
    for result in ("Added note 1.", "Note 1: buy milk", "Deleted note 1."):
        assert result in chat.stdout


def test_a_toml_project_works_with_no_keys_and_so_does_what_it_suggests(monkeypatch):
    sayso("init", "--toml")
    assert {path.name for path in Path().iterdir()} == FILES - {"app.py", "prompt.md", "test_app.py"} | {
        "sayso.toml"
    }
    assert "SAYSO_APP=sayso.toml" in Path(".env.example").read_text()
    assert "sayso run sayso.toml" in Path("Procfile").read_text()
    chat = subprocess.run(
        [warm() / "sayso", "chat"],
        input="remember that the standup is at ten\nrecall the standup\n",
        env={},
        capture_output=True,
        text=True,
    )
    assert "Remembered as" in chat.stdout
    assert "the standup is at ten" in " ".join(chat.stdout.partition("Remembered as")[2].split())

    monkeypatch.setenv("GIT_REPOSITORY", ".")
    Path("sayso.toml").write_text(re.sub(r"(?m)^# (?=\[|\S+ = )", "", Path("sayso.toml").read_text()))
    bot = load_app(None)
    assert (bot.agent.tools[0].approval_for("git_commit").by, len(bot.schedules)) == (["@maintainers"], 1)
    assert [bot.agent.tools[0].is_untrusted(name) for name in ("git_log", "git_status")] == [True, False]


def test_nothing_is_overwritten():
    Path("app.py").write_text("mine")
    Path(".gitignore").write_text("*.log\n")
    Path("Procfile").symlink_to("elsewhere")

    said = sayso("init")

    assert (Path("app.py").read_text(), Path(".gitignore").read_text()) == ("mine", "*.log\n")
    assert not Path("elsewhere").exists()
    kept = {line.split()[1] for line in said.splitlines() if line.startswith("kept")}
    assert kept == {"app.py", ".gitignore", "Procfile"}
    assert "Add .env and .sayso/ to your .gitignore" in said


def test_a_folder_that_is_a_file_is_refused():
    Path("taken").touch()
    with pytest.raises(SetupError, match="taken cannot be written"):
        sayso("init", "taken")
