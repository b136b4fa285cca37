"""What every command does first: read the settings, and set up logging."""

import logging
import os
from typing import Annotated

import typer

from sayso.adapters.app.env_file import load_settings
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.telemetry.formats import JsonLines, Scrubber, TextLines
from sayso.runtime.redact import Redactor

App = Annotated[
    str | None,
    typer.Argument(
        help="A .py file with `bot` or `agent`, a .toml file, or module:name.",
        show_default="SAYSO_APP",
    ),
]


def redacted(text: str) -> str:
    return Redactor(os.environ)(text)


def start() -> Settings:
    settings = load_settings()
    handler = logging.StreamHandler()
    formatter = JsonLines if settings.log_format == "json" else TextLines
    handler.setFormatter(formatter(Redactor(os.environ)))
    logging.captureWarnings(settings.log_format == "json")
    # Libraries stay at WARNING, for below it they log whole payloads.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    ours = logging.getLogger("sayso")
    ours.setLevel(settings.log_level)
    # On the logger too, for an app may add handlers of its own, such as an error tracker's.
    ours.filters = [Scrubber(Redactor(os.environ))]
    return settings
