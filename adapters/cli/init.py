"""`sayso init` and `sayso manifest`, which start a project and its Slack app."""

import json
import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from sayso.errors import SetupError

_OWN_FILES = {"app.py": ("app.py", "prompt.md", "test_app.py"), "sayso.toml": ("sayso.toml",)}
_SHARED_FILES = (".env.example", ".gitignore", "Procfile")
_TRY_IT = "try it in the browser, with no keys"
_FIRST_STEPS = {
    "app.py": {"sayso dev app.py": _TRY_IT, "pytest": "run its tests, after `pip install pytest`"},
    "sayso.toml": {"sayso dev": _TRY_IT},
}
_NEXT_STEPS = {
    "sayso manifest": "get the link that creates the Slack app",
    "cp -i .env.example .env": "then fill in the tokens and the model's key",
    "sayso doctor": "check each connection",
    "sayso run": "go live",
}
_LONGEST_NAME = 35
_PUBLIC_URL = re.compile(r"https://[^\s/?#@:][^\s?#@]*")


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Made if it does not exist.")] = Path(),
    toml: Annotated[bool, typer.Option("--toml", help="Write a sayso.toml, and no Python.")] = False,
) -> None:
    """Start a project: an app, its prompt and its tests. Nothing is overwritten."""
    app = "sayso.toml" if toml else "app.py"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in _project(app).items():
            try:
                with (folder / name).open("x", encoding="utf-8", newline="\n") as file:
                    file.write(text)
                print(f"wrote  {name}")
            except FileExistsError:
                print(f"kept   {name} (already there)")
        ignored = (folder / ".gitignore").read_bytes().split()
    except OSError as error:
        raise SetupError(
            f"{error.filename or folder} cannot be written ({error.strerror}): choose another folder."
        ) from None
    if b".env" not in ignored:
        print("\nAdd .env and .sayso/ to your .gitignore: they will hold secrets and conversations.")
    print("\nNext:")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    for command, purpose in (_FIRST_STEPS[app] | _NEXT_STEPS).items():
        print(f"  {command:25}# {purpose}")


def _project(app: str) -> dict[str, str]:
    from sayso.adapters.slack.manifest import manifest

    # Stored with a suffix and no leading dot, so that pytest, git and the packager treat them as data.
    templates = files("sayso.adapters.cli") / "template"
    texts = {
        name: (templates / f"{name.lstrip('.')}.template").read_text("utf-8").replace("{app}", app)
        for name in (*_OWN_FILES[app], *_SHARED_FILES)
    }
    return {**texts, "manifest.yml": as_yaml(manifest())}


def manifest(
    url: Annotated[
        str | None, typer.Option(help="The bot's public address, for HTTP.", show_default="Socket Mode")
    ] = None,
    name: Annotated[str, typer.Option(help="The bot's name in Slack.")] = "Sayso",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON rather than YAML.")] = False,
) -> None:
    """Print the Slack app's manifest, and a link that creates the app."""
    from sayso.adapters.slack.manifest import manifest as describe

    name = name.strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise SetupError(f"Slack would refuse that --name: give one line of 1 to {_LONGEST_NAME} characters.")
    if url is not None and not _PUBLIC_URL.fullmatch(url):
        raise SetupError("--url must be the bot's public address, such as https://bot.example.com.")
    url = url and url.rstrip("/").removesuffix("/slack/events")
    app = describe(name=name, public_url=url, redirect_url=_redirect_url(url))
    print(json.dumps(app, indent=2) + "\n" if as_json else as_yaml(app), end="", flush=True)
    compact = json.dumps(app, separators=(",", ":"))
    link = f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"
    print(f"\nCreate the Slack app from this manifest:\n{link}", file=sys.stderr)


def _redirect_url(url: str | None) -> str | None:
    """Return where Sign in with Slack sends people back to, if that is how they sign in."""
    from sayso.adapters.app.settings import load_settings
    from sayso.adapters.http.console.urls import CALLBACK

    if not (settings := load_settings()).signs_in_with_slack:
        return None
    if not (base := settings.public_url or url or "").startswith("https://"):
        raise SetupError("Sign in with Slack needs an https address to return to: set SAYSO_PUBLIC_URL.")
    return base.rstrip("/") + CALLBACK


def as_yaml(app: dict[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(app, sort_keys=False)
