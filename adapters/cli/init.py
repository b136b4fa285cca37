"""`sayso init`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from sayso.adapters.cli.manifest import as_yaml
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
