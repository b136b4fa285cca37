"""Run the code of another checkout, such as an earlier release."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.installing import site_packages
from tests.support.programs import require

_ROOT = Path(__file__).resolve().parents[2]


def install(commit, folder):
    """Make `folder` a virtual environment that has a commit's code, and borrows this one's dependencies.

    The test is skipped if this clone lacks the commit, as a shallow one does. Nothing else skips it in CI.
    """
    git = [require("git"), "-C", _ROOT]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"This clone lacks commit {commit}: run `git fetch --unshallow`.")
    venv.create(folder, symlinks=True)
    (site_packages(folder) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    with TemporaryDirectory() as checkout:
        archive = subprocess.check_output([*git, "archive", commit, "--", ".", ":!tests", ":!docs"])
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        _copy_packages(Path(checkout), site_packages(folder))


def _copy_packages(checkout, to):
    layout = tomllib.loads((checkout / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    for package, folder in sorted(layout.items()):
        shutil.copytree(checkout / folder, Path(to, *package.split(".")))


def in_checkout(script, write):
    """Take NAME CHECKOUT COMMIT as arguments, and call `write` in a process that imports CHECKOUT."""
    if sys.argv[1] == "--write":
        write(*sys.argv[2:])
        return
    name, checkout, commit = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3]
    with TemporaryDirectory() as scratch:
        _copy_packages(checkout, scratch)
        # `tests` is a namespace package, so whatever the checkout lacks comes from this one.
        path = os.pathsep.join(map(str, [Path(scratch).resolve(), checkout, _ROOT]))
        command = [sys.executable, "-P", Path(script).resolve(), "--write", name, commit]
        subprocess.run(command, cwd=scratch, env=os.environ | {"PYTHONPATH": path}, check=True)
