"""`sayso manifest`."""

import json
import re
import sys
from typing import Annotated, Any
from urllib.parse import quote

import typer

from sayso.errors import SetupError

_LONGEST_NAME = 35
_PUBLIC_URL = re.compile(r"https://[^\s/?#@:][^\s?#@]*")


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
    app = describe(name=name, public_url=url and url.rstrip("/").removesuffix("/slack/events"))
    print(json.dumps(app, indent=2) + "\n" if as_json else as_yaml(app), end="", flush=True)
    compact = json.dumps(app, separators=(",", ":"))
    link = f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"
    print(f"\nCreate the Slack app from this manifest:\n{link}", file=sys.stderr)


def as_yaml(app: dict[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(app, sort_keys=False)
