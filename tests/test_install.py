"""What `make` installs from the lock, and the settings that it passes to uv."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sayso.errors import EXTRAS
from scripts import install

ROOT = Path(__file__).parent.parent
LOCK = install.read_lock(install.LOCK.read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OPTIONAL = [each for extra in PROJECT["optional-dependencies"].values() for each in extra]
TOOLS = {"mypy", "ruff", "playwright", "pytest", "uv"}


def needed(requirements, extras=()):
    for each in map(Requirement, requirements):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield canonicalize_name(each.name)
            yield from needed(requires(each.name) or (), each.extras)


def test_the_sandbox_gets_every_dependency_and_no_development_tool():
    chosen = install.runtime_packages(LOCK)
    assert set(needed(PROJECT["dependencies"])) <= chosen
    assert not chosen & {"anthropic", *TOOLS}


def test_heroku_gets_the_extras_with_their_hashes_and_no_development_tool(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(install.LOCK, tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([ROOT / "bin/pre_compile"], cwd=tmp_path, env={"PATH": path}, check=True)
    chosen = install.read_lock((tmp_path / "requirements.txt").read_text())
    assert chosen.items() <= LOCK.items()
    assert {"setuptools", *needed([*PROJECT["dependencies"], *OPTIONAL])} <= chosen.keys()
    assert not chosen.keys() & TOOLS


def test_a_missing_extra_is_asked_for_in_the_versions_that_the_project_allows():
    assert sorted(EXTRAS.values()) == sorted(OPTIONAL)


def test_the_whole_lock_is_read_and_uv_is_pinned_by_hash():
    assert sorted("".join(LOCK.values()).splitlines()) == sorted(install.LOCK.read_text().splitlines())
    assert "--hash=sha256:" in LOCK["uv"]


def test_pips_files_and_variables_reach_uv(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://general.test\ncert = /general.pem\ntimeout = 7.5\n"
        "[install]\nindex-url = https://me:it's@mirror.test\nextra-index-url =\n https://a.test\n https://b.test\n"
    )
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_CERT", "/company.pem")
    settings = install.pip_settings([sys.executable, "-m", "pip"])

    found = install.uv_environment(settings, {"SSL_CERT_FILE": "/system.pem"})
    assert found["UV_INDEX_URL"] == "https://me:it's@mirror.test"
    assert found["UV_EXTRA_INDEX_URL"] == "https://a.test https://b.test"
    # Otherwise uv gives up if the first index has the version only for another Python.
    assert found["UV_INDEX_STRATEGY"] == "unsafe-best-match"
    assert (found["SSL_CERT_FILE"], found["UV_HTTP_TIMEOUT"]) == ("/company.pem", "8")
    assert install.uv_environment(settings, {"UV_INDEX_URL": "own"})["UV_INDEX_URL"] == "own"


def dry_run(tmp_path, *arguments):
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    command = ["make", "--dry-run", "dev", f"VENV={tmp_path}/venv", *arguments]
    return subprocess.run(command, cwd=ROOT, env={"PATH": path}, capture_output=True, text=True)


def test_make_finds_python_where_pyenv_lacks_herokus_version(tmp_path):
    shim = tmp_path / "python3"
    shim.write_text(f'#!/bin/sh\n[ -e .python-version ] && exit 1\nexec "{sys.executable}" "$@"\n')
    shim.chmod(0o755)
    assert f'"{sys.executable}" scripts/install.py' in dry_run(tmp_path).stdout


def test_make_names_a_python_that_is_missing(tmp_path):
    assert "Cannot run python9. Install Python 3.11" in dry_run(tmp_path, "PYTHON=python9").stderr
