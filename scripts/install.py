"""Install from the hashed lock with uv, given only Python. The Makefile, Docker and Heroku run this.

    install.py VENV sandbox     Sayso's dependencies, which are all that `sayso dev` needs
    install.py VENV all         everything in the lock
    install.py VENV link        Sayso itself, as links to this checkout
    install.py VENV uv ARG...   any other uv command
    install.py --production     print the part of the lock that Sayso and its extras need, for pip

pip fetches the uv that the lock pins. uv does not read pip's settings, so they are passed on to it.
"""

from __future__ import annotations  # An old Python must get as far as the message that says so.

import ast
import importlib.util
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

LOCK = Path(__file__).resolve().parent.parent / "requirements.txt"
PROJECT = "sayso (pyproject.toml)"
"""How the lock names what asks for Sayso's own dependencies."""
EXTRAS = ("a2a-sdk", "anthropic", "asyncpg")
LINK = "pip install --quiet --offline --no-deps --no-build-isolation --reinstall-package sayso --editable ."
UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
}
NO_DOWNLOAD = (
    "Could not install {}: the cause is above. If your network needs an index, a proxy or a certificate "
    "of its own, set PIP_INDEX_URL, HTTPS_PROXY or PIP_CERT, and run make again."
)


def read_lock(text: str) -> dict[str, str]:
    """Return each package's lines: its pins, their hashes, and the comments that say what needs it."""
    entries: dict[str, str] = {}
    for entry in re.finditer(r"^([\w.-]+)==.*\n(?: .*\n)*", text, re.MULTILINE):
        entries[entry[1]] = entries.get(entry[1], "") + entry[0]
    return entries


def runtime_packages(lock: dict[str, str], *extras: str) -> set[str]:
    """Return Sayso's dependencies, the extras, all that they need, and setuptools, which builds Sayso."""
    askers = {name: set(re.findall(r"# +(?:via )?(.+)", entry)) for name, entry in lock.items()}
    found = {PROJECT, "setuptools", *extras}
    while more := {name for name in lock if askers[name] & found} - found:
        found |= more
    return found - {PROJECT}


def production_lock() -> str:
    lock = read_lock(LOCK.read_text())
    return "".join(lock[name] for name in sorted(runtime_packages(lock, *EXTRAS)))


def pip_settings(pip: list[str]) -> dict[str, str]:
    """Return what `pip install` would use, from pip's files and variables."""
    listed = subprocess.run([*pip, "config", "list"], stdout=subprocess.PIPE, text=True)
    if listed.returncode:
        sys.exit(f"pip cannot read its settings. {listed.stdout.strip()}")
    return {
        name.replace("default-timeout", "timeout"): ast.literal_eval(value)
        for section in ("global", "install", ":env:")
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(.*)", listed.stdout, re.MULTILINE)
    }


def uv_environment(pip: dict[str, str], given: dict[str, str]) -> dict[str, str]:
    """Return the environment with pip's settings under uv's names. uv's own variables win."""
    added = {UV_VARIABLES[name]: " ".join(pip[name].split()) for name in UV_VARIABLES if pip.get(name)}
    if "UV_FIND_LINKS" in added:
        added["UV_FIND_LINKS"] = ",".join(map(os.path.expanduser, pip["find-links"].split()))
    if pip.get("timeout"):
        added["UV_HTTP_TIMEOUT"] = str(max(1, round(float(pip["timeout"]))))
    if pip.get("keyring-provider") in ("import", "subprocess"):
        added["UV_KEYRING_PROVIDER"] = "subprocess"
    # As pip does, look in every index and trust the system's certificates. The hashes decide what is taken.
    added |= {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_SYSTEM_CERTS": "1"}
    environment = added | given
    # pip puts these two above the general variables.
    if cert := pip.get("cert") or given.get("REQUESTS_CA_BUNDLE") or given.get("CURL_CA_BUNDLE"):
        path = Path(cert).expanduser()
        environment["SSL_CERT_DIR" if path.is_dir() else "SSL_CERT_FILE"] = str(path)
    if proxy := pip.get("proxy"):
        environment |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
    return environment


def find_pip(folder: Path) -> list[str]:
    """Return a command for pip. This Python's own comes first, as installing another takes seconds."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    python = str(folder / "bin" / "python")
    ensure = [python, "-m", "ensurepip", "--default-pip"]
    if not (folder / "bin" / "pip").exists() and subprocess.run(ensure, capture_output=True).returncode:
        sys.exit(f"{sys.executable} has no pip or ensurepip. On Debian or Ubuntu, install python3-venv.")
    return [python, "-m", "pip"]


def fetch_uv(folder: Path, pip: list[str], entry: str) -> Path:
    home = folder / entry.split()[0].replace("==", "-")
    program = home / "bin" / "uv"
    if not program.exists():
        print("Fetching uv, a fast installer", flush=True)
        home.mkdir(exist_ok=True)
        (home / "pin.txt").write_text(entry)
        index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
        environment = {**({"PIP_INDEX_URL": index} if index else {}), **os.environ}
        environment |= {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_ROOT_USER_ACTION": "ignore"}
        options = ["--quiet", "--disable-pip-version-check", "--require-hashes", "--no-compile", "--upgrade"]
        command = [*pip, "install", *options, "--target", str(home), "-r", str(home / "pin.txt")]
        if subprocess.run(command, env=environment).returncode:
            sys.exit(NO_DOWNLOAD.format("uv"))
    return program


def main(folder: Path, what: str, *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Sayso needs Python 3.11 or later, not {sys.version.split()[0]}: make PYTHON=python3.11")
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, symlinks=True, clear=(folder / "pyvenv.cfg").exists())
    lock, pip = read_lock(LOCK.read_text()), find_pip(folder)
    uv = str(fetch_uv(folder, pip, lock.pop("uv")))
    settings = {} if what == "link" else pip_settings(pip)
    environment = uv_environment(settings, dict(os.environ)) | {"UV_PYTHON": str(python.absolute())}
    if what == "link":
        print(f"Linking Sayso into {folder}", flush=True)
        os.execve(uv, [uv, *LINK.split()], environment)
    if what == "uv":
        os.execve(uv, [uv, *arguments], environment)
    names = runtime_packages(lock) if what == "sandbox" else set(lock)
    print("Installing", "Sayso's dependencies" if what == "sandbox" else "the development tools", flush=True)
    command = [uv, "pip", "install", "--require-hashes", "--no-deps", "-r", "-"]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        command.append("--no-index")
    pins = "".join(lock[name] for name in sorted(names))
    if subprocess.run(command, input=pins, text=True, env=environment).returncode:
        sys.exit(NO_DOWNLOAD.format("the locked packages"))


if __name__ == "__main__":
    try:
        if sys.argv[1:] == ["--production"]:
            print(production_lock(), end="")
        else:
            main(Path(sys.argv[1]), *sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)
