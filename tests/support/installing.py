"""Install the project as a user would, outside the checkout."""

import fcntl
import shutil
import subprocess
import sys
import sysconfig

from tests.support.paths import ROOT
from tests.support.programs import require

FOLDERS = {
    "bot": "sayso",
    "adapters": "sayso/adapters",
    "examples": "sayso/examples",
    "prompts": "sayso/prompts",
}


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def installed(source, tmp_path_factory, worker_id):
    """A virtual environment with Sayso from a "wheel" or from "git", built once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / f"from-{source}"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "venv/bin/sayso").exists():
            _install(source, folder)
    return folder / "venv"


def site_packages(venv):
    return next(venv.glob("lib/python*/site-packages"))


def _install(source, folder):
    tree, venv = folder / "tree", folder / "venv"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", folder, tree)
        target = next(folder.glob("*.whl"))
    else:
        git = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            run(*git, *command, cwd=tree)
        target = f"git+{tree.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # Borrow the dependencies, to need no network. The editable install stays out: .pth files do not nest.
    (site_packages(venv) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(
        *pip,
        "--python",
        venv / "bin/python",
        "install",
        *offline,
        "--ignore-installed",
        "--no-compile",
        target,
    )
    shutil.rmtree(tree)
