"""Run a sample's generator on the code of another checkout, such as an earlier release."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

_ROOT = Path(__file__).resolve().parents[2]


def in_checkout(script, write):
    """Take NAME CHECKOUT COMMIT as arguments, and call `write` in a process that imports CHECKOUT."""
    if sys.argv[1] == "--write":
        write(*sys.argv[2:])
        return
    name, checkout, commit = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3]
    layout = tomllib.loads((checkout / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    with TemporaryDirectory() as scratch:
        for package, folder in sorted(layout.items()):
            shutil.copytree(checkout / folder, Path(scratch, *package.split(".")))
        # `tests` is a namespace package, so whatever the checkout lacks comes from this one.
        path = os.pathsep.join(map(str, [Path(scratch).resolve(), checkout, _ROOT]))
        command = [sys.executable, "-P", Path(script).resolve(), "--write", name, commit]
        subprocess.run(command, cwd=scratch, env=os.environ | {"PYTHONPATH": path}, check=True)
